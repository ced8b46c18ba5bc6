package model

import (
	"net/netip"
	"time"
)

// storedOutcome is the JSON form of an Outcome, for reading. Writing is on the
// path of every attempt, so Outcome.Append does it by hand.
type storedOutcome struct {
	jsonVersion
	Kind     OutcomeKind `json:"kind"`
	Time     time.Time   `json:"time"`
	Tenant   string      `json:"tenant"`
	Endpoint string      `json:"endpoint_id"`
	Reason   Reason      `json:"reason"`
	Revision int64       `json:"revision"`
	Health   HealthState `json:"health"`

	EventID   string         `json:"event_id"`
	EventType string         `json:"event_type"`
	EventTime time.Time      `json:"event_time"`
	Status    DeliveryStatus `json:"delivery_status"`
	Attempts  int            `json:"attempt_count"`
	Deadline  time.Time      `json:"deadline"`
	Next      time.Time      `json:"next_attempt_at"`

	AttemptID  string     `json:"attempt_id"`
	Trigger    Trigger    `json:"trigger"`
	StartedAt  time.Time  `json:"started_at"`
	DurationMS int64      `json:"duration_ms"`
	EgressIP   netip.Addr `json:"egress_ip"`
	StatusCode int        `json:"status_code"`
	Fault      Fault      `json:"error"`
	Message    string     `json:"message"`
	Location   string     `json:"location"`
	Snippet    string     `json:"response_snippet"`
	Recipe     string     `json:"body_format"`
	Checksum   uint32     `json:"body_crc32c"`

	LocalFault         bool      `json:"local_fault"`
	NearTimeout        bool      `json:"near_timeout"`
	CertificateExpires time.Time `json:"certificate_expires_at"`
}

func (s *storedOutcome) outcome() Outcome {
	return Outcome{
		Kind: s.Kind, Time: optionalMillis(s.Time), Tenant: s.Tenant, Endpoint: s.Endpoint,
		Reason: s.Reason, Revision: s.Revision, Health: s.Health,
		EventID: s.EventID, EventType: s.EventType, EventTime: optionalMillis(s.EventTime),
		Deadline: optionalMillis(s.Deadline), Status: s.Status, Attempts: s.Attempts, Next: optionalMillis(s.Next),
		AttemptID: s.AttemptID, Trigger: s.Trigger,
		Result: Result{
			StartedAt: s.StartedAt, Duration: time.Duration(s.DurationMS) * time.Millisecond, EgressIP: s.EgressIP,
			StatusCode: s.StatusCode, Location: s.Location, Snippet: s.Snippet, Fault: s.Fault, Message: s.Message,
			Recipe: s.Recipe, Checksum: s.Checksum, LocalFault: s.LocalFault,
			NearTimeout: s.NearTimeout, CertificateExpires: optionalMillis(s.CertificateExpires),
		},
	}
}

func optionalMillis(t time.Time) Millis {
	if t.IsZero() {
		return 0
	}
	return MillisOf(t)
}
