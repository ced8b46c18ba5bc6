package svix

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
)

// problem is the body of every error but a 422.
type problem struct {
	Status int    `json:"-"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
}

func (p *problem) Error() string { return p.Detail }

// badRequest is what Svix answers to a query that it cannot parse.
func badRequest(detail string) *problem {
	return &problem{http.StatusBadRequest, "generic_error", detail}
}

// invalidInput is the body of a 422.
type invalidInput struct {
	Detail [1]fault `json:"detail"`
}

type fault struct {
	Location []string `json:"loc"`
	Message  string   `json:"msg"`
	Type     string   `json:"type"`
}

func (e *invalidInput) Error() string { return e.Detail[0].Message }

func invalidAt(kind, message string, location ...string) error {
	return &invalidInput{[1]fault{{location, message, kind}}}
}

// invalid refuses a field of the body. The problem continues a sentence that starts with the field's name.
func invalid(field, problem string) error {
	return invalidAt("value_error", field+" "+problem, append([]string{"body"}, strings.Split(field, ".")...)...)
}

func invalidQuery(name, problem string) error {
	return invalidAt("value_error", name+" "+problem, "query", name)
}

// kindCodes are Svix's codes for the service's kinds of error. The other kinds keep the service's code.
var kindCodes = map[service.Kind]string{
	service.KindInternal:        "server_error",
	service.KindUnauthenticated: "authentication_failed",
	service.KindForbidden:       "insufficient access",
	service.KindNotFound:        "not_found",
	service.KindConflict:        "conflict",
	service.KindTooLarge:        "payload_too_large",
	service.KindTurnedOff:       "not_implemented",
}

// exceptions are the errors to which Svix gives another status or code than their kind has.
var exceptions = map[service.Code]problem{
	service.CodePayloadErased:      {Status: http.StatusBadRequest, Code: "missing_payload"},
	service.CodePayloadExpired:     {Status: http.StatusBadRequest, Code: "missing_payload"},
	service.CodeNoExample:          {Status: http.StatusBadRequest, Code: "invalid_scheme"},
	service.CodeSecretLimitReached: {Status: http.StatusBadRequest, Code: "limit_reached"},
	service.CodeEventTypeExists:    {Status: http.StatusConflict, Code: "event_type_exists"},
}

// fieldNames are Svix's names for the fields that the service has other names for.
var fieldNames = map[string]string{
	"external_id": "uid", "events": "eventTypes", "types": "eventTypes", "rate_limit": "throttleRate",
	"type": "eventType", "payload_text": "transformationsParams.rawPayload", "content_type": "transformationsParams.headers",
	"keep_for": "payloadRetentionPeriod", "keep_old_for": "gracePeriodSeconds", "index": "exampleIndex",
	"from": "since", "to": "until", "expires_in": "expiry", "user": "sessionId",
	"feature_flags": "featureFlags", "group": "groupName",
}

func (x *exchange) refuse(err error) {
	if p, ok := errors.AsType[*problem](err); ok {
		_ = answer(x, p.Status, p, nil)
		return
	}
	if e, ok := errors.AsType[*invalidInput](err); ok {
		x.shared.CountError(service.CodeInvalid)
		_ = answer(x, http.StatusUnprocessableEntity, e, nil)
		return
	}
	e := x.service.Explain(err)
	if e.Kind == service.KindInvalid {
		x.refuse(invalidOf(e))
		return
	}
	x.shared.CountError(e.Code)
	if seconds := frontend.RetryAfterSeconds(e); seconds > 0 {
		x.w.Header().Set("Retry-After", strconv.Itoa(seconds))
	}
	p := cmp.Or(exceptions[e.Code], problem{Status: frontend.Status(e), Code: cmp.Or(kindCodes[e.Kind], string(e.Code))})
	p.Detail = strings.Replace(e.Message, "this external_id", "this uid", 1)
	x.refuse(&p)
}

func invalidOf(e *service.Error) error {
	field, _, _ := strings.Cut(e.Field, "[")
	switch name := cmp.Or(fieldNames[field], field); {
	case field == "cursor":
		return invalidQuery("iterator", "must be the iterator or the prevIterator of a page of this list")
	case field == "":
		return invalidAt("value_error", e.Message, "body")
	case strings.HasPrefix(e.Message, e.Field+" "):
		return invalid(name, e.Message[len(e.Field)+1:])
	default:
		return invalidAt("value_error", e.Message, "body", name)
	}
}

func isNotFound(err error) bool {
	e, ok := errors.AsType[*service.Error](err)
	return ok && e.Kind == service.KindNotFound
}

func hasCode(err error, code service.Code) bool {
	e, ok := errors.AsType[*service.Error](err)
	return ok && e.Code == code
}
