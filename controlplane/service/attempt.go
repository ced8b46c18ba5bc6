package service

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"hooklane/controlplane/history"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

// Attempt is one request to an endpoint, and what came of it.
type Attempt struct {
	ID              string                `json:"id"`
	DeliveryID      string                `json:"delivery_id"`
	EventID         string                `json:"event_id"`
	EndpointID      string                `json:"endpoint_id"`
	BatchID         *string               `json:"batch_id" doc:"The webhook-id of the request, if the event went in a batch."`
	Number          int64                 `json:"number"`
	Trigger         model.Trigger         `json:"trigger" enum:"event,retry,probe,ping,resend,replay"`
	Status          history.AttemptStatus `json:"status" enum:"succeeded,failed"`
	StartedAt       time.Time             `json:"started_at"`
	DurationMS      int64                 `json:"duration_ms"`
	EgressIP        *string               `json:"egress_ip"`
	StatusCode      *int64                `json:"status_code"`
	Error           *model.Fault          `json:"error" choices:"timeout,dns,tls,refused,reset,blocked,protocol,render,filter,unfit" doc:"Why there was no response. With the last three, nothing could be sent."`
	Message         *string               `json:"message"`
	Location        *string               `json:"location" doc:"Of a redirect, which is never followed."`
	ResponseSnippet *string               `json:"response_snippet"`
	NextAttemptAt   *time.Time            `json:"next_attempt_at"`

	// LocalFault says that Hooklane itself failed, and not the endpoint. Only a ping
	// can have it, since such a failure of a delivery does not count as an attempt.
	LocalFault bool `json:"-"`
}

// Failed is false for a nil attempt.
func (a *Attempt) Failed() bool { return a != nil && a.Status == history.Failed }

// Unsendable reports whether nothing was sent, because the event could not be put in the endpoint's form.
func (a *Attempt) Unsendable() bool {
	return a != nil && a.Error != nil && (*a.Error == model.FaultFilter || *a.Error == model.FaultRender)
}

// TokenFailure returns why the endpoint's OAuth server gave no token. ok is false unless that is why nothing was sent.
func (a *Attempt) TokenFailure() (reason string, ok bool) {
	return strings.CutPrefix(*cmp.Or(a.Message, new("")), model.TokenFailurePrefix)
}

func showAttempt(a *history.Attempt) *Attempt {
	_, batchID := contract.CutBatch(a.Recipe)
	return &Attempt{
		ID: a.ID, DeliveryID: model.DeliveryID(a.Tenant, a.EventID, a.Endpoint), EventID: a.EventID, EndpointID: a.Endpoint,
		Number: a.Number, Trigger: a.Trigger, Status: a.Status, BatchID: orNull(batchID),
		StartedAt: timeOf(a.At), DurationMS: a.DurationMS, NextAttemptAt: timeOrNull(a.Next),
		EgressIP: orNull(a.EgressIP), StatusCode: orNull(a.StatusCode), Error: orNull(a.Fault),
		Message: orNull(a.Message), Location: orNull(a.Location), ResponseSnippet: orNull(a.Snippet),
	}
}

// pingFailure says in one clause why a ping failed.
func pingFailure(ping *Attempt) string {
	message := *cmp.Or(ping.Message, new(""))
	switch code := ping.StatusCode; {
	case code == nil:
		return "the ping failed: " + cmp.Or(message, string(*cmp.Or(ping.Error, new(model.Fault))), "it was not sent")
	case *code/100 == 3:
		return fmt.Sprintf("the ping was answered with %d, and redirects are not followed", *code)
	case message != "": // only a queue's refusal comes with advice
		return fmt.Sprintf("the ping was answered with %d: %s", *code, message)
	default:
		return fmt.Sprintf("the ping was answered with %d, not a 2xx", *code)
	}
}

// checkPing returns nil if the ping succeeded. consequence says what is left undone otherwise.
func checkPing(ping *Attempt, to *model.Target, consequence string) error {
	if !ping.Failed() {
		return nil
	}
	e := NewError(KindInvalid, CodePingFailed, consequence+", because "+pingFailure(ping))
	e.Ping = ping
	if to.Destination != nil {
		return e.at("destination")
	}
	return e.at("url")
}
