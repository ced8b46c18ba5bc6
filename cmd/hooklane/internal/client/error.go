package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

// Error is a call that the API refused or did not answer. Its text is safe to print.
type Error struct {
	Status     int    // zero if there was no answer
	Field      string // that is at fault, if the API names one
	text       string
	retryAfter time.Duration
}

func (e *Error) Error() string { return e.text }

// IsTransient reports whether waiting may mend err.
func IsTransient(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && (e.Status == 0 || e.Status == http.StatusTooManyRequests ||
		e.Status >= 500 && e.Status != http.StatusNotImplemented)
}

func unanswered(err error) error {
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted; the call may or may not have taken effect")
	}
	return &Error{text: Printable(fmt.Sprintf("no answer from the API (%v): check that `hooklane serve` runs, and that --api is its URL", err))}
}

func refusal(response *http.Response, answer gjson.Result) *Error {
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	e := &Error{Status: response.StatusCode, retryAfter: time.Duration(max(seconds, 1)) * time.Second}
	fault := answer.Get("error")
	e.Field = fault.Get("details.field").Str
	text := fault.Get("message").Str
	switch fault.Get("code").Str {
	case "":
		if text = svixDetail(answer); text != "" {
			break
		}
		text = "the answer, " + response.Status + ", is not that of a Hooklane API: check --api"
		if to := response.Header.Get("Location"); to != "" {
			text += ", which redirects to " + to
		}
	case "unauthorized":
		text += ": check --api-key, --admin-key or --data-dir, and their variables"
	case "forbidden":
		text += "; --api-key, or HOOKLANE_API_KEY, takes the admin key's place"
	case "tenant_required":
		text = "this needs a tenant: give --tenant"
	case "status_conflict": // the API's message names a route, where the reader needs a command
		if action := fault.Get("details.needed_action"); action.Exists() {
			text = fmt.Sprintf("the endpoint is %s, and stays so until `hooklane endpoints %s` succeeds",
				fault.Get("details.endpoint_status"), action)
		}
	case "not_found":
		text += " (check the id, and whose key or --tenant this is)"
	case "rate_limited", "unavailable":
		text += fmt.Sprintf("; try again in %s", e.retryAfter)
	}
	e.text = Printable(text)
	return e
}

// svixDetail returns the message of an error in the shape of Svix's API, or "".
func svixDetail(answer gjson.Result) string {
	return cmp.Or(answer.Get("detail").Str, answer.Get("detail.0.msg").Str)
}

// StatusOf returns the HTTP status that a call was refused with, or zero.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return 0
}
