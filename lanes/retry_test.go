package lanes_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"hooklane/internal/model"
	"hooklane/lanes"
)

// neverFailing leaves a lane to its schedule, however long it is refused.
func neverFailing(c *lanes.Config) { c.FailingAfter = 1000 * hour }

func TestRetriesFollowTheScheduleWithJitter(t *testing.T) {
	r := newRig(t, neverFailing)
	var all []*endpoint
	for range 100 {
		e := r.endpoint(answersIn(500, ms))
		e.offer(1)
		all = append(all, e)
	}
	r.pass(60 * hour)
	for step, wait := range r.cfg.Schedule[:8] {
		var shares []float64
		for _, e := range all {
			shares = append(shares, float64(e.gaps()[step]-ms)/float64(wait))
		}
		between(t, "least share of "+wait.String(), slices.Min(shares), 0.8, 0.83)
		between(t, "greatest share of "+wait.String(), slices.Max(shares), 1.17, 1.2001)
	}
}

func TestOwnScheduleEndsInADeadLetter(t *testing.T) {
	r := newRig(t, noJitter)
	e := r.endpoint(answersIn(500, second))
	e.settings.Policy.Schedule = waits(3*second, 7*second)
	e.offer(1)
	r.pass(hour)
	same(t, "gaps", e.gaps(), 4*second, 8*second)
	same(t, "dead letters", e.reasons(), model.ReasonExhausted)
	equal(t, "its body", string(e.dead[0].Value), string(e.body))
	equal(t, "left in the log", r.log.Waiting(), 0)

	attempts := e.reported(model.OutcomeAttempt)
	equal(t, "the time announced for the retry", attempts[0].Next, e.sent[1].at)
	equal(t, "its trigger", attempts[1].Trigger, model.TriggerRetry)
	equal(t, "the last attempt's number", attempts[2].Attempts, 3)
	equal(t, "its status", attempts[2].Status, model.DeliveryFailed)
}

func TestALastAttemptIsPulledInBeforeTheDeadline(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(500))
	e.settings.Policy.Schedule = waits(100*hour, second, second)
	e.offer(1)
	r.pass(72 * hour)
	equal(t, "requests", len(e.sent), 2)
	between(t, "the wait", e.gaps()[0], 72*hour-15*minute, 72*hour-minute)
	same(t, "dead letters", e.reasons(), model.ReasonExhausted)
}

func TestNoAttemptStartsAfterTheDeadline(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	run := e.newRun()
	r.pass(72*hour + ms)
	r.Offer(r.now, run)
	r.pass(0)
	same(t, "sent", e.offsetsSent())
	same(t, "dead letters", e.reasons(), model.ReasonExpired)
	same(t, "settled", r.settled, 0)
}

func TestRetryAfter(t *testing.T) {
	for _, c := range []struct{ asked, least, most time.Duration }{
		{3 * second, 3 * second, 4 * second}, // it takes the place of the schedule
		{5 * minute, 5 * minute, 5*minute + 12*second},
		{60 * hour, 24 * hour, 24*hour + 12*second},
	} {
		r := newRig(t)
		e := r.endpoint(first(1, asksToWait(c.asked), replies(200)))
		e.offer(1)
		r.pass(25 * hour)
		between(t, fmt.Sprint("the wait when asked for ", c.asked), e.gaps()[0]-100*ms, c.least, c.most)
	}
}

func TestRetryAfterPastTheDeadlineFailsTheDelivery(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(asksToWait(24 * hour))
	e.offer(1)
	r.pass(49 * hour)
	equal(t, "requests", len(e.sent), 3)
	same(t, "dead letters", e.reasons(), model.ReasonExpired)
}

func TestWhichAnswersAreFinal(t *testing.T) {
	for _, c := range []struct {
		result   model.Result
		final4xx bool
		want     []model.Reason
	}{
		{model.Result{StatusCode: 400}, false, nil},
		{model.Result{StatusCode: 400}, true, []model.Reason{model.ReasonRejected}},
		{model.Result{StatusCode: 408}, true, nil},
		{model.Result{StatusCode: 429}, true, nil},
		{model.Result{StatusCode: 301}, true, nil},
		{model.Result{StatusCode: 500}, true, nil},
		{model.Result{StatusCode: 410}, true, []model.Reason{model.ReasonGone}},
		{model.Result{Fault: model.FaultDNS}, true, nil},
		{model.Result{Fault: model.FaultBlocked}, false, []model.Reason{model.ReasonBlocked}},
		{model.Result{Fault: model.FaultUnfit}, false, []model.Reason{model.ReasonUnfit}},
	} {
		t.Run(fmt.Sprint(c.result.StatusCode, c.result.Fault, " ", c.final4xx), func(t *testing.T) {
			r := newRig(t)
			c.result.Duration = ms
			e := r.endpoint(first(1, always(c.result), replies(200)))
			e.settings.Policy.Final4xx = c.final4xx
			e.offer(1)
			r.pass(minute)
			same(t, "dead letters", e.reasons(), c.want...)
			equal(t, "delivered", e.delivered(), 1-len(c.want))
		})
	}
}

func TestLocalFaultsCountAgainstNobody(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(always(model.Result{Fault: model.FaultTimeout, LocalFault: true, Duration: ms}))
	e.settings.Policy.Schedule = waits()
	e.offer(100)
	r.pass(minute)
	between(t, "tries in a minute", len(e.sent), 100, 1000)
	equal(t, "attempts reported", len(e.reported(model.OutcomeAttempt)), 0)
	equal(t, "changes of health", len(e.reported(model.OutcomeHealth)), 0)

	e.receiver = replies(200)
	r.pass(5 * second)
	equal(t, "delivered", e.delivered(), 100)
	for _, s := range e.sent {
		equal(t, "attempt number", s.number, 1)
	}
}

// Each try writes the delivery to the retry log again, and this fault can last for days.
func TestAURLThatTheNodeDoesNotAllowIsSeldomTried(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(always(model.Result{Fault: model.FaultBlocked, LocalFault: true, Duration: ms}))
	e.offer(100)
	r.pass(10*minute + second)
	between(t, "tries in ten minutes", len(e.sent), 1, 250)
	equal(t, "waiting", r.log.Waiting(), 100)

	e.receiver = replies(200)
	e.renew()
	e.awaitDelivered(100, 3*second)
}
