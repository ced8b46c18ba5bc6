package lanes

import (
	"time"

	"hooklane/internal/model"
)

const (
	statusRedirect        = 300
	statusUnauthorized    = 401
	statusRequestTimeout  = 408
	statusGone            = 410
	statusTooManyRequests = 429
	statusNotImplemented  = 501
	statusUnavailable     = 503

	// selectiveFor is how long after its last 2xx an endpoint is believed to accept some events.
	selectiveFor = 30 * 24 * time.Hour
)

// A responseClass is what the result of an attempt says about its endpoint.
type responseClass uint8

const (
	// accepted is a 2xx.
	accepted responseClass = iota
	// refused is a prompt answer that may be about the one event, or may be what every event gets.
	refused
	// declined is a refusal of an event that is known to differ from those that the endpoint accepts.
	declined
	// throttled asks the lane to slow down.
	throttled
	// down is any other failure.
	down
)

func (c responseClass) isRefusal() bool { return c == refused || c == declined }
func (c responseClass) isFailure() bool { return c != accepted && c != declined }

// classify returns the class of a result. The attempt must be counted in its run already.
func (l *lane) classify(now model.Millis, a *Attempt, r *model.Result) responseClass {
	switch {
	case r.Delivered():
		return accepted
	case asksToSlowDown(r) && l.throttlesOnly(a.Run.EventType):
		return declined
	case asksToSlowDown(r) && unscheduled(a.Run) < freeThrottles:
		return throttled
	case asksToSlowDown(r) && l.health.State == model.Failing, !asksToSlowDown(r) && !mayBeAboutTheEvent(r):
		return down
	case r.StatusCode != statusUnauthorized && l.acceptsOthersThan(now, a):
		return declined
	default:
		return refused
	}
}

func asksToSlowDown(r *model.Result) bool {
	return r.StatusCode == statusTooManyRequests || r.StatusCode == statusUnavailable && r.RetryAfter > 0
}

// mayBeAboutTheEvent tells what a handler answers from what a proxy answers when the handler is away.
func mayBeAboutTheEvent(r *model.Result) bool {
	code := r.StatusCode
	byHandler := code >= statusRedirect && code <= statusNotImplemented && code != statusRequestTimeout
	return byHandler && r.Duration <= slowResponse
}

// acceptsOthersThan reports whether the endpoint has accepted only other types, or
// has accepted another event while this one waited for its retry.
func (l *lane) acceptsOthersThan(now model.Millis, a *Attempt) bool {
	if l.health.Accepts == (model.TypeSet{}) || now > l.health.LastSuccess.Add(selectiveFor) {
		return false
	}
	run := a.Run
	// What an ordered run has waited for may be only the runs ahead of it.
	overtaken := l.health.succeeded && a.Number > run.Prior+1 && run.Made < l.health.LastSuccess && run.Sequence == ""
	return overtaken || !l.health.Accepts.Has(run.EventType)
}
