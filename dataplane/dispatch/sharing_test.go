package dispatch

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
)

// large returns a delivery whose body is padded with spaces.
func (r *rig) large(endpoint, eventID string, bytes int) *model.Delivery {
	d := r.delivery(endpoint, eventID)
	d.Body = append(d.Body, strings.Repeat(" ", bytes)...)
	return d
}

func TestALargeRequestThatHangsMakesWayForAnother(t *testing.T) {
	r, slow, prompt := newRig(t), newReceiver(t, hang, 200), newReceiver(t, 200)
	r.lanes.InFlightBytes, r.lanes.SlowAfter = 300<<10, 50*time.Millisecond
	r.point("we_slow", slow.URL)
	r.point("we_prompt", prompt.URL)
	n := r.start()
	r.Produce(r.record(r.large("we_slow", "a", 900<<10)))
	slow.await(1, 0)
	r.Produce(r.record(r.large("we_prompt", "b", 100<<10)))

	prompt.await(1, 1)
	slow.await(2, 1)
	equal(t, "attempts", story(r.outcomes(model.OutcomeAttempt, 2)), "1 event 200 delivered, 1 event 200 delivered")
	equal(t, "aborted", n.loop.stats().Aborted, 1)
}

func TestATenantPastItsShareOfTheDiskIsReportedAndThenFailsVisibly(t *testing.T) {
	r := newRig(t)
	r.revisions["we_a"] = r.PutEndpoint("we_a", model.Endpoint{Tenant: "m", Status: model.StatusPaused})
	n := r.start()
	sent := 0
	parkOne := func() {
		sent++
		r.Produce(r.record(r.large("we_a", fmt.Sprint(sent), 900<<10)))
		r.AwaitCommit(r.Names.Deliveries)
	}
	for range minShareBytes/2/(900<<10) + 1 {
		r.Produce(r.record(r.large("we_a", fmt.Sprint("early", sent), 900<<10)))
		sent++
	}
	over := []model.TenantLimit{{Tenant: "m", Limit: model.LimitWaitingBytes}}
	catalogtest.Eventually(t, "it is reported", func() bool { return slices.Equal(n.OverLimit(), over) })
	equal(t, "dead letters at half of its share", r.Count(r.Names.Dead), 0)

	for r.Count(r.Names.Dead) == 0 && sent < 20 {
		parkOne()
	}
	equal(t, "the reason", r.outcomes(model.OutcomeDead, 1)[0].Reason, model.ReasonBacklogFull)

	r.spareDisk.Store(1 << 30)
	catalogtest.Eventually(t, "it is within its share again", func() bool { return len(n.OverLimit()) == 0 })
	parkOne()
	equal(t, "dead letters at the end", r.Count(r.Names.Dead), 1)
}
