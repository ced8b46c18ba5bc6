package wal

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	maintainInterval = 20 * time.Second
	// catchUpTimeout is how long new partitions wait for their catch-up before fresh deliveries flow beside it.
	// A short catch-up ends sooner, and the lanes then start out knowing which endpoints are down.
	catchUpTimeout = time.Second
	// shortCatchUp is how many offsets are read even onto a full disk. Until they
	// are, no retry is sent, and only sending frees space.
	shortCatchUp      = 20_000
	diskCheckInterval = 200 * time.Millisecond
)

// MirrorConfig says where a log is mirrored. Every field must be set.
type MirrorConfig struct {
	Broker      stream.Broker
	Topic       string
	KeepUnowned time.Duration // how long the disk keeps a partition that has moved away
	DiskFull    func() bool
	Metrics     *metrics.Set
}

// replicator does the I/O with the broker that a Mirror asks of its caller. Its state belongs to the
// writer's goroutine, to which the other goroutines send their work as tasks.
type replicator struct {
	cfg    MirrorConfig
	mirror *Mirror // nil on one machine
	logger *slog.Logger
	tasks  chan Task

	stopMaintaining func()
	stopReading     func()        // may be called again
	identity        string        // of the topic
	damaged         int64         // records that have been logged
	caughtUp        chan struct{} // closed when the catch-up under way ends; nil if there is none
	catchUpBegan    time.Time
}

// OpenMirrored opens the log of a cluster's node in dir, or makes it. Every change is written to the retries topic.
func OpenMirrored(dir string, o Options, cfg MirrorConfig) (*Log, error) {
	store, m, err := OpenMirror(dir, cfg.Topic, o)
	if err != nil {
		return nil, err
	}
	cfg.Metrics.NewGauge("hooklane_retry_log_catch_up_offsets", func() float64 { return float64(m.Behind()) })
	cfg.Metrics.NewGauge("hooklane_retry_log_damaged_records", func() float64 { return float64(m.Damaged()) })
	l := &Log{Store: store}
	l.replicator = replicator{cfg: cfg, mirror: m, logger: o.logger(), tasks: make(chan Task), stopReading: func() {}}
	l.stopMaintaining = task.Every(context.Background(), min(maintainInterval, cfg.KeepUnowned/2), l.maintainMirror)
	return l, nil
}

// Tasks returns the channel from which the writer must take tasks whenever it is idle. One machine has none.
func (r *replicator) Tasks() <-chan Task { return r.tasks }

// onWriter has the writer run a task, and waits for it. If ctx ends first, the task is not run.
func (r *replicator) onWriter(ctx context.Context, task Task) {
	done := make(chan struct{})
	signalling := func(ctx context.Context, restore func(backlog.Contents)) error {
		defer close(done)
		return task(ctx, restore)
	}
	select {
	case r.tasks <- signalling:
		<-done
	case <-ctx.Done():
	}
}

// Claim returns once the log can take the runs of partitions that the node has gained, or ctx has ended.
// It waits for the writer, which must therefore not call it.
func (r *replicator) Claim(ctx context.Context, partitions []int32) {
	if r.mirror == nil || len(partitions) == 0 {
		return
	}
	var caughtUp <-chan struct{}
	r.onWriter(ctx, func(ctx context.Context, _ func(backlog.Contents)) error {
		if r.caughtUp == nil {
			r.caughtUp, r.catchUpBegan = make(chan struct{}), time.Now()
		}
		caughtUp = r.caughtUp
		return r.own(ctx, partitions)
	})
	select {
	case <-caughtUp:
	case <-time.After(catchUpTimeout):
	case <-ctx.Done():
	}
}

func (r *replicator) own(ctx context.Context, partitions []int32) (err error) {
	barriers := r.mirror.Barriers(partitions)
	if err := r.cfg.Broker.Produce(ctx, barriers); err != nil {
		return fmt.Errorf("take over partitions: %w", err)
	}
	r.identity, err = r.cfg.Broker.Identity(ctx, r.cfg.Topic)
	if err != nil {
		return err
	}
	erased, err := r.mirror.Own(model.MillisOf(time.Now()), r.identity, barriers)
	if err != nil {
		return err
	}
	if len(erased) > 0 {
		r.logger.Warn("the local copy of some partitions is too old or of another topic, and is read anew",
			"partitions", erased)
	}
	r.logger.Info("took over partitions", "partitions", partitions, "offsets_to_catch_up", r.mirror.Behind())
	return r.startReading(ctx)
}

// Release lets go of partitions, after their last exchange. gone may be nil.
func (r *replicator) Release(ctx context.Context, gone func(partition int32) bool) error {
	if r.mirror == nil || gone == nil {
		return nil
	}
	r.mirror.Disown(gone)
	r.reportProgress()
	return r.startReading(ctx)
}

func (r *replicator) maintainMirror(ctx context.Context) {
	r.onWriter(ctx, func(context.Context, func(backlog.Contents)) error {
		return r.mirror.Maintain(model.MillisOf(time.Now()), r.cfg.KeepUnowned)
	})
}

// reportProgress tells the waiting claims, and the operator, how the reading has gone.
func (r *replicator) reportProgress() {
	if damaged := r.mirror.Damaged(); damaged > r.damaged {
		r.logger.Error("skipped damaged records on the retries topic", "records", damaged-r.damaged)
		r.damaged = damaged
	}
	if r.caughtUp == nil || r.mirror.Behind() > 0 {
		return
	}
	r.logger.Info("caught up", "partitions", len(r.mirror.Positions()),
		"took", time.Since(r.catchUpBegan).Round(time.Millisecond), "waiting", r.mirror.store.Waiting())
	close(r.caughtUp)
	r.caughtUp = nil
}

// startReading starts anew whenever the partitions change, so that no record
// fetched under one ownership is applied under another.
func (r *replicator) startReading(ctx context.Context) error {
	r.stopReading()
	from := r.mirror.Positions()
	if len(from) == 0 {
		return nil
	}
	reader, err := r.cfg.Broker.ResumeAt(ctx, from)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { r.read(ctx, reader) })
	if !stream.HasTopicID(r.identity) {
		running.Go(func() { r.awaitTopicID(ctx) })
	}
	r.stopReading = func() {
		cancel()
		running.Wait()
	}
	return nil
}

func (r *replicator) read(ctx context.Context, reader stream.Reader) {
	defer reader.Close()
	for ctx.Err() == nil {
		if r.cfg.DiskFull() && !r.readingFreesSpace() {
			_ = task.Sleep(ctx, diskCheckInterval) // the loop sees that ctx has ended
			continue
		}
		records, pollErr := reader.Poll(ctx)
		if ctx.Err() != nil {
			return
		}
		r.onWriter(ctx, func(_ context.Context, restore func(backlog.Contents)) error {
			if pollErr != nil {
				return pollErr
			}
			contents, err := r.mirror.Apply(model.MillisOf(time.Now()), records)
			if err == nil && len(contents.Health)+len(contents.Backlogs)+len(contents.Handoffs)+len(contents.Departures) > 0 {
				restore(contents)
			}
			r.reportProgress() // only now, so that the lanes have the contents before a claim lets deliveries flow
			return err
		})
	}
}

// readingFreesSpace reports whether retries wait for a little reading. All else that the topic can bring is the runs
// of endpoints that move here. What lies before an echo is mostly the node's own writes, which take no more space.
func (r *replicator) readingFreesSpace() bool {
	behind := r.mirror.Behind()
	return behind <= shortCatchUp && (behind > 0 || r.mirror.AwaitsEcho())
}

// awaitTopicID passes on the id that an upgrade of the brokers gives the topic.
func (r *replicator) awaitTopicID(ctx context.Context) {
	for task.Sleep(ctx, maintainInterval) == nil {
		identity, err := r.cfg.Broker.Identity(ctx, r.cfg.Topic)
		if err != nil || !stream.HasTopicID(identity) { // the reader reports a fault of the broker
			continue
		}
		r.onWriter(ctx, func(context.Context, func(backlog.Contents)) error {
			r.identity = identity
			r.mirror.Identify(identity)
			return nil
		})
		return
	}
}
