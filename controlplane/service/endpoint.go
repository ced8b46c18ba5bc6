package service

import (
	"cmp"
	"time"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

// Endpoint is where a tenant's events are sent, and how.
type Endpoint struct {
	ID             string            `json:"id"`
	ExternalID     *string           `json:"external_id"`
	SvixID         string            `json:"svix_id,omitempty" doc:"The id that it had in Svix, if it was imported from there."`
	Tenant         string            `json:"tenant"`
	URL            string            `json:"url,omitempty" doc:"Absent if there is a destination."`
	Destination    *Destination      `json:"destination,omitempty"`
	Events         []string          `json:"events" nullable:"false"`
	Channels       []string          `json:"channels" doc:"Null takes events of any channel, and of none."`
	Metadata       map[string]string `json:"metadata"`
	Description    string            `json:"description"`
	Status         model.Status      `json:"status" enum:"pending,enabled,paused,disabled"`
	DisabledReason *model.Reason     `json:"disabled_reason" choices:"admin,owner,gone,failing_too_long,settings_too_large"`
	Health         model.HealthState `json:"health" enum:"healthy,degraded,failing,recovering"`
	CreatedAt      time.Time         `json:"created_at"`

	FailingSince  *time.Time `json:"failing_since" doc:"Its first failure since its last success, while it is failing or disabled for that."`
	DisabledAt    *time.Time `json:"disabled_at" doc:"While it is disabled."`
	LastSuccessAt *time.Time `json:"last_success_at,omitempty" doc:"Only when one endpoint is read, and if the history has a success."`

	Signature       model.Scheme    `json:"signature" enum:"standard,ed25519,timestamped,sha256,sha256_base64,outpost"`
	SignatureHeader *string         `json:"signature_header"`
	PublicKey       string          `json:"public_key,omitempty" doc:"Of ed25519."`
	PreviousUntil   *time.Time      `json:"previous_secret_expires_at" doc:"When the last older secret stops signing; null if none signs."`
	RotateEvery     *model.Duration `json:"rotate_every"`
	NextRotation    *time.Time      `json:"next_rotation_at"`

	Method  string            `json:"method" enum:"POST,PUT,PATCH"`
	Headers map[string]string `json:"headers,omitempty" doc:"Only an export shows the values."`
	Auth    *Auth             `json:"auth,omitempty" doc:"Only an export shows its password, client_secret and client_key."`
	CA      *string           `json:"ca_certificate"`
	HTTP2   string            `json:"http2" enum:"auto,off"`

	MaxConcurrency *int            `json:"max_concurrency" doc:"Null means the default, here and in the next two."`
	RateLimit      *float64        `json:"rate_limit"`
	Timeout        *model.Duration `json:"timeout"`
	Retry          Retry           `json:"retry"`
	Ordering       string          `json:"ordering" enum:"none,key"`
	Batch          *Batching       `json:"batch,omitempty"`

	APIVersion *model.Date `json:"api_version" doc:"Null follows the newest version."`
	Payload    string      `json:"payload" enum:"full,thin,cloudevents"`
	Fields     []string    `json:"fields" doc:"Null means all."`
	Filter     *string     `json:"filter"`
	Template   *string     `json:"template"`

	HeldBy          Hold             `json:"held_by,omitempty" choices:"endpoint_paused,sending_paused,region_down,endpoint_failing" doc:"Why its deliveries wait. Shown only by GET."`
	Warnings        []string         `json:"warnings,omitempty" doc:"What it names that the catalog lacks. Lists leave them out."`
	Secret          string           `json:"secret,omitempty" doc:"Shown only by the call that sets it."`
	PreviousSecrets []PreviousSecret `json:"previous_secrets,omitempty" doc:"Shown only by an export."`
	Ping            *Attempt         `json:"ping,omitempty" doc:"The ping that this call sent."`
	PendingReason   string           `json:"pending_reason,omitempty" doc:"Why this call left a new endpoint pending."`

	// HasPassword tells a form that it must ask for the password again, if Auth is to change.
	HasPassword bool `json:"-"`
	// HasScheduledSecret tells a form that Endpoints.ScheduledSecret can show the secret.
	HasScheduledSecret bool `json:"-"`
	// MissedSince is when its latest outage began, even one that is over. It is where a replay should start.
	MissedSince *time.Time `json:"-"`
	// TargetChangedAt is when its URL or its credentials were last set. It is nil if that is not known.
	TargetChangedAt *time.Time `json:"-"`
	// UpdatedAt is when its settings or its status last changed. It is zero if they have not, or that is not known.
	UpdatedAt time.Time `json:"-"`

	signatureHeader, authorization string // the header's name, and the scheme of Authorization
}

func (e *Endpoint) setTimes(stored *registry.Endpoint) {
	disabledForFailing := stored.DisabledReason == model.ReasonGone || stored.DisabledReason == model.ReasonFailing
	if stored.Health == model.Failing || disabledForFailing {
		e.FailingSince = timeOrNull(stored.LastOutage)
	}
	if stored.Status == model.StatusDisabled {
		e.DisabledAt = timeOrNull(stored.LastDisabled)
	}
	if stored.Updated != 0 {
		e.UpdatedAt = stored.Updated.Time()
	}
	e.TargetChangedAt, e.MissedSince = timeOrNull(stored.TargetChanged), timeOrNull(stored.LastOutage)
}

// Retry is an endpoint's retry policy. It is shown as it was given, as a schedule or a formula, so it can be sent back.
type Retry struct {
	Schedule     []model.Duration `json:"schedule,omitzero" nullable:"false"`
	MaxRetries   *int             `json:"max_retries,omitempty"`
	InitialDelay model.Duration   `json:"initial_delay,omitempty"`
	Factor       float64          `json:"factor,omitempty"`
	On4xx        bool             `json:"on_4xx"`
}

const (
	orderingNone = "none"
	orderingKey  = "key"
)

var authorizations = map[model.AuthType]string{model.AuthBasic: "Basic", model.AuthOAuth2: "Bearer"}

func showEndpoint(e *registry.Endpoint) Endpoint {
	format := cmp.Or(e.Format, new(model.PayloadFormat))
	shown := Endpoint{
		ID: e.ID, ExternalID: orNull(e.ExternalID), SvixID: e.SvixID, Tenant: e.Tenant, Description: e.Description,
		URL: e.Target.URL, Destination: showDestination(e.Target.Destination), Events: e.Events,
		Status: e.Status, DisabledReason: orNull(e.DisabledReason), Health: e.Health, CreatedAt: e.Created.Time(),
		Channels: e.Channels, Metadata: orEmptyMap(e.Metadata),

		Signature:       cmp.Or(e.Target.Scheme, model.SchemeStandard),
		SignatureHeader: orNull(e.Target.Header),
		PublicKey:       e.Target.PublicKey(),
		RotateEvery:     orNull(e.RotateEvery),
		NextRotation:    timeOrNull(e.RotateAt),

		Method:  cmp.Or(e.Target.Method, defaultMethod),
		Headers: maskHeaders(e.Target.Headers),
		Auth:    showAuth(e.Target.Auth),
		CA:      orNull(e.Target.CA),
		HTTP2:   http2Auto,

		HasPassword: e.Target.Auth.Password != "", HasScheduledSecret: e.Target.Scheduled,
		signatureHeader: e.Target.HeaderName(), authorization: authorizations[e.Target.Auth.Type],

		MaxConcurrency: orNull(e.Policy.MaxConcurrency),
		RateLimit:      orNull(e.Policy.RateLimit),
		Timeout:        orNull(e.Policy.Timeout),
		Retry:          Retry{On4xx: !e.Policy.Final4xx},
		Ordering:       orderingNone,
		Batch:          showBatch(e.Policy.Batch),

		APIVersion: orNull(format.Version), Payload: payloadFull, Fields: format.Fields, Filter: orNull(format.Filter),
		Template: orNull(format.Template),
	}
	shown.setTimes(e)
	if older := e.Target.Overlapping(model.MillisOf(time.Now())); len(older) > 0 {
		shown.PreviousUntil = new(older[0].Until.Time())
	}
	if b := e.Backoff; b != nil {
		shown.Retry.MaxRetries, shown.Retry.InitialDelay, shown.Retry.Factor = &b.MaxRetries, b.InitialDelay, b.Factor
	} else {
		shown.Retry.Schedule = e.Policy.Schedule
	}
	if e.Policy.Ordered {
		shown.Ordering = orderingKey
	}
	if format.Thin {
		shown.Payload = payloadThin
	} else if format.CloudEvents {
		shown.Payload = payloadCloudEvents
	}
	if e.Target.NoHTTP2 {
		shown.HTTP2 = http2Off
	}
	return shown
}
