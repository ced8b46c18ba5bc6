package intake

import (
	"context"
	"sync/atomic"
	"time"

	"hooklane/internal/task"
)

// hugeEventBytes is above the default limit on events.
const hugeEventBytes = 2 << 20

// worker expands deferred events.
type worker struct {
	*router
	backlog     *backlog
	urgentUntil *atomic.Int64
	turns       []*turn // whose deliveries are in the router's batch

	huge         bool   // the last batch had a huge event
	routedBefore uint64 // the node's count of routed events when the last batch began
}

func (in *Intake) newWorker() *worker {
	return &worker{router: in.routerState.newRouter(in.writer), backlog: in.backlog, urgentUntil: &in.urgentUntil}
}

func (w *worker) run(ctx context.Context) error {
	for {
		if err := w.backlog.awaitWork(ctx); err != nil {
			return err
		}
		if err := w.yieldToReaders(ctx); err != nil {
			return err
		}
		room, err := w.cfg.Window.Await(ctx)
		if err != nil {
			return err
		}
		if err := w.pauseAfterHugeEvent(ctx); err != nil {
			return err
		}
		if err := w.fillBatch(ctx, room); err != nil {
			return err
		}
	}
}

// yieldToReaders waits a little while the readers are behind; see urgentFor. Some work still goes on, since a quiet
// tenant's large events are deferred too.
func (w *worker) yieldToReaders(ctx context.Context) error {
	if wait := time.Until(time.Unix(0, w.urgentUntil.Load())); wait > 0 {
		return task.Sleep(ctx, min(wait, behindAfter))
	}
	return nil
}

// pauseAfterHugeEvent waits as long as the last batch took, if it had a huge event and other events are coming. No
// stage can divide such a record, so a series of them would keep every stage busy, and other events would wait at
// each.
func (w *worker) pauseAfterHugeEvent(ctx context.Context) error {
	const maxPause = 200 * time.Millisecond
	count := w.routed.count.Get()
	huge, othersCame := w.huge, count > w.routedBefore+1
	w.huge, w.routedBefore = false, count
	if !huge || !othersCame {
		return nil
	}
	return task.Sleep(ctx, min(time.Since(w.began), maxPause))
}

// fillBatch gives turns to queues until the window's room is used up, so that small queues share a write.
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
		// A queue takes more at once when few others are waiting, since it gets only one turn for each write.
		if err := w.takeTurn(ctx, t, max(sliceBytes, int64(t.share*float64(left)))); err != nil {
			return err
		}
		left -= t.cost
	}
	return w.submit(ctx)
}

// takeTurn does one slice of a queue's work.
func (w *worker) takeTurn(ctx context.Context, t *turn, bytes int64) error {
	b := budget{bytes: bytes, time: sliceTime}
	defer func() { t.cost = b.paid }()
	for _, e := range t.events {
		w.huge = w.huge || len(e.record.Value) > hugeEventBytes
		if err := w.resume(ctx, e, &b); err != nil {
			return err
		}
		done, err := w.expand(ctx, e.expansion, &b)
		if err != nil {
			return err
		}
		if !done {
			w.suspend(e)
			return nil
		}
		t.routed++
		if b.paid >= bytes {
			return nil
		}
	}
	return nil
}

// resume gives a deferred event an expansion that has its event.
func (w *worker) resume(ctx context.Context, e *deferredEvent, b *budget) (err error) {
	switch {
	case e.expansion == nil:
		e.expansion = new(expansion)
		err = w.open(ctx, e.expansion, &e.record)
		b.payForOpening(e.expansion)
	case e.expansion.record == nil:
		err = w.reopen(ctx, e.expansion, &e.record)
		b.payForDecoding(e.expansion)
	}
	return err
}

// suspend keeps an event decoded for its next turn, if memory allows. Otherwise the next turn decodes it again.
func (w *worker) suspend(e *deferredEvent) {
	x := e.expansion
	holdsMemory := x.payloads != nil || x.event.IsCloudEvent() || w.cfg.Sources.Topic(e.record.Topic).NeedsRegistry()
	switch {
	case !holdsMemory:
	case !w.backlog.memory.keepDecoded(e):
		x.forgetEvent()
	case x.payloads != nil:
		w.body = nil // x.payloads points into this buffer
	}
}
