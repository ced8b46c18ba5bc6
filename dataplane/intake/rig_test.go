package intake

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/window"
)

const retryWindow = 72 * time.Hour

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rig struct {
	*catalogtest.Rig
	t       testing.TB
	sources source.Set

	// Of the last start.
	cfg    Config
	intake *Intake

	memoryBytes, windowBytes int64
	closed                   atomic.Bool // the window is

	mu      sync.Mutex
	tenants strings.Builder // of the deliveries, as they were written
}

func newRig(t testing.TB) *rig { return &rig{Rig: catalogtest.Local(t), t: t} }

func (r *rig) config() Config {
	set := metrics.NewSet()
	w := window.New(window.Config{
		MinBytes: r.windowBytes, Metrics: set, DiskHasRoom: func() bool { return !r.closed.Load() },
	})
	r.cfg = Config{
		Stream: dispatching{r.Stream, r, w}, Names: r.Names, Catalog: r.Catalog, Window: w, MaxEventBytes: catalogtest.MaxEventBytes,
		Sources: r.sources, Repeats: RepeatLimits{Window: time.Hour, Events: 1000}, MemoryBytes: cmp.Or(r.memoryBytes, 64<<20),
		RetryWindow: retryWindow, Metrics: set, Logger: slog.New(slog.DiscardHandler),
	}
	return r.cfg
}

// dispatching reads each delivery as soon as it is written.
type dispatching struct {
	stream.Stream
	rig    *rig
	window *window.Window
}

func (s dispatching) Produce(ctx context.Context, records []stream.Record) error {
	if err := s.Stream.Produce(ctx, records); err != nil {
		return err
	}
	s.rig.mu.Lock()
	defer s.rig.mu.Unlock()
	for _, record := range records {
		s.rig.tenants.Write(record.Key[:min(1, len(record.Key))])
	}
	return dryRunStream{window: s.window}.Produce(ctx, records)
}

// written returns the first letter of each delivery's endpoint, in the order of writing.
func (r *rig) written() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tenants.String()
}

func (r *rig) start() *catalogtest.Task {
	r.intake = New(r.config())
	return catalogtest.Start(r.t, r.intake.Run)
}

// router returns one that has the config published so far.
func (r *rig) router() *router {
	catalogtest.Must(r.t, r.Catalog.Sync(catalogtest.Context(r.t)))
	cfg := r.config()
	return newRouterState(&cfg).newRouter(newWriter(&cfg))
}

// route returns once all that follows from the records is acknowledged.
func (rt *router) route(ctx context.Context, records []stream.Record) error {
	return rt.writer.serve(ctx, func(ctx context.Context) error {
		rt.begin(time.Now())
		var b budget
		for i := range records {
			if records[i].Value == nil {
				continue
			}
			var x expansion
			if err := rt.open(ctx, &x, &records[i]); err != nil {
				return err
			}
			if err := expandPaced(ctx, rt, &x, &b); err != nil {
				return err
			}
		}
		return rt.submit(ctx)
	})
}

func (r *rig) counted(result string) int {
	return int(r.cfg.Metrics.GetOrCreateCounter(`hooklane_events_total{result="` + result + `"}`).Get())
}

// drain starts an intake, and stops it once it has dealt with n events.
func (r *rig) drain(n int) {
	r.t.Helper()
	task := r.start()
	catalogtest.Eventually(r.t, "the events are read", func() bool {
		return r.counted("routed")+r.counted("unmatched")+r.counted("unusable")+r.counted("early")+r.counted("repeated") >= n
	})
	task.Stop()
}

func (r *rig) subscribe(id string, patterns ...string) int64 {
	return r.PutEndpoint(id, model.Endpoint{Tenant: "m", Status: model.StatusEnabled, Events: patterns})
}

func (r *rig) publish(values ...string) {
	for _, v := range values {
		r.Produce(stream.Record{Topic: r.Names.Events, Key: []byte("m"), Value: []byte(v)})
	}
}

func eventOf(id, eventType string) string {
	return fmt.Sprintf(`{"id":%q,"type":%q,"data":{}}`, id, eventType)
}

func (r *rig) deliveries() []model.Delivery {
	r.t.Helper()
	records := r.All(r.Names.Deliveries)
	all := make([]model.Delivery, len(records))
	for i, record := range records {
		catalogtest.Must(r.t, all[i].Decode(record.Value))
		if string(record.Key) != all[i].Endpoint {
			r.t.Errorf("a delivery to %s has the key %q", all[i].Endpoint, record.Key)
		}
	}
	return all
}

// routes returns the ids of each endpoint's events, in order.
func (r *rig) routes() map[string]string {
	routes := map[string]string{}
	for _, d := range r.deliveries() {
		routes[d.Endpoint] += d.EventID
	}
	return routes
}

func splitDead(r stream.Record) (head gjson.Result, value []byte) {
	line, value, _ := bytes.Cut(r.Value, []byte("\n"))
	return gjson.ParseBytes(line), value
}
