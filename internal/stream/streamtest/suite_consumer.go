package streamtest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/stream"
)

var errRefused = errors.New("refused by the test")

// offsetTracker is the stream.Tracker of one partition.
type offsetTracker struct {
	partition           stream.Partition
	finished, confirmed atomic.Int64
	forgotten           atomic.Bool
}

func (t *offsetTracker) Uncommitted() stream.Progress {
	if finished := t.finished.Load(); finished > t.confirmed.Load() {
		return stream.Progress{Offsets: stream.Offsets{t.partition: finished}}
	}
	return stream.Progress{}
}

func (t *offsetTracker) Confirm(p stream.Progress) { t.confirmed.Store(p.Offsets[t.partition]) }
func (t *offsetTracker) Forget([]stream.Partition) { t.forgotten.Store(true) }

// consumer returns a Consumer of a new topic that has ten records.
func (f fixture) consumer() (*stream.Consumer, *offsetTracker) {
	topic := f.topic("consumed", 1)
	f.produce(Numbered(topic, 0, 10)...)
	tracker := &offsetTracker{partition: stream.Partition{Topic: topic}}
	return &stream.Consumer{
		Stream: f.s, Group: f.prefix + "group", Topics: []string{topic}, Tracker: tracker,
		Lag:          stream.NewLagMeter(metrics.NewSet(), "test"),
		CommitFailed: func(err error) { f.Log("a commit failed:", err) },
		Assigned:     func(context.Context, []stream.Partition) {},
		Revoked:      func(context.Context, []stream.Partition, bool) {},
	}, tracker
}

func (f fixture) wantLag(group stream.Group, want stream.Range) {
	f.Helper()
	lag, err := stream.GroupLag(f.ctx, f.s, group)
	must(f, err)
	if !maps.Equal(lag, stream.Lag{{Topic: group.Topics[0]}: want}) || lag.Total() != want.End-want.Next {
		f.Errorf("the lag is %v, with a total of %d; want %v", lag, lag.Total(), want)
	}
}

func groupLag(f fixture) {
	topic := f.topic("lagging", 1)
	f.produce(Numbered(topic, 0, 10)...)
	group := stream.Group{Name: f.prefix + "group", Topics: []string{topic, f.topic("empty", 2)}}
	f.wantLag(group, stream.Range{Next: 0, End: 10})
	group.Start = func(context.Context, stream.Partition) (int64, bool, error) { return 4, true, nil }
	f.wantLag(group, stream.Range{Next: 4, End: 10})
}

func consumerCommits(f fixture) {
	c, tracker := f.consumer()
	c.Handle = func(ctx context.Context, _ []stream.Record) error {
		tracker.finished.Store(3)
		for tracker.confirmed.Load() < 3 && ctx.Err() == nil { // so commits go on beside Handle
			time.Sleep(10 * time.Millisecond)
		}
		return errRefused
	}
	c.Joined = func(context.Context, stream.Member) func() {
		return func() { tracker.finished.Add(1) }
	}
	c.Revoked = func(context.Context, []stream.Partition, bool) { tracker.finished.Add(2) }
	f.wantError("Run", c.Run(f.ctx, f.ctx), errRefused)
	f.wantLag(stream.Group{Name: c.Group, Topics: c.Topics}, stream.Range{Next: 6, End: 10})
	if !tracker.forgotten.Load() {
		f.Error("the tracker was not told to forget its partition")
	}
}

func consumerFlushes(f fixture) {
	c, tracker := f.consumer()
	ctx, stop := context.WithCancel(f.ctx)
	defer stop()
	var handled int64
	c.Handle = func(_ context.Context, records []stream.Record) error {
		handled += int64(len(records))
		return nil
	}
	c.FlushInterval = 20 * time.Millisecond
	c.Flush = func(context.Context) error {
		tracker.finished.Store(min(handled, 7))
		if tracker.confirmed.Load() == 7 {
			stop()
		}
		return nil
	}
	// The first commit fails, so the second one needs a Flush that no record has caused.
	var failure error
	c.CommitFailed = func(err error) { failure = err }
	c.BeforeCommit = func(context.Context, stream.Progress) error {
		if failure == nil {
			return errRefused
		}
		return nil
	}
	f.wantError("Run", c.Run(ctx, f.ctx), context.Canceled)
	f.wantError("the first commit", failure, errRefused)
	f.wantLag(stream.Group{Name: c.Group, Topics: c.Topics}, stream.Range{Next: 7, End: 10})
}

func consumerHolds(f fixture) {
	c, _ := f.consumer()
	held, other := c.Topics[0], f.topic("other", 1)
	c.Topics = append(c.Topics, other)
	ctx, stop := context.WithCancel(f.ctx)
	defer stop()

	var open atomic.Bool
	c.Ready = func(r *stream.Record) bool { return r.Topic != held || r.Offset != 4 || open.Load() }
	handled := make(chan stream.Record, 100)
	c.Handle = func(_ context.Context, records []stream.Record) error {
		for i := range records {
			handled <- records[i].Clone()
		}
		return nil
	}
	ended := make(chan error)
	go func() { ended <- c.Run(ctx, f.ctx) }()
	take := func(n int) (records []stream.Record) {
		for len(records) < n && ctx.Err() == nil {
			select {
			case r := <-handled:
				records = append(records, r)
			case <-ctx.Done():
			}
		}
		return records
	}

	f.wantSameValues(take(4), Numbered(held, 0, 4))
	f.produce(Numbered(held, 10, 20)...)
	f.produce(Numbered(other, 20, 25)...)
	f.wantSameValues(take(5), Numbered(other, 20, 25))
	if lag := c.Lag.Records(); lag < 6 {
		f.Errorf("the lag is %d while 6 records are held", lag)
	}
	if got := c.Lag.HeldTopics(0); !slices.Equal(got, []string{held}) || c.Lag.HeldTopics(time.Hour) != nil {
		f.Errorf("the held topics are %q", got)
	}
	open.Store(true)
	f.wantSameValues(take(16), Numbered(held, 4, 20))
	if got := c.Lag.HeldTopics(0); got != nil {
		f.Errorf("%q is still held", got)
	}
	stop()
	f.wantError("Run", <-ended, context.Canceled)
}
