package kafka_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/redpandatest"
)

// longFault outlasts the client's own retries, and the time that a new topic may be unknown.
const longFault = 12 * time.Second

func TestEveryCallWaitsOutWhatRedpandaSaysInAnOutage(t *testing.T) {
	t.Parallel()
	const topic = "orders"
	unknown := func(c *redpandatest.Cluster, code *kerr.Error, nodes []int32, keys ...kmsg.Key) func() {
		return c.Fault(kfake.Fault{Keys: keys, Nodes: nodes, Err: code, Count: -1}).Remove
	}
	var faults sync.WaitGroup // t.Parallel would let only a few of them wait at once
	defer faults.Wait()
	for name, begin := range map[string]func(*redpandatest.Cluster) func(){
		"no leader":     func(c *redpandatest.Cluster) func() { return c.Unlist(c.LeaderFor(topic, 0)) },
		"still loading": func(c *redpandatest.Cluster) func() { return c.Loading(topic) },
		"recovery mode": (*redpandatest.Cluster).RecoveryMode,
		"a server error": func(c *redpandatest.Cluster) func() {
			return unknown(c, kerr.UnknownServerError, nil, kmsg.ListOffsets, kmsg.Fetch, kmsg.Produce)
		},
		"a leader that does not know the id": func(c *redpandatest.Cluster) func() {
			return unknown(c, kerr.UnknownTopicID, nil, kmsg.Fetch, kmsg.Produce)
		},
		"two brokers that have not heard of the topic": func(c *redpandatest.Cluster) func() {
			return unknown(c, kerr.UnknownTopicOrPartition, []int32{0, 1}, kmsg.Metadata)
		},
	} {
		faults.Go(func() { t.Run(name, func(t *testing.T) { testCallsWait(t, topic, begin) }) })
	}
}

func testCallsWait(t *testing.T, topic string, begin func(*redpandatest.Cluster) (end func())) {
	cluster := redpandatest.New(t, redpandatest.Options{})
	config := kafka.Config{Brokers: cluster.ListenAddrs()}
	s, idle, starting := open(t, config), open(t, config), open(t, config)
	orders := stream.Topic{Name: topic, Partitions: 1}
	must(t, errors.Join(s.Ensure(t.Context(), orders), idle.Ensure(t.Context(), orders)))
	follower, err := s.Follow(t.Context(), topic, stream.AtBeginning)
	must(t, err)
	defer follower.Close()
	member := join(t, s, stream.Group{Name: "running", Topics: []string{topic}})
	must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 0, 1)))
	streamtest.Poll(t, follower, 1)
	streamtest.Poll(t, member, 1)
	must(t, member.Commit(t.Context(), stream.Offsets{{Topic: topic}: 1}))

	end := begin(cluster)
	time.Sleep(1500 * time.Millisecond) // cached metadata runs out
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	readToLast := func(r stream.Reader) error {
		for {
			records, err := r.Poll(ctx)
			if err != nil || string(records[len(records)-1].Value) == "last" {
				return err
			}
		}
	}
	var calls, readers sync.WaitGroup
	run := func(group *sync.WaitGroup, name string, call func() error) {
		group.Go(func() {
			if err := call(); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
	run(&readers, "a follower", func() error { return readToLast(follower) })
	run(&readers, "a member", func() error { return readToLast(member) })
	for name, call := range map[string]func() error{
		"Ends":      func() error { _, err := s.Ends(ctx, topic); return err },
		"Starts":    func() error { _, err := s.Starts(ctx, topic); return err },
		"OffsetsAt": func() error { _, err := s.OffsetsAt(ctx, topic, time.Now()); return err },
		"Committed": func() error { _, err := s.Committed(ctx, "running", topic); return err },
		"Identity":  func() error { _, err := s.Identity(ctx, topic); return err },
		"Scan": func() error {
			return s.Scan(ctx, stream.Partition{Topic: topic}, 0, 1, func(*stream.Record) bool { return true })
		},
		"Produce":       func() error { return s.Produce(ctx, streamtest.Numbered(topic, 1, 3)) },
		"first Produce": func() error { return idle.Produce(ctx, streamtest.Numbered(topic, 3, 4)) },
		"Ensure":        func() error { return starting.Ensure(ctx, stream.Topic{Name: "new", Partitions: 1}, orders) },
		"Join":          func() error { return joinAndPoll(ctx, starting, topic) },
	} {
		run(&calls, name, call)
	}
	time.Sleep(longFault)
	end()
	calls.Wait()
	run(&readers, "the last Produce", func() error {
		return s.Produce(ctx, []stream.Record{{Topic: topic, Value: []byte("last")}})
	})
	readers.Wait()
	if written := cluster.PartitionInfo(topic, 0).HighWatermark; written != 5 {
		t.Errorf("5 records were written as %d", written)
	}
}

// The client never asks again for a producer's id that a broker has refused.
func TestProduceOutlastsARefusedProducerID(t *testing.T) {
	t.Parallel()
	cluster := redpandatest.New(t, redpandatest.Options{})
	s := open(t, kafka.Config{Brokers: cluster.ListenAddrs()})
	must(t, s.Ensure(t.Context(), stream.Topic{Name: "orders", Partitions: 1}))
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, TopLevel: true, Err: kerr.PolicyViolation, Count: 2})
	must(t, s.Produce(patient(t), streamtest.Numbered("orders", 0, 3)))
	wantValues(t, streamtest.Read(t, s, "orders", 3), "0", "1", "2")
}

// followWithoutIDs reads the topic "orders" from brokers that give topics no ids. The caller closes the reader.
func followWithoutIDs(t *testing.T) (*redpandatest.Cluster, *kafka.Stream, stream.Reader) {
	t.Helper()
	cluster := redpandatest.New(t, redpandatest.Options{NoTopicIDs: true})
	s := open(t, kafka.Config{Brokers: cluster.ListenAddrs()})
	must(t, s.Ensure(t.Context(), stream.Topic{Name: "orders", Partitions: 1}))
	r, err := s.Follow(t.Context(), "orders", stream.AtBeginning)
	must(t, err)
	return cluster, s, r
}

func TestAReaderNoticesADeletedTopicThatHasNoID(t *testing.T) {
	t.Parallel()
	cluster, s, r := followWithoutIDs(t)
	defer r.Close()
	must(t, cluster.DeleteTopic("orders"))
	_, err := r.Poll(patient(t))
	wantText(t, err, "orders was deleted")
	_, err = s.Ends(patient(t), "orders")
	wantText(t, err, "orders does not exist")
}

func TestAReaderOutlastsTheUpgradeThatGivesTopicsIDs(t *testing.T) {
	t.Parallel()
	cluster, s, r := followWithoutIDs(t)
	defer r.Close()
	for broker := range 3 {
		must(t, s.Produce(patient(t), streamtest.Numbered("orders", broker, broker+1)))
		streamtest.Poll(t, r, 1)
		cluster.Upgrade(int32(broker))
	}
	// The reader has then had time to learn the id.
	asked := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: "orders", Observe: true, Count: -1})
	must(t, asked.Wait(patient(t), 4))
	must(t, s.Produce(patient(t), streamtest.Numbered("orders", 3, 4)))
	wantValues(t, streamtest.Poll(t, r, 1), "3")

	must(t, errors.Join(cluster.DeleteTopic("orders"), cluster.CreateTopic("orders", 1, nil)))
	_, err := r.Poll(patient(t))
	wantText(t, err, "orders was deleted")
}

func TestIdentityWaitsForTheClustersID(t *testing.T) {
	t.Parallel()
	cluster := redpandatest.New(t, redpandatest.Options{})
	s := open(t, kafka.Config{Brokers: cluster.ListenAddrs()})
	must(t, s.Ensure(t.Context(), stream.Topic{Name: "orders", Partitions: 1}))
	time.AfterFunc(time.Second, cluster.Initializing())
	identity, err := s.Identity(patient(t), "orders")
	must(t, err)
	wantText(t, errors.New(identity), "redpanda.test/orders/")
}
