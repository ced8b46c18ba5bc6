package lanes_test

import (
	"testing"

	"hooklane/internal/model"
	"hooklane/lanes"
)

func TestOnlyASilentLaneParksWhatItCannotSendSoon(t *testing.T) {
	parked := func(to receiver) int {
		r := newRig(t)
		e := r.endpoint(to)
		for range 100 {
			e.offer(2)
			r.pass(50 * ms)
		}
		return int(r.log.Waiting())
	}
	between(t, "parked of 200, from two seconds of silence on", parked(hangs()), 110, 120)
	equal(t, "parked for a slow receiver", parked(answersIn(200, 1500*ms)), 0)
}

func TestQueuesStayBoundedWhileTheCallerCannotStartEveryAttempt(t *testing.T) {
	const budget = 16 << 20
	r := newRig(t, noSlowStart, func(c *lanes.Config) { c.QueueBytes = budget })
	for range 100 {
		r.endpoint(replies(200)).offer(1)
	}
	large := r.endpoint(hangs())
	large.body = make([]byte, 256<<10)
	for range 8 {
		large.offer(40)
		r.send(r.Next(r.now))
		between(t, "queued bytes", r.Pending().Queued, 0, 2*budget)
	}
}

func TestARequestThatTimesOutWithManyMessagesCountsOnce(t *testing.T) {
	state := func(shared bool) model.HealthState {
		r, n := newRig(t, noSlowStart), 0
		e := r.endpoint(func(*lanes.Attempt) model.Result {
			n++
			return model.Result{Fault: model.FaultTimeout, Duration: 15 * second, Shared: shared && n > 1}
		})
		e.offer(10)
		r.pass(17 * second)
		if r.Stats().Lanes[model.Healthy] == 1 {
			return model.Healthy
		}
		return model.Failing
	}
	equal(t, "after one request", state(true), model.Healthy)
	equal(t, "after ten", state(false), model.Failing)
}
