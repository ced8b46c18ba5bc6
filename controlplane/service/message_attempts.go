package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/history"
	"hooklane/controlplane/paging"
	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

// This file lists what became of messages. Each row has the endpoint or the message beside it.

// MessageAttempt is an attempt with its endpoint as that is now, or was when it was deleted.
type MessageAttempt struct {
	*Attempt
	To      Endpoint
	Message *Message // if it was asked for, and the history has it
}

// AttemptQuery selects the attempts of an endpoint, of a message, or of both.
type AttemptQuery struct {
	MessageQuery
	Endpoint, Message string
	// Keep, if set, is a further condition. Succeeded, if set, is another, which an index helps with.
	Keep         func(*Attempt) bool
	Succeeded    *bool
	WithMessages bool
}

// Attempts returns attempts in the order of their starts.
func (s Messages) Attempts(ctx context.Context, by auth.Caller, app App, q AttemptQuery) (Part[MessageAttempt], error) {
	op, find := OpListEndpointAttempts, q.ofEndpoint
	if q.Message != "" {
		op, find = OpListEventAttempts, q.ofMessage
	}
	return run(ctx, s.core, by, op, q, func(ctx context.Context, c *call) (none Part[MessageAttempt], _ error) {
		span, err := q.span(q.Window)
		if err != nil {
			return none, err
		}
		var to registry.Endpoint
		if q.Endpoint != "" || q.Message == "" {
			if to, err = c.Registry.Endpoint(ctx, by.Scope(), q.Endpoint); err != nil {
				return none, err
			}
		}
		t, found, err := find(ctx, c, app, to.ID, span)
		if err != nil {
			return none, err
		}
		return q.show(ctx, c, t, found)
	})
}

type attemptPage = paging.Page[history.Attempt, model.Place]

func (q AttemptQuery) status() history.AttemptStatus {
	switch {
	case q.Succeeded == nil:
		return ""
	case *q.Succeeded:
		return history.Succeeded
	default:
		return history.Failed
	}
}

func (q AttemptQuery) keeps(a *history.Attempt) bool {
	return (q.Succeeded == nil || a.Status == q.status()) && (q.Keep == nil || q.Keep(showAttempt(a)))
}

func (q AttemptQuery) ofEndpoint(
	ctx context.Context, c *call, _ App, endpoint string, span model.Span,
) (t history.Tenant, found attemptPage, err error) {
	if t, err = tenantHistory(ctx, c, c.tenant); err != nil {
		return t, found, err
	}
	found, err = c.History.SiftAttempts(ctx, endpoint, q.status(), span, func(listed []history.Attempt) (func(*history.Attempt) bool, error) {
		if q.isZero() {
			return q.keeps, nil
		}
		events, err := eventsOf(ctx, t, listed, eventOfAttempt)
		return func(a *history.Attempt) bool {
			return q.keeps(a) && events[a.EventID] != nil && q.takes(events[a.EventID])
		}, err
	})
	return t, found, err
}

func (q AttemptQuery) ofMessage(
	ctx context.Context, c *call, app App, endpoint string, span model.Span,
) (t history.Tenant, found attemptPage, _ error) {
	t, e, err := findMessage(ctx, c, app, q.Message)
	if err != nil || !q.takes(&e) {
		return t, found, err
	}
	keep := func(a *history.Attempt) bool { return (endpoint == "" || a.Endpoint == endpoint) && q.keeps(a) }
	found, err = t.EventAttempts(ctx, e.ID, keep, span)
	return t, found, err
}

func (q AttemptQuery) show(ctx context.Context, c *call, t history.Tenant, found attemptPage) (none Part[MessageAttempt], _ error) {
	placeOf := func(a *history.Attempt) model.Place { return a.Place }
	var messages map[string]*Message
	if q.WithMessages {
		var n int
		var err error
		if messages, n, err = messagesOf(ctx, c, t, found.Rows, eventOfAttempt, q.WithBodies); err != nil {
			return none, err
		}
		found = cutTo(found, n, placeOf)
	}
	endpoints, err := endpointsOf(ctx, c, showAll(found.Rows, func(a *history.Attempt) string { return a.Endpoint }))
	if err := cmp.Or(err, withholdResponses(ctx, c, found.Rows)); err != nil {
		return none, err
	}
	return showPart(found, placeOf, func(a *history.Attempt) MessageAttempt {
		return MessageAttempt{showAttempt(a), endpoints[a.Endpoint], messages[a.EventID]}
	}), nil
}

func eventOfAttempt(a *history.Attempt) string   { return a.EventID }
func eventOfDelivery(d *history.Delivery) string { return d.EventID }

// eventsOf returns the events of some rows, by id. It leaves out those that the history lacks.
func eventsOf[R any](ctx context.Context, t history.Tenant, rows []R, eventID func(*R) string) (map[string]*history.Event, error) {
	ids := showAll(rows, eventID)
	copies, err := t.Copies(ctx, ids...)
	events := map[string]*history.Event{}
	for _, id := range ids {
		if e, found := copies.First(id); found {
			events[id] = &e
		}
	}
	return events, err
}

// messagesOf returns the messages of the first n rows, by id. n is short of all rows if their bodies are too large.
func messagesOf[R any](
	ctx context.Context, c *call, t history.Tenant, rows []R, eventID func(*R) string, withBodies bool,
) (byID map[string]*Message, n int, _ error) {
	found, err := eventsOf(ctx, t, rows, eventID)
	if err != nil {
		return nil, 0, err
	}
	var events []history.Event
	var rowOf []int // of each event. An event is there for each of its rows, since each row's answer repeats the body.
	for i := range rows {
		if e := found[eventID(&rows[i])]; e != nil {
			events, rowOf = append(events, *e), append(rowOf, i)
		}
	}
	messages, err := showMessages(ctx, c, t, events, withBodies)
	byID = map[string]*Message{}
	for i := range messages {
		byID[messages[i].ID] = &messages[i]
	}
	return byID, append(rowOf, len(rows))[len(messages)], err
}

// endpointsOf gives an endpoint that the database lacks, as after a restore, only its id.
func endpointsOf(ctx context.Context, c *call, ids []string) (map[string]Endpoint, error) {
	found, err := c.Registry.EndpointsByID(ctx, c.tenant, ids)
	shown := map[string]Endpoint{}
	for _, id := range ids {
		if _, done := shown[id]; !done {
			shown[id] = showEndpoint(cmp.Or(found[id], &registry.Endpoint{ID: id, Status: model.StatusDeleted}))
		}
	}
	return shown, err
}

// MessageDelivery is a delivery with its message, or with its endpoint.
type MessageDelivery struct {
	Delivery
	Message *Message
	To      Endpoint
}

// DeliveryQuery selects an endpoint's deliveries.
type DeliveryQuery struct {
	MessageQuery
	Endpoint string
	Statuses []model.DeliveryStatus // nil for any
	Keep     func(Delivery) bool    // if set, a further condition
}

// SentTo returns the messages that an endpoint has deliveries of, in the order of their times.
func (s Messages) SentTo(ctx context.Context, by auth.Caller, q DeliveryQuery) (Part[MessageDelivery], error) {
	return run(ctx, s.core, by, OpListEndpointDeliveries, q, func(ctx context.Context, c *call) (none Part[MessageDelivery], _ error) {
		span, badScan := q.span(q.Window)
		to, noEndpoint := c.Registry.Endpoint(ctx, by.Scope(), q.Endpoint)
		t, err := tenantHistory(ctx, c, c.tenant)
		if err := cmp.Or(badScan, noEndpoint, err); err != nil {
			return none, err
		}
		found, err := c.History.SiftDeliveries(ctx, to.ID, q.Statuses, span, func(listed []history.Delivery) (func(*history.Delivery) bool, error) {
			events, err := eventsOf(ctx, t, listed, eventOfDelivery)
			return func(d *history.Delivery) bool {
				return events[d.EventID] != nil && q.takes(events[d.EventID]) && (q.Keep == nil || q.Keep(showDelivery(d)))
			}, err
		})
		if err != nil {
			return none, err
		}
		messages, n, err := messagesOf(ctx, c, t, found.Rows, eventOfDelivery, q.WithBodies)
		if err != nil {
			return none, err
		}
		placeOf := func(d *history.Delivery) model.Place { return d.Place }
		part := showPart(cutTo(found, n, placeOf), placeOf, func(d *history.Delivery) MessageDelivery {
			return MessageDelivery{Delivery: showDelivery(d), Message: messages[d.EventID]}
		})
		part.Rows = slices.DeleteFunc(part.Rows, func(d MessageDelivery) bool { return d.Message == nil }) // it has just expired
		return part, nil
	})
}

// Destinations returns the endpoints that a message has deliveries to, in the order of their ids.
func (s Messages) Destinations(ctx context.Context, by auth.Caller, app App, message string, q Scan) (Part[MessageDelivery], error) {
	return run(ctx, s.core, by, OpListEventDeliveries, q, func(ctx context.Context, c *call) (none Part[MessageDelivery], _ error) {
		t, e, err := findMessage(ctx, c, app, message)
		if err != nil {
			return none, err
		}
		deliveries, err := t.DeliveriesOf(ctx, e.ID)
		endpointOf := func(d *history.Delivery) string { return d.Endpoint }
		found, badScan := scanByName(slices.Collect(maps.Values(deliveries)), q, endpointOf)
		if err := cmp.Or(err, badScan); err != nil {
			return none, err
		}
		endpoints, err := endpointsOf(ctx, c, showAll(found.Rows, endpointOf))
		return showPart(found, endpointOf, func(d *history.Delivery) MessageDelivery {
			return MessageDelivery{Delivery: showDelivery(d), To: endpoints[d.Endpoint]}
		}), err
	})
}

// maxCountedDeliveries bounds the reading for Totals, which the history keeps no counts for.
const maxCountedDeliveries = 5000

// Totals counts what has happened at an endpoint.
type Totals struct {
	Succeeded, Failed int64 // attempts
	// These count deliveries: the first two up to maxCountedDeliveries together, and the third likewise.
	Unattempted, Retrying, Cancelled int64
}

// Totals counts within a window, which must have both ends. It widens the window to whole minutes for attempts.
func (s History) Totals(ctx context.Context, by auth.Caller, endpointID string, w Window) (Totals, error) {
	return run(ctx, s.core, by, OpGetEndpointStats, nil, func(ctx context.Context, c *call) (totals Totals, _ error) {
		to, err := c.Registry.Endpoint(ctx, by.Scope(), endpointID)
		if err != nil || !w.Since.Before(w.Until) {
			return totals, err
		}
		start := w.Since.Truncate(time.Minute)
		_, attempts, err := c.History.Stats(ctx, to.ID, start, w.Until.Add(time.Minute-1).Truncate(time.Minute).Sub(start), 1)
		totals.Succeeded, totals.Failed = attempts.Succeeded, attempts.Total-attempts.Succeeded

		span, _ := Scan{Limit: maxCountedDeliveries}.span(w) // only a cursor can be at fault
		pending, badPending := c.History.Deliveries(ctx, to.ID, model.DeliveryPending, span)
		cancelled, badCancelled := c.History.Deliveries(ctx, to.ID, model.DeliveryCancelled, span)
		for _, d := range pending.Rows {
			if d.Attempts > 0 {
				totals.Retrying++
			}
		}
		totals.Unattempted, totals.Cancelled = int64(len(pending.Rows))-totals.Retrying, int64(len(cancelled.Rows))
		return totals, cmp.Or(err, badPending, badCancelled)
	})
}
