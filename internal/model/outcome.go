package model

import (
	"time"
)

const outcomeVersion = 1

// OutcomeKind names what an Outcome reports.
type OutcomeKind string

// The kinds of outcome. A reader skips kinds it does not know.
const (
	OutcomeAttempt OutcomeKind = "attempt" // a request was sent
	OutcomeParked  OutcomeKind = "parked"  // a delivery entered the retry log with no attempt
	OutcomeDead    OutcomeKind = "dead"    // a delivery failed for good
	OutcomeDisable OutcomeKind = "disable" // a node decided to disable an endpoint
	OutcomeHealth  OutcomeKind = "health"  // an endpoint's health changed
	OutcomeSuspect OutcomeKind = "suspect" // most of a node's endpoints fail together; repeated while they do

	OutcomeUnrouted  OutcomeKind = "unrouted"  // an event made no delivery
	OutcomeMoved     OutcomeKind = "moved"     // an endpoint has arrived in another partition
	OutcomeCancelled OutcomeKind = "cancelled" // a delivery was cancelled, or its payload erased
)

// Routing says whether an event has deliveries, and if not, why.
type Routing string

// The results of routing. An outcome reports only those from RoutingUnmatched to RoutingUnusable.
const (
	RoutingPending   Routing = "pending"
	RoutingRouted    Routing = "routed"
	RoutingUnmatched Routing = "unmatched" // no endpoint that collects events subscribes to it
	RoutingFiltered  Routing = "filtered"  // the filter of each such endpoint left it out
	RoutingEarly     Routing = "early"     // it is from before its tenant's deliver_from
	RoutingUnusable  Routing = "unusable"  // it went to the dead topic
	RoutingCancelled Routing = "cancelled" // a cancellation has kept it from every endpoint
)

// DeliveryStatus is where a delivery stands.
type DeliveryStatus string

// The statuses of a delivery.
const (
	DeliveryPending   DeliveryStatus = "pending"
	DeliveryDelivered DeliveryStatus = "delivered"
	DeliveryFailed    DeliveryStatus = "failed"
	DeliveryCancelled DeliveryStatus = "cancelled"
)

// Trigger says why an attempt was made.
type Trigger string

// The triggers of an attempt.
const (
	TriggerEvent Trigger = "event" // the first attempt
	TriggerRetry Trigger = "retry"
	TriggerProbe Trigger = "probe" // of a failing endpoint; it uses up no step of the schedule
	TriggerPing  Trigger = "ping"

	// The first attempts of further runs.
	TriggerResend Trigger = "resend"
	TriggerReplay Trigger = "replay"
)

// Reason says why a delivery failed for good, or why an endpoint was disabled.
type Reason string

// The reasons.
const (
	ReasonExhausted   Reason = "retries_exhausted"
	ReasonExpired     Reason = "deadline_passed"
	ReasonBlocked     Reason = "blocked"
	ReasonGone        Reason = "gone"     // the receiver answered 410
	ReasonRejected    Reason = "rejected" // a 4xx that the endpoint asked not to have retried
	ReasonUnfit       Reason = "unfit"    // a queue can never take the message
	ReasonFailing     Reason = "failing_too_long"
	ReasonDisabled    Reason = "endpoint_disabled"
	ReasonDeleted     Reason = "endpoint_deleted"
	ReasonRender      Reason = "render_failed"
	ReasonFilter      Reason = "filter_failed"
	ReasonBacklogFull Reason = "backlog_full"

	// Why a delivery was cancelled.
	ReasonCancelled Reason = "cancelled"
	ReasonErased    Reason = "payload_erased"

	// Only the control plane disables an endpoint for these.
	ReasonAdmin            Reason = "admin"
	ReasonOwner            Reason = "owner"
	ReasonSettingsTooLarge Reason = "settings_too_large" // the config topic refused its record
)

// Outcome is a record on the outcomes topic: one flat JSON object, in a public
// format. A ping's attempt travels on the replies topic in the same form.
type Outcome struct {
	Kind     OutcomeKind
	Time     Millis
	Tenant   string
	Endpoint string
	Reason   Reason      // of dead, cancelled, disable and unrouted
	Revision int64       // of disable and moved: the revision of the endpoint that the node had
	Health   HealthState // of health
	Routing  Routing     // of unrouted
	// FailingSince is of health and disable: the first failure since the last success, if the endpoint is failing.
	FailingSince Millis

	// Of attempt, parked, dead and cancelled. The first three are also of unrouted.
	EventID   string
	EventType string
	EventTime Millis
	Routed    Millis // when the event was routed; zero after a resend or a replay
	Deadline  Millis
	Status    DeliveryStatus
	Attempts  int    // made so far, which is the number of this one
	Next      Millis // when the next attempt is due; zero if none is
	Origin    Origin // not stored

	// Of attempt.
	AttemptID string // Append makes one if it is empty
	Trigger   Trigger
	Result    Result
}

// Append appends the JSON form of o.
func (o *Outcome) Append(dst []byte) []byte {
	j := beginObject(dst, outcomeVersion).
		word("kind", string(o.Kind)).time("time", o.Time.Time()).
		text("tenant", o.Tenant).text("endpoint_id", o.Endpoint).word("reason", string(o.Reason)).
		number("revision", o.Revision).word("health", string(o.Health)).word("routing", string(o.Routing))
	if o.EventID == "" {
		return j.millis("failing_since", o.FailingSince).end()
	}
	if o.Kind != OutcomeUnrouted {
		j = append(appendDerivedID(append(j.key("delivery_id"), '"'), DeliveryPrefix, o.Tenant, o.EventID, o.Endpoint), '"')
	}
	j = j.text("event_id", o.EventID).text("event_type", o.EventType).millis("event_time", o.EventTime).
		millis("routed_at", o.Routed).word("delivery_status", string(o.Status)).number("attempt_count", int64(o.Attempts)).
		millis("deadline", o.Deadline).millis("next_attempt_at", o.Next)
	if o.Kind == OutcomeAttempt {
		j = o.appendAttempt(j)
	}
	return j.end()
}

func (o *Outcome) appendAttempt(j object) object {
	r := &o.Result
	if o.AttemptID == "" {
		j = append(appendNewID(append(j.key("attempt_id"), '"'), AttemptPrefix, r.StartedAt), '"')
	}
	if r.EgressIP.IsValid() {
		j = append(r.EgressIP.AppendTo(append(j.key("egress_ip"), '"')), '"')
	}
	status := "failed"
	if r.Delivered() {
		status = "succeeded"
	}
	return j.text("attempt_id", o.AttemptID).word("trigger", string(o.Trigger)).word("status", status).
		time("started_at", r.StartedAt.Truncate(time.Microsecond)).always("duration_ms", r.Duration.Milliseconds()).
		number("status_code", int64(r.StatusCode)).word("error", string(r.Fault)).text("message", r.Message).
		text("location", r.Location).text("response_snippet", r.Snippet).
		text("body_format", r.Recipe).number("body_crc32c", int64(r.Checksum)).
		flag("near_timeout", r.NearTimeout).millis("certificate_expires_at", r.CertificateExpires).
		flag("local_fault", r.LocalFault) // only in the reply to a ping: no other attempt with one is recorded
}
