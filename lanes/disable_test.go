package lanes_test

import (
	"slices"
	"testing"

	"hooklane/internal/model"
	"hooklane/lanes"
)

// judged returns the revision in each decision to disable the endpoint for a reason.
// The repeats of one that gets no answer are left out.
func (e *endpoint) judged(why model.Reason) (revisions []int64) {
	for _, o := range e.reported(model.OutcomeDisable) {
		if o.Reason == why {
			revisions = append(revisions, o.Revision)
		}
	}
	return slices.Compact(revisions)
}

func TestGoneDisablesAtOnceAndNamesTheRevision(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(410))
	e.settings.Revision = 7
	e.offer(10)
	r.pass(hour)
	same(t, "judged", e.judged(model.ReasonGone), 7)
	equal(t, "requests", len(e.sent), 4)
	equal(t, "waiting for the control plane", r.log.Waiting(), 6)

	r.crash(0)
	r.pass(hour)
	equal(t, "requests after a restart", len(e.sent), 4)
	e.revise(model.StatusDisabled)
	r.pass(0)
	equal(t, "dead letters", len(e.dead), 10)
	same(t, "their reasons", slices.Compact(e.reasons()), model.ReasonGone, model.ReasonDisabled)
}

func TestAFixOvertakesADecisionToDisable(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(first(4, replies(410), replies(200)))
	e.offer(10)
	r.pass(second)
	e.renew()
	r.pass(second)
	equal(t, "delivered", e.delivered(), 6)
}

func TestALateGoneFromTheOldURLUndoesNoFix(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(first(1, replies(410), replies(200)))
	e.trickle(1, 50*ms)
	e.renew()
	r.pass(minute)
	same(t, "judged", e.judged(model.ReasonGone))
	equal(t, "delivered", e.delivered(), 1)
}

func TestClosingFailsAllThatWaits(t *testing.T) {
	for status, why := range map[model.Status]model.Reason{
		model.StatusDisabled: model.ReasonDisabled, model.StatusDeleted: model.ReasonDeleted,
	} {
		r := newRig(t)
		e := r.endpoint(replies(500))
		e.offerKeys("a", "a", "a")
		e.offer(10)
		r.pass(150 * ms) // some wait for a retry, some are in flight and some are queued
		e.revise(status)
		e.offer(1)
		r.pass(second)
		same(t, "dead letters", e.reasons(), slices.Repeat([]model.Reason{why}, 14)...)
		equal(t, "settled", len(r.settled), 14)
		equal(t, "left in the log", r.log.Waiting(), 0)
	}
}

func TestThreeDaysOfFailuresDisable(t *testing.T) {
	for name, c := range map[string]struct {
		midway func(*endpoint)
		want   []int64
	}{
		"unbroken":         {func(*endpoint) {}, []int64{1}},
		"across a crash":   {func(e *endpoint) { e.rig.crash(minute) }, []int64{1}},
		"across an edit":   {func(e *endpoint) { e.revise(model.StatusEnabled) }, []int64{2}},
		"unless renewed":   {(*endpoint).renew, nil},
		"unless one works": {func(e *endpoint) { e.receiver = first(1, replies(200), replies(500)) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			e := newRig(t).endpoint(nil)
			e.fail(5)
			e.trickle(36, hour)
			c.midway(e)
			e.trickle(35, hour)
			same(t, "judged after 71 h", e.judged(model.ReasonFailing))
			e.trickle(3, hour)
			same(t, "judged after 74 h", e.judged(model.ReasonFailing), c.want...)
		})
	}
}

func TestACrashDoesNotForgetA2xx(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(500))
	e.settings.Policy.Schedule = waits()
	e.trickle(3, 24*hour-minute)
	r.restart(0)
	e.receiver = first(1, replies(200), replies(500))
	e.trickle(1, 10*minute)
	r.crash(0)
	e.trickle(1, second)
	same(t, "judged ten minutes after a 2xx", e.judged(model.ReasonFailing))
}

func TestMassFailureHoldsBackDisabling(t *testing.T) {
	for _, c := range []struct {
		name              string
		failing, healthy  int
		restart, heldBack bool
	}{
		{"most of many", 15, 10, false, true},
		{"most of many across a restart", 15, 10, true, true},
		{"some of many", 10, 15, false, false},
		{"all of a few", 5, 0, false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, func(c *lanes.Config) { c.DisableAfter, c.ProbeInterval = 2*hour, 10*minute })
			var all []*endpoint
			for range c.failing {
				all = append(all, r.endpoint(replies(500)))
			}
			for range c.healthy {
				all = append(all, r.endpoint(replies(200)))
			}
			for round := range 6 {
				if c.restart && round == 2 {
					r.restart(second)
				}
				for _, e := range all {
					e.offer(5)
				}
				r.pass(30 * minute)
			}
			equal(t, "suspect", r.Stats().Suspect, c.heldBack)
			equal(t, "told the control plane", r.suspicions > 0, c.heldBack)
			equal(t, "held back", all[0].judged(model.ReasonFailing) == nil, c.heldBack)

			for _, e := range all {
				e.receiver = replies(200)
			}
			r.pass(40 * minute)
			equal(t, "suspect once all answer", r.Stats().Suspect, false)
		})
	}
}
