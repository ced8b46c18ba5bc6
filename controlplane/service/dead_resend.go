package service

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"hooklane/controlplane/replay"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
)

const (
	resendDeadAction = "resendDeadLetter"
	giveEnvelope     = "; give the whole event, as an envelope with its tenant, in value"
)

type Correction struct {
	Value *string `json:"value,omitempty" doc:"Of a record: the text of the event to publish in its place."`
}

type resendDeadRequest struct {
	ID   string `path:"id"`
	Body *Correction
}

type ResentLetter struct {
	ID         string  `json:"id" doc:"Of the dead letter, which stays in the list."`
	Tenant     string  `json:"tenant"`
	EventID    string  `json:"event_id"`
	EndpointID *string `json:"endpoint_id" doc:"Null if the event goes to all that subscribe."`
}

// bodyLimit leaves room for a corrected event with every character escaped, and for schemas.
func (s *Server) bodyLimit(action string) int64 {
	switch {
	case action == resendDeadAction:
		return maxManagementBody + int64(len(`\u0000`)*s.cfg.MaxEventBytes)
	case strings.Contains(action, "EventType"):
		return maxTypeBody
	}
	return maxManagementBody
}

func (s *Server) resendDeadLetter(ctx context.Context, in *resendDeadRequest) (*reply[ResentLetter], error) {
	b, err := s.loadDead(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	var corrected *string
	if in.Body != nil {
		corrected = in.Body.Value
	}
	switch {
	case b.erased:
		return nil, refuse(http.StatusGone, "payload_erased", b.Message)
	case b.Reason == reasonUnreadable:
		return nil, cannotResend(b.Message)
	case b.Topic == s.cfg.Names.Deliveries:
		return nil, cannotResend("this is a damaged delivery, not an event: replay the endpoint's events of that time")
	case !b.isDelivery():
		return s.republish(ctx, b, corrected)
	case corrected != nil:
		return nil, invalidf("value", "corrects only a record; a delivery keeps its bytes")
	}
	return s.resendDelivery(ctx, b)
}

func (s *Server) resendDelivery(ctx context.Context, b *deadRecord) (*reply[ResentLetter], error) {
	to, err := s.cfg.Registry.Endpoint(ctx, tenancy.Only(b.Tenant), b.Endpoint)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, cannotResend("the endpoint is deleted: send the event to another with POST /v1/events/{id}/resend")
	case err != nil:
		return nil, err
	case !to.Status.Collects():
		return nil, wrongStatus(&to, "use /enable first")
	case b.Cut > 0:
		return nil, cannotResend(fmt.Sprintf("the last %d bytes of the body were not kept: use POST /v1/events/{id}/resend", b.Cut))
	case s.cfg.Replays == nil:
		return nil, refuse(http.StatusNotImplemented, "history_off", "this Hooklane runs with --history none")
	}
	if err := s.cfg.Store.Audit.Record(ctx, b.Tenant, b.id, b.EventID+" "+to.ID); err != nil {
		return nil, err
	}
	if err = s.cfg.Replays.ResendDeadLetter(ctx, &b.Dead, &to); errors.Is(err, replay.ErrContentTypeUnknown) || errors.Is(err, replay.ErrEventUnknown) {
		err = cannotResend(err.Error())
	}
	return &reply[ResentLetter]{ResentLetter{b.id, b.Tenant, b.EventID, &to.ID}}, err
}

// republish writes to Hooklane's own events topic, wherever the record came from.
func (s *Server) republish(ctx context.Context, b *deadRecord, corrected *string) (*reply[ResentLetter], error) {
	record, e, err := s.rebuild(b, corrected)
	if err != nil {
		return nil, err
	}
	if b.Reason == model.ReasonIDReused && e.ID == b.EventID && e.Tenant == b.Tenant {
		return nil, cannotResend("another event has this id, so receivers would drop this one: give it with an id of its own in value")
	}
	if err := (&schemaCheck{ctx: ctx, registry: s.cfg.Registry}).validate(&e); err != nil {
		return nil, eventProblem(err)
	}
	if e.Endpoint != "" { // intake takes it in any letter case
		e.Endpoint = model.EndpointPrefix + strings.ToUpper(e.Endpoint[len(model.EndpointPrefix):])
		switch to, err := s.cfg.Registry.Endpoint(ctx, tenancy.Only(e.Tenant), e.Endpoint); {
		case errors.Is(err, store.ErrNotFound):
			return nil, invalid(event.CodeInvalid, "endpoint", "is not one of the tenant's endpoints, or has been deleted")
		case err != nil:
			return nil, err
		case !to.Status.Collects():
			return nil, wrongStatus(&to, "use /enable first")
		}
	}
	if err := s.cfg.Store.Audit.Record(ctx, e.Tenant, b.id, e.ID); err != nil {
		return nil, err
	}
	if err := s.broker.produce(ctx, []stream.Record{record}); errors.Is(err, stream.ErrTooLarge) {
		return nil, refuse(http.StatusBadRequest, event.CodeTooLarge, "the event is larger than the events topic's max.message.bytes")
	} else if err != nil {
		return nil, unavailable("the broker did not confirm the write: resend it again, which gives the same event id")
	}
	return &reply[ResentLetter]{ResentLetter{b.id, e.Tenant, e.ID, orNull(e.Endpoint)}}, nil
}

// rebuild reads the record as intake would.
func (s *Server) rebuild(b *deadRecord, corrected *string) (r stream.Record, e event.Event, err error) {
	// An event without an id gets the same one at each resend.
	r = stream.Record{Topic: s.cfg.Names.Events, Key: []byte(b.key), Value: b.Value, Headers: []stream.Header{
		{Key: event.HeaderID, Value: []byte(model.DeriveID(model.EventPrefix, s.cfg.Names.Dead, b.id))},
	}}
	var topic *source.Topic
	switch from := s.cfg.Replays.Sources()[b.Topic]; {
	case b.Topic == s.cfg.Names.Events:
	case from != nil && from.Raw == nil:
		topic = &from.Topic
	case corrected != nil:
		r.Key = nil // it may be any id
	case from != nil:
		return r, e, cannotResend("the record is from a raw topic, and its headers were not kept" + giveEnvelope)
	default:
		return r, e, cannotResend("this process does not read topic " + b.Topic + ", so the record's format is unknown" + giveEnvelope)
	}
	if corrected != nil {
		r.Value = []byte(*corrected)
	} else if b.Cut > 0 {
		return r, e, cannotResend(fmt.Sprintf("the last %d bytes of the record were not kept", b.Cut) + giveEnvelope)
	}
	if e, err = topic.Read(&r, s.cfg.MaxEventBytes); err != nil {
		p := eventProblem(err)
		p.status = http.StatusBadRequest // even if too large: the request is not
		return r, e, p
	}
	r.Key = []byte(e.Tenant)
	return r, e, nil
}
