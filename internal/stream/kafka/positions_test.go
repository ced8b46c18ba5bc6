package kafka_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/VictoriaMetrics/metrics"
	"github.com/twmb/franz-go/pkg/kadm"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
)

func alarms(set *metrics.Set) (skipped, rewinds uint64) {
	return set.GetOrCreateCounter("hooklane_stream_skipped_records_total").Get(), set.GetOrCreateCounter("hooklane_stream_rewinds_total").Get()
}

func at(topic string, offset int64) kadm.Offsets {
	return kadm.OffsetsList{{Topic: topic, At: offset, LeaderEpoch: -1}}.Offsets()
}

// deleteBelow does to partition 0 what retention does.
func deleteBelow(t *testing.T, topic string, offset int64) {
	t.Helper()
	deleted, err := kadm.NewClient(foreignClient(t)).DeleteRecords(t.Context(), at(topic, offset))
	must(t, errors.Join(err, deleted.Error()))
}

func TestACommitOutsideTheLog(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		committed        int64
		skipped, rewinds uint64
		logged           string
	}{
		"below its start": {committed: 2, skipped: 5, logged: "deleted records before they were read"},
		"at its start":    {committed: 7},
		"past its end":    {committed: 50, rewinds: 1, logged: "reading again"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			set, log := metrics.NewSet(), &recordedLog{}
			s, admin := open(t, kafka.Config{Metrics: set, Logger: log.logger()}), kadm.NewClient(foreignClient(t))
			topic := newTopic(t, s, 1)
			must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 0, 10)))
			must(t, admin.CommitAllOffsets(t.Context(), topic, at(topic, c.committed)))
			deleteBelow(t, topic, 7)

			m := join(t, s, stream.Group{Name: topic, Topics: []string{topic}})
			wantValues(t, streamtest.Poll(t, m, 3), "7", "8", "9")
			skipped, rewinds := alarms(set)
			if skipped != c.skipped || rewinds != c.rewinds || !strings.Contains(log.String(), c.logged) {
				t.Errorf("counted %d skipped and %d rewinds, and logged %q; want %+v", skipped, rewinds, log, c)
			}
		})
	}
}

func TestALossIsCountedOnceThoughNoRecordFollows(t *testing.T) {
	t.Parallel()
	set, log := metrics.NewSet(), &recordedLog{}
	s := open(t, kafka.Config{Metrics: set, Logger: log.logger()})
	topic := newTopic(t, s, 1)
	must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 0, 10)))
	must(t, kadm.NewClient(foreignClient(t)).CommitAllOffsets(t.Context(), topic, at(topic, 2)))
	deleteBelow(t, topic, 10)

	var seen tally
	startWorker(t, s, topic, &seen)
	eventually(t, "the loss is counted", func() bool { skipped, _ := alarms(set); return skipped > 0 })
	wantText(t, errors.New(log.String()), "level=ERROR", "deleted records before they were read", "records=8")

	must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 10, 11)))
	eventually(t, "the next record is read", func() bool { n, _ := seen.count(); return n == 1 })
	if skipped, rewinds := alarms(set); skipped != 8 || rewinds != 0 {
		t.Errorf("counted %d skipped and %d rewinds, want 8 and 0", skipped, rewinds)
	}
}

func TestAPartitionThatMovedAwayRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	set := metrics.NewSet()
	s := open(t, kafka.Config{Metrics: set})
	topic := newTopic(t, s, 2)
	var seen tally
	produce := func(first, end int) {
		must(t, s.Produce(t.Context(), streamtest.Numbered(topic, first, end)))
		eventually(t, "all is read", func() bool { _, n := seen.count(); return n == end })
	}
	a := startWorker(t, s, topic, &seen)
	produce(0, 20)
	b := startWorker(t, s, topic, &seen)
	eventually(t, "two members share", func() bool { return a.share.Load() == 1 && b.share.Load() == 1 })
	produce(20, 40)

	admin := kadm.NewClient(foreignClient(t))
	ends, err := admin.ListEndOffsets(t.Context(), topic)
	must(t, err)
	deleted, err := admin.DeleteRecords(t.Context(), ends.Offsets())
	must(t, errors.Join(err, deleted.Error()))
	kafka.Audit(t.Context(), a.member)
	if skipped, _ := alarms(set); skipped != 0 {
		t.Errorf("counted %d records that the other member read", skipped)
	}
}

func TestAScanEndsWhenTheRestOfItsRangeIsDeleted(t *testing.T) {
	t.Parallel()
	const count = 20 // far more than the client fetches ahead
	s := open(t, kafka.Config{})
	topic := newTopic(t, s, 1)
	for range count {
		must(t, s.Produce(t.Context(), []stream.Record{{Topic: topic, Value: make([]byte, 512<<10)}}))
	}
	visits := 0
	must(t, s.Scan(patient(t), stream.Partition{Topic: topic}, 0, count, func(*stream.Record) bool {
		visits++
		if visits == 1 {
			deleteBelow(t, topic, count)
		}
		return true
	}))
	if visits == count {
		t.Error("every record was fetched before the deletion, so the test shows nothing")
	}
}
