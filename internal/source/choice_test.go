package source

import (
	"testing"
	"time"

	"hooklane/internal/stream/kafka"
	"hooklane/internal/testutil/redpandatest"
)

// newRedpandaFixture is an empty topic on brokers that give it no id yet.
func newRedpandaFixture(t *testing.T) (*fixture, *redpandatest.Cluster) {
	t.Parallel()
	cluster := redpandatest.New(t, redpandatest.Options{NoTopicIDs: true})
	must(t, cluster.CreateTopic("orders", 1, nil))
	f := &fixture{t: t, topic: "orders"}
	f.reconnect(cluster)
	return f, cluster
}

func (f *fixture) reconnect(cluster *redpandatest.Cluster) {
	b, err := kafka.Open(f.t.Context(), kafka.Config{Brokers: cluster.ListenAddrs()})
	must(f.t, err)
	f.t.Cleanup(func() { must(f.t, b.Close()) })
	f.Broker = b
}

func TestOffsetsHoldWhenATopicGetsItsFirstID(t *testing.T) {
	f, cluster := newRedpandaFixture(t)
	f.add(-time.Hour) // by their times, this would be read, and the last would not
	f.add(time.Hour)
	f.expect(Latest, 0, 2)
	f.add(time.Hour)
	cluster.Upgrade(0, 1, 2)
	f.reconnect(cluster)
	f.expect("", 0, 2)
}

func TestOffsetsWithoutATopicIDAreNotUsedOnATopicMadeAnew(t *testing.T) {
	for name, records := range map[string]int{"shorter": 1, "longer": 5} {
		t.Run(name, func(t *testing.T) {
			f, cluster := newRedpandaFixture(t)
			f.add(time.Hour)
			f.add(time.Hour)
			f.expect(Latest, 0, 2)
			cluster.Upgrade(0, 1, 2)
			must(t, cluster.DeleteTopic(f.topic))
			must(t, cluster.CreateTopic(f.topic, 1, nil))
			f.reconnect(cluster)
			for range records {
				f.add(0)
			}
			f.expect("", 0, 0)
		})
	}
}
