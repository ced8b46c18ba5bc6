package catalog_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/dataplane/catalog"
	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/redpandatest"
)

const configTopic = "config"

// followRedpanda returns a catalog that has read a complete topic.
func followRedpanda(t *testing.T, options redpandatest.Options) (*follower, *redpandatest.Cluster) {
	t.Parallel()
	cluster := redpandatest.New(t, options)
	s, err := kafka.Open(t.Context(), kafka.Config{Brokers: cluster.ListenAddrs()})
	catalogtest.Must(t, err)
	t.Cleanup(func() { catalogtest.Must(t, s.Close()) })
	catalogtest.Must(t, s.Ensure(t.Context(), stream.Topic{Name: configTopic, Partitions: 1, Compact: true}))
	f := startFollower(t, catalog.Config{Stream: s, Topic: configTopic, MasterKeys: []string{"ours"}})
	m := marker("ours", 4)
	m.Marker.Topic, err = s.Identity(t.Context(), configTopic)
	catalogtest.Must(t, err)
	f.publish(m)
	f.sync()
	return f, cluster
}

func startFollower(t *testing.T, cfg catalog.Config) *follower {
	c := catalog.New(cfg)
	t.Cleanup(func() { catalogtest.Must(t, c.Close()) })
	return &follower{c, catalogtest.Start(t, c.Run), cfg, t}
}

func TestATopicThatGetsItsFirstIDIsTheSameTopic(t *testing.T) {
	f, cluster := followRedpanda(t, redpandatest.Options{NoTopicIDs: true})
	revision := int64(0)
	for broker := range int32(3) {
		cluster.Upgrade(broker)
		for range 6 { // each asks for the identity, of any broker
			revision++
			f.publish(endpoint("we_a", revision, model.StatusEnabled))
			f.sync()
		}
	}
	latecomer := startFollower(t, f.cfg)
	latecomer.sync() // the marker still has no id
	latecomer.task.Stop()

	catalogtest.Must(t, cluster.DeleteTopic(configTopic))
	catalogtest.Must(t, cluster.CreateTopic(configTopic, 1, nil))
	if err := f.task.Wait(); err == nil || !strings.Contains(err.Error(), "config rebuild") {
		t.Fatalf("Run returned %v", err)
	}
}

// A broker that was frozen still takes itself for the leader, for a moment.
func TestAnEndThatIsBrieflyBehindIsNoLoss(t *testing.T) {
	f, cluster := followRedpanda(t, redpandatest.Options{})
	until := time.Now().Add(2 * time.Second)
	cluster.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{
			{Topic: configTopic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 0}}},
		}
		return response, nil, time.Now().Before(until)
	})
	f.sync()
	if time.Now().Before(until) {
		t.Error("Sync trusted an end that is behind")
	}
}

func TestALostPermissionIsNoReasonToRebuild(t *testing.T) {
	f, cluster := followRedpanda(t, redpandatest.Options{})
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	err := f.task.Wait()
	if err == nil || !strings.Contains(err.Error(), "AUTHORIZATION") || strings.Contains(err.Error(), "rebuild") {
		t.Fatalf("Run returned %v", err)
	}
}

// identified is a local stream whose topic has whatever identity the test gives it.
type identified struct {
	remade
	identity atomic.Value
}

func (i *identified) Identity(context.Context, string) (string, error) {
	return i.identity.Load().(string), nil
}

func TestATopicMadeAnewAfterItGotAnIDIsNoticed(t *testing.T) {
	s, names := streamtest.Local(t)
	broker := &identified{remade: remade{Stream: s}}
	identify := func(digit string) { broker.identity.Store("cluster/config/" + strings.Repeat(digit, 32)) }
	identify("0")
	f := startFollower(t, catalog.Config{Stream: broker, Topic: names.Config})
	f.publish(marker("ours", 4))
	f.sync()
	for i, digit := range []string{"a", "0"} {
		identify(digit)
		f.publish(endpoint("we_a", int64(i+1), model.StatusEnabled))
		f.sync()
	}
	identify("b")
	if err := f.task.Wait(); err == nil || !strings.Contains(err.Error(), "made anew") {
		t.Fatalf("Run returned %v", err)
	}
}
