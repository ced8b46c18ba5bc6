package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
	"hooklane/resolver"
)

const maxTimeout = 30 * time.Second

// EndpointChange creates or changes an endpoint. Its tags limit sizes and ranges, and applyChange checks the rest.
type EndpointChange struct {
	Tenant      string                      `json:"tenant,omitempty" doc:"In place of the header Hooklane-Tenant."`
	URL         Optional[string]            `json:"url,omitzero" doc:"Required to create, unless there is a destination."`
	Events      Optional[[]string]          `json:"events,omitzero" maxItems:"256" doc:"Event types, patterns such as order.* and *.created, or * (the default)."`
	Channels    Optional[[]string]          `json:"channels,omitzero" maxItems:"10" doc:"With any, it gets only the events that share one."`
	ExternalID  Optional[string]            `json:"external_id,omitzero" maxLength:"255" doc:"Your own name for it, unique in the tenant."`
	Description Optional[string]            `json:"description,omitzero" maxLength:"1024"`
	Metadata    Optional[map[string]string] `json:"metadata,omitzero" maxProperties:"50" doc:"Your own notes, in place of those it had. They are not sent."`
	Verify      Optional[bool]              `json:"verify,omitzero" doc:"False skips the ping, and is for the operator only."`

	Destination Optional[Destination] `json:"destination,omitzero" doc:"A queue, in place of url and of the destination that it had."`

	Signature       Optional[string] `json:"signature,omitzero" choices:"standard,ed25519,timestamped,sha256,sha256_base64,outpost"`
	SignatureHeader Optional[string] `json:"signature_header,omitzero" maxLength:"64" doc:"Renames the header of any signature but standard and ed25519."`
	Secret          Optional[string] `json:"secret,omitzero" doc:"Your own. For standard, 24 to 75 bytes in base64; for ed25519, a private key; else any text."`
	RotateEvery     Optional[string] `json:"rotate_every,omitzero" doc:"Such as 90d: Hooklane then makes a new secret, and tells the tenant."`

	Method  Optional[string]            `json:"method,omitzero" choices:"POST,PUT,PATCH"`
	Headers Optional[map[string]string] `json:"headers,omitzero" maxProperties:"20" doc:"Sent with each request, in place of those it had. A value of ******** keeps the one that is stored, unless the scheme, host or port changes."`
	Auth    Optional[Auth]              `json:"auth,omitzero" doc:"In place of what it had. With a new scheme, host or port it must be given again, or be null, as must headers."`
	CA      Optional[string]            `json:"ca_certificate,omitzero" maxLength:"16384" doc:"PEM certificates to trust for this endpoint, beside the usual ones."`
	HTTP2   Optional[string]            `json:"http2,omitzero" choices:"auto,off" doc:"auto uses HTTP/2 where HTTP/1.1 is refused; off never does."`

	MaxConcurrency Optional[int]         `json:"max_concurrency,omitzero" minimum:"1" maximum:"10000" doc:"At most the tenant's ceiling."`
	RateLimit      Optional[float64]     `json:"rate_limit,omitzero" minimum:"0.001" maximum:"1000000" doc:"Attempts a second."`
	Timeout        Optional[string]      `json:"timeout,omitzero" doc:"Such as 5s; up to 30s."`
	Retry          Optional[RetryChange] `json:"retry,omitzero"`
	Ordering       Optional[string]      `json:"ordering,omitzero" choices:"none,key" doc:"With key, it keeps the order of each ordering_key."`
	Batch          Optional[Batching]    `json:"batch,omitzero" doc:"Sends several events in one request."`

	APIVersion Optional[string]   `json:"api_version,omitzero" doc:"A date: each event comes in the version that its type had then."`
	Payload    Optional[string]   `json:"payload,omitzero" choices:"full,thin,cloudevents" doc:"A thin one has only the id, type, time, resource_id and version."`
	Fields     Optional[[]string] `json:"fields,omitzero" maxItems:"100" doc:"Only these paths are sent, such as data.order.id."`
	Filter     Optional[string]   `json:"filter,omitzero" doc:"A CEL expression: only events for which it is true are sent."`
	Template   Optional[string]   `json:"template,omitzero" doc:"A CEL expression whose value is the JSON body; or slack, teams or discord."`

	// Only Svix's API has the rest.

	// Disabled is set on the owner's behalf. False enables with no ping, and so is for the operator only.
	Disabled Optional[bool] `json:"-" audit:"status"`
	// HeaderEdits takes the place of Headers, and keeps the headers that it does not name. Nil removes one.
	HeaderEdits Optional[map[string]*string] `json:"-" audit:"headers"`
	// KnownEvents refuses Events that the catalog lacks.
	KnownEvents bool `json:"-"`
	// MovesHeaders keeps the headers for a new server, if the caller could read them anyway.
	MovesHeaders bool `json:"-"`
	// LoginInURL takes basic auth for a part of the URL, so that a URL of another server comes without it.
	LoginInURL bool `json:"-"`
}

func wantsPing(verify Optional[bool]) bool { return verify.Or(true) }

func checkMaySkipPing(c *call, verify Optional[bool]) error {
	return c.operatorOnly("verify", !wantsPing(verify))
}

// applyChange makes the change to e. It does no I/O and leaves the change as it is, so it can be run again.
func applyChange(urls urlPolicy, change *EndpointChange, e *registry.Endpoint) error {
	old, auth, headers := e.Target, change.Auth, change.Headers
	if change.HeaderEdits.Given {
		headers = Set(editedHeaders(old.Headers, change.HeaderEdits.Value))
	}
	if isAsShown(auth, old.Auth) { // it has been sent back without its secrets, which stay
		auth = Optional[Auth]{}
	}
	err := cmp.Or(
		urls.applyURLOrDestination(change.URL, change.Destination, &e.Target),
		applySigning(change, &e.Target.Signing),
		applyRotateEvery(change.RotateEvery, &e.RotateEvery),
		applyEvents(change.Events, e),
		applyChannels(change.Channels, &e.Channels),
		applyMetadata(change.Metadata, &e.Metadata),
		applyText("external_id", change.ExternalID, &e.ExternalID),
		applyText("description", change.Description, &e.Description),
		applyPolicy(change, &e.Policy),
		applyRetry(change.Retry, &e.Settings),
		applyBatch(change.Batch, &e.Policy.Batch),
		formatChange{change.APIVersion, change.Payload, change.Fields, change.Filter, change.Template}.apply(&e.Format),
		applyHTTP2(change.HTTP2, &e.Target),
		applyMethod(change.Method, &e.Target),
		applyHeaders(headers, &e.Target),
		applyCA(change.CA, &e.Target),
		urls.applyAuth(auth, &e.Target),

		// These check the fields together.
		checkDestination(&e.Target),
		checkTarget(&e.Target),
		checkBatch(e),
		checkRotation(e),
	)
	if err == nil && hasNewOrigin(&old, &e.Target) {
		if change.MovesHeaders {
			old.Headers = nil
		}
		if change.LoginInURL && !auth.Given && old.Auth.Type == model.AuthBasic && old.Auth.Certificate == "" {
			old.Auth, e.Target.Auth = model.Auth{}, model.Auth{}
		}
		err = checkNewOrigin(auth, headers, &old)
	}
	applyDisabled(change.Disabled, e)
	e.Policy.Keyed = e.Target.Destination != nil
	return err
}

// applyDisabled leaves a paused endpoint paused, since that is not disabled.
func applyDisabled(disabled Optional[bool], e *registry.Endpoint) {
	switch {
	case !disabled.HasValue():
	case disabled.Value:
		e.Status, e.DisabledReason = model.StatusDisabled, cmp.Or(e.DisabledReason, model.ReasonOwner)
	case !e.Status.Collects():
		e.Status = model.StatusEnabled
	}
}

// checkAllowed refuses what the caller may not ask for, or what the catalog lacks.
func (change *EndpointChange) checkAllowed(ctx context.Context, c *call) error {
	change.MovesHeaders = change.MovesHeaders && maySeeSecrets(c.caller)
	err := cmp.Or(checkMaySkipPing(c, change.Verify), c.operatorOnly("disabled", !change.Disabled.Or(true)))
	if err != nil || !change.KnownEvents || len(change.Events.Value) == 0 {
		return err
	}
	types, err := c.Registry.Catalog(ctx)
	unknown := slices.DeleteFunc(slices.Clone(change.Events.Value), func(name string) bool {
		t := types.Type(name)
		return strings.Contains(name, "*") || t != nil && !t.Archived && sees(c.caller, &t.EventType)
	})
	if err == nil && len(unknown) > 0 {
		return Invalid("events_invalid", "events", "names types that the catalog lacks, or has archived: "+strings.Join(unknown, ", "))
	}
	return err
}

// urlPolicy is what the operator allows of the servers that an endpoint names.
type urlPolicy struct {
	allowHTTP bool
	guard     *resolver.Guard
}

func (p urlPolicy) parseURL(field, text string) (string, error) {
	u, err := resolver.ParseURL(text, p.allowHTTP)
	if errors.Is(err, resolver.ErrPlainHTTP) {
		return "", Invalid("url_invalid", field, err.Error()).plainly("must start with https://")
	}
	if err != nil {
		return "", Invalid("url_invalid", field, err.Error())
	}
	// Only an address can be checked here. The node checks what a host name resolves to, at every attempt.
	if addr, literal := u.Literal(); literal && !p.guard.Permits(addr) {
		return "", NewError(KindInvalid, CodeURLBlocked, "destination not allowed: "+field+
			" names a private or reserved address, or one that the operator denies (see --allow-cidr)").at(field)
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
		return Invalid("events_invalid", "events", `must name at least one event type, or "*" for all`)
	}
	e.Events = nil
	for i, text := range events.Value {
		field := fmt.Sprintf("events[%d]", i)
		pattern, err := model.ParsePattern(text)
		if err != nil {
			return Invalid("events_invalid", field, err.Error())
		}
		if strings.Contains(pattern, ",") {
			return Invalid("events_invalid", field, "holds a comma: give each event type as an item of its own")
		}
		if !slices.ContainsFunc(e.Events, func(p string) bool { return strings.EqualFold(p, pattern) }) {
			e.Events = append(e.Events, pattern)
		}
	}
	return nil
}

// applyChannels takes an empty list as none, as other senders' APIs do.
func applyChannels(given Optional[[]string], channels *[]string) error {
	if !given.Given {
		return nil
	}
	*channels = nil
	for i, text := range given.Value {
		channel, err := model.ParseChannel(text)
		if err != nil {
			return invalidf(fmt.Sprintf("channels[%d]", i), "%v", err)
		}
		if !slices.Contains(*channels, channel) {
			*channels = append(*channels, channel)
		}
	}
	return nil
}

const http2Auto, http2Off = "auto", "off"

func applyHTTP2(given Optional[string], t *model.Target) error {
	mode, err := choice("http2", given.Value, http2Auto, http2Off)
	if given.Given {
		t.NoHTTP2 = mode == http2Off
	}
	return err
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

// checkCeiling checks only a value that is being set. A stored value that a lowered
// ceiling has left too high stays, and nodes hold the endpoint to the ceiling.
func checkCeiling(ctx context.Context, c *call, tenant string, maxConcurrency Optional[int]) error {
	if !maxConcurrency.HasValue() {
		return nil
	}
	t, err := c.Registry.Tenant(ctx, tenant)
	ceiling := cmp.Or(t.Ceiling, c.DefaultCeiling())
	if err != nil || maxConcurrency.Value <= ceiling {
		return err
	}
	tooHigh := invalidf("max_concurrency",
		"must be at most %d, the tenant's max_concurrency_ceiling; PATCH /v1/tenants/{id} raises it", ceiling)
	tooHigh.Ceiling = ceiling
	return tooHigh
}

// showWithWarnings also says what the endpoint names that the catalog lacks, unless the platform keeps no catalog.
func showWithWarnings(c *call, e *registry.Endpoint) Endpoint {
	shown, types := showEndpoint(e), c.Registry.RecentCatalog().Types()
	if len(types) == 0 {
		return shown
	}
	names := []string{pingType, testType}
	isPinned := func(v model.Version) bool { return v.Date == *shown.APIVersion }
	pinExists := shown.APIVersion == nil
	for _, t := range types {
		names = append(names, t.Name)
		pinExists = pinExists || slices.ContainsFunc(t.Versions, isPinned)
	}
	for _, pattern := range e.Events {
		if !slices.ContainsFunc(names, func(name string) bool { return model.Matches([]string{pattern}, name) }) {
			shown.Warnings = append(shown.Warnings, "the catalog has no event type that matches "+pattern)
		}
	}
	if !pinExists {
		shown.Warnings = append(shown.Warnings, "no event type has a version of "+string(*shown.APIVersion)+
			", so each comes in the last one before that date, or else in its first")
	}
	return shown
}

// checkNewOrigin keeps stored credentials from reaching a server that they were not given for.
// Otherwise whoever may change an endpoint could have them sent to a server of their own, and
// read them there. A destination's own credentials are checked by applyCredentials.
func checkNewOrigin(auth Optional[Auth], headers Optional[map[string]string], old *model.Target) error {
	var kept []string
	if old.Auth != (model.Auth{}) && (!auth.Given || keepsStoredValue(auth.Value.Params)) {
		kept = append(kept, "auth")
	}
	if len(old.Headers) > 0 && (!headers.Given || keepsStoredValue(headers.Value)) {
		kept = append(kept, "headers")
	}
	if len(kept) == 0 {
		return nil
	}
	message := strings.Join(kept, " and ") +
		" must be given again, or set to null, in a change to another scheme, host or port: " +
		"stored credentials are not sent to a new server"
	if slices.Contains(kept, "headers") || keepsStoredValue(auth.Value.Params) {
		message += ", so " + HeaderMask + " keeps no value"
	}
	return NewError(KindInvalid, CodeCredentialsRequired, message).at(kept[0])
}

func hasNewOrigin(old, now *model.Target) bool {
	known := originsOf(old)
	return slices.ContainsFunc(originsOf(now), func(o resolver.URL) bool { return !slices.Contains(known, o) })
}

// originsOf returns the scheme, host and port of each server that a target names.
func originsOf(t *model.Target) (origins []resolver.URL) {
	urls := []string{t.URL}
	if t.Destination != nil {
		urls = t.Destination.Servers()
	}
	for _, text := range urls {
		if u, err := resolver.ParseURL(text, true); err == nil { // a new endpoint has none yet
			u.Target = ""
			origins = append(origins, u)
		}
	}
	return origins
}

func keepsStoredValue(headers map[string]string) bool {
	for _, value := range headers {
		if trimHeaderValue(value) == HeaderMask {
			return true
		}
	}
	return false
}
