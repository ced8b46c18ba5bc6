package recorder

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	retryInterval = time.Second
	// stopTimeout is the time for the last flush and commit, so that a clean stop repeats little.
	stopTimeout = 5 * time.Second
)

// A sink stores what a consumer reads.
type sink interface {
	// take keeps what it needs of the first n records. It stops early once it has enough for a batch, and says so.
	// An error means that the record after those n is in a newer format, or that the consumer is stopping.
	take(records []stream.Record) (n int, full bool, err error)
	// prepare may do some of the work on a batch while the one before is stored. Only cut may follow it.
	prepare(ctx context.Context)
	// cut ends a batch, and returns what stores it. That runs beside take, but only one at a time.
	cut() storeFunc
	// forget is told of a partition that has moved away, when no batch is being stored.
	forget(p stream.Partition)
}

// storeFunc stores a batch. If it fails, it is called again. It reports whether all the batches so far are settled,
// so that their offsets may be committed. With settle set, they must be.
type storeFunc func(ctx context.Context, settle bool) (settled bool, _ error)

// consumer feeds a sink from a group's topics. While a full batch is stored, it gathers the next. As the
// stream.Tracker of its loop, it lets an offset be committed only once the sink has settled the records before it.
type consumer struct {
	loop stream.Consumer // the caller sets Stream, Group, Topics, Start, Lag and FlushInterval
	sink sink
	log  *slog.Logger
	// work is what batches are stored in. It outlasts the polling, since a batch that is given up leaves a gap in the counts.
	work context.Context

	checkpoints *checkpoints       // nil if the sink keeps none
	unchecked   []stream.Partition // assigned, and not yet compared with their checkpoints

	// An offset moves down this list.
	taken   stream.Offsets // in the batch that is being gathered
	flight  *flight        // in the batch that is being stored, or nil
	stored  stream.Offsets // not yet settled
	settled stream.Offsets // not yet committed

	takenRecords int
	filled       bool // a batch has filled up in this flush interval

	read, failures *metrics.Counter
}

// flight is a batch that is being stored. Its other fields are valid once done is closed.
type flight struct {
	offsets stream.Offsets
	done    chan struct{}
	settled bool
	err     error // only a context's
}

// errRewound ends a membership whose offsets have been set back, so that the next membership reads from there.
var errRewound = errors.New("the group's offsets were set back")

// run consumes until ctx ends, and then returns nil.
func (c *consumer) run(ctx context.Context) error {
	c.loop.Tracker, c.loop.Handle, c.loop.Assigned = c, c.handle, c.assigned
	c.loop.Flush = c.tick
	c.loop.Revoked = func(context.Context, []stream.Partition, bool) {
		_ = c.flush(true) // it fails only when the time to stop has run out, and then nothing is committed
	}
	c.loop.CommitFailed = func(err error) {
		c.failures.Inc()
		c.log.Warn("cannot commit the recorder's offsets", "group", c.loop.Group, "error", err)
	}
	if c.checkpoints != nil {
		c.loop.BeforeCommit = func(ctx context.Context, p stream.Progress) error { return c.checkpoints.save(ctx, p.Offsets) }
	}

	work, done := task.Linger(ctx, stopTimeout)
	defer c.await() //nolint:errcheck // it only waits for the goroutine
	defer done()
	c.work = work
	for {
		c.taken, c.stored, c.settled, c.unchecked = stream.Offsets{}, stream.Offsets{}, stream.Offsets{}, nil
		err := c.loop.Run(ctx, work)
		if ctx.Err() != nil {
			return nil
		}
		if !errors.Is(err, errRewound) {
			return fmt.Errorf("read as group %s: %w", c.loop.Group, err)
		}
	}
}

func (c *consumer) assigned(_ context.Context, partitions []stream.Partition) {
	c.unchecked = append(c.unchecked, partitions...)
}

// Uncommitted implements stream.Tracker.
func (c *consumer) Uncommitted() stream.Progress {
	return stream.Progress{Offsets: maps.Clone(c.settled)}
}

// Confirm implements stream.Tracker. No offset moves during a commit, so the commit had everything.
func (c *consumer) Confirm(stream.Progress) { clear(c.settled) }

// Forget implements stream.Tracker.
func (c *consumer) Forget(partitions []stream.Partition) {
	for _, p := range partitions {
		delete(c.taken, p)
		delete(c.stored, p)
		delete(c.settled, p)
		c.sink.forget(p)
	}
}

func (c *consumer) handle(ctx context.Context, records []stream.Record) error {
	if err := c.rewindToCheckpoints(ctx); err != nil {
		return err
	}
	for len(records) > 0 {
		n, full, err := c.sink.take(records)
		c.noteTaken(records[:n])
		records = records[n:]
		if err != nil {
			// Leaving stores and commits what came before, so a newer build goes on with this very record.
			r := &records[0]
			return fmt.Errorf("%s at offset %d of partition %d: %w", r.Topic, r.Offset, r.Partition, err)
		}
		if full {
			c.filled = true
			if err := c.start(false); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *consumer) noteTaken(records []stream.Record) {
	c.takenRecords += len(records)
	for i := range records {
		if p := records[i].TopicPartition(); i == len(records)-1 || p != records[i+1].TopicPartition() {
			c.taken[p] = records[i].Offset + 1
		}
	}
}

// tick ends a flush interval. While batches fill up by themselves, it makes no small one, and waits for none.
func (c *consumer) tick(ctx context.Context) error {
	if err := c.rewindToCheckpoints(ctx); err != nil {
		return err
	}
	if c.filled {
		c.filled = false
		return nil
	}
	return c.flush(false)
}

// rewindToCheckpoints sets the group back on the newly assigned partitions of which the history has lost records.
func (c *consumer) rewindToCheckpoints(ctx context.Context) error {
	partitions := c.unchecked
	c.unchecked = nil
	if c.checkpoints == nil || len(partitions) == 0 {
		return nil
	}
	var behind stream.Offsets
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		behind, err = c.checkpoints.behind(ctx, partitions)
		return err
	})
	if err != nil || len(behind) == 0 {
		return err
	}
	c.log.Warn("the history lacks records that were read before, as after a restore; reading them again",
		"partitions", len(behind))
	if err := c.flush(true); err != nil {
		return err
	}
	// Leaving the group commits these offsets. If that fails, the next membership finds the same gap.
	maps.Copy(c.settled, behind)
	return errRewound
}

// flush returns once all that was taken is stored.
func (c *consumer) flush(settle bool) error {
	if err := c.start(settle); err != nil {
		return err
	}
	return c.await()
}

// start waits for the batch that is being stored, and then begins to store the one that has been gathered.
func (c *consumer) start(settle bool) error {
	c.sink.prepare(c.work)
	if err := c.await(); err != nil {
		return err
	}
	store, records := c.sink.cut(), c.takenRecords
	f := &flight{offsets: c.taken, done: make(chan struct{})}
	c.flight, c.taken, c.takenRecords = f, stream.Offsets{}, 0
	go func() {
		defer close(f.done)
		f.err = c.retry(c.work, func(ctx context.Context) (err error) {
			f.settled, err = store(ctx, settle)
			return err
		})
		if f.err == nil {
			c.read.Add(records)
		}
	}()
	return nil
}

// await waits for the batch that is being stored. Once one has failed, no later batch is stored.
func (c *consumer) await() error {
	f := c.flight
	if f == nil {
		return nil
	}
	<-f.done
	if f.err != nil {
		return f.err
	}
	c.flight = nil
	maps.Copy(c.stored, f.offsets)
	if f.settled {
		maps.Copy(c.settled, c.stored)
		clear(c.stored)
	}
	return nil
}

// retry calls try until it succeeds or ctx ends.
func (c *consumer) retry(ctx context.Context, try func(context.Context) error) error {
	for failed := false; ; failed = true {
		switch err := try(ctx); {
		case err == nil:
			if failed {
				c.log.Info("recording again", "group", c.loop.Group)
			}
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !failed:
			c.log.Warn("cannot record; trying again until it works", "group", c.loop.Group, "error", err)
		}
		c.failures.Inc()
		if err := task.Sleep(ctx, retryInterval); err != nil {
			return err
		}
	}
}

// decoder reads outcomes, and skips damaged records.
type decoder struct {
	log        *slog.Logger
	unreadable *metrics.Counter
}

// decode returns a record's outcome, which has no kind if the record is damaged.
// It fails only at a newer format, which must not be skipped.
func (d decoder) decode(r *stream.Record) (model.Outcome, error) {
	o, err := model.DecodeOutcome(r.Value)
	if err != nil && !errors.Is(err, model.ErrVersion) {
		d.unreadable.Inc()
		d.log.Warn("skipped an unreadable outcome", "partition", r.Partition, "offset", r.Offset, "error", err)
		return o, nil
	}
	return o, err
}
