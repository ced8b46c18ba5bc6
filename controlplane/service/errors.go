package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/replay"
	"hooklane/controlplane/store"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

// The codes that several parts use.
const (
	codeInvalid     = "request_invalid"
	codeNotFound    = "not_found"
	codeUnavailable = "unavailable"
)

// problem is an error as the caller gets it.
type problem struct {
	Fault      fault `json:"error"`
	status     int
	retryAfter time.Duration // zero: a second
}

type fault struct {
	Code      string    `json:"code" example:"url_invalid"`
	Message   string    `json:"message"`
	Details   details   `json:"details"`
	Timestamp time.Time `json:"timestamp"`
}

type details struct {
	Field  string       `json:"field,omitempty" doc:"The field, query parameter or header at fault."`
	Events []eventFault `json:"events,omitempty" doc:"The events of a batch that are at fault."`
	Ping   *Attempt     `json:"ping,omitempty" doc:"The ping that failed."`
	Limit  model.Limit  `json:"limit,omitempty" doc:"The share that the tenant has used up, in a 429 that is not about a rate."`
}

func (p *problem) Error() string { return p.Fault.Message }

// GetStatus implements huma.StatusError.
func (p *problem) GetStatus() int { return p.status }

func refuse(status int, code, message string) *problem {
	return &problem{status: status, Fault: fault{Code: code, Message: message, Timestamp: time.Now().UTC().Truncate(time.Millisecond)}}
}

func (p *problem) at(field string) *problem {
	p.Fault.Details.Field = field
	return p
}

// invalid refuses a field. The complaint continues a sentence that starts with its name.
func invalid(code, field, complaint string) *problem {
	return refuse(http.StatusBadRequest, code, field+" "+complaint).at(field)
}

func invalidf(field, complaint string, args ...any) *problem {
	return invalid(codeInvalid, field, fmt.Sprintf(complaint, args...))
}

func unavailable(message string) *problem {
	return refuse(http.StatusServiceUnavailable, codeUnavailable, message)
}

// explain words any error for the caller. One that was not foreseen goes to the log instead.
func (s *Server) explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if r, ok := errors.AsType[*contract.Refusal](err); ok {
		return invalid(codeInvalid, r.Field, r.Err.Error())
	}
	switch {
	case errors.Is(err, store.ErrNotFound):
		return refuse(http.StatusNotFound, codeNotFound, err.Error())
	case errors.As(err, new(*registry.ExternalIDTakenError)):
		return refuse(http.StatusConflict, "external_id_taken", err.Error()).at("external_id")
	case errors.As(err, new(*registry.TenantFullError)):
		return refuse(http.StatusConflict, "endpoint_limit_reached", err.Error()+": delete one, or have the admin raise it with PATCH /v1/tenants/{id}")
	case errors.Is(err, store.ErrTooManyKeys):
		return refuse(http.StatusConflict, "key_limit_reached", err.Error())
	case errors.Is(err, store.ErrTooManyReplays):
		return refuse(http.StatusConflict, "replay_limit_reached", err.Error())
	case errors.Is(err, registry.ErrCatalogFull):
		return refuse(http.StatusConflict, "event_type_limit_reached", err.Error())
	case errors.Is(err, registry.ErrTypeTooLarge):
		return refuse(http.StatusRequestEntityTooLarge, "body_too_large", err.Error())
	case errors.Is(err, registry.ErrSettingsTooLarge):
		return refuse(http.StatusBadRequest, "settings_too_large", err.Error())
	case errors.Is(err, registry.ErrDisabledForSize):
		return refuse(http.StatusConflict, "endpoint_disabled", err.Error())
	case errors.Is(err, replay.ErrFiltered):
		return refuse(http.StatusConflict, "event_filtered", err.Error())
	case errors.Is(err, replay.ErrPayloadExpired):
		return refuse(http.StatusGone, "payload_expired", err.Error())
	case errors.Is(err, replay.ErrBroker):
		return unavailable(err.Error())
	case errors.Is(err, history.ErrUnavailable):
		return unavailable("the history store did not answer; deliveries go on, and it fills in later")
	case errors.Is(err, registry.ErrUnpublished):
		return refuse(http.StatusServiceUnavailable, "change_unconfirmed", err.Error())
	case errors.Is(err, registry.ErrOutboxFull):
		return unavailable(err.Error())
	case errors.Is(err, store.ErrUnavailable): // its cause names hosts, and is on /ready
		return unavailable("the database did not answer; a change may or may not be saved, so send it again")
	case errors.Is(err, context.Canceled):
		return unavailable("the request was abandoned")
	}
	s.cfg.Logger.Error("request failed", "error", err)
	return refuse(http.StatusInternalServerError, "internal", "the request failed on our side; the server's log has the cause")
}

// announce counts a problem, and sets the headers that go with it.
func (s *Server) announce(p *problem, setHeader func(name, value string)) {
	s.cfg.Metrics.GetOrCreateCounter(`hooklane_api_errors_total{code="` + p.Fault.Code + `"}`).Inc()
	setHeader("Content-Type", jsonType)
	switch p.status {
	case http.StatusUnauthorized:
		setHeader("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		setHeader("Retry-After", strconv.Itoa(int(p.retryAfter/time.Second)+1))
	}
}

func (s *Server) writeProblem(w http.ResponseWriter, err error) {
	p := s.explain(err)
	s.announce(p, w.Header().Set)
	writeJSON(w, p.status, p)
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	_ = out.Encode(body) // fails only if the caller has gone
}
