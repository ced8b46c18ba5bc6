package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/registry"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/trace"
)

// ingest checks events and writes them to the events topic.
type ingest struct {
	broker        *broker
	registry      *registry.Registry
	topic         string
	maxEventBytes int
	carryTraces   bool
	memory        *memory
	shares        *shares
	nodes         *nodeTable
	limit         *limiter
	log           *slog.Logger
	accepted      *metrics.Counter
}

func newIngest(cfg Config, b *broker, limit *limiter, s *shares, nodes *nodeTable) *ingest {
	return &ingest{
		broker: b, registry: cfg.Registry, topic: cfg.Names.Events, maxEventBytes: cfg.MaxEventBytes, carryTraces: cfg.CarryTraces,
		memory: newMemory(cfg.MemoryBytes, s, limitMemory, cfg.Metrics, "hooklane_api_body_bytes"), shares: s, nodes: nodes,
		limit: limit, log: cfg.Logger,
		accepted: cfg.Metrics.GetOrCreateCounter("hooklane_api_events_accepted_total"),
	}
}

type acceptedEvent struct {
	ID string `json:"id"`
}

type acceptedBatch struct {
	IDs []string `json:"ids" nullable:"false" doc:"In the order of the events."`
}

type eventFault struct {
	Index   int    `json:"index" doc:"From 0."`
	Code    string `json:"code"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// admit reads a request's body, and waits for its turn.
func (in *ingest) admit(w http.ResponseWriter, r *http.Request, limitBytes int) (_ *body, done func(), err error) {
	if limit := in.nodes.limitPassedBy(callerOf(r.Context()).party); limit != "" {
		return nil, nil, in.shares.over(limit)
	}
	b, err := in.memory.readBody(w, r, limitBytes)
	if err != nil {
		return nil, nil, err
	}
	written, err := in.shares.awaitWrite(r.Context(), len(b.bytes))
	if err != nil {
		b.release()
		return nil, nil, err
	}
	return b, func() {
		written()
		b.release()
	}, nil
}

// checkBacklogs refuses events whose tenants are all past their shares of a node. A batch that holds
// another tenant's event too is taken whole, since refusing it would harm that tenant.
func (in *ingest) checkBacklogs(records []stream.Record) error {
	var limit model.Limit
	for i := range records {
		if limit = in.nodes.limitPassedBy(string(records[i].Key)); limit == "" {
			return nil
		}
	}
	return in.shares.over(limit)
}

func (in *ingest) single(w http.ResponseWriter, r *http.Request) (acceptedEvent, error) {
	body, done, err := in.admit(w, r, in.maxEventBytes)
	if err != nil {
		return acceptedEvent{}, err
	}
	defer done()
	record, id, refusal := in.record(r.Header, &schemaCheck{ctx: r.Context(), registry: in.registry}, body.bytes, "")
	if refusal != nil {
		return acceptedEvent{}, refusal
	}
	return acceptedEvent{id}, in.produce(r, body, []stream.Record{record})
}

func (in *ingest) batch(w http.ResponseWriter, r *http.Request) (acceptedBatch, error) {
	body, done, err := in.admit(w, r, event.MaxBatchBytes)
	if err != nil {
		return acceptedBatch{}, err
	}
	defer done()
	values, err := event.SplitBatch(body.bytes)
	if err != nil {
		return acceptedBatch{}, eventProblem(err)
	}
	in.limit.charge(callerOf(r.Context()), len(values)-1) // the gate took one
	records, ids := make([]stream.Record, len(values)), make([]string, len(values))
	var faults []eventFault
	schemas := &schemaCheck{ctx: r.Context(), registry: in.registry}
	for i, value := range values {
		var p *problem
		if records[i], ids[i], p = in.record(r.Header, schemas, value, strconv.Itoa(i)); p != nil {
			faults = append(faults, eventFault{Index: i, Code: p.Fault.Code, Field: p.Fault.Details.Field, Message: p.Fault.Message})
		}
	}
	if len(faults) > 0 {
		p := refuse(http.StatusBadRequest, event.CodeInvalid, fmt.Sprintf("%d of %d events are at fault, so none was accepted; events[%d]: %s",
			len(faults), len(values), faults[0].Index, faults[0].Message))
		p.Fault.Details.Events = faults
		return acceptedBatch{}, p.at(fmt.Sprintf("events[%d]", faults[0].Index))
	}
	return acceptedBatch{ids}, in.produce(r, body, records)
}

// record checks one event. What the request adds to it travels beside its bytes:
// the tenant as the key, and a new id as a header. index is empty outside a batch.
func (in *ingest) record(h http.Header, schemas *schemaCheck, value []byte, index string) (record stream.Record, id string, refusal *problem) {
	e, err := event.Parse(value, in.maxEventBytes)
	if err == nil {
		err = schemas.validate(&e)
	}
	if err != nil {
		return record, "", eventProblem(err)
	}
	tenant, refusal := chooseTenant(h.Get(tenantHeader), e.Tenant)
	if refusal != nil {
		return record, "", refusal
	}
	record = stream.Record{Topic: in.topic, Key: []byte(tenant), Value: value}
	if e.ID != "" {
		return record, strings.Clone(e.ID), nil // the response outlives the body
	}
	if key := h.Get(idempotencyHeader); key != "" {
		// Another event under a used key gets another id, so that nobody takes it for a repeat.
		f := e.Facts()
		id = model.DeriveID(model.EventPrefix, tenant, key, index, f.Type, f.Data, f.Payload, f.ResourceID, f.Version)
	} else {
		id = model.NewID(model.EventPrefix, time.Now())
	}
	record.Headers = []stream.Header{{Key: event.HeaderID, Value: []byte(id)}}
	return record, id, nil
}

func (in *ingest) produce(r *http.Request, body *body, records []stream.Record) error {
	ctx := r.Context()
	if err := in.checkBacklogs(records); err != nil {
		return err
	}
	if in.carryTraces {
		trace.Carry(r.Header.Get(trace.Header), records)
	}
	if err := in.broker.admit(ctx); err != nil {
		return err
	}
	if err := in.broker.produce(ctx, records); err != nil {
		body.abandon() // the stream may still read it
		if errors.Is(err, stream.ErrTooLarge) {
			return refuse(http.StatusRequestEntityTooLarge, event.CodeTooLarge, "an event is larger than the events topic's max.message.bytes")
		}
		if errors.Is(err, stream.ErrDiskFull) {
			return unavailable("the disk is nearly full, so nothing was stored: send the events again once deliveries have drained")
		}
		if !errors.Is(err, context.Canceled) {
			in.log.Warn("cannot store events", "events", len(records), "error", err)
		}
		return unavailable("the broker did not confirm the write, so the events may or may not be stored: send them again, with the same ids or Idempotency-Key")
	}
	in.accepted.Add(len(records))
	return nil
}

func eventProblem(err error) *problem {
	p := refuse(http.StatusBadRequest, event.CodeInvalid, err.Error())
	if e, ok := errors.AsType[*event.Error](err); ok {
		p.Fault.Code, p.Fault.Details.Field = e.Code, e.Field
		if e.Code == event.CodeTooLarge {
			p.status = http.StatusRequestEntityTooLarge
		}
	}
	return p
}
