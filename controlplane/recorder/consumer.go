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
	// flushInterval is how long records collect before they are stored together.
	flushInterval = 200 * time.Millisecond
	retryInterval = time.Second
	// stopTimeout is the time for the last commit, so that a clean stop repeats little.
	stopTimeout = 5 * time.Second
)

// A sink stores what a consumer reads.
type sink interface {
	// take keeps what it needs of a record. It reports whether it has enough for a flush.
	// An error means that the record is in a newer format, and that nothing was taken.
	take(r *stream.Record) (full bool, err error)
	// flush stores all that was taken. If it fails, it is called again.
	flush(ctx context.Context) error
	// forget is told of a partition that has moved to this member or away from it.
	forget(p stream.Partition)
}

// consumer feeds a sink from a group's topics. As the stream.Tracker of its loop,
// it lets an offset be committed only once the sink has flushed the records before it.
type consumer struct {
	loop stream.Consumer // the caller sets Stream, Group, Topics, Start and Lag
	sink sink
	log  *slog.Logger

	checkpoints *checkpoints       // nil if the sink keeps none
	unchecked   []stream.Partition // assigned, and not yet compared with their checkpoints

	taken        stream.Offsets // not yet flushed
	stored       stream.Offsets // not yet committed
	takenRecords int

	read, failures *metrics.Counter
}

// errRewound ends a membership whose offsets have been set back, so that the next membership reads from there.
var errRewound = errors.New("the group's offsets were set back")

// run consumes until ctx ends, and then returns nil.
func (c *consumer) run(ctx context.Context) error {
	c.loop.Tracker, c.loop.Handle, c.loop.Assigned = c, c.handle, c.assigned
	c.loop.Revoked = func(context.Context, []stream.Partition, bool) {}
	c.loop.FlushInterval = flushInterval
	c.loop.Flush = func(ctx context.Context) error {
		if err := c.rewindToCheckpoints(ctx); err != nil {
			return err
		}
		return c.flush(ctx)
	}
	c.loop.CommitFailed = func(err error) {
		c.failures.Inc()
		c.log.Warn("cannot commit the recorder's offsets", "group", c.loop.Group, "error", err)
	}
	if c.checkpoints != nil {
		c.loop.BeforeCommit = func(ctx context.Context, p stream.Progress) error { return c.checkpoints.save(ctx, p.Offsets) }
	}

	work, done := task.Linger(ctx, stopTimeout)
	defer done()
	for {
		c.taken, c.stored, c.unchecked = stream.Offsets{}, stream.Offsets{}, nil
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
	for _, p := range partitions {
		c.sink.forget(p)
	}
}

// Uncommitted implements stream.Tracker.
func (c *consumer) Uncommitted() stream.Progress {
	return stream.Progress{Offsets: maps.Clone(c.stored)}
}

// Confirm implements stream.Tracker. Nothing is flushed during a commit, so the commit had everything.
func (c *consumer) Confirm(stream.Progress) { clear(c.stored) }

// Forget implements stream.Tracker.
func (c *consumer) Forget(partitions []stream.Partition) {
	for _, p := range partitions {
		delete(c.taken, p)
		delete(c.stored, p)
		c.sink.forget(p)
	}
}

func (c *consumer) handle(ctx context.Context, records []stream.Record) error {
	if err := c.rewindToCheckpoints(ctx); err != nil {
		return err
	}
	for i := range records {
		r := &records[i]
		full, err := c.sink.take(r)
		if err != nil {
			// What came before is stored, and committed on leaving, so a newer build goes on with this very record.
			err = fmt.Errorf("%s at offset %d of partition %d: %w", r.Topic, r.Offset, r.Partition, err)
			return errors.Join(err, c.flush(ctx))
		}
		c.taken[r.TopicPartition()] = r.Offset + 1
		c.takenRecords++
		if full {
			if err := c.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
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
	if err := c.flush(ctx); err != nil {
		return err
	}
	// Leaving the group commits these offsets. If that fails, the next membership finds the same gap.
	maps.Copy(c.stored, behind)
	return errRewound
}

func (c *consumer) flush(ctx context.Context) error {
	if err := c.retry(ctx, c.sink.flush); err != nil {
		return err
	}
	maps.Copy(c.stored, c.taken)
	clear(c.taken)
	c.read.Add(c.takenRecords)
	c.takenRecords = 0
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

// decode calls use with a record's outcome. It fails only at a newer format, which must not be skipped.
func (d decoder) decode(r *stream.Record, use func(model.Outcome)) error {
	switch o, err := model.DecodeOutcome(r.Value); {
	case err == nil:
		use(o)
	case errors.Is(err, model.ErrVersion):
		return err
	default:
		d.unreadable.Inc()
		d.log.Warn("skipped an unreadable outcome", "partition", r.Partition, "offset", r.Offset, "error", err)
	}
	return nil
}
