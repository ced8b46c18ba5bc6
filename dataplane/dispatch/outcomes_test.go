package dispatch

import (
	"hash/crc32"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
)

func TestOutcomeOfASuccess(t *testing.T) {
	r, rc := newRig(t), newReceiver(t, 200)
	r.point("we_a", rc.URL)
	d := r.delivery("we_a", "a")
	r.Produce(r.record(d))
	n := r.start()

	got := r.outcomes(model.OutcomeAttempt, 1)[0]
	equal(t, "outcome", got, model.Outcome{
		Kind: model.OutcomeAttempt, Time: got.Time, Tenant: "m", Endpoint: "we_a",
		EventID: "a", EventType: d.EventType, EventTime: d.EventTime, Routed: d.Made, Deadline: d.Deadline,
		Status: model.DeliveryDelivered, Attempts: 1, AttemptID: got.AttemptID, Trigger: model.TriggerEvent,
		Result: model.Result{
			StartedAt: got.Result.StartedAt, Duration: got.Result.Duration,
			EgressIP: netip.MustParseAddr("127.0.0.1"), StatusCode: 200, Snippet: "attempt 1",
			Checksum: crc32.Checksum(d.Body, crc32.MakeTable(crc32.Castagnoli)),
		},
	})
	if started := model.MillisOf(got.Result.StartedAt); started < d.Made || got.Time < d.Made || got.AttemptID == "" {
		t.Errorf("a delivery made at %d has %+v", d.Made, got)
	}
	r.AwaitCommit(r.Names.Deliveries)
	equal(t, "successes counted", n.counted(`hooklane_attempts_total{result="succeeded"}`), 1)
}

func TestHowADeliveryEnds(t *testing.T) {
	for _, c := range []struct {
		name, host string
		statuses   []int
		story      string
		requests   string
		dead       model.Reason
	}{
		{"retried", "127.0.0.1", []int{500, 200}, "1 event 500 pending, 2 retry 200 delivered", "aa", ""},
		{"exhausted", "127.0.0.1", []int{500}, "1 event 500 pending, 2 retry 500 pending, 3 retry 500 failed", "aaa", model.ReasonExhausted},
		{"gone", "127.0.0.1", []int{410}, "1 event 410 failed", "a", model.ReasonGone},
		{"blocked", "127.0.0.2", []int{200}, "1 event blocked failed", "", model.ReasonBlocked},
	} {
		t.Run(c.name, func(t *testing.T) {
			r, rc := newRig(t), receiverOn(t, c.host, c.statuses...)
			r.point("we_a", rc.URL)
			r.deliver("we_a", "a")
			n := r.start()
			attempts := r.outcomes(model.OutcomeAttempt, strings.Count(c.story, ",")+1)
			n.Stop()

			equal(t, "attempts", story(attempts), c.story)
			equal(t, "requests", rc.requests(), c.requests)
			equal(t, "left in the retry log", n.cfg.Log.Waiting(), 0)
			equal(t, "committed", r.Stream.CommittedRecords(r.Names.Deliveries), 1)
			for _, o := range attempts {
				equal(t, "has a next attempt", o.Next != 0, o.Status == model.DeliveryPending)
			}
			equal(t, "asked to disable", len(r.outcomes(model.OutcomeDisable, 0)) == 1, c.dead == model.ReasonGone)
			switch c.dead {
			case "":
				equal(t, "dead letters", r.Count(r.Names.Dead), 0)
				return
			case model.ReasonGone:
				equal(t, "revision judged", r.outcomes(model.OutcomeDisable, 1)[0].Revision, r.revisions["we_a"])
			case model.ReasonBlocked:
				equal(t, "message", attempts[0].Result.Message, "destination not allowed")
			}
			equal(t, "reason", r.outcomes(model.OutcomeDead, 1)[0].Reason, c.dead)
			r.wantDead(c.dead, bodyOf("a"))
		})
	}
}

func (r *rig) wantDead(why model.Reason, value string) {
	r.t.Helper()
	dead := r.All(r.Names.Dead)
	if len(dead) != 1 {
		r.t.Fatalf("the dead topic has %d records", len(dead))
	}
	if head, rest, _ := strings.Cut(string(dead[0].Value), "\n"); !strings.Contains(head, `"reason":"`+string(why)+`"`) || rest != value {
		r.t.Errorf("got %q, want %s and %q", dead[0].Value, why, value)
	}
}

func TestRetryAfterOverridesAShorterWait(t *testing.T) {
	r, rc := newRig(t), newReceiver(t, 429, 200)
	r.point("we_a", rc.URL)
	r.deliver("we_a", "a")
	r.start()

	a := r.outcomes(model.OutcomeAttempt, 2)
	equal(t, "attempts", story(a), "1 event 429 pending, 2 retry 200 delivered")
	if earliest := a[0].Time.Add(time.Second); a[0].Next < earliest || model.MillisOf(a[1].Result.StartedAt) < earliest {
		t.Errorf("turned away at %v, and tried again at %v", a[0].Time.Time(), a[1].Result.StartedAt)
	}
}

func TestFixedURLAppliesToWaitingRetries(t *testing.T) {
	r, broken, fixed := newRig(t), newReceiver(t, 500), newReceiver(t, 200)
	waits := slices.Repeat([]model.Duration{10 * soon}, 100)
	r.point("we_a", broken.URL, waits...)
	r.deliver("we_a", "a")
	r.start()
	r.outcomes(model.OutcomeAttempt, 1)

	r.point("we_a", fixed.URL, waits...)
	fixed.await(1, 1)
}

func TestDeletingFailsWhatWaits(t *testing.T) {
	r, rc := newRig(t), newReceiver(t, 500)
	r.point("we_a", rc.URL, model.Duration(never))
	r.deliver("we_a", "a")
	n := r.start()
	catalogtest.Eventually(t, "the retry waits", func() bool { return n.cfg.Log.Waiting() == 1 })

	r.PutEndpoint("we_a", model.Endpoint{Tenant: "m", Status: model.StatusDeleted})
	equal(t, "reason", r.outcomes(model.OutcomeDead, 1)[0].Reason, model.ReasonDeleted)
	r.deliver("we_a", "b") // routed just before the deletion
	equal(t, "reason", r.outcomes(model.OutcomeDead, 2)[1].Reason, model.ReasonDeleted)
	n.Stop()
	equal(t, "requests", rc.requests(), "a")
	equal(t, "left in the retry log", n.cfg.Log.Waiting(), 0)
}

func TestDeliveryAheadOfItsConfigWaitsForIt(t *testing.T) {
	r, rc := newRig(t), newReceiver(t, 200)
	r.point("we_a", rc.URL)
	r.revisions["we_new"] = r.revisions["we_a"] + 1
	r.deliver("we_new", "n")
	n := r.start()
	catalogtest.Eventually(t, "the delivery is queued", func() bool {
		return n.Joined() && n.cfg.Metrics.GetOrCreateGauge("hooklane_queued_bytes", nil).Get() > 0
	})

	r.point("we_new", rc.URL)
	equal(t, "attempts", story(r.outcomes(model.OutcomeAttempt, 1)), "1 event 200 delivered")
}

func TestUnreadableSettingsUseUpNoAttempt(t *testing.T) {
	r, rc := newRig(t), newReceiver(t, 200)
	r.revisions["we_a"] = r.PutEndpoint("we_a", model.Endpoint{Tenant: "m", Status: model.StatusEnabled, Target: r.seal("we_other", rc.URL)})
	r.deliver("we_a", "a")
	r.start()
	r.outcomes(model.OutcomeParked, 1)

	r.point("we_a", rc.URL)
	equal(t, "attempts", story(r.outcomes(model.OutcomeAttempt, 1)), "1 event 200 delivered")
}
