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

// An responseClass is what a result says of its endpoint.
type responseClass uint8

const (
	accepted responseClass = iota
	// refused is a prompt answer that may be about the one event, or may be what every event gets.
	refused
	// declined is a refusal of an event that is known to differ from those that the endpoint accepts.
	declined
	throttled
	down
)

func (k responseClass) isRefusal() bool { return k == refused || k == declined }

// classify judges the result of an attempt that its run has already counted.
func (l *lane) classify(now model.Millis, a *Attempt, r *model.Result) responseClass {
	switch {
	case r.Delivered():
		return accepted
	case asksToSlowDown(r) && l.throttlesOnly(a.Run.EventType):
		return declined
	case asksToSlowDown(r) && unscheduled(a.Run) < freeThrottles:
		return throttled
	case asksToSlowDown(r) && l.State == model.Failing, !asksToSlowDown(r) && !mayBeAboutTheEvent(r):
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
	if l.Accepts == (model.TypeSet{}) || now > l.LastSuccess.Add(selectiveFor) {
		return false
	}
	run := a.Run
	// What an ordered run has waited for may be only the runs ahead of it.
	overtaken := l.succeeded && a.Number > run.Prior+1 && run.Made < l.LastSuccess && run.Sequence == ""
	return overtaken || !l.Accepts.Has(run.EventType)
}
