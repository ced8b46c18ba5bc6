package dispatch

import (
	"context"
	"testing"
	"time"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/lanes"
)

func TestAfterAFreezeNothingIsSentUntilTheGroupAnswers(t *testing.T) {
	r, rc := newRig(t), newReceiver(t)
	asked, answer := make(chan struct{}), make(chan struct{})
	r.Stream.BeforeConfirm(func(ctx context.Context) {
		send(ctx, asked, struct{}{})
		select {
		case <-answer:
		case <-ctx.Done():
		}
	})
	r.point("we_a", rc.URL)
	n := r.start()
	catalogtest.Eventually(t, "the node has joined", n.Joined)

	n.loop.call(t.Context(), func(*lanes.Scheduler) { time.Sleep(freezeTime + 100*time.Millisecond) })
	<-asked
	r.deliver("we_a", "evt_1")
	catalogtest.Eventually(t, "the delivery waits in its lane", func() bool {
		n.loop.mu.Lock()
		defer n.loop.mu.Unlock()
		return n.loop.scheduler.Pending().Queued > 0 && n.loop.scheduler.Stats().MainSlots == 0
	})
	close(answer)
	r.outcomes(model.OutcomeAttempt, 1)
}
