package dispatch

import (
	"context"
	"maps"
	"time"

	"hooklane/internal/model"
)

const (
	// handoverGrace is how long attempts in flight may take when their partition goes.
	handoverGrace = time.Second
	graceTick     = 20 * time.Millisecond
)

// A handover asks the loop to settle all that it has of some partitions, and forget them.
type handover struct {
	holds func(partition int32) bool
	lost  bool // another node may have them already, so nothing more is written
	final bool // the node is stopping, so their lanes stay held

	done      chan struct{}
	graceEnds model.Millis
	nextCheck model.Millis
	released  bool // the batch that settles the rest has been started
}

// handOver returns once the partitions are settled, or ctx has ended.
func (lp *loop) handOver(ctx context.Context, h *handover) {
	h.done = make(chan struct{})
	send(ctx, lp.handovers, h)
	select {
	case <-h.done:
	case <-ctx.Done():
	}
}

func (lp *loop) beginHandover(h *handover) {
	if lp.stopping { // all is settled, and must stay held
		close(h.done)
		return
	}
	now := clock()
	maps.DeleteFunc(lp.owned, func(partition int32, _ bool) bool { return h.holds(partition) })
	lp.handover, lp.stopping, h.graceEnds = h, h.final, now.Add(handoverGrace)
	if h.lost {
		lp.scheduler.Abandon(h.holds)
		lp.senders.abortPartitions(h.holds)
	} else {
		lp.scheduler.Hold(now, h.holds)
	}
}

// continueHandover returns when it must be called again.
func (lp *loop) continueHandover(now model.Millis) model.Millis {
	h := lp.handover
	switch {
	case h == nil || lp.writing:
	case h.released:
		if !h.final {
			lp.scheduler.Hold(now, nil)
		}
		lp.handover = nil
		close(h.done)
	case now < h.nextCheck:
		return h.nextCheck
	case now < h.graceEnds && lp.scheduler.HeldInFlight():
		h.nextCheck = now.Add(graceTick)
		return h.nextCheck
	default:
		lp.scheduler.Release(now)
		lp.senders.abortPartitions(h.holds)
		lp.startBatch(now, h.holds)
		h.released = true
	}
	return model.Never
}
