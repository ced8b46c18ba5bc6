package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"hooklane/internal/testutil/otlptest"
)

const producerSpan = "00f067aa0ba902b7"

func traceID(n int) string { return fmt.Sprintf("4bf92f3577b34da6a3ce929d0e0e%04d", n) }

func traceparent(n int) string { return "00-" + traceID(n) + "-" + producerSpan + "-01" }

func (s *site) postTraced(path, traceparent, body string) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.api+path, strings.NewReader(body))
	must(s.t, err)
	req.Header = http.Header{
		"Authorization": {"Bearer " + s.adminKey}, "Hooklane-Tenant": {testTenant}, "Content-Type": {"application/json"}, "Traceparent": {traceparent},
	}
	resp, err := s.client.Do(req)
	must(s.t, err)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusAccepted {
		s.t.Fatalf("%s: %s", path, resp.Status)
	}
}

// awaitTrace returns an event's intake span and its attempts, once the one that succeeded has arrived.
func awaitTrace(t *testing.T, c *otlptest.Collector, eventID string) (intake otlptest.Span, attempts []otlptest.Span) {
	t.Helper()
	eventually(t, "the spans of "+eventID, func() bool {
		attempts = nil
		for _, s := range c.Spans() {
			switch {
			case s.Attributes["hooklane.event.id"] != eventID:
			case s.Name == "intake":
				intake = s
			default:
				attempts = append(attempts, s)
			}
		}
		return intake.ID != "" && slices.ContainsFunc(attempts, func(s otlptest.Span) bool { return !s.Failed })
	})
	for _, s := range attempts {
		if s.Name != "attempt" || s.Trace != intake.Trace || s.Parent != intake.ID || s.Start.Before(intake.Start) {
			t.Errorf("%+v is no attempt under %+v", s, intake)
		}
	}
	return intake, attempts
}

func expectContinued(t *testing.T, c *otlptest.Collector, eventID string, trace int) {
	t.Helper()
	if intake, _ := awaitTrace(t, c, eventID); intake.Trace != traceID(trace) || intake.Parent != producerSpan {
		t.Errorf("%+v does not continue %s", intake, traceparent(trace))
	}
}

func expectAttributes(t *testing.T, s otlptest.Span, want map[string]string) {
	t.Helper()
	for key, value := range want {
		if s.Attributes[key] != value {
			t.Errorf("%s of %s: got %q, want %q", key, s.Name, s.Attributes[key], value)
		}
	}
}

func TestATraceFromTheAPIFollowsRetriesAcrossARestart(t *testing.T) {
	const mark = "PRIVATE-MARK"
	collector := otlptest.Start(t)
	s := briskSite(t, "--trace-endpoint", " "+collector.URL+"/", "--trace-sample", "0", "--node-name", "n1").start()
	r := s.newReceiver()
	endpoint := s.post(http.StatusCreated, "/v1/webhook_endpoints",
		fmt.Sprintf(`{"url":"%s/%s?t=%[2]s","secret":%q,"headers":{"X-Key":%[2]q}}`, r.url, mark, r.secret)).Get("id").Str

	s.publish("plain")
	s.postTraced("/v1/events", strings.TrimSuffix(traceparent(1), "1")+"0", sampleEvent("unsampled"))
	s.postTraced("/v1/events", "nonsense", sampleEvent("garbled"))
	s.postTraced("/v1/events/batch", traceparent(2), `{"events":[`+sampleEvent("a")+","+sampleEvent("b")+`]}`)
	expectContinued(t, collector, "a", 2)
	expectContinued(t, collector, "b", 2)
	r.awaitDelivered("plain", "unsampled", "garbled")

	r.answerAll(http.StatusInternalServerError)
	s.postTraced("/v1/events", traceparent(3), envelope("retried", "order.paid", `"`+mark+`"`))
	eventually(t, "a retry", func() bool { return len(r.attempts("retried")) > 1 })
	s.stop()
	r.answerAll(http.StatusOK)
	s.start("--node-name", "n2")

	expectContinued(t, collector, "retried", 3)
	intake, attempts := awaitTrace(t, collector, "retried")
	first, last := attempts[0], attempts[len(attempts)-1]
	expectAttributes(t, intake, map[string]string{
		"service.name": "hooklane", "messaging.destination.name": "hooklane.events", "hooklane.tenant": testTenant,
		"hooklane.event.type": "order.paid", "hooklane.result": "routed", "hooklane.deliveries": "1", "error.type": "",
	})
	expectAttributes(t, first, map[string]string{
		"service.instance.id": "n1", "hooklane.endpoint.id": endpoint, "hooklane.attempt.number": "1", "hooklane.attempt.trigger": "event",
		"http.response.status_code": "500", "error.type": "500",
	})
	expectAttributes(t, last, map[string]string{
		"service.instance.id": "n2", "hooklane.attempt.number": r.await("retried", http.StatusOK).attempt, "http.response.status_code": "200", "error.type": "",
	})
	s.stop()

	for _, private := range []string{mark, r.secret, "hooks.example", s.adminKey, "plain", "unsampled", "garbled"} {
		if strings.Contains(collector.Raw(), private) {
			t.Errorf("the spans hold %q", private)
		}
	}
	page := readText(t, root+"/docs/reference/metrics.md")
	for _, span := range collector.Spans() {
		for key := range span.Attributes {
			if !strings.Contains(page, "`"+key+"`") {
				t.Fatalf("docs/reference/metrics.md does not name the attribute %s", key)
			}
		}
	}
}

func TestTracesFromTopics(t *testing.T) {
	c, collector := newCluster(t), otlptest.Start(t)
	c.start("--trace-endpoint", collector.URL, "--trace-sample", "100 %", "--events-topic", c.createTopic("outbox")+":raw", "--events-start", "earliest")
	r := c.newReceiver()
	c.register(r)
	r.answerWith(func(w webhook) int {
		if w.id == "raw" && w.attempt == "1" {
			return http.StatusBadGateway
		}
		return http.StatusOK
	})
	c.writeRaw("events", testTenant, `{"data":"PAYLOAD-MARK`, "traceparent="+traceparent(3))
	c.writeRaw("events", testTenant, sampleEvent("envelope"), "traceparent="+traceparent(1))
	c.writeRaw("events", testTenant, sampleEvent("root"))
	c.writeRaw("outbox", testTenant, "<a/>", "id=raw", "type=t", "Traceparent="+traceparent(2))

	expectContinued(t, collector, "envelope", 1)
	expectContinued(t, collector, "raw", 2)
	if _, attempts := awaitTrace(t, collector, "raw"); len(attempts) != 2 || attempts[1].Attributes["hooklane.attempt.trigger"] != "retry" {
		t.Errorf("the attempts are %+v", attempts)
	}
	if intake, _ := awaitTrace(t, collector, "root"); intake.Parent != "" {
		t.Errorf("%+v has a parent", intake)
	}
	if !slices.ContainsFunc(collector.Spans(), func(s otlptest.Span) bool {
		return s.Trace == traceID(3) && s.Failed && s.Attributes["hooklane.result"] == "unusable"
	}) || strings.Contains(collector.Raw(), "PAYLOAD-MARK") {
		t.Errorf("the unusable event needs a failed span, without its bytes: %+v", collector.Spans())
	}
	c.stop()
}

func TestWithTracingOffNothingIsStored(t *testing.T) {
	c := newCluster(t)
	c.start()
	r := c.newReceiver()
	c.register(r)
	c.postTraced("/v1/events", traceparent(1), sampleEvent("a"))
	r.awaitDelivered("a")
	if got := c.kcat("", "events", "-C", "-c", "1", "-f", "%k[%h]"); got != testTenant+"[]" {
		t.Errorf("the key and headers are %s", got)
	}
	c.stop()
}

func TestDeliveriesGoOnWhileTheCollectorHangs(t *testing.T) {
	collector := otlptest.Start(t)
	collector.AnswerWith(otlptest.Hang)
	s := briskSite(t, "--trace-endpoint", collector.URL, "--trace-sample", "1").start()
	r := s.newReceiver()
	s.register(r)
	s.publish("first")
	eventually(t, "the collector to be asked", func() bool { return len(collector.Spans()) > 0 })
	ids := eventIDs(20)
	s.publish(ids...)
	r.awaitDelivered(ids...)
	s.awaitMetric(`hooklane_trace_spans_total{result="exported"}`, 0)
	s.stop()
	s.await("could not export spans")
}

func TestBadTraceSettingsNameThemselves(t *testing.T) {
	for flag, values := range map[string][]string{
		"--trace-endpoint": {"127.0.0.1:4318", "grpc://u:PASSWORD@127.0.0.1:4317", "http://"},
		"--trace-sample":   {"10", "101%", "NaN", "0,5", "-0.1"},
	} {
		for _, value := range values {
			_, err := newParser(new(commands)).Parse([]string{"serve", flag + "=" + value})
			if err == nil || !strings.Contains(err.Error(), flag) || !strings.Contains(err.Error(), "such as") || strings.Contains(err.Error(), "PASSWORD") {
				t.Errorf("%s %s: %v", flag, value, err)
			}
		}
	}
}
