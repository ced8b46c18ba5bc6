package dispatch

import (
	"context"
	"fmt"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/lanes"
)

// job is a batch for the writer.
type job struct {
	*lanes.Batch
	released func(partition int32) bool // the partitions for which this is the last batch, or nil
}

// writer makes the scheduler's batches durable, one at a time. It alone changes the retry log.
type writer struct {
	*Dispatcher
	out stream.RecordBuffer

	// See quota.go.
	quotasAt    time.Time        // of the last update
	fullTenants map[string]int64 // as the lanes last heard
}

func (w *writer) run(ctx context.Context) (err error) {
	restore := func(c backlog.Contents) {
		w.preload(&c)
		w.loop.call(ctx, func(s *lanes.Scheduler) { s.Restore(clock(), c) })
	}
	for upkeep := time.Tick(upkeepInterval); ctx.Err() == nil; {
		if err != nil {
			return err
		}
		select {
		case next := <-w.loop.jobs:
			err = w.write(ctx, next)
		case task := <-w.cfg.Log.Tasks():
			err = task(ctx, restore)
		case <-upkeep:
			err = w.cfg.Log.Maintain(clock())
		case <-ctx.Done():
		}
		w.updateQuotas(ctx)
	}
	return nil
}

// write does what the fields of lanes.Batch ask, in their order.
func (w *writer) write(ctx context.Context, j job) error {
	for i := range j.Outcomes {
		o := &j.Outcomes[i]
		w.out.Add(w.cfg.Names.Outcomes, o.Endpoint, o.Append)
		w.meters.countEnd(o)
	}
	for i := range j.Dead {
		w.addDead(&w.out, &j.Dead[i])
	}
	for _, r := range j.Requests {
		w.out.AddTo(w.cfg.Names.Deliveries, r.From, r.Endpoint, r.Delivery().Append)
	}
	if err := w.out.Flush(ctx, w.cfg.Stream); err != nil {
		return fmt.Errorf("publish outcomes: %w", err)
	}
	replies, err := w.cfg.Log.Exchange(ctx, &j.Exchange)
	if err != nil {
		return err
	}
	w.tracker.settle(j.Settled)
	if err := w.cfg.Log.Release(ctx, j.released); err != nil {
		return err
	}
	w.loop.endJob(ctx, replies)
	return nil
}

func (d *Dispatcher) addDead(out *stream.RecordBuffer, dead *model.Dead) {
	dead.Trim(d.cfg.MaxEventBytes + stream.RecordOverheadBytes/2)
	out.Add(d.cfg.Names.Dead, dead.Endpoint, dead.Append)
	d.meters.deadLetters(dead.Reason).Inc()
}

// send waits until a channel takes a value, or ctx ends.
func send[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}
