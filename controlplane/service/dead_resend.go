package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/replay"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
)

const giveEnvelope = "; give the whole event, as an envelope with its tenant, in value"

func cannotResend(message string) *Error { return NewError(KindConflict, CodeCannotResend, message) }

// Correction may replace a dead record when it is resent.
type Correction struct {
	Value *string `json:"value,omitempty" doc:"Of a record: the text of the event to publish in its place."`
}

// ResentLetter names the event that a dead letter was resent as.
type ResentLetter struct {
	ID         string  `json:"id" doc:"Of the dead letter, which stays in the list."`
	Tenant     string  `json:"tenant"`
	EventID    string  `json:"event_id"`
	EndpointID *string `json:"endpoint_id" doc:"Null if the event goes to all that subscribe."`
}

// Resend sends a dead delivery to its endpoint again, or publishes a dead record again.
func (s DeadLetters) Resend(ctx context.Context, by auth.Caller, id string, fix Correction) (ResentLetter, error) {
	return run(ctx, s.core, by, OpResendDeadLetter, fix, func(ctx context.Context, c *call) (none ResentLetter, _ error) {
		b, err := loadDead(ctx, c, id)
		if err != nil {
			return none, err
		}
		return resendLetter(ctx, c, b, fix.Value)
	})
}

func resendLetter(ctx context.Context, c *call, b *deadRecord, corrected *string) (none ResentLetter, _ error) {
	switch {
	case b.erased:
		return none, NewError(KindGone, CodePayloadErased, b.Message)
	case b.Reason == reasonUnreadable:
		return none, cannotResend(b.Message)
	case b.Topic == c.Names.Deliveries:
		return none, cannotResend("this is a damaged delivery, not an event: replay the endpoint's events of that time")
	case corrected != nil && !OpPublishEvent.Allows(c.caller):
		return none, forbidden("a correction is a new event, which this key's role may not publish").at("value")
	case !b.isDelivery():
		return resendRecord(ctx, c, b, corrected)
	case corrected != nil:
		return none, invalidf("value", "corrects only a record; a delivery keeps its bytes")
	default:
		return resendDelivery(ctx, c, b)
	}
}

// stamp returns the time by which a cancellation covers the letter's event.
func (b *deadRecord) stamp() model.Millis {
	if b.Recorded.IsRealTime() {
		return b.Recorded
	}
	return b.Time
}

func checkNotCancelled(ctx context.Context, c *call, s model.Sendable) error {
	rules, err := c.Registry.Cancellations(ctx)
	return cmp.Or(err, replay.ErrorOf(rules.Match(s)))
}

func resendDelivery(ctx context.Context, c *call, b *deadRecord) (none ResentLetter, _ error) {
	to, err := c.Registry.Endpoint(ctx, tenancy.Only(b.Tenant), b.Endpoint)
	err = cmp.Or(err, checkCollects(&to))
	switch {
	case errors.Is(err, store.ErrNotFound):
		return none, cannotResend("the endpoint is deleted: send the event to another with POST /v1/events/{id}/resend")
	case err != nil:
		return none, err
	case b.Cut > 0:
		return none, cannotResend(fmt.Sprintf("the last %d bytes of the body were not kept: "+
			"use POST /v1/events/{id}/resend", b.Cut))
	case c.Replays == nil:
		return none, historyOff("")
	}
	sent := model.Sendable{
		Tenant: b.Tenant, Endpoint: to.ID, EventID: b.EventID, EventType: b.EventType, Stamp: b.stamp(),
	}
	if err := checkNotCancelled(ctx, c, sent); err != nil {
		return none, err
	}
	id := deadID(&b.row)
	if err := c.audit(ctx, b.Tenant, id, b.EventID+" "+to.ID); err != nil {
		return none, err
	}
	if err := c.Replays.ResendDeadLetter(ctx, &b.Dead, &to); err != nil {
		return none, err
	}
	return ResentLetter{id, b.Tenant, b.EventID, &to.ID}, c.Store.DeadLetters.SetState(ctx, store.DeadResent, b.row)
}

// resendRecord writes to Hooklane's own events topic, wherever the record came from.
func resendRecord(ctx context.Context, c *call, b *deadRecord, corrected *string) (none ResentLetter, _ error) {
	record, e, err := rereadRecord(ctx, c, b, corrected)
	if err != nil {
		return none, err
	}
	if _, err := c.chooseTenant(e.Tenant); err != nil { // a correction may name another tenant
		return none, err
	}
	// A correction may be what the operator sends in place of a cancelled event, so it counts as new.
	sent := model.Sendable{Tenant: e.Tenant, EventID: e.ID, EventType: e.Type, Stamp: b.stamp()}
	if corrected != nil {
		sent.Stamp = model.MillisOf(time.Now())
	}
	if err := checkNotCancelled(ctx, c, sent); err != nil {
		return none, err
	}
	if b.Reason == model.ReasonIDReused && e.ID == b.EventID && e.Tenant == b.Tenant {
		return none, cannotResend("another event has this id, so receivers would drop this one: " +
			"give it with an id of its own in value")
	}
	if err := new(schemaCheck).validate(ctx, c, &e); err != nil {
		return none, eventError(err)
	}
	if e.Endpoint != "" { // intake takes the id in any letter case
		e.Endpoint = model.EndpointPrefix + strings.ToUpper(e.Endpoint[len(model.EndpointPrefix):])
		to, err := c.Registry.Endpoint(ctx, tenancy.Only(e.Tenant), e.Endpoint)
		if errors.Is(err, store.ErrNotFound) {
			return none, Invalid(event.CodeInvalid, "endpoint", "is not one of the tenant's endpoints, or has been deleted")
		}
		if err := cmp.Or(err, checkCollects(&to)); err != nil {
			return none, err
		}
	}
	if err := c.audit(ctx, e.Tenant, deadID(&b.row), e.ID); err != nil {
		return none, err
	}
	switch err := c.broker.produce(ctx, []stream.Record{record}); {
	case errors.Is(err, stream.ErrTooLarge):
		return none, NewError(KindInvalid, event.CodeTooLarge, "the event is larger than the events topic's max.message.bytes")
	case err != nil:
		return none, unavailable("the broker did not confirm the write: resend it again, which gives the same event id")
	}
	resent := ResentLetter{deadID(&b.row), e.Tenant, e.ID, orNull(e.Endpoint)}
	return resent, c.Store.DeadLetters.SetResentAs(ctx, b.row, e.Tenant, e.ID)
}

// rereadRecord reads a dead record, or its correction, as intake would, and returns the record to publish.
func rereadRecord(
	ctx context.Context, c *call, b *deadRecord, corrected *string,
) (r stream.Record, e event.Event, err error) {
	// An event without an id gets the same id at each resend.
	r = stream.Record{Topic: c.Names.Events, Key: []byte(b.key), Value: b.Value, Headers: []stream.Header{
		{Key: event.HeaderID, Value: []byte(model.DeriveID(model.EventPrefix, c.Names.Dead, deadID(&b.row)))},
	}}
	var topic *source.Topic
	switch from := c.Replays.Sources()[b.Topic]; {
	case b.Topic == c.Names.Events:
	case from != nil && from.Raw == nil:
		topic = &from.Topic
	case corrected != nil:
		r.Key = nil // an external topic's key need not be a tenant
	case from != nil:
		return r, e, cannotResend("the record is from a raw or mapped topic, and its headers were not kept" + giveEnvelope)
	default:
		return r, e, cannotResend("this process does not read topic " + b.Topic + ", so the record's format is unknown" +
			giveEnvelope)
	}
	if corrected != nil {
		r.Value = []byte(*corrected)
	} else if b.Cut > 0 {
		return r, e, cannotResend(fmt.Sprintf("the last %d bytes of the record were not kept", b.Cut) + giveEnvelope)
	}
	if e, err = topic.Read(ctx, &r, c.MaxEventBytes); err != nil {
		refused := eventError(err)
		refused.Kind = KindInvalid // even if the event is too large, since the request is not
		return r, e, refused
	}
	r.Key = []byte(e.Tenant)
	return r, e, nil
}
