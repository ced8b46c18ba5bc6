package lanes_test

import (
	"fmt"
	"slices"
	"testing"

	"hooklane/internal/model"
	"hooklane/lanes"
)

func TestHealthFollowsTheWindow(t *testing.T) {
	receivers := map[rune]receiver{
		'.': replies(200), 's': answersIn(200, 5*second+ms), '4': replies(404), '5': replies(502), 'e': replies(500),
		'c': always(model.Result{Fault: model.FaultRefused, Duration: ms}), 't': hangs(),
	}
	for _, c := range []struct {
		name, replies string
		want          model.HealthState
	}{
		{"too few to judge", "5555", model.Healthy},
		{"a fifth fail", "....4", model.Degraded},
		{"a sixth fail", ".....5", model.Healthy},
		{"half are slow", "...sss", model.Degraded},
		{"under half are slow", "...ss", model.Healthy},
		{"still near the threshold", "5.........", model.Degraded},
		{"well under it", "5..........", model.Healthy},
		{"over half of 20 are severe", "5.c.t.5.c.t.5.c.t.55", model.Failing},
		{"half of 20 are severe", ".5.5.5.5.5.5.5.5.5.5", model.Degraded},
		{"over half of 19 are severe", "5.5.5.5.5.5.5.5.5.5", model.Degraded},
		{"over half of 20 are 500", "e.e.e.e.e.e.e.e.e.ee", model.Degraded},
		{"all of 20 are 500", "eeeeeeeeeeeeeeeeeeee", model.Failing},
		{"over half of 20 are 4xx", "4.4.4.4.4.4.4.4.4.44", model.Degraded},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			e := r.endpoint(nil)
			e.settings.Policy.Schedule = waits()
			for _, answer := range c.replies {
				e.receiver = receivers[answer]
				e.offer(1)
				r.until(minute, func() bool { return e.inFlight() == 0 })
			}
			equal(t, "health", e.health(), c.want)
			equal(t, "lanes in that state", r.Stats().Lanes[c.want], 1)
		})
	}
}

func TestDegradedEndsWhenTheFailuresLeaveTheWindow(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(first(2, replies(500), replies(200)))
	e.settings.Policy.Schedule = waits()
	e.offer(5)
	r.pass(100 * second)
	equal(t, "health", e.health(), model.Degraded)
	r.pass(21 * second)
	equal(t, "health after two minutes", e.health(), model.Healthy)
}

func TestFiveFailuresInARowAndTenSecondsWithout2xxMakeFailing(t *testing.T) {
	for failures, want := range map[int]model.HealthState{4: model.Degraded, 5: model.Failing} {
		r := newRig(t)
		e := r.endpoint(first(1, answersIn(200, second), replies(404)))
		e.trickle(1, second)
		e.offer(failures)
		r.pass(10*second - ms)
		equal(t, "health just before", e.health(), model.Degraded)
		r.pass(ms)
		equal(t, fmt.Sprint("health after failures: ", failures), e.health(), want)
	}
}

func TestAFailingLaneParksEverythingAndProbesOnceAMinute(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(nil)
	e.fail(100)
	e.trickle(50, minute)
	equal(t, "in the log", r.log.Waiting(), 150)
	equal(t, "queued bytes", r.Stats().QueuedBytes, 0)
	between(t, "shortest gap", slices.Min(e.gaps()), 48*second, 54*second)
	between(t, "longest gap", slices.Max(e.gaps()), 66*second, 72*second)
}

func TestProbesStretchToHalfAnHourAfterTheFirstHour(t *testing.T) {
	r := newRig(t, noJitter)
	e := r.endpoint(nil)
	e.fail(5)
	r.pass(hour)
	same(t, "gaps in the first hour", slices.Compact(e.gaps()), minute)
	r.pass(3 * hour)
	same(t, "gaps", slices.Compact(e.gaps()), minute, 2*minute, 4*minute, 8*minute, 16*minute, 30*minute)
}

func TestProbesAlternatePastAnEventThatIsAlwaysRefused(t *testing.T) {
	r := newRig(t, noJitter)
	e := r.endpoint(nil)
	e.fail(5)
	r.pass(4*minute + second)
	e.receiver = refuses(0)
	e.await(model.Recovering, 3*minute)
	same(t, "probes", e.offsetsSent()[:6], 0, 4, 0, 4, 0, 4)
	r.pass(minute)
	equal(t, "delivered", e.delivered(), 4)
}

func TestAProbeIsAnAttemptButUsesNoStep(t *testing.T) {
	r := newRig(t, noJitter)
	e := r.endpoint(nil)
	e.settings.Policy.Schedule = waits(20*second, 20*second)
	e.fail(5)
	r.pass(11*minute + second) // six probes with run 0
	last := e.outcomes[len(e.outcomes)-1]
	equal(t, "trigger", last.Trigger, model.TriggerProbe)
	equal(t, "attempts", last.Attempts, 7)

	e.receiver, e.sent = refuses(0), nil
	r.pass(5 * minute)
	same(t, "sent, with both retries of run 0", e.offsetsSent(), 4, 0, 1, 2, 3, 0)
	same(t, "dead letters", e.reasons(), model.ReasonExhausted)
}

func TestRetryAfterBindsProbes(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(asksToWait(2 * hour))
	e.offer(15)
	e.await(model.Failing, 10*minute)
	r.pass(2*hour - r.now.Sub(epoch))
	equal(t, "requests", len(e.sent), 15)
	e.receiver = replies(200)
	r.pass(3 * hour)
	equal(t, "delivered", e.delivered(), 15)
}

func TestParkedDeliveriesExpireAtTheirOwnDeadline(t *testing.T) {
	r := newRig(t, func(c *lanes.Config) { c.DisableAfter = 1000 * hour })
	e := r.endpoint(nil)
	e.fail(5)
	r.pass(hour)
	e.offer(1)
	r.pass(71*hour - minute)
	equal(t, "dead letters before the deadline", len(e.dead), 0)
	r.pass(minute)
	same(t, "dead letters", e.reasons(), slices.Repeat([]model.Reason{model.ReasonExpired}, 5)...)
	equal(t, "left in the log", r.log.Waiting(), 1)
}

func TestRecoveryDoublesFromATenthOfTheCapEachMinute(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(nil)
	e.fail(6000)
	e.receiver = answersIn(200, 1500*ms)
	e.await(model.Recovering, 2*minute)
	r.pass(30 * second)
	same(t, "in flight each minute", e.watch(4, minute), 5, 10, 20, 40)
	equal(t, "health", e.health(), model.Recovering)
	r.pass(40 * second)
	equal(t, "in flight after the ramp", e.inFlight(), 50)
	equal(t, "health after the ramp", e.health(), model.Healthy)
}

func TestRecoveryDrainsOldestFirst(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(nil)
	e.settings.Policy.Schedule = waits()
	e.fail(5)
	e.trickle(200, 10*ms)
	e.receiver = replies(200)
	e.await(model.Recovering, 2*minute)
	e.trickle(20, 100*ms)
	r.pass(minute)
	equal(t, "delivered", e.delivered(), 220)
	if !slices.IsSorted(e.offsetsSent()) {
		t.Errorf("sent in the order %v", e.offsetsSent())
	}
}

func TestRecoveryFallsBackWhenErrorsReturn(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(nil)
	e.fail(500)
	e.receiver = first(30, replies(200), replies(502))
	e.await(model.Recovering, 2*minute)
	e.await(model.Failing, 2*second)
	r.pass(45 * second)
	between(t, "requests", len(e.sent), 35, 40)
}

func TestAProbeThatFailsAfterTheWindowHasEmptiedLeavesNoLaneStuck(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(nil)
	e.fail(1000)
	r.pass(20 * minute)
	equal(t, "health", e.health(), model.Failing)
	between(t, "probes", len(e.sent), 16, 25)

	e.receiver = answersIn(200, second)
	e.await(model.Recovering, 2*minute)
	equal(t, "most in flight in the first minute", slices.Max(e.watch(60, second)), 5)
	e.await(model.Healthy, 4*minute)
	equal(t, "delivered", e.delivered(), 1000)
	equal(t, "left in the log", r.log.Waiting(), 0)
}

func TestWhatProbesAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		act    func(*endpoint)
		probes int
	}{
		"a test that succeeds": {func(e *endpoint) { e.rig.PingSucceeded(e.rig.now, e.id) }, 1},
		"a new URL":            {(*endpoint).renew, 1},
		"a resume":             {func(e *endpoint) { e.revise(model.StatusPaused); e.renew() }, 1},
		"any other change":     {func(e *endpoint) { e.revise(model.StatusEnabled) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			e := r.endpoint(nil)
			e.fail(5)
			c.act(e)
			r.pass(second)
			equal(t, "probes", len(e.sent), c.probes)
			equal(t, "health, since the probe is refused", e.health(), model.Failing)
		})
	}
}

func TestATestEndsFailingWhenThereIsNothingToProbeWith(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(nil)
	e.settings.Policy.Schedule = waits()
	e.fail(5)
	r.PingSucceeded(r.now, e.id)
	e.offer(1)
	same(t, "in flight", e.watch(1, 0), 1)
	equal(t, "health", e.health(), model.Recovering)
}
