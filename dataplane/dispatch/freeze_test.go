package dispatch

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/lanes"
)

func TestAfterAFreezeNothingIsSentUntilTheGroupAnswers(t *testing.T) {
	r, rc := newRig(t), newReceiver(t, 200)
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
	const deliveries = 40 // twice what the queues may hold
	for i := range deliveries {
		d := r.delivery("we_a", fmt.Sprint("evt_", i))
		d.Body = append(d.Body, bytes.Repeat([]byte(" "), 2*r.lanes.QueueBytes/deliveries)...)
		r.Produce(r.record(d))
	}
	catalogtest.Eventually(t, "some are moved out of memory", func() bool { return n.cfg.Log.Waiting() > 0 })
	if sent := n.counted(`hooklane_attempts_total{result="succeeded"}`); sent > 0 || n.loop.stats().MainSlots > 0 {
		t.Errorf("attempts have started, and %d have ended", sent)
	}
	close(answer)
	r.outcomes(model.OutcomeAttempt, deliveries)
}
