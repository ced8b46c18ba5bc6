package portal

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
)

// problem says why something was not done, in words for the visitor.
type problem struct {
	status  int
	code    service.Code // empty unless the service refused
	Title   string
	Message string
	Field   string           // the form's field that is at fault
	Ping    *service.Attempt // the ping that failed
}

func (r *problem) Error() string { return r.Message }

// NeedsCredentials reports whether a move to a new server was refused for lack of credentials. It is false for nil.
func (r *problem) NeedsCredentials() bool {
	return r != nil && r.code == service.CodeCredentialsRequired
}

func newProblem(status int, title, message string) *problem {
	return &problem{status: status, Title: title, Message: message}
}

func badField(name, message string) *problem {
	return &problem{status: http.StatusBadRequest, Field: name, Message: message}
}

var (
	errNoPage = newProblem(http.StatusNotFound, "Not found",
		"There is no such page, or what it showed has been deleted or has expired.")
	errSignedOut = newProblem(http.StatusUnauthorized, "You are signed out",
		"Open the portal again from your account. If this page comes back, allow it to keep a cookie.")
	errStaleLink = newProblem(http.StatusUnauthorized, "This link has expired",
		"Links to the portal work only for a short time. Open it again from your account.")
	errEndedLink = newProblem(http.StatusUnauthorized, "You are signed out",
		"A link to the portal stops working when you sign out, or are signed out. Open the portal again from your account.")
	errForged = newProblem(http.StatusForbidden, "Nothing was changed",
		"The form came from another site, or from an earlier sign-in. Load its page again.")
	errBusy = newProblem(http.StatusTooManyRequests, "Too much at once",
		"Your account has too many requests under way. Try again in a moment.")
	errPartlySignedOut = newProblem(http.StatusServiceUnavailable, "Signing out is not complete",
		"This browser's session is closed, but we could not store that, so a link in its history may still work. "+
			"Press Sign out again shortly. If others use this browser and you cannot wait, clear its history.")

	errNotOperatorKey = newProblem(http.StatusForbidden, "Sign in", "That is not the admin key, nor a valid operator key.")
	errReadOnly       = newProblem(http.StatusForbidden, "Read only", "You may look, but not change anything.")
	errBadForm        = newProblem(http.StatusBadRequest, "Nothing was changed", "The form was damaged, or too large.")
	errUnavailable    = newProblem(http.StatusServiceUnavailable, "That did not work", messagesByCode[service.CodeUnavailable])
	errInternal       = newProblem(http.StatusInternalServerError, "Something went wrong",
		"The fault is ours. Try again in a moment.")
)

// messagesByCode replaces the service's messages that speak of routes and flags.
var messagesByCode = map[service.Code]string{
	service.CodeURLBlocked: "That address is private or reserved. Use one that is reachable from the internet.",
	service.CodePingFailed: "Nothing was changed, because the endpoint did not accept our test request.",
	service.CodeCredentialsRequired: "Nothing was changed, because saved credentials and header values are not sent " +
		"to a new server. Type them again below, or remove them.",
	service.CodeSettingsTooLarge: "Nothing was changed, because the settings are too large. " +
		"Use fewer or shorter event types and fields.",
	service.CodeEndpointLimitReached: "You have as many endpoints as your account allows. " +
		"Delete one, or ask us to raise the limit.",
	service.CodeSecretLimitReached:   "Too many older secrets are still in use. Stop using them first.",
	service.CodeEventFiltered:        "That endpoint's filter does not take this event.",
	service.CodeEventCancelled:       "This event has been cancelled, so it is not sent.",
	service.CodePayloadErased:        "This event's payload has been erased, so it is neither shown nor sent.",
	service.CodeHistoryOff:           "No history of events and attempts is kept here.",
	service.CodeRateLimited:          "That was too often. Wait a moment, and try again.",
	service.CodeIdempotencyKeyInUse:  "That is still being done. Load the page again in a moment.",
	service.CodeIdempotencyKeyReused: "This form has been sent already. Check what is below, and send it again.",
	service.CodeUnavailable:          "This is not available at the moment. Your webhooks are not lost; try again shortly.",
}

// fieldLabels holds the words for the fields that a form does not simply call by their name.
var fieldLabels = map[string]string{
	"url":                   "The URL",
	"events":                "Event types",
	"max_concurrency":       "Concurrency",
	"api_version":           "Version",
	"ordering":              "Order",
	"rotate_every":          "The time between new secrets",
	"http2":                 "HTTP/2",
	"batch":                 "Batching",
	"batch.max_events":      "Events in a request",
	"batch.max_wait":        "The longest wait",
	"keep_old_for":          "The time to keep the old secret",
	"since":                 "From",
	"to":                    "Until",
	"created_after":         "From",
	"created_before":        "Until",
	"types":                 "Event types",
	"event_ids":             "Event ids",
	"auth":                  "The credentials",
	"destination":           "The queue",
	"destination.queue_url": "The queue's URL",
	"destination.sasl":      "Login",
	"destination.tls":       "TLS",
}

func fieldLabel(field string) string {
	return cmp.Or(fieldLabels[field], label(field[strings.LastIndex(field, ".")+1:]))
}

// fieldSentence joins a field's label and its problem, such as "must be a date".
func fieldSentence(field, problem string) string { return sentence(fieldLabel(field) + " " + problem) }

// wordError says for a merchant what the service says for a programmer.
func wordError(e *service.Error, field string, by auth.Caller) string {
	switch {
	case messagesByCode[e.Code] != "":
		return messagesByCode[e.Code]
	case e.Kind == service.KindForbidden && by.IsOperator():
		return sentence(e.Message)
	case e.Kind == service.KindForbidden && !by.Can(auth.Write):
		return errReadOnly.Message
	case e.Kind == service.KindForbidden:
		return "Your account is not allowed to do that. Contact us if you need it."
	case e.Code == service.CodeStatusConflict:
		needed := label(string(e.NeededAction))
		return fmt.Sprintf("That cannot be done while the endpoint is %s. %s it first.", e.EndpointStatus, needed)
	case e.Ceiling > 0:
		return fmt.Sprintf("You can have at most %d requests at once. Ask us if you need more.", e.Ceiling)
	case field == "created_after" || field == "since":
		return "From must be a time, and not after Until."
	case field == "from":
		return "From must be a time in the past, and before Until."
	case e.Problem != "":
		return fieldSentence(field, e.Problem)
	}
	return sentence(e.Message)
}

// problemOf returns what the visitor is told of an error, or nil for no error. It counts an error of the service.
func (v *visit) problemOf(err error) *problem {
	if r, ok := errors.AsType[*problem](err); ok || err == nil {
		return r
	}
	e := v.service.Explain(err)
	v.cfg.Shared.CountError(e.Code)
	inOperatorsView := v.operator && v.tenant == ""
	switch {
	case e.Kind == service.KindNotFound && !inOperatorsView:
		return errNoPage
	case e.Kind == service.KindUnauthenticated:
		return errSignedOut
	case e.Kind == service.KindInternal:
		return errInternal
	case e.Limit == service.LimitOpenCalls:
		return errBusy
	}
	field, _, _ := strings.Cut(e.Field, "[") // a form has one field for a whole list
	message := wordError(e, field, v.caller)
	if inOperatorsView { // who is helped by the service's own words
		message = sentence(e.Message)
	}
	return &problem{
		status: frontend.Status(e), code: e.Code, Title: "That did not work", Message: message, Field: field, Ping: e.Ping,
	}
}

func unlessNotFound(err error) error {
	if e, ok := errors.AsType[*service.Error](err); ok && e.Kind == service.KindNotFound {
		return nil
	}
	return err
}

// fail shows an error as a page of its own.
func (v *visit) fail(err error) {
	r := v.problemOf(err)
	if r == errSignedOut {
		v.formToken = ""
	}
	v.status = r.status
	if err := show(v, "problem", view[*problem]{Title: r.Title, Data: r}); err != nil {
		http.Error(v.w, r.Message, r.status)
	}
}
