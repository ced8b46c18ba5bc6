package intake

import (
	"context"
	"fmt"
	"sync"

	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
	"hooklane/internal/trace"
	"hooklane/internal/window"
)

// batch is the deliveries, dead letters and spans that a router submits together.
type batch struct {
	out     stream.RecordBuffer
	ordered []orderedDelivery
	paced   window.Marker
	spans   []*trace.Intake

	written chan *batch // returns the batch to its router; a send never blocks
}

func (b *batch) empty() bool { return len(b.out.Records())+len(b.spans) == 0 }

// writer produces batches in the order in which they were submitted. The batches that come during one write go
// together in the next.
type writer struct {
	cfg     *Config
	batches chan *batch
	records []stream.Record

	// See placement.go.
	ordered    []orderedDelivery
	placements map[string]*model.Placement
}

func newWriter(cfg *Config) *writer {
	// The channel is large enough that routers wait only for their own batches to come back.
	const maxBatches = 1024
	return &writer{cfg: cfg, batches: make(chan *batch, maxBatches), placements: map[string]*model.Placement{}}
}

// submit hands a batch over, and returns the next batch that comes back on its written channel.
func (w *writer) submit(ctx context.Context, b *batch) (*batch, error) {
	w.cfg.Window.Reserve(&b.paced)
	select {
	case w.batches <- b:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case free := <-b.written:
		return free, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// flush returns nil once all that was submitted before it is acknowledged.
func (w *writer) flush(ctx context.Context) error {
	_, err := w.submit(ctx, &batch{written: make(chan *batch, 1)})
	return err
}

// serve runs the writer and some helpers until work returns. An error from any of them ends work's context.
// serve returns nil once all that work has submitted is acknowledged.
func (w *writer) serve(ctx context.Context, work task.Func, helpers ...task.Func) error {
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	for _, run := range append(helpers, w.run) {
		running.Go(func() { stop(run(ctx)) })
	}
	defer running.Wait()
	defer stop(nil)
	err := work(ctx)
	if err == nil {
		err = w.flush(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// run ends at the first error. No batch comes back from then on, so nothing more is committed.
func (w *writer) run(ctx context.Context) error {
	var batches []*batch
	for {
		select {
		case first := <-w.batches:
			batches = append(batches[:0], first)
		case <-ctx.Done():
			return ctx.Err()
		}
		for range len(w.batches) {
			batches = append(batches, <-w.batches)
		}
		if err := w.write(ctx, batches); err != nil {
			return fmt.Errorf("write deliveries: %w", err)
		}
	}
}

func (w *writer) write(ctx context.Context, batches []*batch) (err error) {
	for _, b := range batches {
		w.cfg.Window.Mark(&b.paced, b.out.Records())
		for _, o := range b.ordered {
			o.index += len(w.records)
			w.ordered = append(w.ordered, o)
		}
		w.records = append(w.records, b.out.Records()...)
	}
	if len(w.records) > 0 {
		err = w.produce(ctx)
	}
	for _, b := range batches {
		w.cfg.Tracer.End(b.spans, err == nil)
	}
	if err != nil {
		return err
	}
	clear(w.records)
	w.records, w.ordered = w.records[:0], w.ordered[:0]
	for _, b := range batches {
		b.out.Reset()
		b.spans, b.ordered = nil, b.ordered[:0]
		b.written <- b
	}
	return nil
}
