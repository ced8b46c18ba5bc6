// Package frontend holds what the REST API, gRPC, Svix's API and the portal share because they are all served over
// HTTP, on one listener: the headers that identify a caller, the bounds on requests and on their memory, and the
// request metrics.
//
// A front end serves a request in these steps: Identify (the portal reads its cookie instead), Admit, read the
// body, call the service, write the answer, and count it.
package frontend

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
	"hooklane/internal/connlimit"
	"hooklane/internal/model"
)

// ReplayedHeader marks an answer that is that of an earlier call with the same idempotency key.
const ReplayedHeader = "Idempotent-Replayed"

const defaultMemoryBytes = 64 << 20

// Config holds what New needs.
type Config struct {
	Service     *service.Service
	Auth        *auth.Authenticator
	MemoryBytes int64 // for request bodies, and as much again for gRPC's messages and for answers; zero: 64 MiB
	Metrics     *metrics.Set
}

// Shared is the state that the front ends of one listener share.
type Shared struct {
	Config
	Bodies   *Memory // for the events in requests
	Messages *Memory // for gRPC's messages, before they are decoded
	Answers  *Memory // for the payloads in answers

	unidentified unidentified
	requests     [4]*metrics.Counter // by the class of their status, from 2xx to 5xx
}

// New returns the state for one listener.
func New(cfg Config) *Shared {
	cfg.MemoryBytes = cmp.Or(cfg.MemoryBytes, defaultMemoryBytes)
	s := &Shared{
		Config:   cfg,
		Bodies:   newMemory("hooklane_api_body_bytes", service.LimitBodyBytes, cfg),
		Messages: newMemory("hooklane_api_message_bytes", service.LimitBodyBytes, cfg),
		Answers:  newMemory("hooklane_api_answer_bytes", service.LimitAnswerBytes, cfg),
	}
	s.unidentified.ended = cfg.Metrics.GetOrCreateCounter("hooklane_api_strangers_ended_total")
	for i := range s.requests {
		s.requests[i] = cfg.Metrics.GetOrCreateCounter(fmt.Sprintf(`hooklane_api_requests_total{class="%dxx"}`, i+2))
	}
	return s
}

// Identify returns the caller that a request's headers stand for, acting for the tenant that they name.
func (s *Shared) Identify(ctx context.Context, h http.Header) (auth.Caller, error) {
	token, found := BearerToken(h)
	if !found {
		return auth.Caller{}, auth.Error("send a key or a JWT in the header Authorization: Bearer KEY")
	}
	caller, err := s.Auth.Authenticate(ctx, token)
	named := h[service.TenantField]
	if err != nil || len(named) == 0 {
		return caller, err
	}
	if slices.ContainsFunc(named, func(other string) bool { return other != named[0] }) {
		return auth.Caller{}, service.Invalid("tenant_invalid", service.TenantField, "is given twice, with different values")
	}
	// An empty header is refused here, and so is never taken for no header, which would widen the admin's call.
	tenant, err := model.ParseTenant(named[0])
	if err != nil {
		return auth.Caller{}, service.Invalid("tenant_invalid", service.TenantField, err.Error())
	}
	return caller.ActingFor(tenant)
}

// BearerToken returns the credentials in a request's headers.
func BearerToken(h http.Header) (token string, found bool) {
	scheme, token, _ := strings.Cut(strings.TrimSpace(h.Get("Authorization")), " ")
	return token, strings.EqualFold(scheme, "Bearer")
}

// IdempotencyKey returns a request's idempotency key, under either name of its header, or "" if there is none.
func IdempotencyKey(h http.Header) string {
	return strings.TrimSpace(cmp.Or(h.Get(service.IdempotencyField), h.Get("X-"+service.IdempotencyField)))
}

// Admit is the service's Admit for a request on the listener. Call done when the answer has been written.
func (s *Shared) Admit(ctx context.Context, by auth.Caller, op service.Operation) (_ context.Context, done func(), _ error) {
	r := requestOf(ctx)
	ctx, closeCall, err := s.Service.Admit(ctx, by, op, r)
	if err != nil {
		return ctx, nil, err
	}
	r.identified()
	tenant, _ := by.Tenant()
	releaseConn := connlimit.Claim(ctx, tenant)
	return ctx, func() {
		closeCall()
		releaseConn()
	}, nil
}

var statuses = map[service.Kind]int{
	service.KindInternal:        http.StatusInternalServerError,
	service.KindInvalid:         http.StatusBadRequest,
	service.KindUnauthenticated: http.StatusUnauthorized,
	service.KindForbidden:       http.StatusForbidden,
	service.KindNotFound:        http.StatusNotFound,
	service.KindConflict:        http.StatusConflict,
	service.KindGone:            http.StatusGone,
	service.KindTooLarge:        http.StatusRequestEntityTooLarge,
	service.KindRateLimited:     http.StatusTooManyRequests,
	service.KindTurnedOff:       http.StatusNotImplemented,
	service.KindUnavailable:     http.StatusServiceUnavailable,
}

// Status returns the HTTP status of an error.
func Status(e *service.Error) int { return statuses[e.Kind] }

// RetryAfterSeconds returns how long a caller should wait before it tries again, or 0 if waiting does not help.
func RetryAfterSeconds(e *service.Error) int {
	if e.Kind != service.KindUnavailable && e.Kind != service.KindRateLimited {
		return 0
	}
	return int(e.RetryAfter/time.Second) + 1
}

// CountRequest counts a request that was answered with an HTTP status, or with its equal in another protocol.
func (s *Shared) CountRequest(ctx context.Context, status int) {
	// Neither a route that the operator has turned off nor a caller that left is an outage.
	if status < http.StatusInternalServerError || (status != http.StatusNotImplemented && ctx.Err() == nil) {
		s.requests[status/100-2].Inc()
	}
}

// CountError counts an error that a caller is told of.
func (s *Shared) CountError(code service.Code) {
	s.Metrics.GetOrCreateCounter(`hooklane_api_errors_total{code="` + string(code) + `"}`).Inc()
}
