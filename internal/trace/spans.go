package trace

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// contextBytes is the length of what a delivery stores: a trace's id, then the id
// of its intake span.
const contextBytes = traceIDBytes + spanIDBytes

// Intake is the span of routing one record. It is nil for a record that is not
// sampled, and its methods then do nothing.
type Intake struct {
	context    string
	parent     []byte // nil at the root of a trace
	start, end time.Time

	topic     string
	partition int32
	offset    int64

	tenant, eventID, eventType string
	result                     string
	deliveries                 int
	fault                      string
}

// Begin decides whether a record is traced: as its producer did, or else by chance.
func (t *Tracer) Begin(r *stream.Record) *Intake {
	if t == nil {
		return nil
	}
	from, continued := parentOf(r)
	if continued && !from.sampled || !continued && rand.Float64() >= t.cfg.Sample {
		return nil
	}
	s := &Intake{start: time.Now(), topic: r.Topic, partition: r.Partition, offset: r.Offset}
	context := make([]byte, 0, contextBytes)
	if continued {
		context, s.parent = append(context, from.trace[:]...), append(s.parent, from.span[:]...)
	} else {
		context = appendID(appendID(context))
	}
	s.context = string(appendID(context))
	return s
}

// appendID appends 8 random bytes that are not all zero.
func appendID(dst []byte) []byte { return binary.BigEndian.AppendUint64(dst, max(1, rand.Uint64())) }

// Name says which event the record holds. The arguments may alias the record.
func (s *Intake) Name(tenant, eventID, eventType string) {
	if s != nil {
		s.tenant, s.eventID, s.eventType = strings.Clone(tenant), strings.Clone(eventID), strings.Clone(eventType)
	}
}

// Delivery counts a delivery, and returns its Trace.
func (s *Intake) Delivery() string {
	if s == nil {
		return ""
	}
	s.deliveries++
	return s.context
}

// SetResult says what became of the record, in a word of hooklane_events_total.
func (s *Intake) SetResult(result string, failed bool) {
	if s == nil {
		return
	}
	s.result = result
	if failed {
		s.fault = result
	}
}

// End records spans, once what follows from their records is acknowledged or never will be.
func (t *Tracer) End(spans []*Intake, acknowledged bool) {
	for _, s := range spans {
		s.end = time.Now()
		if !acknowledged {
			s.fault = "unacknowledged"
		}
		t.enqueue(s)
	}
}

func (s *Intake) encode() *tracepb.Span {
	return withFault(s.fault, &tracepb.Span{
		Name: "intake", Kind: tracepb.Span_SPAN_KIND_CONSUMER, Flags: sampledFlag,
		TraceId: []byte(s.context[:traceIDBytes]), SpanId: []byte(s.context[traceIDBytes:]), ParentSpanId: s.parent,
		StartTimeUnixNano: uint64(s.start.UnixNano()), EndTimeUnixNano: uint64(s.start.UnixNano()) + uint64(s.end.Sub(s.start)),
		Attributes: present([]*commonpb.KeyValue{
			text("messaging.destination.name", s.topic),
			text("messaging.destination.partition.id", strconv.Itoa(int(s.partition))),
			number("messaging.kafka.offset", s.offset),
			text("hooklane.tenant", s.tenant),
			text("hooklane.event.id", s.eventID),
			text("hooklane.event.type", s.eventType),
			text("hooklane.result", s.result),
			number("hooklane.deliveries", int64(s.deliveries)),
		}),
	})
}

// attempt is the span of one request. It is a child of its delivery's intake
// span, which may be days older and another node's.
type attempt struct {
	context  string
	start    time.Time
	duration time.Duration

	tenant, eventID, eventType, endpoint string
	number                               int
	trigger                              model.Trigger
	statusCode                           int
	fault                                string
}

// Attempt records an attempt that has ended, if its delivery is traced.
func (t *Tracer) Attempt(d *model.Delivery, number int, trigger model.Trigger, r *model.Result) {
	if t == nil || len(d.Trace) != contextBytes {
		return
	}
	t.enqueue(&attempt{
		context: d.Trace, start: r.StartedAt, duration: r.Duration,
		tenant: d.Tenant, eventID: d.EventID, eventType: d.EventType, endpoint: d.Endpoint,
		number: number, trigger: trigger, statusCode: r.StatusCode, fault: faultOf(r),
	})
}

func faultOf(r *model.Result) string {
	switch {
	case r.LocalFault:
		return "our_fault"
	case r.Delivered():
		return ""
	case r.Fault != "":
		return string(r.Fault)
	default:
		return strconv.Itoa(r.StatusCode)
	}
}

func (s *attempt) encode() *tracepb.Span {
	attributes := []*commonpb.KeyValue{
		text("hooklane.tenant", s.tenant),
		text("hooklane.event.id", s.eventID),
		text("hooklane.event.type", s.eventType),
		text("hooklane.endpoint.id", s.endpoint),
		text("hooklane.delivery.id", model.DeliveryID(s.tenant, s.eventID, s.endpoint)),
		number("hooklane.attempt.number", int64(s.number)),
		text("hooklane.attempt.trigger", string(s.trigger)),
	}
	if s.statusCode != 0 {
		attributes = append(attributes, number("http.response.status_code", int64(s.statusCode)))
	}
	return withFault(s.fault, &tracepb.Span{
		Name: "attempt", Kind: tracepb.Span_SPAN_KIND_CLIENT, Flags: sampledFlag,
		TraceId: []byte(s.context[:traceIDBytes]), SpanId: appendID(nil), ParentSpanId: []byte(s.context[traceIDBytes:]),
		StartTimeUnixNano: uint64(s.start.UnixNano()), EndTimeUnixNano: uint64(s.start.Add(s.duration).UnixNano()),
		Attributes: present(attributes),
	})
}
