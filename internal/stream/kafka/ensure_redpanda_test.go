package kafka_test

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/redpandatest"
)

var (
	topicNames   = stream.NamesFor("")
	retriesTopic = topicNames.RetriesTopic(1, 1000)
	allTopics    = append(topicNames.Topics(1, 1000), retriesTopic)
	ordersTopic  = stream.Topic{Name: "orders", Partitions: 1}
)

// operator looks at brokers, and changes them, from outside Hooklane.
type operator struct {
	*kadm.Client
	t *testing.T
}

func newOperator(t *testing.T, brokers []string) operator {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(10*time.Millisecond))
	must(t, err)
	t.Cleanup(admin.Close)
	return operator{admin, t}
}

func (o operator) setting(topic, name string) (value string) {
	o.t.Helper()
	described, err := o.DescribeTopicConfigs(o.t.Context(), topic)
	must(o.t, err)
	for _, c := range described[0].Configs {
		if c.Key == name {
			value = c.MaybeValue()
		}
	}
	return value
}

func (o operator) wantSetting(topic, name, want string) {
	o.t.Helper()
	if got := o.setting(topic, name); got != want {
		o.t.Errorf("%s of %s is %q, want %q", name, topic, got, want)
	}
}

// replicas returns the fewest that a partition has.
func (o operator) replicas(topic string) int {
	o.t.Helper()
	topics, err := o.ListTopics(o.t.Context(), topic)
	must(o.t, err)
	fewest := topics[topic].Partitions.NumReplicas()
	for _, p := range topics[topic].Partitions {
		fewest = min(fewest, len(p.Replicas))
	}
	return fewest
}

// existingRetries makes the topic with the settings that matter here, beside the given ones.
func existingRetries(t *testing.T, cluster *redpandatest.Cluster, settings map[string]string) {
	settings["cleanup.policy"], settings["min.compaction.lag.ms"] = "compact", "600000"
	must(t, cluster.CreateTopic(retriesTopic.Name, 1, settings))
}

func TestEnsureOverridesRedpandasDefaults(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]redpandatest.Options{
		"remote read and write": {TieredStorage: true},
		"a storage mode":        {StorageMode: "tiered"},
	} {
		t.Run(name, func(t *testing.T) {
			options.WriteCaching, options.DenyAlter = true, true
			brokers := redpandatest.New(t, options).ListenAddrs()
			must(t, open(t, kafka.Config{Brokers: brokers}).Ensure(patient(t), allTopics...))
			o := newOperator(t, brokers)
			for _, topic := range allTopics {
				o.wantSetting(topic.Name, "write.caching", "false")
				switch {
				case topic.Compact && options.TieredStorage:
					o.wantSetting(topic.Name, "redpanda.remote.read", "false")
					o.wantSetting(topic.Name, "redpanda.remote.write", "false")
				case topic.Compact:
					o.wantSetting(topic.Name, "redpanda.storage.mode", "local")
				case options.TieredStorage:
					o.wantSetting(topic.Name, "redpanda.remote.write", "true")
				}
			}
		})
	}
}

func TestEnsureMendsWhatLosesRecordsOrNeverFreesThem(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, have, want string }{
		{"write.caching", "true", "false"},
		{"delete.retention.ms", "-1", "86400000"},
		{"redpanda.remote.write", "true", "false"}, // the topic is empty
		{"redpanda.storage.mode", "tiered", "local"},
	} {
		t.Run(c.name, func(t *testing.T) {
			ensure := func(options redpandatest.Options) (operator, error) {
				cluster := redpandatest.New(t, options)
				existingRetries(t, cluster, map[string]string{c.name: c.have})
				s := open(t, kafka.Config{Brokers: cluster.ListenAddrs()})
				return newOperator(t, cluster.ListenAddrs()), s.Ensure(patient(t), retriesTopic)
			}
			o, err := ensure(redpandatest.Options{})
			must(t, err)
			o.wantSetting(retriesTopic.Name, c.name, c.want)

			_, err = ensure(redpandatest.Options{DenyAlter: true})
			wantText(t, err, "rpk topic alter-config retries", "--set "+c.name+"="+c.want)
		})
	}
}

func TestEnsureNeverCutsATopicOffFromItsUploadedRecords(t *testing.T) {
	t.Parallel()
	cluster, log := redpandatest.New(t, redpandatest.Options{}), &recordedLog{}
	s := open(t, kafka.Config{Brokers: cluster.ListenAddrs(), Logger: log.logger()})
	o := newOperator(t, cluster.ListenAddrs())
	existingRetries(t, cluster, map[string]string{"redpanda.remote.write": "true", "delete.retention.ms": "-1"})
	must(t, s.Produce(t.Context(), streamtest.Numbered(retriesTopic.Name, 0, 1)))
	wantText(t, s.Ensure(patient(t), retriesTopic), "Tiered Storage",
		"rpk topic alter-config retries --set retention.local.target.bytes=-1 --set retention.local.target.ms=-1")

	// Once the operator has begun the move, it goes on beside running nodes.
	_, err := o.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{
		{Name: "retention.local.target.bytes", Value: new("-1")}, {Name: "retention.local.target.ms", Value: new("-1")},
	}, retriesTopic.Name)
	must(t, err)
	must(t, s.Ensure(patient(t), retriesTopic))
	wantText(t, errors.New(log.String()), "--set redpanda.remote.write=false")
	o.wantSetting(retriesTopic.Name, "redpanda.remote.write", "true")
}

func TestEnsureTakesTieredStorageThatCompacts(t *testing.T) {
	t.Parallel()
	cluster := redpandatest.New(t, redpandatest.Options{DenyAlter: true})
	existingRetries(t, cluster, map[string]string{
		"redpanda.storage.mode": "tiered", "redpanda.storage.mode.impl": "tiered_v2", "redpanda.remote.write": "true",
	})
	must(t, open(t, kafka.Config{Brokers: cluster.ListenAddrs()}).Ensure(patient(t), retriesTopic))
}

func TestEnsureGivesRpkCommandsOnRedpanda(t *testing.T) {
	t.Parallel()
	cluster := redpandatest.New(t, redpandatest.Options{})
	existingRetries(t, cluster, map[string]string{"max.message.bytes": "2000"})
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	err := open(t, kafka.Config{Brokers: cluster.ListenAddrs()}).Ensure(patient(t), ordersTopic, retriesTopic)
	wantText(t, err, "rpk topic create orders --partitions 1 --replicas 3 --topic-config cleanup.policy=delete",
		"rpk topic alter-config retries --set max.message.bytes=70632")
}

func TestEnsureChoosesAReplicationFactorThatRedpandaTakes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ brokers, minimum, flag, want int }{
		"two brokers":         {brokers: 2, want: 1},
		"an even flag":        {brokers: 3, flag: 2, want: 3},
		"a minimum of five":   {brokers: 5, minimum: 5, want: 5},
		"a flag below it":     {brokers: 3, minimum: 3, flag: 1, want: 3},
		"five brokers, or so": {brokers: 5, want: 3},
	} {
		t.Run(name, func(t *testing.T) {
			brokers := redpandatest.New(t, redpandatest.Options{Brokers: c.brokers, MinReplicas: c.minimum}).ListenAddrs()
			must(t, open(t, kafka.Config{Brokers: brokers, Replicas: c.flag}).Ensure(patient(t), ordersTopic))
			if got := newOperator(t, brokers).replicas(ordersTopic.Name); got != c.want {
				t.Errorf("the topic has %d replicas, want %d", got, c.want)
			}
		})
	}
}

func TestAFirstStartWaitsForBrokersThatAreStillStarting(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ named, minimum, flag int }{
		"that are named":                 {named: 3},
		"that the flag needs":            {named: 1, flag: 3},
		"that the cluster's minimum has": {named: 1, minimum: 3},
	} {
		t.Run(name, func(t *testing.T) {
			// Without the permission, the copies must be right from the start.
			cluster := redpandatest.New(t, redpandatest.Options{Brokers: 1, MinReplicas: c.minimum, DenyAlter: true})
			first, log := cluster.ListenAddrs()[0], &recordedLog{}
			seeds := []string{first, first, first}[:c.named]
			s := open(t, kafka.Config{Brokers: seeds, Replicas: c.flag, Logger: log.logger()})
			done := make(chan error)
			go func() { done <- s.Ensure(patient(t), ordersTopic) }()
			select {
			case err := <-done:
				t.Fatalf("Ensure returned %v beside one broker", err)
			case <-time.After(time.Second):
			}
			cluster.AddBroker()
			cluster.AddBroker()
			must(t, <-done)
			if got := newOperator(t, seeds).replicas(ordersTopic.Name); got != 3 {
				t.Errorf("the topic has %d replicas", got)
			}
			wantText(t, errors.New(log.String()), "waiting for more brokers")
		})
	}
}

func TestTopicsGetMoreReplicasWhenBrokersJoin(t *testing.T) {
	t.Parallel()
	cluster := redpandatest.New(t, redpandatest.Options{Brokers: 1})
	brokers := cluster.ListenAddrs()
	chosen := stream.Topic{Name: "chosen", Partitions: 1}
	must(t, open(t, kafka.Config{Brokers: brokers, Replicas: 1}).Ensure(patient(t), chosen))
	must(t, open(t, kafka.Config{Brokers: brokers}).Ensure(patient(t), ordersTopic))
	cluster.AddBroker()
	cluster.AddBroker()
	o := newOperator(t, brokers)
	eventually(t, "the topic has 3 replicas", func() bool { return o.replicas(ordersTopic.Name) == 3 })
	if got := o.replicas(chosen.Name); got != 1 {
		t.Errorf("a topic for which 1 replica was chosen has %d", got)
	}
}

func TestEnsureRequiresTwoReplicasInSync(t *testing.T) {
	t.Parallel()
	cluster := fakeCluster(t, kfake.SeedTopics(1, ordersTopic.Name))
	s := open(t, kafka.Config{Brokers: cluster.ListenAddrs()})
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.IncrementalAlterConfigs}, Err: kerr.TopicAuthorizationFailed})
	wantText(t, s.Ensure(patient(t), ordersTopic), "min.insync.replicas is 1",
		"kafka-configs.sh --bootstrap-server 127.0.0.1:", "--entity-name orders --add-config min.insync.replicas=2")
	must(t, s.Ensure(patient(t), ordersTopic))
	newOperator(t, cluster.ListenAddrs()).wantSetting(ordersTopic.Name, "min.insync.replicas", "2")
}
