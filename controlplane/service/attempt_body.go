package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"hooklane/controlplane/history"
	"hooklane/controlplane/replay"
	"hooklane/controlplane/store"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

type attemptBodyRequest struct {
	Tenant  string `header:"Hooklane-Tenant"`
	Event   string `path:"id"`
	Attempt string `path:"attempt_id"`
}

// attemptBody is what an attempt sent. Its body is spliced in, not encoded.
type attemptBody struct {
	Body      json.RawMessage `json:"body,omitempty" doc:"Byte for byte, if it is JSON."`
	Base64    []byte          `json:"body_base64,omitempty" doc:"In place of body, if it is not."`
	AttemptID string          `json:"attempt_id"`
}

// getAttemptBody rebuilds a body from its event, since the history holds each payload only once.
func (s *Server) getAttemptBody(ctx context.Context, in *attemptBodyRequest) (*verbatim, error) {
	t, err := s.tenantHistory(ctx, in.Tenant)
	if err != nil {
		return nil, err
	}
	a, err := findAttempt(ctx, t, in)
	if err != nil {
		return nil, err
	}
	if a.Checksum == 0 {
		return nil, bodyUnknown("this attempt sent nothing, or was made by a release that kept no record of its body")
	}
	d, err := s.cfg.History.Delivery(ctx, model.DeliveryID(in.Tenant, a.EventID, a.Endpoint))
	if err != nil {
		return nil, err
	}
	e, err := t.EventOf(ctx, &d)
	if err != nil {
		return nil, err
	}
	contents, err := s.loadContents(ctx, t, []history.Event{e}, 1)
	if err != nil || contents[0].Envelope == nil {
		return nil, cmp.Or(err, replay.ErrPayloadExpired)
	}
	types, err := s.cfg.Registry.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	to, err := s.cfg.Registry.Endpoint(ctx, scopeOf(in.Tenant), a.Endpoint)
	if err != nil && !errors.Is(err, store.ErrNotFound) { // a deleted endpoint keeps its history
		return nil, err
	}
	sent := model.Delivery{Endpoint: a.Endpoint, EventID: e.ID, EventType: e.Type, EventTime: model.MillisOf(contents[0].Recorded)}
	body, found := contract.NewEvent(types.Type(e.Type), contents[0], s.cfg.MaxEventBytes).
		Rebuild(sent, a.Form, uint32(a.Checksum), contract.NewForm(to.Form))
	if !found {
		return nil, bodyUnknown("what this attempt sent cannot be rebuilt, as when the steps of the event's type have changed since")
	}
	start, encoded := spliceBody(body)
	rest, _ := json.Marshal(attemptBody{Base64: encoded, AttemptID: a.ID}) // of strings
	return verbatimJSON(append(start, rest[1:]...)), s.cfg.Store.Audit.Record(ctx, in.Tenant, e.ID, "")
}

func bodyUnknown(why string) error { return refuse(http.StatusGone, "body_unknown", why) }

func findAttempt(ctx context.Context, t history.Tenant, in *attemptBodyRequest) (history.Attempt, error) {
	found, err := t.EventAttempts(ctx, in.Event, func(a *history.Attempt) bool { return a.ID == in.Attempt }, model.Everything(1))
	if err != nil || len(found.Rows) == 0 {
		return history.Attempt{}, cmp.Or[error](err, refuse(http.StatusNotFound, "not_found", "the event has no such attempt"))
	}
	return found.Rows[0], nil
}
