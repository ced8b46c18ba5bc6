package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

// History reads deliveries, attempts and their statistics.
type History subject

// Delivery is where one event stands with one endpoint.
type Delivery struct {
	ID            string               `json:"id"`
	EventID       string               `json:"event_id"`
	EventType     string               `json:"event_type"`
	EndpointID    string               `json:"endpoint_id"`
	CreatedAt     time.Time            `json:"created_at" doc:"Its event's record timestamp or, if that is not within the minute before, when it was first attempted or parked."`
	Status        model.DeliveryStatus `json:"status" enum:"pending,delivered,failed,cancelled"`
	FailureReason *model.Reason        `json:"failure_reason"`
	AttemptCount  int64                `json:"attempt_count"`
	NextAttemptAt *time.Time           `json:"next_attempt_at" doc:"An estimate; null if it is not pending, or its endpoint is paused."`
	Deadline      *time.Time           `json:"deadline"`
}

func showDelivery(d *history.Delivery) Delivery {
	return Delivery{
		ID: d.ID, EventID: d.EventID, EventType: d.EventType, EndpointID: d.Endpoint, CreatedAt: timeOf(d.At),
		Status: d.Status, FailureReason: orNull(d.Reason), AttemptCount: d.Attempts,
		NextAttemptAt: timeOrNull(d.Next), Deadline: timeOrNull(d.Deadline),
	}
}

// HistoryQuery selects the attempts or the deliveries of the endpoint or the event with an ID.
type HistoryQuery struct {
	ID string `path:"id"`
	PageQuery
	Status string `query:"status" choices:"succeeded,failed,pending,delivered,cancelled" doc:"Of attempts: succeeded or failed. Of deliveries: pending, delivered, failed or cancelled."`
	Since  string `query:"since" doc:"RFC 3339, a date or a Unix time."`
	Until  string `query:"until" doc:"The same; rows of this very time are left out."`
}

func (q HistoryQuery) forAttempts() (history.AttemptStatus, model.Span, error) {
	status, badStatus := choice("status", q.Status, history.Succeeded, history.Failed)
	span, err := q.span(timeBound{"since", q.Since}, timeBound{"until", q.Until})
	return status, span, cmp.Or(badStatus, err)
}

func (q HistoryQuery) forDeliveries() (model.DeliveryStatus, model.Span, error) {
	status, badStatus := choice("status", q.Status,
		model.DeliveryPending, model.DeliveryDelivered, model.DeliveryFailed, model.DeliveryCancelled)
	span, err := q.span(timeBound{"since", q.Since}, timeBound{"until", q.Until})
	return status, span, cmp.Or(badStatus, err)
}

// EndpointAttempts lists an endpoint's attempts, newest first.
func (s History) EndpointAttempts(ctx context.Context, by auth.Caller, q HistoryQuery) (Page[*Attempt], error) {
	return run(ctx, s.core, by, OpListEndpointAttempts, q, func(ctx context.Context, c *call) (Page[*Attempt], error) {
		status, span, err := q.forAttempts()
		id, notOwned := c.Registry.OwnedID(ctx, by.Scope(), q.ID)
		if err := cmp.Or(err, notOwned); err != nil {
			return Page[*Attempt]{}, err
		}
		found, err := c.History.Attempts(ctx, id, status, span)
		err = cmp.Or(err, withholdResponses(ctx, c, found.Rows))
		return showPage(found, showAttempt), err
	})
}

// EndpointDeliveries lists an endpoint's deliveries, newest first.
func (s History) EndpointDeliveries(ctx context.Context, by auth.Caller, q HistoryQuery) (Page[Delivery], error) {
	return run(ctx, s.core, by, OpListEndpointDeliveries, q, func(ctx context.Context, c *call) (Page[Delivery], error) {
		status, span, err := q.forDeliveries()
		id, notOwned := c.Registry.OwnedID(ctx, by.Scope(), q.ID)
		if err := cmp.Or(err, notOwned); err != nil {
			return Page[Delivery]{}, err
		}
		found, err := c.History.Deliveries(ctx, id, status, span)
		return showPage(found, showDelivery), err
	})
}

// EventAttempts lists an event's attempts at all endpoints, newest first.
func (s History) EventAttempts(ctx context.Context, by auth.Caller, q HistoryQuery) (Page[*Attempt], error) {
	return run(ctx, s.core, by, OpListEventAttempts, q, func(ctx context.Context, c *call) (Page[*Attempt], error) {
		status, span, badQuery := q.forAttempts()
		t, _, err := findEvent(ctx, c, c.tenant, q.ID)
		if err := cmp.Or(badQuery, err); err != nil {
			return Page[*Attempt]{}, err
		}
		wanted := func(a *history.Attempt) bool { return status == "" || a.Status == status }
		found, err := t.EventAttempts(ctx, q.ID, wanted, span)
		err = cmp.Or(err, withholdResponses(ctx, c, found.Rows))
		return showPage(found, showAttempt), err
	})
}

// EventDeliveries lists an event's deliveries.
func (s History) EventDeliveries(ctx context.Context, by auth.Caller, q HistoryQuery) (Page[Delivery], error) {
	return run(ctx, s.core, by, OpListEventDeliveries, q, func(ctx context.Context, c *call) (Page[Delivery], error) {
		status, span, badQuery := q.forDeliveries()
		t, _, err := findEvent(ctx, c, c.tenant, q.ID)
		if err := cmp.Or(badQuery, err); err != nil {
			return Page[Delivery]{}, err
		}
		found, err := t.EventDeliveries(ctx, q.ID, status, span)
		return showPage(found, showDelivery), err
	})
}

// Delivery returns a delivery.
func (s History) Delivery(ctx context.Context, by auth.Caller, id string) (Delivery, error) {
	return run(ctx, s.core, by, OpGetDelivery, nil, func(ctx context.Context, c *call) (Delivery, error) {
		d, err := findDelivery(ctx, c, id)
		return showDelivery(&d), err
	})
}

func findDelivery(ctx context.Context, c *call, id string) (history.Delivery, error) {
	d, err := c.History.Delivery(ctx, id)
	if err != nil {
		return d, err
	}
	_, err = c.Registry.OwnedID(ctx, c.caller.Scope(), d.Endpoint)
	if errors.Is(err, store.ErrNotFound) {
		return d, history.ErrNoDelivery
	}
	return d, err
}

// AttemptBody is what an attempt sent.
type AttemptBody struct {
	Body      json.RawMessage `json:"body,omitempty" doc:"Byte for byte, if it is JSON."`
	Base64    []byte          `json:"body_base64,omitempty" doc:"In place of body, if it is not."`
	AttemptID string          `json:"attempt_id"`
	BatchID   *string         `json:"batch_id" doc:"Set if the request was a batch. The body is then only this event's entry in it."`
	Request   *SentRequest    `json:"request,omitempty" doc:"Absent for a queue, and once the endpoint is deleted."`
}

// AttemptBody returns the bytes that an attempt sent.
func (s History) AttemptBody(ctx context.Context, by auth.Caller, eventID, attemptID string) (AttemptBody, error) {
	return run(ctx, s.core, by, OpGetAttemptBody, nil, func(ctx context.Context, c *call) (none AttemptBody, _ error) {
		t, err := tenantHistory(ctx, c, c.tenant)
		if err != nil {
			return none, err
		}
		found, err := findAttempt(ctx, t, eventID, attemptID)
		if err != nil {
			return none, err
		}
		to, err := c.Registry.Endpoint(ctx, by.Scope(), found.Endpoint)
		if err != nil && !errors.Is(err, store.ErrNotFound) { // a deleted endpoint keeps its history
			return none, err
		}
		body, err := rebuildBody(ctx, c, t, found, &to)
		if err != nil {
			return none, err
		}
		a := showAttempt(found)
		shown := AttemptBody{AttemptID: attemptID, BatchID: a.BatchID, Request: showEndpoint(&to).RequestOf(a)}
		shown.Body, shown.Base64 = SplitBody(body)
		return shown, c.audit(ctx, c.tenant, eventID, "")
	})
}

func findAttempt(ctx context.Context, t history.Tenant, eventID, attemptID string) (*history.Attempt, error) {
	wanted := func(a *history.Attempt) bool { return a.ID == attemptID }
	found, err := t.EventAttempts(ctx, eventID, wanted, model.Everything(1))
	if err != nil || len(found.Rows) == 0 {
		return nil, cmp.Or[error](err, notFound("the event has no such attempt"))
	}
	return &found.Rows[0], nil
}

// rebuildBody makes an attempt's body again from its event, since the history holds each payload only once.
// The attempt's checksum proves that the result is what was sent.
func rebuildBody(ctx context.Context, c *call, t history.Tenant, a *history.Attempt, to *registry.Endpoint) ([]byte, error) {
	if a.Checksum == 0 {
		return nil, bodyUnknown("this attempt sent nothing, or was made by a release that kept no record of its body")
	}
	d, err := c.History.Delivery(ctx, model.DeliveryID(c.tenant, a.EventID, a.Endpoint))
	if err != nil {
		return nil, err
	}
	e, err := t.EventOf(ctx, &d)
	if err != nil {
		return nil, err
	}
	content, err := loadContent(ctx, c, t, e)
	if err != nil {
		return nil, err
	}
	types, err := c.Registry.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	sent := model.Delivery{
		Tenant: e.Tenant, Endpoint: a.Endpoint, EventID: e.ID, EventType: e.Type, EventTime: model.MillisOf(content.Recorded),
	}
	body, found := contract.NewEvent(types.Type(e.Type), content, c.MaxEventBytes).
		Rebuild(sent, a.Recipe, uint32(a.Checksum), contract.NewFormat(to.Format))
	if !found {
		return nil, bodyUnknown("what this attempt sent cannot be rebuilt, " +
			"as when the steps of the event's type or the endpoint's template have changed since")
	}
	return body, nil
}

func bodyUnknown(why string) error { return NewError(KindGone, "body_unknown", why) }
