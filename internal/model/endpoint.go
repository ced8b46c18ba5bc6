package model

import "reflect"

// Status says whether an endpoint collects events and is sent to.
type Status string

// The statuses of an endpoint. Deleted appears only on the config topic, where
// it stays so that a late write of an older revision cannot revive the endpoint.
const (
	StatusPending  Status = "pending"
	StatusEnabled  Status = "enabled"
	StatusPaused   Status = "paused"
	StatusDisabled Status = "disabled"
	StatusDeleted  Status = "deleted"
)

// Collects reports whether new events are routed to an endpoint in this status.
func (s Status) Collects() bool { return s == StatusEnabled || s == StatusPaused }

// Endpoint is what a node knows of an endpoint.
type Endpoint struct {
	Tenant    string         `json:"tenant"`
	Status    Status         `json:"status"`
	Events    []string       `json:"events,omitempty"` // as ParsePattern returns them
	Channels  []string       `json:"channels,omitempty"`
	Target    []byte         `json:"target,omitempty"` // a sealed Target
	Policy    Policy         `json:"policy,omitzero"`
	Format    *PayloadFormat `json:"form,omitempty"`
	Placement *Placement     `json:"placement,omitempty"` // nil: see HashedPlacement

	// Renewed is the revision at which the endpoint was last created, enabled,
	// resumed or given another URL or secret. Failures before it are forgiven.
	Renewed int64 `json:"renewed,omitempty"`
}

// Policy is how an endpoint wants to be sent to. Zero values mean the node's defaults.
type Policy struct {
	MaxConcurrency int        `json:"max_concurrency,omitempty"`
	RateLimit      float64    `json:"rate_limit,omitempty"` // attempts a second
	Timeout        Duration   `json:"timeout,omitempty"`
	Schedule       []Duration `json:"schedule,omitzero"`   // the waits between attempts; empty but not nil means no retries
	Final4xx       bool       `json:"final_4xx,omitempty"` // a 4xx other than 408 and 429 is not retried
	Ordered        bool       `json:"ordered,omitempty"`
	Keyed          bool       `json:"keyed,omitempty"` // it is a queue, so its deliveries have a Key
	Batch          Batching   `json:"batch,omitzero"`
}

// Batching says how events are gathered into one request. The zero Batching sends each event by itself.
type Batching struct {
	MaxEvents int      `json:"max_events"`
	MaxWait   Duration `json:"max_wait"`
}

// On reports whether each request's body is a list of events.
func (b Batching) On() bool { return b.MaxEvents > 0 }

// KeyOf returns the Key of a delivery. With ordering, a tenant's events that
// have no key are one sequence in a queue, as they are in a lane.
func (p *Policy) KeyOf(tenant, orderingKey string) string {
	switch {
	case !p.Keyed:
		return ""
	case orderingKey == "" && p.Ordered:
		return tenant
	}
	return orderingKey
}

// Tenant is what a node knows of a tenant. Zero values mean the node's defaults.
type Tenant struct {
	Weight  int `json:"weight,omitempty"`  // its share of the turns when a node is busy
	Ceiling int `json:"ceiling,omitempty"` // for its endpoints' MaxConcurrency

	RateLimit float64 `json:"rate_limit,omitempty"` // of each endpoint that has none of its own

	Region     string `json:"region,omitempty"`      // its endpoints are in that region's partitions
	RegionOnly bool   `json:"region_only,omitempty"` // another region's nodes send nothing for it

	DeliverFrom Millis `json:"deliver_from,omitempty"` // events recorded before it are not routed

	Erasure *Erasure `json:"erasure,omitempty"` // of its last deletion; nil if there was none
}

// AllowsRegion reports whether a node of a region may send for the tenant.
func (t *Tenant) AllowsRegion(region string) bool { return !t.RegionOnly || t.Region == region }

// HealthState is how an endpoint has been answering.
type HealthState string

// The states of health.
const (
	Healthy    HealthState = "healthy"
	Degraded   HealthState = "degraded"
	Failing    HealthState = "failing"
	Recovering HealthState = "recovering"
)

// Target is the part of an endpoint that is only ever stored sealed. The URL
// is in it because paths and queries often carry tokens.
type Target struct {
	URL         string       `json:"url"`
	Destination *Destination `json:"destination,omitempty"` // in place of URL
	Signing

	Method  string            `json:"method,omitempty"` // empty means POST
	Headers map[string]string `json:"headers,omitempty"`
	Auth    Auth              `json:"auth,omitzero"`
	CA      string            `json:"ca,omitempty"` // further roots to trust, in PEM
	NoHTTP2 bool              `json:"no_http2,omitempty"`
}

// Equal reports whether two targets are the same.
func (t Target) Equal(other Target) bool { return reflect.DeepEqual(t, other) }
