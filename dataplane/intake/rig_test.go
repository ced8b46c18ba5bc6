package intake

import (
	"bytes"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
)

const retryWindow = 72 * time.Hour

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rig struct {
	*catalogtest.Rig
	t       testing.TB
	sources source.Set
	cfg     Config // of the last start
}

func newRig(t testing.TB) *rig { return &rig{Rig: catalogtest.Local(t), t: t} }

func (r *rig) config() Config {
	r.cfg = Config{
		Stream: r.Stream, Names: r.Names, Catalog: r.Catalog, MaxEventBytes: catalogtest.MaxEventBytes,
		Sources: r.sources, Repeats: RepeatLimits{Window: time.Hour, Events: 1000},
		RetryWindow: retryWindow, Metrics: metrics.NewSet(), Logger: slog.New(slog.DiscardHandler),
	}
	return r.cfg
}

func (r *rig) start() *catalogtest.Task { return catalogtest.Start(r.t, New(r.config()).Run) }

// router returns one that has the config published so far.
func (r *rig) router() *router {
	catalogtest.Must(r.t, r.Catalog.Sync(catalogtest.Patient(r.t)))
	return newRouter(r.config())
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
