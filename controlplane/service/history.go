package service

import (
	"context"
	"errors"
	"net/http"
	"time"

	"hooklane/controlplane/history"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

type Delivery struct {
	ID            string               `json:"id"`
	EventID       string               `json:"event_id"`
	EventType     string               `json:"event_type"`
	EndpointID    string               `json:"endpoint_id"`
	CreatedAt     time.Time            `json:"created_at" doc:"Its event's record timestamp or, if that is not within the minute before, when it was first attempted or parked."`
	Status        model.DeliveryStatus `json:"status" enum:"pending,delivered,failed"`
	FailureReason *model.Reason        `json:"failure_reason"`
	AttemptCount  int64                `json:"attempt_count"`
	NextAttemptAt *time.Time           `json:"next_attempt_at" doc:"An estimate; null if it is not pending, or its endpoint is paused."`
	Deadline      *time.Time           `json:"deadline"`
}

func showDelivery(d *history.Delivery) Delivery {
	return Delivery{
		ID: d.ID, EventID: d.EventID, EventType: d.EventType, EndpointID: d.Endpoint, CreatedAt: timeOf(d.At), Status: d.Status,
		FailureReason: orNull(d.Reason), AttemptCount: d.Attempts, NextAttemptAt: timeOrNull(d.Next), Deadline: timeOrNull(d.Deadline),
	}
}

// historyRequest lists the attempts or the deliveries of an endpoint or an event.
type historyRequest struct {
	Tenant string `header:"Hooklane-Tenant"`
	ID     string `path:"id"`
	Limit  int    `query:"limit" minimum:"1" maximum:"250" default:"50"`
	Cursor string `query:"cursor" doc:"The next_cursor of the page before."`
	Status string `query:"status" doc:"Of attempts: succeeded or failed. Of deliveries: pending, delivered or failed."`
	Since  string `query:"since" doc:"RFC 3339, a date or a Unix time."`
	Until  string `query:"until" doc:"The same; rows of this very time are left out."`
}

func historyQuery[S ~string](in *historyRequest, statuses ...S) (status S, span model.Span, err error) {
	if status, err = choice("status", in.Status, statuses...); err == nil {
		span, err = spanOf(bound{"since", in.Since}, bound{"until", in.Until}, in.Cursor, in.Limit)
	}
	return status, span, err
}

func (in *historyRequest) ofAttempts() (history.AttemptStatus, model.Span, error) {
	return historyQuery(in, history.Succeeded, history.Failed)
}

func (in *historyRequest) ofDeliveries() (model.DeliveryStatus, model.Span, error) {
	return historyQuery(in, model.DeliveryPending, model.DeliveryDelivered, model.DeliveryFailed)
}

// withHistory guards a handler that needs the store.
func withHistory[In, Out any](s *Server, handler func(context.Context, *In) (*Out, error)) func(context.Context, *In) (*Out, error) {
	if s.cfg.History != nil {
		return handler
	}
	return func(context.Context, *In) (*Out, error) {
		return nil, refuse(http.StatusNotImplemented, "history_off", "this Hooklane runs with --history none")
	}
}

func (s *Server) listEndpointAttempts(ctx context.Context, in *historyRequest) (*reply[Page[*Attempt]], error) {
	status, span, err := in.ofAttempts()
	if err != nil {
		return nil, err
	}
	if err := s.cfg.Registry.CheckOwner(ctx, scopeOf(in.Tenant), in.ID); err != nil {
		return nil, err
	}
	found, err := s.cfg.History.Attempts(ctx, in.ID, status, span)
	return showPage(found, showAttempt), err
}

func (s *Server) listEndpointDeliveries(ctx context.Context, in *historyRequest) (*reply[Page[Delivery]], error) {
	status, span, err := in.ofDeliveries()
	if err != nil {
		return nil, err
	}
	if err := s.cfg.Registry.CheckOwner(ctx, scopeOf(in.Tenant), in.ID); err != nil {
		return nil, err
	}
	found, err := s.cfg.History.Deliveries(ctx, in.ID, status, span)
	return showPage(found, showDelivery), err
}

func (s *Server) listEventAttempts(ctx context.Context, in *historyRequest) (*reply[Page[*Attempt]], error) {
	status, span, err := in.ofAttempts()
	if err != nil {
		return nil, err
	}
	t, _, err := s.findEvent(ctx, in.Tenant, in.ID)
	if err != nil {
		return nil, err
	}
	found, err := t.EventAttempts(ctx, in.ID, func(a *history.Attempt) bool { return status == "" || a.Status == status }, span)
	return showPage(found, showAttempt), err
}

func (s *Server) listEventDeliveries(ctx context.Context, in *historyRequest) (*reply[Page[Delivery]], error) {
	status, span, err := in.ofDeliveries()
	if err != nil {
		return nil, err
	}
	t, _, err := s.findEvent(ctx, in.Tenant, in.ID)
	if err != nil {
		return nil, err
	}
	found, err := t.EventDeliveries(ctx, in.ID, status, span)
	return showPage(found, showDelivery), err
}

func (s *Server) getDelivery(ctx context.Context, in *objectRequest) (*reply[Delivery], error) {
	d, err := s.findDelivery(ctx, in.Tenant, in.ID)
	return &reply[Delivery]{showDelivery(&d)}, err
}

func (s *Server) findDelivery(ctx context.Context, tenant, id string) (history.Delivery, error) {
	d, err := s.cfg.History.Delivery(ctx, id)
	if err == nil {
		if err = s.cfg.Registry.CheckOwner(ctx, scopeOf(tenant), d.Endpoint); errors.Is(err, store.ErrNotFound) {
			err = history.ErrNoDelivery
		}
	}
	return d, err
}

func (s *Server) tenantHistory(ctx context.Context, tenant string) (history.Tenant, error) {
	if tenant == "" {
		return history.Tenant{}, invalid("tenant_required", tenantHeader, "is required, since each tenant has its own event ids")
	}
	return s.cfg.History.Tenant(ctx, s.cfg.Store.DataKeys, tenant)
}

func (s *Server) findEvent(ctx context.Context, tenant, id string) (t history.Tenant, e history.Event, err error) {
	if t, err = s.tenantHistory(ctx, tenant); err == nil {
		e, err = t.Event(ctx, id)
	}
	return t, e, err
}
