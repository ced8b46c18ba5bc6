package intake

import (
	"context"
	"time"
)

// worker expands deferred events.
type worker struct {
	*router
	backlog *backlog
	turns   []*turn // whose deliveries are in the router's batch
}

func (in *Intake) newWorker() *worker {
	return &worker{router: in.routing.newRouter(in.writer), backlog: in.backlog}
}

func (w *worker) run(ctx context.Context) error {
	for {
		if err := w.backlog.awaitWork(ctx); err != nil {
			return err
		}
		room, err := w.cfg.Window.Await(ctx)
		if err != nil {
			return err
		}
		if err := w.fillBatch(ctx, room); err != nil {
			return err
		}
	}
}

// fillBatch gives turns to queues until the room is used up, so that small ones share a write.
func (w *worker) fillBatch(ctx context.Context, room int64) (err error) {
	const batchBytes = 16 * sliceBytes
	defer func() {
		w.backlog.endTurns(w.turns, err == nil)
		clear(w.turns)
		w.turns = w.turns[:0]
	}()
	w.begin(time.Now())
	for left := min(room, batchBytes); left > 0 && time.Since(w.began) < sliceTime; {
		t := w.backlog.nextTurn()
		if t == nil {
			break
		}
		w.turns = append(w.turns, t)
		// A queue with few rivals takes more at once, since it gets one turn for each write.
		if err := w.take(ctx, t, max(sliceBytes, int64(t.share*float64(left)))); err != nil {
			return err
		}
		left -= t.cost
	}
	return w.submit(ctx)
}

// take does one slice of a queue's work.
func (w *worker) take(ctx context.Context, t *turn, bytes int64) error {
	b := budget{bytes: bytes, time: sliceTime}
	defer func() { t.cost = b.paid }()
	for _, e := range t.events {
		if e.expansion == nil {
			e.expansion = new(expansion)
			w.open(e.expansion, &e.record)
			b.payForOpening(e.expansion)
		} else if e.expansion.record != &e.record {
			w.move(e.expansion, &e.record)
		}
		done, err := w.expand(ctx, e.expansion, &b)
		if err != nil {
			return err
		}
		if !done {
			w.interrupt(e)
			return nil
		}
		t.routed++
		if b.paid >= bytes {
			return nil
		}
	}
	return nil
}

// interrupt keeps an event's decoded form for its next slice, if memory allows. Otherwise that decodes it again.
func (w *worker) interrupt(e *deferredEvent) {
	x := e.expansion
	if x.forms != nil && w.backlog.memory.keepDecoded(e) {
		w.body = nil // the forms point into it
	} else {
		x.forms = nil
	}
}
