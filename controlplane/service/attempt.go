package service

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"hooklane/controlplane/history"
	"hooklane/internal/model"
)

type Attempt struct {
	ID              string                `json:"id"`
	DeliveryID      string                `json:"delivery_id"`
	EventID         string                `json:"event_id"`
	EndpointID      string                `json:"endpoint_id"`
	Number          int64                 `json:"number"`
	Trigger         model.Trigger         `json:"trigger"`
	Status          history.AttemptStatus `json:"status" enum:"succeeded,failed"`
	StartedAt       time.Time             `json:"started_at"`
	DurationMS      int64                 `json:"duration_ms"`
	EgressIP        *string               `json:"egress_ip"`
	StatusCode      *int64                `json:"status_code"`
	Error           *model.Fault          `json:"error" doc:"Why there was no response: timeout, dns, tls, refused, reset, blocked or protocol; render, filter or unfit if nothing could be sent."`
	Message         *string               `json:"message"`
	Location        *string               `json:"location" doc:"Of a redirect, which is never followed."`
	ResponseSnippet *string               `json:"response_snippet"`
	NextAttemptAt   *time.Time            `json:"next_attempt_at"`

	failure string // one clause that says what went wrong; empty if nothing did
}

func showAttempt(a *history.Attempt) *Attempt {
	return &Attempt{
		ID: a.ID, DeliveryID: model.DeliveryID(a.Tenant, a.EventID, a.Endpoint), EventID: a.EventID, EndpointID: a.Endpoint,
		Number: a.Number, Trigger: a.Trigger, Status: a.Status, StartedAt: timeOf(a.At), DurationMS: a.DurationMS,
		EgressIP: orNull(a.EgressIP), StatusCode: orNull(a.StatusCode), Error: orNull(a.Fault), Message: orNull(a.Message),
		Location: orNull(a.Location), ResponseSnippet: orNull(a.Snippet), NextAttemptAt: timeOrNull(a.Next),
	}
}

func showPing(o *model.Outcome) *Attempt {
	r, a := &o.Result, showAttempt(new(history.AttemptOf(o)))
	switch {
	case r.Delivered():
	case r.StatusCode/100 == 3:
		a.failure = fmt.Sprintf("the ping was answered with %d, and redirects are not followed", r.StatusCode)
	case r.StatusCode != 0 && r.Message != "": // only a queue's refusal comes with advice
		a.failure = fmt.Sprintf("the ping was answered with %d: %s", r.StatusCode, r.Message)
	case r.StatusCode != 0:
		a.failure = fmt.Sprintf("the ping was answered with %d, not a 2xx", r.StatusCode)
	default:
		a.failure = "the ping failed: " + cmp.Or(r.Message, string(r.Fault), "it was not sent")
	}
	return a
}

// refusal returns nil if the ping succeeded. consequence says what is left undone otherwise.
func (a *Attempt) refusal(to *model.Target, consequence string) error {
	if a.failure == "" {
		return nil
	}
	p := refuse(http.StatusBadRequest, "ping_failed", consequence+", because "+a.failure)
	p.Fault.Details.Ping = a
	if to.Destination != nil {
		return p.at("destination")
	}
	return p.at("url")
}
