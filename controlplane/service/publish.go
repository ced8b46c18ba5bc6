package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/internal/contract"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/trace"
)

// TraceField is the name under which a caller gives a W3C trace context.
const TraceField = trace.Header

// Publication is a request to publish. Events stay JSON, because their bytes are what is stored and sent.
type Publication struct {
	// JSON is an envelope or a structured CloudEvent or, for a batch, what event.SplitBatch takes. After a failure
	// the broker's client may still read these bytes, so they must not be used again, unless RefusedBeforeWriting says so.
	JSON []byte
	// IdempotencyKey gives an event that has no id the same id each time.
	IdempotencyKey string
	// Traceparent is the W3C trace context that the events' spans continue.
	Traceparent string
}

// RefusedBeforeWriting reports whether a publish failed before the broker's client was given its bytes.
func RefusedBeforeWriting(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && (e.Kind == KindInvalid || e.Kind == KindRateLimited)
}

// AcceptedEvent names an event that is durable.
type AcceptedEvent struct {
	ID       string   `json:"id"`
	Warnings []string `json:"warnings,omitempty" doc:"The event's fields that have no effect."`
}

// AcceptedBatch names the events of a batch that is durable.
type AcceptedBatch struct {
	IDs      []string `json:"ids" nullable:"false" doc:"In the order of the events."`
	Warnings []string `json:"warnings,omitempty" doc:"Fields that have no effect, each with the first event that has it."`
}

// EventFault says what is wrong with one event of a batch.
type EventFault struct {
	Index   int    `json:"index" doc:"From 0."`
	Code    Code   `json:"code"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// Publish checks an event, and writes it to the events topic.
func (s Events) Publish(ctx context.Context, by auth.Caller, p Publication) (AcceptedEvent, error) {
	return run(ctx, s.core, by, OpPublishEvent, nil, func(ctx context.Context, c *call) (none AcceptedEvent, _ error) {
		done, err := p.begin(ctx, c)
		if err != nil {
			return none, err
		}
		defer done()
		record, accepted, err := p.record(ctx, c, new(schemaCheck), p.JSON, "")
		if err != nil {
			return none, err
		}
		return accepted, p.produce(ctx, c, []stream.Record{record})
	})
}

// PublishBatch publishes all the events of a batch, or none of them.
func (s Events) PublishBatch(ctx context.Context, by auth.Caller, p Publication) (AcceptedBatch, error) {
	return run(ctx, s.core, by, OpPublishEvents, nil, func(ctx context.Context, c *call) (none AcceptedBatch, _ error) {
		done, err := p.begin(ctx, c)
		if err != nil {
			return none, err
		}
		defer done()
		values, err := event.SplitBatch(p.JSON)
		if err != nil {
			return none, eventError(err)
		}
		c.limiters.publishes.charge(by, len(values)-1) // admitting the call has counted one event

		records, batch := make([]stream.Record, len(values)), AcceptedBatch{IDs: make([]string, len(values))}
		var faults []EventFault
		var schemas schemaCheck
		for i, value := range values {
			var accepted AcceptedEvent
			if records[i], accepted, err = p.record(ctx, c, &schemas, value, strconv.Itoa(i)); err != nil {
				e := c.explain(err)
				faults = append(faults, EventFault{Index: i, Code: e.Code, Field: e.Field, Message: e.Message})
			}
			batch.add(i, accepted)
		}
		if len(faults) > 0 {
			return none, batchError(faults, len(values))
		}
		return batch, p.produce(ctx, c, records)
	})
}

func (b *AcceptedBatch) add(index int, e AcceptedEvent) {
	const maxWarnings = 20
	b.IDs[index] = e.ID
	for _, warning := range e.Warnings {
		given := func(earlier string) bool { return strings.HasSuffix(earlier, warning) }
		if len(b.Warnings) < maxWarnings && !slices.ContainsFunc(b.Warnings, given) {
			b.Warnings = append(b.Warnings, fmt.Sprintf("events[%d]: %s", index, warning))
		}
	}
}

func (p Publication) begin(ctx context.Context, c *call) (done func(), err error) {
	if err := CheckIdempotencyKey(p.IdempotencyKey); err != nil {
		return nil, err
	}
	return c.shares.awaitWrite(ctx, c.tenant, len(p.JSON))
}

// record checks one event. What the request adds to the event travels beside its bytes:
// the tenant as the record's key, and a new id as a header. index is empty outside a batch.
func (p Publication) record(
	ctx context.Context, c *call, schemas *schemaCheck, value []byte, index string,
) (record stream.Record, accepted AcceptedEvent, _ error) {
	e, err := parseEvent(ctx, c, schemas, value)
	if err != nil {
		return record, accepted, err
	}
	tenant, err := c.chooseTenant(e.Tenant)
	if err != nil {
		return record, accepted, err
	}
	record = stream.Record{Topic: c.Names.Events, Key: []byte(tenant), Value: value}
	accepted.Warnings = e.Warnings()
	switch {
	case e.ID != "":
		accepted.ID = strings.Clone(e.ID) // the result outlives the request's bytes
		return record, accepted, nil
	case p.IdempotencyKey != "":
		// Another event under a used key gets another id, so that nobody takes it for a repeat.
		f := e.Facts()
		accepted.ID = model.DeriveID(model.EventPrefix,
			tenant, p.IdempotencyKey, index, f.Type, f.Data, f.Payload, f.ResourceID, f.Version)
	default:
		accepted.ID = model.NewID(model.EventPrefix, time.Now())
	}
	record.Headers = []stream.Header{{Key: event.HeaderID, Value: []byte(accepted.ID)}}
	return record, accepted, nil
}

// parseEvent checks all of an event but its tenant.
func parseEvent(ctx context.Context, c *call, schemas *schemaCheck, value []byte) (e event.Event, err error) {
	e, err = event.Parse(value, c.MaxEventBytes)
	if err == nil {
		_, err = e.Tags()
	}
	if err == nil {
		err = schemas.validate(ctx, c, &e)
	}
	if err != nil {
		return e, eventError(err)
	}
	return e, nil
}

func (p Publication) produce(ctx context.Context, c *call, records []stream.Record) error {
	if err := checkBacklogs(c, records); err != nil {
		return err
	}
	if c.CarryTraces {
		trace.Carry(p.Traceparent, records)
	}
	if err := c.broker.admit(ctx); err != nil {
		return err
	}
	switch err := c.broker.produce(ctx, records); {
	case err == nil:
		c.acceptedEvents.Add(len(records))
		return nil
	case errors.Is(err, stream.ErrTooLarge):
		return NewError(KindTooLarge, event.CodeTooLarge, "an event is larger than the events topic's max.message.bytes")
	case errors.Is(err, stream.ErrDiskFull):
		return unavailable("the disk is nearly full, so nothing was stored: " +
			"send the events again once deliveries have drained")
	case !errors.Is(err, context.Canceled):
		c.Logger.Warn("cannot store events", "events", len(records), "error", err)
	}
	return unavailable("the broker did not confirm the write, so the events may or may not be stored: " +
		"send them again, with the same ids or Idempotency-Key")
}

// checkBacklogs refuses events whose tenants are all past their shares of a node. A batch that holds
// another tenant's event too is accepted whole, since refusing it would harm that tenant.
func checkBacklogs(c *call, records []stream.Record) error {
	var limit model.Limit
	for i := range records {
		limit = c.nodes.limitPassedBy(string(records[i].Key))
		if limit == "" {
			return nil
		}
	}
	return c.shares.over(limit)
}

// schemaCheck holds one request's events to their schemas. It uses this replica's copy of the catalog, so that
// publishing needs no database, but refreshes the copy once before it refuses an event. If a stale copy lets an
// invalid event through, intake refuses that event later.
type schemaCheck struct{ refreshed bool }

func (s *schemaCheck) validate(ctx context.Context, c *call, e *event.Event) error {
	t := c.Registry.RecentCatalog().Type(e.Type)
	if t == nil || !t.Validate {
		return nil
	}
	err := contract.NewEvent(t, e.Content(nil, time.Now()), 0).Validate()
	if err != nil && !s.refreshed {
		s.refreshed = true
		_, _ = c.Registry.Catalog(ctx) // in an outage, the copy is the best there is
		return s.validate(ctx, c, e)
	}
	return err
}

func eventError(err error) *Error {
	refused := NewError(KindInvalid, event.CodeInvalid, err.Error())
	if e, ok := errors.AsType[*event.Error](err); ok {
		refused.Code, refused.Field = Code(e.Code), e.Field
	}
	if refused.Code == event.CodeTooLarge {
		refused.Kind = KindTooLarge
	}
	return refused
}

func batchError(faults []EventFault, events int) *Error {
	field := fmt.Sprintf("events[%d]", faults[0].Index)
	message := fmt.Sprintf("%d of %d events are at fault, so none was accepted; %s: %s",
		len(faults), events, field, faults[0].Message)
	return &Error{Kind: KindInvalid, Code: event.CodeInvalid, Message: message, Details: Details{Field: field, Events: faults}}
}
