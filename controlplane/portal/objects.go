package portal

import (
	"cmp"
	"time"

	"hooklane/internal/model"
)

// These are the parts of the API's objects that pages show. A null leaves the zero value.

type endpoint struct {
	ID             string            `json:"id"`
	Tenant         string            `json:"tenant"`
	WebhookURL     string            `json:"url"`
	Destination    destination       `json:"destination"`
	Events         []string          `json:"events"`
	Description    string            `json:"description"`
	Status         model.Status      `json:"status"`
	DisabledReason model.Reason      `json:"disabled_reason"`
	Health         model.HealthState `json:"health"`
	CreatedAt      time.Time         `json:"created_at"`

	Signature     string    `json:"signature"`
	PublicKey     string    `json:"public_key"`
	PreviousUntil time.Time `json:"previous_secret_expires_at"`

	Auth           endpointAuth      `json:"auth"`
	Headers        map[string]string `json:"headers"`
	MaxConcurrency int               `json:"max_concurrency"`
	RateLimit      float64           `json:"rate_limit"`
	Timeout        string            `json:"timeout"`
	Ordering       string            `json:"ordering"`

	APIVersion string   `json:"api_version"`
	Payload    string   `json:"payload"`
	Fields     []string `json:"fields"`
	Filter     string   `json:"filter"`

	Warnings []string `json:"warnings"`
	Secret   string   `json:"secret"`
	Ping     *attempt `json:"ping"`
}

type destination struct {
	Type    model.DestinationType `json:"type"`
	Address string                `json:"address"` // empty if the endpoint has a URL
	SASL    string                `json:"sasl"`
}

// URL is what pages call an endpoint by.
func (e endpoint) URL() string { return cmp.Or(e.WebhookURL, e.Destination.Address) }

// State is the one word for an endpoint: its health matters only while it is enabled.
func (e endpoint) State() string { return cmp.Or(e.stateIfIdle(), string(e.Health)) }

func (e endpoint) stateIfIdle() string {
	if e.Status == model.StatusEnabled {
		return ""
	}
	return string(e.Status)
}

type attempt struct {
	ID         string        `json:"id"`
	EventID    string        `json:"event_id"`
	EndpointID string        `json:"endpoint_id"`
	Number     int           `json:"number"`
	Trigger    model.Trigger `json:"trigger"`
	Status     string        `json:"status"`
	StartedAt  time.Time     `json:"started_at"`
	DurationMS int64         `json:"duration_ms"`
	EgressIP   string        `json:"egress_ip"`
	StatusCode int           `json:"status_code"`
	Error      model.Fault   `json:"error"`
	Message    string        `json:"message"`
	Location   string        `json:"location"`
	Snippet    string        `json:"response_snippet"`
	Next       time.Time     `json:"next_attempt_at"`
}

// Failed is false for no attempt.
func (a *attempt) Failed() bool { return a != nil && a.Status == "failed" }

type delivery struct {
	EndpointID string       `json:"endpoint_id"`
	Status     string       `json:"status"`
	Reason     model.Reason `json:"failure_reason"`
	Attempts   int          `json:"attempt_count"`
	Next       time.Time    `json:"next_attempt_at"`
	Deadline   time.Time    `json:"deadline"`
}

type event struct {
	ID        string    `json:"id"`
	Type      string    `json:"type"`
	CreatedAt time.Time `json:"recorded_at"`
}

type stats struct {
	Total period   `json:"total"`
	Data  []period `json:"data"` // newest first
}

type period struct {
	Start     time.Time `json:"start"`
	Attempts  int64     `json:"attempts"`
	Succeeded int64     `json:"succeeded"`
	Failed    int64     `json:"failed"`
	Rate      float64   `json:"success_rate"`
	P50       int64     `json:"p50_ms"`
	P95       int64     `json:"p95_ms"`
}
