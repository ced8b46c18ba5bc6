package kafkatest

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Play returns the address of a broker that says what a real one cannot be made to.
// It speaks only the versions before tagged fields, and runs until the test ends.
func Play(t *testing.T, answer func(kmsg.Key) kmsg.Response) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			context.AfterFunc(t.Context(), func() { conn.Close() })
			serving.Go(func() { respond(conn, answer) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	return listener.Addr().String()
}

func respond(conn net.Conn, answer func(kmsg.Key) kmsg.Response) {
	var head struct {
		Size         int32
		Key, Version int16
		Request      [4]byte
	}
	for binary.Read(conn, binary.BigEndian, &head) == nil {
		_, _ = io.CopyN(io.Discard, conn, int64(head.Size)-8) // a failure shows at the next read
		response := answer(kmsg.Key(head.Key))
		response.SetVersion(head.Version)
		body := response.AppendTo(head.Request[:])
		_, _ = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	}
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
