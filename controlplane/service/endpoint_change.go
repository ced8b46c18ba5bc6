package service

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
	"hooklane/resolver"
)

const maxTimeout = 30 * time.Second

// EndpointChange is the body of a create or an update. The schema checks types
// and ranges; apply checks the rest.
type EndpointChange struct {
	Tenant      string             `json:"tenant,omitempty" doc:"In place of the header Hooklane-Tenant."`
	URL         Optional[string]   `json:"url,omitzero" doc:"Required to create, unless there is a destination."`
	Events      Optional[[]string] `json:"events,omitzero" maxItems:"256" doc:"Event types, prefixes such as order.*, or * (the default)."`
	ExternalID  Optional[string]   `json:"external_id,omitzero" maxLength:"255" doc:"Your own name for it, unique in the tenant."`
	Description Optional[string]   `json:"description,omitzero" maxLength:"1024"`
	Verify      Optional[bool]     `json:"verify,omitzero" doc:"False skips the ping, and takes the admin key."`

	Destination Optional[Destination] `json:"destination,omitzero" doc:"A queue, in place of url and of the destination that it had."`

	Signature       Optional[string] `json:"signature,omitzero" doc:"standard, ed25519, timestamped or sha256."`
	SignatureHeader Optional[string] `json:"signature_header,omitzero" maxLength:"64" doc:"Renames the header of timestamped and sha256."`
	Secret          Optional[string] `json:"secret,omitzero" doc:"Your own. For standard, 24 to 64 bytes in base64; for ed25519, a private key; else any text."`

	Method  Optional[string]            `json:"method,omitzero" doc:"POST, PUT or PATCH."`
	Headers Optional[map[string]string] `json:"headers,omitzero" maxProperties:"20" doc:"Sent with each request, in place of those it had. A value of ******** keeps the one that is stored, unless the scheme, host or port changes."`
	Auth    Optional[Auth]              `json:"auth,omitzero" doc:"In place of what it had. With a new scheme, host or port it must be given again, or be null, as must headers."`
	CA      Optional[string]            `json:"ca_certificate,omitzero" maxLength:"16384" doc:"PEM certificates to trust for this endpoint, beside the usual ones."`

	MaxConcurrency Optional[int]         `json:"max_concurrency,omitzero" minimum:"1" maximum:"10000" doc:"At most the tenant's ceiling."`
	RateLimit      Optional[float64]     `json:"rate_limit,omitzero" minimum:"0.001" maximum:"1000000" doc:"Attempts a second."`
	Timeout        Optional[string]      `json:"timeout,omitzero" doc:"Such as 5s; up to 30s."`
	Retry          Optional[RetryChange] `json:"retry,omitzero"`
	Ordering       Optional[string]      `json:"ordering,omitzero" doc:"none, or key to keep the order of each ordering_key."`

	APIVersion Optional[string]   `json:"api_version,omitzero" doc:"A date: each event comes in the version that its type had then."`
	Payload    Optional[string]   `json:"payload,omitzero" doc:"full, or thin for only the id, type, time, resource_id and version."`
	Fields     Optional[[]string] `json:"fields,omitzero" maxItems:"100" doc:"Only these paths are sent, such as data.order.id."`
	Filter     Optional[string]   `json:"filter,omitzero" doc:"A CEL expression: only events for which it is true are sent."`
}

func wantsPing(verify Optional[bool]) bool { return verify.Or(true) }

func mayVerify(ctx context.Context, verify Optional[bool]) error {
	return adminOnly(ctx, "verify", !wantsPing(verify))
}

// apply makes the change to e. It does no I/O, so it can run in a transaction.
func (s *Server) apply(c *EndpointChange, e *registry.Endpoint) error {
	old := e.Target
	err := cmp.Or(
		s.applyURLOrDestination(c.URL, c.Destination, &e.Target), applySigning(c, &e.Target.Signing), applyEvents(c.Events, e),
		applyText("external_id", c.ExternalID, &e.ExternalID), applyText("description", c.Description, &e.Description),
		applyPolicy(c, &e.Policy), applyRetry(c.Retry, &e.Settings), applyPayloadFormat(c.APIVersion, c.Payload, c.Fields, c.Filter, &e.Form),
		applyMethod(c.Method, &e.Target), applyHeaders(c.Headers, &e.Target), applyCA(c.CA, &e.Target), s.applyAuth(c.Auth, &e.Target),
		checkDestination(&e.Target), checkTarget(&e.Target), checkNewOrigin(c, &old, &e.Target),
	)
	e.Policy.Keyed = e.Target.Destination != nil
	return err
}

func keyword(s string) string { return strings.ToLower(strings.TrimSpace(s)) }

func (s *Server) parseURL(field, text string) (string, error) {
	u, err := resolver.ParseURL(text, s.cfg.AllowHTTP)
	if err != nil {
		return "", invalid("url_invalid", field, err.Error())
	}
	// A name is judged by the node, at every attempt.
	if addr, literal := u.Literal(); literal && !s.cfg.Guard.Permits(addr) {
		return "", refuse(http.StatusBadRequest, "url_blocked",
			"destination not allowed: "+field+" names a private or reserved address, or one that the operator denies (see --allow-cidr)").at(field)
	}
	return u.String(), nil
}

func applyEvents(events Optional[[]string], e *registry.Endpoint) error {
	if !events.HasValue() {
		if events.Null || e.Events == nil {
			e.Events = []string{"*"}
		}
		return nil
	}
	if len(events.Value) == 0 {
		return invalid("events_invalid", "events", `must name at least one event type, or "*" for all`)
	}
	e.Events = nil
	for i, text := range events.Value {
		field := fmt.Sprintf("events[%d]", i)
		pattern, err := model.ParsePattern(text)
		if err != nil {
			return invalid("events_invalid", field, err.Error())
		}
		if strings.Contains(pattern, ",") {
			return invalid("events_invalid", field, "holds a comma: give each event type as an item of its own")
		}
		if !slices.ContainsFunc(e.Events, func(p string) bool { return strings.EqualFold(p, pattern) }) {
			e.Events = append(e.Events, pattern)
		}
	}
	return nil
}

func applyText(field string, text Optional[string], dst *string) error {
	if strings.ContainsRune(text.Value, 0) {
		return invalidf(field, "must not hold a NUL character")
	}
	text.Value = strings.TrimSpace(text.Value)
	text.assignTo(dst)
	return nil
}

func applyPolicy(c *EndpointChange, p *model.Policy) (err error) {
	c.MaxConcurrency.assignTo(&p.MaxConcurrency)
	c.RateLimit.assignTo(&p.RateLimit)
	if c.Ordering.Given {
		ordering := keyword(c.Ordering.Value)
		if c.Ordering.HasValue() && ordering != orderingNone && ordering != orderingKey {
			return invalidf("ordering", "must be %q or %q", orderingNone, orderingKey)
		}
		p.Ordered = ordering == orderingKey
	}
	if c.Timeout.HasValue() {
		p.Timeout, err = parseDuration("timeout", c.Timeout.Value, maxTimeout)
	} else if c.Timeout.Null {
		p.Timeout = 0
	}
	return err
}

func parseDuration(field, text string, limit time.Duration) (model.Duration, error) {
	d, err := model.ParseDuration(text)
	if err != nil {
		return 0, invalidf(field, "is not valid: %v", err)
	}
	if d < time.Millisecond || d > limit {
		return 0, invalidf(field, "must be from 1ms to %v", model.Duration(limit))
	}
	return model.Duration(d), nil
}

// checkCeiling judges only a value that is being set. One that a lowered ceiling
// has left too high stays, and nodes hold it to the ceiling.
func (s *Server) checkCeiling(ctx context.Context, tenantID string, maxConcurrency Optional[int]) error {
	if !maxConcurrency.HasValue() {
		return nil
	}
	t, err := s.cfg.Registry.Tenant(ctx, tenantID)
	if ceiling := cmp.Or(t.Ceiling, s.cfg.DefaultCeiling()); err == nil && maxConcurrency.Value > ceiling {
		return invalidf("max_concurrency", "must be at most %d, the tenant's max_concurrency_ceiling; PATCH /v1/tenants/{id} raises it", ceiling)
	}
	return err
}
