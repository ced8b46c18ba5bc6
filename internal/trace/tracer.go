package trace

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/VictoriaMetrics/metrics"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"

	"hooklane/internal/task"
)

const (
	maxQueuedSpans = 16384
	batchSpans     = 1024
	maxBatchWait   = time.Second // the longest that a batch waits to fill
	postTimeout    = 10 * time.Second
	stopTimeout    = time.Second
	logInterval    = time.Minute
)

// Config holds what a Tracer needs.
type Config struct {
	URL           string  // takes OTLP over HTTP
	Sample        float64 // the share of records without a traceparent that are traced
	Node, Version string
	Metrics       *metrics.Set
	Logger        *slog.Logger
}

// Tracer is safe for concurrent use.
type Tracer struct {
	cfg    Config
	client *http.Client
	queue  chan span
	logged time.Time

	exported, failed, dropped *metrics.Counter
}

// span is encoded only when it is sent, off the path of deliveries.
type span interface{ encode() *tracepb.Span }

// New returns a Tracer that queues spans until it runs.
func New(cfg Config) *Tracer {
	spans := func(result string) *metrics.Counter {
		return cfg.Metrics.NewCounter(`hooklane_trace_spans_total{result="` + result + `"}`)
	}
	t := &Tracer{
		cfg: cfg, queue: make(chan span, maxQueuedSpans),
		client: &http.Client{
			Timeout:       postTimeout,
			Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 30 * time.Second},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		exported: spans("exported"), failed: spans("failed"), dropped: spans("dropped"),
	}
	cfg.Metrics.NewGauge("hooklane_trace_queued_spans", func() float64 { return float64(len(t.queue)) })
	return t
}

func (t *Tracer) enqueue(s span) {
	select {
	case t.queue <- s:
	default:
		t.dropped.Inc()
	}
}

// Run sends spans until ctx ends, and then those that are queued, for stopTimeout at most.
func (t *Tracer) Run(ctx context.Context) error {
	if t == nil {
		<-ctx.Done()
		return nil
	}
	defer t.client.CloseIdleConnections()
	work, done := task.Linger(ctx, stopTimeout)
	defer done()
	for work.Err() == nil {
		batch := t.collect(ctx)
		if len(batch) == 0 {
			break
		}
		t.export(work, batch)
	}
	return nil
}

// collect returns nothing only when ctx has ended and the queue is empty.
func (t *Tracer) collect(ctx context.Context) (batch []*tracepb.Span) {
	var due <-chan time.Time
	for len(batch) < batchSpans {
		select {
		case s := <-t.queue:
			batch = append(batch, s.encode())
			if due == nil {
				due = time.After(maxBatchWait)
			}
		case <-due:
			return batch
		case <-ctx.Done():
			if len(t.queue) == 0 {
				return batch
			}
		}
	}
	return batch
}

func (t *Tracer) export(ctx context.Context, batch []*tracepb.Span) {
	taken, err := t.post(ctx, batch)
	if err != nil && time.Since(t.logged) >= logInterval {
		t.logged = time.Now()
		t.cfg.Logger.Warn("could not export spans; deliveries go on", "spans", len(batch)-taken, "error", err)
	}
	t.exported.Add(taken)
	t.failed.Add(len(batch) - taken)
}
