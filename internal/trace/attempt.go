package trace

import (
	"strconv"
	"time"

	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"

	"hooklane/internal/model"
)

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
