package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/replay"
	"hooklane/controlplane/store"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

// Kind is the class of an Error. A front end turns it into a status of its own protocol.
type Kind int

// The kinds of error.
const (
	KindInternal Kind = iota
	KindInvalid
	KindUnauthenticated
	KindForbidden
	KindNotFound
	KindConflict
	KindGone
	KindTooLarge
	KindRateLimited
	KindTurnedOff // the operator runs Hooklane without the feature
	KindUnavailable
)

// Code says exactly what went wrong. Programs rely on codes, so a code never changes.
type Code string

// The codes that are used in several places, or that a front end words for its own readers.
const (
	CodeInvalid              Code = "request_invalid"
	CodeFieldUnknown         Code = "field_unknown"
	CodeNotFound             Code = "not_found"
	CodeUnavailable          Code = "unavailable"
	CodeRateLimited          Code = "rate_limited"
	CodeBodyTooLarge         Code = "body_too_large"
	CodeBodyIncomplete       Code = "body_incomplete"
	CodeHistoryOff           Code = "history_off"
	CodeURLBlocked           Code = "url_blocked"
	CodePingFailed           Code = "ping_failed"
	CodeCredentialsRequired  Code = "credentials_required"
	CodeSettingsTooLarge     Code = "settings_too_large"
	CodeExternalIDTaken      Code = "external_id_taken"
	CodeEndpointLimitReached Code = "endpoint_limit_reached"
	CodeSecretNotScheduled   Code = "secret_not_scheduled"
	CodeSecretLimitReached   Code = "secret_limit_reached"
	CodeStatusConflict       Code = "status_conflict"
	CodeCannotResend         Code = "cannot_resend"
	CodePayloadErased        Code = "payload_erased"
	CodeEventCancelled       Code = "event_cancelled"
	CodeEventFiltered        Code = "event_filtered"
	CodePayloadExpired       Code = "payload_expired"
	CodeApplicationExists    Code = "application_exists"
	CodeEventTypeExists      Code = "event_type_exists"
	CodeEventIDUsed          Code = "event_id_used"
	CodeNoExample            Code = "no_example"
	CodeIdempotencyKeyInUse  Code = "idempotency_key_in_use"
	CodeIdempotencyKeyReused Code = "idempotency_key_reused"

	codeUnconfirmed Code = "change_unconfirmed"
)

// Error is why a call failed.
type Error struct {
	Kind    Kind
	Code    Code
	Message string // worded for a programmer who calls the REST API
	Details

	// Problem is what is wrong with Field, without its name, such as "must be POST, PUT or PATCH". It may be empty.
	Problem string
	// Ceiling is the most that the tenant may have, if max_concurrency was too high.
	Ceiling int
	// RetryAfter is the least time to wait before trying again, if that is known.
	RetryAfter time.Duration
}

// Details are the facts of an Error that callers of the API see beside its code.
type Details struct {
	Field  string       `json:"field,omitempty" doc:"The field, query parameter or header at fault."`
	Events []EventFault `json:"events,omitempty" doc:"The events of a batch that are at fault."`
	Ping   *Attempt     `json:"ping,omitempty" doc:"The ping that failed."`
	Limit  model.Limit  `json:"limit,omitempty" doc:"The share that the tenant has used up, in a 429 that is not about a rate."`

	EndpointStatus model.Status `json:"endpoint_status,omitempty" doc:"In a status_conflict: the status that the endpoint has."`
	NeededAction   Action       `json:"needed_action,omitempty" doc:"In a status_conflict: enable or resume, whichever ends that status."`
}

// Action is a call that changes an endpoint's status.
type Action string

// The actions that an Error can ask for.
const (
	ActionEnable Action = "enable"
	ActionResume Action = "resume"
)

func (e *Error) Error() string { return e.Message }

// NewError returns an Error with no details.
func NewError(kind Kind, code Code, message string) *Error {
	return &Error{Kind: kind, Code: code, Message: message}
}

func (e *Error) at(field string) *Error {
	e.Field = field
	return e
}

// plainly replaces a Problem whose words in the Message are only for programmers or operators.
func (e *Error) plainly(problem string) *Error {
	e.Problem = problem
	return e
}

// Invalid refuses a field. The problem continues a sentence that starts with the field's name.
func Invalid(code Code, field, problem string) *Error {
	return &Error{
		Kind: KindInvalid, Code: code, Message: field + " " + problem, Details: Details{Field: field}, Problem: problem,
	}
}

func invalidf(field, problem string, args ...any) *Error {
	return Invalid(CodeInvalid, field, fmt.Sprintf(problem, args...))
}

func notFound(message string) *Error    { return NewError(KindNotFound, CodeNotFound, message) }
func forbidden(message string) *Error   { return NewError(KindForbidden, "forbidden", message) }
func unavailable(message string) *Error { return NewError(KindUnavailable, CodeUnavailable, message) }

func historyOff(advice string) *Error {
	return NewError(KindTurnedOff, CodeHistoryOff, "this Hooklane runs with --history none"+advice)
}

// knownErrors holds the errors of other packages that a caller may be told of. The first match counts.
var knownErrors = []struct {
	cause error
	kind  Kind
	code  Code
	field string
}{
	{cause: auth.ErrOtherTenant, kind: KindForbidden, code: "forbidden", field: TenantField},
	{cause: auth.ErrKeysUnavailable, kind: KindUnavailable, code: CodeUnavailable},
	{cause: store.ErrNotFound, kind: KindNotFound, code: CodeNotFound},
	{cause: store.ErrCallDiffers, kind: KindConflict, code: CodeIdempotencyKeyReused, field: IdempotencyField},
	{cause: store.ErrCallRunning, kind: KindConflict, code: CodeIdempotencyKeyInUse, field: IdempotencyField},
	{cause: store.ErrTooManyKeys, kind: KindConflict, code: "key_limit_reached"},
	{cause: registry.ErrTooManyOperatorKeys, kind: KindConflict, code: "key_limit_reached"},
	{cause: store.ErrTooManyReplays, kind: KindConflict, code: "replay_limit_reached"},
	{cause: registry.ErrCatalogFull, kind: KindConflict, code: "event_type_limit_reached"},
	{cause: registry.ErrTypeTooLarge, kind: KindTooLarge, code: CodeBodyTooLarge},
	{cause: registry.ErrSettingsTooLarge, kind: KindInvalid, code: CodeSettingsTooLarge},
	{cause: registry.ErrDisabledForSize, kind: KindConflict, code: "endpoint_disabled"},
	{cause: registry.ErrUnpublished, kind: KindUnavailable, code: codeUnconfirmed},
	{cause: registry.ErrOutboxFull, kind: KindUnavailable, code: CodeUnavailable},
	{cause: replay.ErrFiltered, kind: KindConflict, code: CodeEventFiltered},
	{cause: replay.ErrNotItsEvent, kind: KindConflict, code: CodeCannotResend},
	{cause: replay.ErrContentTypeUnknown, kind: KindConflict, code: CodeCannotResend},
	{cause: replay.ErrEventUnknown, kind: KindConflict, code: CodeCannotResend},
	{cause: replay.ErrPayloadExpired, kind: KindGone, code: CodePayloadExpired},
	{cause: registry.ErrTooFewPartitions, kind: KindConflict, code: codeCannotMove, field: "region"},
	{cause: registry.ErrNoRegionToKeep, kind: KindInvalid, code: CodeInvalid, field: "region_only"},
	{cause: registry.ErrApplicationExists, kind: KindConflict, code: CodeApplicationExists, field: "uid"},
	{cause: replay.ErrPayloadErased, kind: KindGone, code: CodePayloadErased},
	{cause: replay.ErrCancelled, kind: KindConflict, code: CodeEventCancelled},
	{cause: registry.ErrTooManyCancellations, kind: KindConflict, code: "cancellation_limit_reached"},
	{cause: registry.ErrTooManyErasures, kind: KindConflict, code: "erasure_limit_reached"},
	{cause: store.ErrTooManyBroadcasts, kind: KindConflict, code: "broadcast_limit_reached"},
	{cause: replay.ErrBroker, kind: KindUnavailable, code: CodeUnavailable},
}

// Explain turns any error, such as one from package auth, into an Error. The cause of
// an error that was not foreseen goes to the log, and not to the caller.
func (s *Service) Explain(err error) *Error { return s.core.explain(err) }

func (s *core) explain(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if e, ok := errors.AsType[auth.Error](err); ok {
		return NewError(KindUnauthenticated, "unauthorized", e.Error())
	}
	if r, ok := errors.AsType[*contract.FieldError](err); ok {
		return Invalid(CodeInvalid, r.Field, r.Err.Error())
	}
	if _, ok := errors.AsType[*registry.ExternalIDTakenError](err); ok {
		return NewError(KindConflict, CodeExternalIDTaken, err.Error()).at("external_id")
	}
	if _, ok := errors.AsType[*registry.TenantFullError](err); ok {
		const advice = ": delete one, or have the admin raise it with PATCH /v1/tenants/{id}"
		return NewError(KindConflict, CodeEndpointLimitReached, err.Error()+advice)
	}
	for _, known := range knownErrors {
		if errors.Is(err, known.cause) {
			return NewError(known.kind, known.code, err.Error()).at(known.field)
		}
	}
	switch { // the text of these errors names hosts, so it is shown only in the log or on /ready
	case errors.Is(err, history.ErrUnavailable):
		s.historyWarning.Do(func() { s.Logger.Warn("cannot read the history", "error", err) })
		return unavailable("the history store did not answer; deliveries go on, and it fills in later")
	case errors.Is(err, store.ErrUnavailable):
		return unavailable("the database did not answer; a change may or may not be saved, so send it again")
	case errors.Is(err, context.Canceled):
		return unavailable("the request was abandoned")
	}
	s.Logger.Error("request failed", "error", err)
	return NewError(KindInternal, "internal", "the request failed on our side; the server's log has the cause")
}
