package lanes_test

import (
	"testing"

	"hooklane/internal/model"
	"hooklane/lanes"
)

// offerFromLostRevision offers a run that was routed with a revision that a restore has undone.
func (e *endpoint) offerFromLostRevision() {
	run := e.newRun()
	run.Revision = 101
	e.rig.Offer(e.rig.now, run)
}

func TestAnIdleLaneDoesNotWaitForALostRevisionForEver(t *testing.T) {
	for name, before := range map[string]func(*endpoint){
		"paused for hours": func(e *endpoint) {
			e.revise(model.StatusPaused)
			e.offer(1)
			e.rig.pass(3 * hour)
			e.offerFromLostRevision()
			e.renew()
		},
		"with a retry that is hours away": func(e *endpoint) {
			e.settings.Policy.Schedule = waits(24 * hour)
			e.receiver = first(1, replies(500), replies(200))
			e.trickle(1, 3*hour)
			e.offerFromLostRevision()
		},
		"about to be idle": func(e *endpoint) {
			e.receiver = first(1, always(model.Result{StatusCode: 410, Duration: ms}), replies(200))
			e.trickle(1, second)
			e.renew()
			e.rig.pass(58 * minute)
			e.offerFromLostRevision()
		},
		"disabled, and enabled hours later": func(e *endpoint) {
			e.revise(model.StatusDisabled)
			e.offerFromLostRevision()
			e.rig.pass(3 * hour)
			e.renew()
		},
		"across a restart": func(e *endpoint) {
			e.offerFromLostRevision()
			e.rig.pass(minute)
			e.rig.restart(second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newRig(t).endpoint(replies(200))
			before(e)
			e.awaitDelivered(1, 5*minute+second)
		})
	}
}

func TestDeliveriesForAnEndpointThatARestoreHasLostFailAtTheirDeadline(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	e.settings = lanes.Settings{}
	e.offerFromLostRevision()
	r.pass(hour)
	r.restart(second)
	r.pass(72 * hour)
	same(t, "dead letters", e.reasons(), model.ReasonExpired)
	equal(t, "lanes", r.Stats().Lanes[model.Healthy], 0)
}

func TestTheHealthOfAnEndpointThatARestoreHasLostIsForgotten(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(nil)
	e.fail(5)
	e.settings = lanes.Settings{}
	r.restart(second)
	r.pass(74 * hour)
	equal(t, "dead letters", len(e.dead), 5)
	equal(t, "failing lanes", r.Stats().Lanes[model.Failing], 0)
}

func TestADecisionToDisableThatARestoreHasLostIsRepeated(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(410))
	e.trickle(1, second)
	e.outcomes = nil
	r.restart(second)
	e.trickle(1, 6*minute)
	same(t, "judged", e.judged(model.ReasonGone), 1)
}

func TestAFixAfterARestoreProbesAtOnceThoughItsRevisionIsLower(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(nil)
	e.settings.Revision, e.settings.Renewed = 101, 101
	e.fail(5)
	e.settings.Revision, e.settings.Renewed = 1, 1
	r.restart(second)
	r.pass(second)
	e.receiver = replies(200)
	e.renew()
	e.await(model.Recovering, second)
}
