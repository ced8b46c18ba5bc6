package portal

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// cause says of a failed attempt what went wrong, and what its endpoint's owner can do.
type cause struct{ What, Advice string }

// faults holds the words for each fault. The advice is for an attempt whose message, which is more exact, has none.
var faults = map[model.Fault]struct{ name, what, advice string }{
	model.FaultTimeout: {"Timed out", "Your endpoint did not answer in time.",
		"Answer with a 200 at once, and do the work afterwards."},
	model.FaultDNS: {"Name not found", "We could not look up your endpoint's host name.",
		"Check its spelling, and that it has a public A or AAAA record."},
	model.FaultTLS: {"TLS failed", "We could not make a secure connection.",
		"Check your server's certificate."},
	model.FaultRefused: {"Refused", "We could not connect to your endpoint.",
		"Check that it is running, and that its firewall lets our addresses in."},
	model.FaultReset: {"Connection lost", "Your endpoint hung up without answering.",
		"Look in its logs for a crash or a limit."},
	model.FaultBlocked: {"Not allowed", "The endpoint leads to a private or reserved address.",
		"Use an address that is reachable from the internet, and then replay what was missed."},
	model.FaultProtocol: {"Bad response", "We could not understand your endpoint's answer.",
		"Check the URL's scheme and port."},
	model.FaultUnfit: {"Does not fit", "The queue cannot take this event, so it is not tried again.",
		"Choose a thin payload or fewer fields in the settings, and then replay what failed."},
	model.FaultRender: {"Not sent", "We could not put the event in this endpoint's version or fields.",
		"Change those in its settings, or contact us. Then replay what failed."},
	model.FaultFilter: {"Filter failed", "This endpoint's filter could not judge the event, so it was not sent.",
		"Correct it in the settings, and then replay what failed."},
}

// explain says why an attempt failed.
func explain(a *service.Attempt) cause {
	code, message, fault := valueOf(a.StatusCode), valueOf(a.Message), valueOf(a.Error)
	tokenReason, tokenFailed := a.TokenFailure()
	f := faults[fault]
	switch {
	case code >= http.StatusBadRequest && message != "": // only a queue's refusal comes with advice
		return cause{"The queue did not take the event.", sentence(message)}
	case code != 0:
		return cause{fmt.Sprintf("Your server answered %s.", outcome(a)), adviceFor(code, valueOf(a.Location))}
	case tokenFailed:
		return cause{"We got no OAuth token from your token URL, so we sent nothing.", sentence(tokenReason)}
	case a.LocalFault:
		const advice = "Try again in a moment. It does not count against your endpoint."
		return cause{"The fault is ours: " + message + ".", advice}
	case message == "", fault == model.FaultBlocked:
		return cause{f.what, f.advice}
	case fault == model.FaultDNS, fault == model.FaultRender, fault == model.FaultFilter:
		return cause{f.what, sentence(message) + " " + f.advice}
	}
	return cause{f.what, sentence(message)}
}

// adviceFor says what to do about an HTTP status. location is where a redirect leads.
func adviceFor(code int64, location string) string {
	switch {
	case code/100 == 3:
		return "We do not follow redirects. Change the endpoint's URL to " + cmp.Or(location, "the final address") + "."
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return "It does not accept our request. Check that it has the current secret and verifies the raw body, " +
			"and that no login, CSRF check or firewall stands in front of it."
	case code == http.StatusNotFound, code == http.StatusMethodNotAllowed:
		return "Nothing takes webhooks at this path. Check the URL, and that its route accepts POST."
	case code == http.StatusGone:
		return "That tells us to stop for good. If you did not mean it, change the answer and enable the endpoint."
	case code == http.StatusRequestEntityTooLarge:
		return "Raise its limit on the size of a request's body."
	case code == http.StatusTooManyRequests:
		return "It is asking us to slow down, and we do. " +
			"To stay under its limit, set a rate limit in this endpoint's settings."
	case code < http.StatusInternalServerError:
		return "It rejected the request; the response may say why. " +
			"Answer with a 200 even to event types that you ignore."
	case code == http.StatusBadGateway, code == http.StatusServiceUnavailable, code == http.StatusGatewayTimeout:
		return "Usually a proxy or load balancer is up, but the application behind it is not. Check that it is running."
	default:
		return "Your application failed while handling the webhook. Look in its logs at the time of the attempt."
	}
}

// diagnosis is the banner of an endpoint that needs attention.
type diagnosis struct {
	Tone, Title string
	Meanwhile   string           // what becomes of the endpoint's events
	Failure     *service.Attempt // the attempt that shows why, if there is one
}

// blamesSecret reports whether an attempt got the answer of a server that cannot verify a signature.
func blamesSecret(a *service.Attempt) bool {
	return a != nil && slices.Contains([]int64{http.StatusUnauthorized, http.StatusForbidden}, valueOf(a.StatusCode))
}

// diagnose returns nil if all is well. recent is newest first.
func diagnose(e service.Endpoint, recent []*service.Attempt) *diagnosis {
	var failure *service.Attempt
	lastFailed := slices.IndexFunc(recent, (*service.Attempt).Failed)
	if lastFailed >= 0 {
		failure = recent[lastFailed]
	}
	toSpeedUp := "Answer with a 200 at once, and do the work afterwards."
	if e.Destination != nil {
		toSpeedUp = "Check the queue's load and its quota."
	}
	switch {
	case e.Status == model.StatusDisabled:
		return diagnoseDisabled(valueOf(e.DisabledReason), failure)
	case e.Status == model.StatusPending:
		return &diagnosis{"warn", "This endpoint is not enabled yet",
			"It gets no events until it has accepted our test request. " +
				"Send a test to see why it has not. If that one is accepted, the endpoint is enabled.", nil}
	case e.Status == model.StatusPaused:
		return &diagnosis{"idle", "This endpoint is paused",
			"Its events are kept until their retries would have ended, and are sent when you resume it.", nil}
	case e.HeldBy == service.HeldByRegion:
		return &diagnosis{"idle", "We cannot send from your region just now",
			"Your events are kept until their retries would have ended, and are sent when the region is back.", nil}
	case e.Health == model.Failing:
		return &diagnosis{"bad", "This endpoint is failing",
			"We keep its events, and try one now and then. Once it is fixed, send a test, and we catch up. " +
				"If it fails for too long, it is disabled.", failure}
	case e.HeldBy == service.HeldBySending:
		return &diagnosis{"idle", "We have paused all sending", "Your events are kept, and are sent when we resume.", nil}
	case lastUnsendable(recent) != nil:
		return &diagnosis{"bad", "This endpoint's settings kept its last event from being sent", "", lastUnsendable(recent)}
	case e.Health == model.Recovering:
		return &diagnosis{"info", "This endpoint is recovering",
			"It answers again. We are sending what has waited, slowly at first.", nil}
	case e.Health == model.Degraded && failure == nil:
		return &diagnosis{"warn", "This endpoint has been slow or unreliable", toSpeedUp, nil}
	case e.Health == model.Degraded:
		return &diagnosis{"warn", "This endpoint fails often", "What fails is tried again.", failure}
	case lastFailed == 0:
		return &diagnosis{"warn", "The last attempt failed", "", failure}
	}
	return nil
}

func diagnoseDisabled(reason model.Reason, failure *service.Attempt) *diagnosis {
	const because = "This endpoint was disabled, because "
	const missed = "It gets no events. Once it works, enable it and replay what it has missed."
	switch reason {
	case model.ReasonAdmin:
		return &diagnosis{"bad", "We have disabled this endpoint",
			"It gets no events. Contact us to have it enabled again.", nil}
	case model.ReasonOwner:
		return &diagnosis{"idle", "You have disabled this endpoint", "It gets no events until you enable it.", nil}
	case model.ReasonSettingsTooLarge:
		return &diagnosis{"bad", because + "its settings are too large",
			"It gets no events. Shorten its lists of event types and fields, enable it, and replay what it has missed.", nil}
	case model.ReasonGone:
		return &diagnosis{"bad", because + "it answered 410 Gone", missed, failure}
	default:
		return &diagnosis{"bad", because + "it failed for too long", missed, failure}
	}
}
