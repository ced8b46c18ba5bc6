package lanes_test

import (
	"slices"
	"strconv"
	"testing"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// resendOf returns the record that asks for an event again, by someone who has seen prior attempts of it.
func (e *endpoint) resendOf(event int, origin model.Origin, prior int) *backlog.Run {
	run := e.newRun()
	run.Origin, run.EventID, run.Prior = origin, strconv.Itoa(event), prior
	return run
}

func (e *endpoint) resend(event int, origin model.Origin, prior int) {
	e.rig.Offer(e.rig.now, e.resendOf(event, origin, prior))
}

func (e *endpoint) numbersSent() (numbers []int) {
	for _, s := range e.sent {
		numbers = append(numbers, s.number)
	}
	return numbers
}

func (e *endpoint) eventsDelivered() (events []string) {
	for _, o := range e.reported(model.OutcomeAttempt) {
		if o.Status == model.DeliveryDelivered {
			events = append(events, o.EventID)
		}
	}
	return events
}

func TestAResendBringsAWaitingRetryForward(t *testing.T) {
	r := newRig(t, noJitter)
	e := r.endpoint(replies(500))
	e.settings.Policy.Schedule = waits(hour, hour)
	e.offer(1)
	r.pass(minute)
	r.restart(minute)
	e.resend(0, model.OriginResend, 0) // the history is behind
	e.resend(0, model.OriginResend, 0)
	r.pass(second)
	same(t, "attempts at once", e.numbersSent(), 1, 2)
	equal(t, "trigger", e.reported(model.OutcomeAttempt)[1].Trigger, model.TriggerResend)
	equal(t, "waiting", r.log.Waiting(), 1)

	r.pass(80 * hour)
	same(t, "attempts with a new schedule", e.numbersSent(), 1, 2, 3, 4)
	same(t, "dead letters", e.reasons(), model.ReasonExhausted)
	equal(t, "what the end counts for", e.reported(model.OutcomeDead)[0].Origin, model.OriginEvent)
	equal(t, "records settled", len(r.settled), 3)
}

func TestAResendRenewsTheBodyAndTheDeadline(t *testing.T) {
	for name, sequence := range map[string]string{"unordered": "", "ordered": model.SequenceOf("a")} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			e := r.endpoint(replies(500))
			e.settings.Status = model.StatusPaused
			run := e.newRun()
			run.Sequence = sequence
			r.Offer(r.now, run)
			r.pass(71 * hour)
			e.body = []byte(`{"new":1}`)
			e.resend(0, model.OriginReplay, 0)
			r.pass(second)
			r.crash(71 * hour)
			r.pass(minute)
			equal(t, "dead letters before the new deadline", len(e.dead), 0)
			r.pass(2 * hour)
			same(t, "dead letters", e.reasons(), model.ReasonExpired)
			equal(t, "body", string(e.dead[0].Value), `{"new":1}`)
		})
	}
}

func TestAResendFindsARunThatIsQueuedOrInFlight(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(answersIn(200, second))
	e.settings.Policy.MaxConcurrency = 1
	e.offer(3)
	r.pass(100 * ms)
	for event := range 3 {
		e.resend(event, model.OriginResend, 0)
		r.pass(10 * ms)
	}
	r.pass(hour)
	same(t, "delivered", slices.Sorted(slices.Values(e.eventsDelivered())), "0", "1", "2")
	equal(t, "records settled", len(r.settled), 6)
	equal(t, "waiting", r.log.Waiting(), 0)
}

func TestAResendBesideALastAttemptLeavesOneDeadLetter(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(answersIn(500, second))
	e.settings.Policy.Schedule = waits()
	e.offer(1)
	r.pass(100 * ms)
	e.resend(0, model.OriginResend, 0)
	r.pass(hour)
	same(t, "attempts", e.numbersSent(), 1, 2)
	same(t, "dead letters", e.reasons(), model.ReasonExhausted)
}

func TestAResentOrderedRunKeepsItsPlace(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(first(1, replies(500), replies(200)))
	e.settings.Policy.Schedule = waits(hour)
	e.offerKeys("a", "a", "a")
	deadline := r.now.Add(72 * hour)
	r.pass(minute)
	e.resend(2, model.OriginResend, 0)
	e.resend(1, model.OriginResend, 0)
	r.pass(minute)
	equal(t, "requests while the first waits", len(e.sent), 1)
	e.resend(0, model.OriginResend, 1)
	r.pass(second)
	same(t, "delivered", e.eventsDelivered(), "0", "1", "2")
	equal(t, "the deadline of a run that others wait behind", e.reported(model.OutcomeAttempt)[1].Deadline, deadline)
	equal(t, "waiting", r.log.Waiting(), 0)
}

func TestOnlyAResendByHandOverridesRetryAfter(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(first(1, asksToWait(20*hour), replies(200)))
	e.offer(1)
	r.pass(10 * hour)
	e.resend(0, model.OriginReplay, 1)
	r.pass(hour)
	equal(t, "requests after a replay", len(e.sent), 1)
	e.resend(0, model.OriginResend, 1)
	r.pass(20 * hour)
	same(t, "requests", e.numbersSent(), 1, 2)
	between(t, "the time of the second", e.sent[1].at.Sub(epoch), 11*hour, 11*hour+second)
}

func TestAResendIsTheNextProbeOfAFailingLane(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(500))
	e.fail(30)
	r.pass(5 * hour)
	r.until(hour, func() bool { return e.inFlight() > 0 })
	r.pass(second) // the next probe is half an hour away
	e.receiver = replies(200)
	e.resend(11, model.OriginResend, 0)
	r.pass(second)
	if got := e.eventsDelivered(); len(got) == 0 || got[0] != "11" {
		t.Fatalf("delivered %v, want 11 first", got)
	}
	r.pass(80 * hour)
	equal(t, "delivered", e.delivered(), 30)
}

func TestAReplayAgainstADeadEndpointIsNoStorm(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(500))
	e.fail(1200)
	for event := range 1200 {
		e.resend(event, model.OriginReplay, 0)
		r.pass(50 * ms)
	}
	between(t, "requests in a minute", len(e.sent), 10, 14)
	equal(t, "waiting", r.log.Waiting(), 1200)
	r.pass(10 * second)
	e.sent = nil
	r.pass(30 * second)
	between(t, "requests once the replay has ended", len(e.sent), 0, 1)
}

func TestAReplayOfWhatHasJustBeenDeliveredSendsNothing(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	e.settings.Status = model.StatusPaused
	e.offer(100)
	r.pass(minute)
	e.renew()
	r.pass(minute)
	r.restart(10 * minute)
	for event := range 100 {
		e.resend(event, model.OriginReplay, 0) // the history showed it as pending
	}
	r.pass(minute)
	equal(t, "requests", len(e.sent), 100)

	e.sent = nil
	e.resend(0, model.OriginReplay, 1) // the history showed it as delivered
	e.resend(1, model.OriginResend, 0) // asked for after the receiver had it
	r.pass(minute)
	same(t, "requests that were meant", e.numbersSent(), 2, 2)
}

func TestAReplayThatTrailsALanesQueueSendsNothingTwice(t *testing.T) {
	r := newRig(t, noSlowStart)
	e := r.endpoint(replies(200))
	e.settings.Policy.MaxConcurrency = 1
	e.offer(50)
	for event := range 50 { // the history has no delivery of them yet
		e.resend(event, model.OriginReplay, 0)
		r.pass(150 * ms)
	}
	r.pass(minute)
	equal(t, "requests", len(e.sent), 50)
}

func TestAnotherEventUnderTheSameIDIsNotReplaced(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(first(1, replies(500), replies(200)))
	e.offer(1)
	r.pass(second)
	other := e.resendOf(0, model.OriginResend, 0)
	other.EventTime, other.Body = r.now, []byte(`{"other":1}`)
	r.Offer(r.now, other)
	r.pass(hour)
	equal(t, "delivered", e.delivered(), 2)
}

func TestAResendFoldsTheCopiesOfAWaitingRun(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	e.settings.Status = model.StatusPaused
	for range 3 {
		e.resend(0, model.OriginEvent, 0)
	}
	r.pass(minute)
	e.resend(0, model.OriginResend, 0)
	r.pass(minute)
	equal(t, "waiting", r.log.Waiting(), 1)
}

func TestAResendWithNoBodyLeavesTheWaitingOneItsOwn(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(500))
	e.settings.Policy.Schedule = waits(hour)
	e.offer(1)
	r.pass(minute)
	unfit := e.resendOf(0, model.OriginResend, 1)
	unfit.Fault, unfit.Body = model.FaultRender, nil
	r.Offer(r.now, unfit)
	r.pass(second)
	same(t, "attempts", e.numbersSent(), 1, 2)
	r.pass(80 * hour)
	same(t, "dead letters", e.reasons(), model.ReasonExhausted)
	equal(t, "body", string(e.dead[0].Value), `{}`)
}

func TestAnOutdatedReplayDoesNotCancelOneThatIsMeant(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(first(1, replies(500), replies(200)))
	e.offer(1)
	r.pass(minute)
	e.resend(0, model.OriginReplay, 2) // it has seen the success
	e.resend(0, model.OriginReplay, 1)
	r.pass(minute)
	same(t, "attempts", e.numbersSent(), 1, 2, 3)
}
