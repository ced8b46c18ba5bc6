package queues

import (
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/model"
)

const (
	// maxMetadataBytes holds a topic of 6,000 partitions with three replicas.
	maxMetadataBytes = 256 << 10
	// metadataMaxAge is how long it takes to notice new partitions.
	metadataMaxAge = 5 * time.Minute
)

// topicMetadata is where a topic's partitions are.
type topicMetadata struct {
	leaders []int32          // by partition
	brokers map[int32]string // host:port, as advertised: not yet checked, nor guarded
	expires time.Time
}

// partitionOf chooses as Kafka's own client does.
func (l *topicMetadata) partitionOf(key []byte) int32 {
	return int32(kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: key}, len(l.leaders)))
}

// fetchMetadata asks the seeds in turn, starting after the last seed that failed.
// The result is FaultBlocked only if the guard blocks every seed.
func (k *kafka) fetchMetadata(b *batch) (found *topicMetadata, failed model.Result) {
	request := &kmsg.MetadataRequest{Version: metadataVersion, Topics: []kmsg.MetadataRequestTopic{{Topic: &k.Topic}}}
	first := int(k.firstSeed.Load())
	for i := range k.seeds {
		seed := (first + i) % len(k.seeds)
		r := k.exchangeLoggedIn(b, k.seeds[seed], func(c *queueConn) (r model.Result, err error) {
			response, err := kafkaRoundTrip(c, request, maxMetadataBytes)
			if err == nil {
				found, r, err = readMetadata(response)
			}
			return r, err
		})
		if r.Fault == "" {
			return found, r
		}
		k.firstSeed.Store(uint32(seed + 1))
		if i == 0 || failed.Fault == model.FaultBlocked {
			failed = r
		}
		if b.ended() {
			break
		}
	}
	return nil, failed
}

// readMetadata reads a Metadata response. kmsg would allocate by the lengths that it claims, a hundred bytes for each
// byte sent.
func readMetadata(response []byte) (*topicMetadata, model.Result, error) {
	in := kbin.Reader{Src: response}
	found := &topicMetadata{brokers: map[int32]string{}, expires: time.Now().Add(metadataMaxAge)}
	in.Int32() // a throttle, of requests
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		id, host, port := in.Int32(), in.String(), in.Int32()
		found.brokers[id] = net.JoinHostPort(host, strconv.Itoa(int(port)))
		in.NullableString() // its rack
	}
	in.NullableString() // the cluster's id
	in.Int32()          // the controller
	topics, code := in.ArrayLen(), in.Int16()
	in.NullableString() // the topic's name
	in.Bool()           // whether it is internal
	found.leaders = make([]int32, max(0, in.ArrayLen()))
	for range found.leaders {
		in.Int16() // an error, which shows again as the lack of a leader or when producing
		partition, leader := in.Int32(), in.Int32()
		in.Span(4 * int(in.ArrayLen())) // replicas
		in.Span(4 * int(in.ArrayLen())) // those in sync
		if !in.Ok() || partition < 0 || int(partition) >= len(found.leaders) {
			return nil, model.Result{}, errMalformed
		}
		found.leaders[partition] = leader
	}
	switch {
	case !in.Ok() || topics != 1:
		return nil, model.Result{}, errMalformed
	case code != 0:
		return nil, kafkaRefusal(code), nil
	case len(found.leaders) == 0:
		return nil, kafkaRefusal(kerr.LeaderNotAvailable.Code), nil
	}
	return found, model.Result{}, nil
}
