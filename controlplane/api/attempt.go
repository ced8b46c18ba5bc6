package api

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"hooklane/internal/model"
)

type attempt struct {
	ID              string        `json:"id"`
	DeliveryID      string        `json:"delivery_id"`
	EventID         string        `json:"event_id"`
	EndpointID      string        `json:"endpoint_id"`
	Number          int           `json:"number"`
	Trigger         model.Trigger `json:"trigger"`
	Status          string        `json:"status" enum:"succeeded,failed"`
	StartedAt       time.Time     `json:"started_at"`
	DurationMS      int64         `json:"duration_ms"`
	EgressIP        *string       `json:"egress_ip"`
	StatusCode      *int          `json:"status_code"`
	Error           *model.Fault  `json:"error" doc:"Why there was no response: timeout, dns, tls, refused, reset, blocked or protocol."`
	Message         *string       `json:"message"`
	Location        *string       `json:"location" doc:"Of a redirect, which is never followed."`
	ResponseSnippet *string       `json:"response_snippet"`
	NextAttemptAt   *time.Time    `json:"next_attempt_at"`

	failure string // one clause that says what went wrong; empty if nothing did
}

func showAttempt(o *model.Outcome) *attempt {
	r := &o.Result
	a := &attempt{
		ID: o.AttemptID, DeliveryID: model.DeliveryID(o.Tenant, o.EventID, o.Endpoint), EventID: o.EventID, EndpointID: o.Endpoint,
		Number: max(o.Attempts, 1), Trigger: o.Trigger, Status: "failed", StartedAt: r.StartedAt, DurationMS: r.Duration.Milliseconds(),
		StatusCode: orNull(r.StatusCode), Error: orNull(r.Fault), Message: orNull(r.Message),
		Location: orNull(r.Location), ResponseSnippet: orNull(r.Snippet),
	}
	if r.EgressIP.IsValid() {
		a.EgressIP = new(r.EgressIP.String())
	}
	if o.Next != 0 {
		a.NextAttemptAt = new(o.Next.Time())
	}
	switch {
	case r.Delivered():
		a.Status = "succeeded"
	case r.StatusCode/100 == 3:
		a.failure = fmt.Sprintf("the ping was answered with %d, and redirects are not followed", r.StatusCode)
	case r.StatusCode != 0:
		a.failure = fmt.Sprintf("the ping was answered with %d, not a 2xx", r.StatusCode)
	default:
		a.failure = "the ping failed: " + cmp.Or(r.Message, string(r.Fault), "it was not sent")
	}
	return a
}

// refusal returns nil if the ping succeeded. consequence says what is left undone otherwise.
func (a *attempt) refusal(consequence string) error {
	if a.failure == "" {
		return nil
	}
	p := refuse(http.StatusBadRequest, "ping_failed", consequence+", because "+a.failure)
	p.Fault.Details.Ping = a
	return p.at("url")
}
