package kafkatest

import (
	"net"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Play returns the address of a broker that says what a real one cannot be made to. It runs until the test ends.
func Play(t *testing.T, answer func(kmsg.Key) kmsg.Response) string {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	cluster.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := answer(kmsg.Key(request.Key()))
		response.SetVersion(request.GetVersion())
		return response, nil, true
	})
	return cluster.ListenAddrs()[0]
}

// LedBy returns the metadata of a topic with one partition, whose leader is at host:port.
func LedBy(address string) *kmsg.MetadataResponse {
	host, digits, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(digits)
	return &kmsg.MetadataResponse{
		Brokers: []kmsg.MetadataResponseBroker{{NodeID: 5, Host: host, Port: int32(port)}},
		Topics: []kmsg.MetadataResponseTopic{{
			Topic: new("orders"), Partitions: []kmsg.MetadataResponseTopicPartition{{Leader: 5}},
		}},
	}
}
