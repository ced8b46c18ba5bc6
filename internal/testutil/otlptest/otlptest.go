// Package otlptest is a collector for tests. It takes traces as OTLP over HTTP, on loopback.
package otlptest

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// Span is a span as a test compares it. Ids are in hex.
type Span struct {
	Name, Trace, ID, Parent string
	Start, End              time.Time
	Failed                  bool
	Attributes              map[string]string // its resource's too
}

// Collector fails the test on a request that breaks the protocol.
type Collector struct {
	URL string // with no path

	t      *testing.T
	mu     sync.Mutex
	spans  []Span
	raw    []byte
	answer http.HandlerFunc
}

// Start returns a Collector that takes everything, until the test ends.
func Start(t *testing.T) *Collector {
	c := &Collector{t: t}
	server := httptest.NewServer(http.HandlerFunc(c.serve))
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

// AnswerWith sets what follows the reading of a request. Nil answers 200.
func (c *Collector) AnswerWith(answer http.HandlerFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answer = answer
}

// Hang is the answer that never comes.
func Hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// Spans returns those that have arrived, whatever the answer was.
func (c *Collector) Spans() []Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// Raw returns the bodies of all requests.
func (c *Collector) Raw() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.raw)
}

func (c *Collector) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	var request collectorpb.ExportTraceServiceRequest
	err = proto.Unmarshal(body, &request)
	if kind := r.Header.Get("Content-Type"); err != nil || r.Method != http.MethodPost || r.URL.Path != "/v1/traces" ||
		kind != "application/x-protobuf" {
		c.t.Errorf("the collector got %s %s as %q: %v", r.Method, r.URL.Path, kind, err)
	}
	c.mu.Lock()
	c.raw = append(c.raw, body...)
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				c.note(s, resource.GetResource().GetAttributes())
			}
		}
	}
	answer := c.answer
	c.mu.Unlock()
	w.Header().Set("Content-Type", "application/x-protobuf")
	if answer != nil {
		answer(w, r)
	}
}

func (c *Collector) note(s *tracepb.Span, resource []*commonpb.KeyValue) {
	if len(s.GetTraceId()) != 16 || len(s.GetSpanId()) != 8 || s.GetStartTimeUnixNano() == 0 ||
		s.GetEndTimeUnixNano() < s.GetStartTimeUnixNano() {
		c.t.Errorf("a span is not valid: %v", s)
	}
	span := Span{
		Name: s.GetName(), Trace: hex.EncodeToString(s.GetTraceId()), ID: hex.EncodeToString(s.GetSpanId()),
		Parent: hex.EncodeToString(s.GetParentSpanId()),
		Start:  time.Unix(0, int64(s.GetStartTimeUnixNano())), End: time.Unix(0, int64(s.GetEndTimeUnixNano())),
		Failed: s.GetStatus().GetCode() == tracepb.Status_STATUS_CODE_ERROR, Attributes: map[string]string{},
	}
	for _, a := range slices.Concat(resource, s.GetAttributes()) {
		span.Attributes[a.GetKey()] = a.GetValue().GetStringValue()
		if n, ok := a.GetValue().GetValue().(*commonpb.AnyValue_IntValue); ok {
			span.Attributes[a.GetKey()] = strconv.FormatInt(n.IntValue, 10)
		}
	}
	c.spans = append(c.spans, span)
}
