package portal

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
)

// refusal is why something was not done, in words for the visitor.
type refusal struct {
	status  int
	code    string
	Title   string
	Message string
	Field   string   // of a form
	Ping    *attempt // that failed
}

func (r *refusal) Error() string { return r.Message }

var (
	errNoPage    = &refusal{status: http.StatusNotFound, Title: "Not found", Message: "There is no such page, or what it showed has been deleted or has expired."}
	errSignedOut = &refusal{status: http.StatusUnauthorized, Title: "You are signed out", Message: "Open the portal again from your account. If this page comes back, allow it to keep a cookie."}
	errStaleLink = &refusal{status: http.StatusUnauthorized, Title: "This link has expired", Message: "Links to the portal work only for a short time. Open it again from your account."}
	errForged    = &refusal{status: http.StatusForbidden, Title: "Nothing was changed", Message: "The form came from another site, or from an earlier sign-in. Load its page again."}
	errReadOnly  = &refusal{status: http.StatusForbidden, Title: "Read only", Message: "You may look, but not change anything."}
	errBadForm   = &refusal{status: http.StatusBadRequest, Title: "Nothing was changed", Message: "The form was damaged, or too large."}
	errBusy      = &refusal{status: http.StatusTooManyRequests, Title: "Too much at once", Message: "Your account has too many requests under way. Try again in a moment."}
	errOurs      = &refusal{status: http.StatusInternalServerError, Title: "Something went wrong", Message: "The fault is ours. Try again in a moment."}

	errUnavailable = &refusal{status: http.StatusServiceUnavailable, Title: "That did not work", Message: inPlainWords["unavailable"]}
	errEndedLink   = &refusal{
		status: http.StatusUnauthorized, Title: "You are signed out",
		Message: "A link to the portal stops working when you sign out. Open the portal again from your account.",
	}
	errPartlySignedOut = &refusal{
		status: http.StatusServiceUnavailable, Title: "Signing out is not complete",
		Message: "This browser's session is closed, but we could not store that, so a link in its history may still work. " +
			"Press Sign out again shortly. If others use this browser and you cannot wait, clear its history.",
	}
)

// inPlainWords replaces those of the API's messages that speak of routes and flags.
var inPlainWords = map[string]string{
	"url_blocked":            "That address is private or reserved. Use one that is reachable from the internet.",
	"ping_failed":            "Nothing was changed, because the endpoint did not accept our test request.",
	"credentials_required":   "Nothing was changed, because saved credentials and header values are not sent to a new server. Type them again below, or remove them.",
	"settings_too_large":     "Nothing was changed, because the settings are too large. Use fewer or shorter event types and fields.",
	"endpoint_limit_reached": "You have as many endpoints as your account allows. Delete one, or ask us to raise the limit.",
	"secret_limit_reached":   "Too many older secrets are still in use. Stop using them first.",
	"status_conflict":        "That cannot be done while the endpoint is in this state. If it is pending or disabled, enable it first.",
	"event_filtered":         "That endpoint's filter does not take this event.",
	"history_off":            "No history of events and attempts is kept here.",
	"rate_limited":           "That was too often. Wait a moment, and try again.",
	"idempotency_key_in_use": "That is still being done. Load the page again in a moment.",
	"idempotency_key_reused": "This form has been sent already. Check what is below, and send it again.",
	"unavailable":            "This is not available at the moment. Your webhooks are not lost; try again shortly.",
}

func decodeRefusal(status int, body []byte) error {
	var said struct {
		Error struct {
			Code    string `json:"code"`
			Message string `json:"message"`
			Details struct {
				Field string   `json:"field"`
				Ping  *attempt `json:"ping"`
			} `json:"details"`
		} `json:"error"`
	}
	if err := json.Unmarshal(body, &said); err != nil {
		return err
	}
	e := said.Error
	switch status {
	case http.StatusNotFound:
		return errNoPage
	case http.StatusUnauthorized:
		return errSignedOut
	case http.StatusInternalServerError:
		return errOurs
	}
	field, _, _ := strings.Cut(e.Details.Field, "[")
	r := &refusal{status: status, code: e.Code, Title: "That did not work", Message: sentence(e.Message), Field: field, Ping: e.Details.Ping}
	if plain := inPlainWords[e.Code]; plain != "" {
		r.Message = plain
	}
	return r
}

// refusalOf returns nil for no error.
func refusalOf(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok || err == nil {
		return r
	}
	return errOurs
}

func badField(name, message string) *refusal {
	return &refusal{status: http.StatusBadRequest, Field: name, Message: message}
}

func (v *visit) fail(err error) {
	r, foreseen := errors.AsType[*refusal](err)
	if !foreseen {
		v.cfg.Logger.Error("a page of the portal failed", "page", v.r.Pattern, "error", err)
		r = errOurs
	}
	if r == errSignedOut {
		v.formToken = ""
	}
	if err := show(v, "problem", view[*refusal]{Title: r.Title, Data: r, status: r.status}); err != nil {
		http.Error(v.w, r.Message, r.status)
	}
}
