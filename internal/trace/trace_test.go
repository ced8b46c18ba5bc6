package trace

import (
	"bytes"
	"context"
	"encoding/hex"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"
	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/testutil/otlptest"
)

const (
	traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	spanID  = "00f067aa0ba902b7"
	ids     = traceID + "-" + spanID
	sampled = "00-" + ids + "-01"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rig struct {
	*Tracer
	*otlptest.Collector
	log bytes.Buffer // read it once stopped
}

func newRig(t *testing.T, sample float64) *rig {
	r := &rig{Collector: otlptest.Start(t)}
	r.Tracer = New(Config{
		URL: strings.Replace(r.URL, "//", "//user:PASSWORD@", 1) + "/v1/traces?key=TOKEN", Sample: sample,
		Metrics: metrics.NewSet(), Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
	})
	return r
}

func (r *rig) start(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = r.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func (r *rig) attempts(n int, result model.Result) {
	result.StartedAt = time.Now()
	for i := range n {
		r.Attempt(&model.Delivery{Tenant: "not UTF-8: \xff", Trace: strings.Repeat("x", contextBytes)}, i+1, model.TriggerRetry, &result)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func recordWith(traceparent string) *stream.Record {
	return &stream.Record{Headers: []stream.Header{{Key: "TraceParent", Value: []byte(traceparent)}}}
}

func TestTheProducerDecidesIfItsHeaderIsValid(t *testing.T) {
	const continued, skipped, fresh = "continued", "skipped", "fresh"
	always := newRig(t, 1)
	for header, want := range map[string]string{
		sampled: continued, " " + strings.ToUpper(sampled) + "\n": continued, `"` + sampled + `"`: continued,
		"00-" + ids + "-03": continued, "01-" + ids + "-01-later": continued,
		"00-" + ids + "-00": skipped, "00-" + ids + "-02": skipped,
		"": fresh, sampled[:54]: fresh, sampled + "-more": fresh, "01-" + ids + "-01x": fresh, "ff-" + ids + "-01": fresh, "00-" + ids + "-0g": fresh,
		strings.Replace(sampled, traceID, strings.Repeat("0", 32), 1): fresh,
		strings.Replace(sampled, spanID, strings.Repeat("0", 16), 1):  fresh,
		strings.ReplaceAll(sampled, "-", "_"):                         fresh,
	} {
		got := skipped
		if s := always.Begin(recordWith(header)); s != nil && hex.EncodeToString([]byte(s.context[:traceIDBytes]))+"-"+hex.EncodeToString(s.parent) == ids {
			got = continued
		} else if s != nil && s.parent == nil {
			got = fresh
		}
		if got != want {
			t.Errorf("%q: %s, want %s", header, got, want)
		}
		records := make([]stream.Record, 2)
		if Carry(header, records); want == fresh && records[1].Headers != nil {
			t.Errorf("%q was carried", header)
		}
	}
}

func TestTheShareOfOtherRecords(t *testing.T) {
	for sample, want := range map[float64][2]int{0: {0, 0}, 0.25: {2000, 3000}, 1: {10000, 10000}} {
		r, traces := newRig(t, sample), map[string]bool{}
		for range 10000 {
			if s := r.Begin(&stream.Record{}); s != nil {
				traces[s.context[:traceIDBytes]] = true
			}
		}
		if len(traces) < want[0] || len(traces) > want[1] {
			t.Errorf("%v of 10,000 gave %d traces", sample, len(traces))
		}
	}
}

func TestWhatIsNotTracedAllocatesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		tracer *Tracer
		record *stream.Record
	}{
		"off":                         {nil, recordWith(sampled)},
		"not sampled by its producer": {newRig(t, 1).Tracer, recordWith("00-" + ids + "-00")},
		"not sampled here":            {newRig(t, 0).Tracer, &stream.Record{}},
	} {
		var d model.Delivery
		if n := testing.AllocsPerRun(100, func() {
			s := c.tracer.Begin(c.record)
			s.Name("m", "evt_1", "t")
			d.Trace = s.Delivery()
			s.SetResult("routed", false)
			c.tracer.End(nil, true)
			c.tracer.Attempt(&d, 1, model.TriggerEvent, &model.Result{StatusCode: http.StatusInternalServerError})
		}); n != 0 || d.Trace != "" {
			t.Errorf("%s: %v allocations, and %q to store", name, n, d.Trace)
		}
	}
}

func TestAStopSendsWhatIsQueued(t *testing.T) {
	r := newRig(t, 1)
	r.attempts(1, model.Result{StatusCode: http.StatusNoContent})
	r.attempts(1, model.Result{Fault: model.FaultTimeout})
	r.attempts(1, model.Result{Fault: model.FaultDNS, LocalFault: true})
	r.End([]*Intake{r.Begin(&stream.Record{})}, false)
	r.start(t)()

	var got []string
	for _, s := range r.Spans() {
		if got = append(got, s.Attributes["error.type"]); s.Failed != (s.Attributes["error.type"] != "") {
			t.Errorf("the status of %+v", s)
		}
	}
	if strings.Join(got, ",") != ",timeout,our_fault,unacknowledged" {
		t.Errorf("got %q", got)
	}
}

func TestAHangingCollectorCostsOnlySpans(t *testing.T) {
	r := newRig(t, 1)
	r.AnswerWith(otlptest.Hang)
	r.attempts(maxQueuedSpans+7, model.Result{StatusCode: http.StatusOK})
	if got := r.dropped.Get(); got != 7 {
		t.Errorf("dropped %d, want 7", got)
	}
	stop := r.start(t)
	eventually(t, "a batch arrives", func() bool { return len(r.Spans()) > 0 })
	r.attempts(maxQueuedSpans, model.Result{StatusCode: http.StatusOK})
	stop()
	if r.dropped.Get() < maxQueuedSpans/2 || r.exported.Get() != 0 || r.failed.Get() < batchSpans {
		t.Errorf("%d dropped, %d exported and %d failed", r.dropped.Get(), r.exported.Get(), r.failed.Get())
	}
	if log := r.log.String(); !strings.Contains(log, "could not export") || strings.Contains(log, "PASSWORD") || strings.Contains(log, "TOKEN") {
		t.Errorf("logged %s", log)
	}
}

func TestRefusalsAreCountedAndLoggedOnce(t *testing.T) {
	r := newRig(t, 1)
	partial, err := proto.Marshal(&collectorpb.ExportTraceServiceResponse{PartialSuccess: &collectorpb.ExportTracePartialSuccess{RejectedSpans: 5}})
	if err != nil {
		t.Fatal(err)
	}
	stop := r.start(t)
	var failed uint64
	for i, step := range []struct {
		answer http.HandlerFunc
		lost   uint64
	}{
		{func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }, batchSpans},
		{func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) }, batchSpans},
		{func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(partial) }, 5},
		{func(w http.ResponseWriter, r *http.Request) {
			if user, password, _ := r.BasicAuth(); user != "user" || password != "PASSWORD" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}, 0},
	} {
		r.AnswerWith(step.answer)
		r.attempts(batchSpans, model.Result{StatusCode: http.StatusOK})
		eventually(t, "the batch is counted", func() bool { return r.exported.Get()+r.failed.Get() == uint64(i+1)*batchSpans })
		if failed += step.lost; r.failed.Get() != failed {
			t.Fatalf("after answer %d, %d failed; want %d", i, r.failed.Get(), failed)
		}
	}
	stop()
	if log := r.log.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, "answered 503") {
		t.Errorf("logged %s", log)
	}
}
