package stream_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type rig struct {
	*stream.LagMeter
	t      *testing.T
	stream stream.Stream
	group  stream.Group
	topic  string
}

func newRig(t *testing.T, s stream.Stream, names stream.Names) *rig {
	t.Parallel()
	m := stream.NewLagMeter(metrics.NewSet(), "intake")
	m.SetInterval(20 * time.Millisecond)
	return &rig{m, t, s, stream.Group{Name: names.IntakeGroup, Topics: []string{names.Events}}, names.Events}
}

func onLocal(t *testing.T) *rig {
	s, names := streamtest.Local(t)
	return newRig(t, s, names)
}

func onKafka(t *testing.T) *rig {
	s, err := kafka.Open(t.Context(), kafka.Config{Brokers: streamtest.Brokers(t)})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	names := stream.NamesFor(streamtest.Prefix(t))
	must(t, s.Ensure(t.Context(), names.Topics(1, 1<<20)[0]))
	return newRig(t, s, names)
}

func (r *rig) join() stream.Member {
	m, err := r.Join(r.t.Context(), r.stream, r.group)
	must(r.t, err)
	r.t.Cleanup(func() { must(r.t, m.Close()) })
	return m
}

func (r *rig) produce(n int) {
	for i := range n {
		must(r.t, r.stream.Produce(r.t.Context(), []stream.Record{{Topic: r.topic, Key: fmt.Append(nil, i), Value: []byte("v")}}))
	}
}

// await polls m, unless that is nil, until the lag is want.
func (r *rig) await(want int64, m stream.Member) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); r.Records() != want; {
		if time.Now().After(deadline) {
			r.t.Fatalf("the lag is %d, want %d", r.Records(), want)
		}
		moment, cancel := context.WithTimeout(r.t.Context(), 10*time.Millisecond)
		if m != nil {
			_, _ = m.Poll(moment) // it times out
		}
		<-moment.Done()
		cancel()
	}
}

func TestLagFollowsTheReadingAndNotTheCommit(t *testing.T) {
	for name, open := range map[string]func(*testing.T) *rig{"local": onLocal, "kafka": onKafka} {
		t.Run(name, func(t *testing.T) {
			r := open(t)
			r.produce(3)
			m := r.join()
			committed := stream.Offsets{}
			for _, record := range streamtest.Poll(t, m, 3) {
				committed[stream.Partition{Topic: r.topic, Index: record.Partition}] = record.Offset + 1
			}
			r.produce(5) // while the member is stuck
			r.await(5, nil)
			r.produce(2)
			r.await(7, nil)
			r.await(0, m)

			must(t, m.Commit(t.Context(), committed))
			r.produce(1)
			r.await(1, nil)
			must(t, m.Close())
			if r.Records() != 0 || len(r.Owned()) != 0 {
				t.Errorf("after leaving: a lag of %d, on %v", r.Records(), r.Owned())
			}

			m = r.join()
			m.SetPaused(r.group.Topics...) // so it has only the commit to go by
			r.await(8, m)
		})
	}
}

func TestWhatLiesBeforeTheGroupsStartIsNoLag(t *testing.T) {
	r := onKafka(t)
	r.produce(5)
	r.group.Start = func(context.Context, stream.Partition) (int64, bool, error) { return 3, true, nil }
	m := r.join()
	m.SetPaused(r.group.Topics...)
	r.await(2, m)
}

func TestATransactionsMarkerIsNoLag(t *testing.T) {
	r := onKafka(t)
	producer, err := kgo.NewClient(kgo.SeedBrokers(streamtest.Brokers(t)...), kgo.TransactionalID(r.topic))
	must(t, err)
	defer producer.Close()
	r.produce(1)
	m := r.join()
	streamtest.Poll(t, m, 1)
	must(t, producer.BeginTransaction())
	must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: r.topic, Value: []byte("v")}).FirstErr())
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	r.await(2, nil)
	r.await(0, m)
}

func TestAddedPartitionsAreLagBeforeTheyHaveAMember(t *testing.T) {
	r := onKafka(t)
	r.produce(1)
	m := r.join()
	streamtest.Poll(t, m, 1) // until it polls again, it is given no partition

	platform, err := kgo.NewClient(kgo.SeedBrokers(streamtest.Brokers(t)...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer platform.Close()
	grown, err := kadm.NewClient(platform).CreatePartitions(t.Context(), 2, r.topic)
	must(t, errors.Join(err, grown.Error()))
	for ends := (stream.Offsets{}); len(ends) < 3; time.Sleep(10 * time.Millisecond) {
		ends, err = r.stream.Ends(t.Context(), r.topic)
		must(t, err)
	}
	for _, partition := range []int32{1, 2, 2} {
		record := &kgo.Record{Topic: r.topic, Partition: partition, Value: []byte("v")}
		must(t, platform.ProduceSync(t.Context(), record).FirstErr())
	}
	r.await(3, nil)
	if owned := r.Owned(); len(owned) != 1 {
		t.Errorf("the lag showed only once the member had %v", owned)
	}
	streamtest.Poll(t, m, 3)
	r.await(0, m)
}
