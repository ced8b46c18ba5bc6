package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/headroom"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/window"
	"hooklane/lanes"
	"hooklane/wal"
)

const (
	secret = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	soon   = model.Duration(20 * time.Millisecond)
	never  = time.Hour // as far as a test can tell
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/cloudwego/netpoll.(*defaultPoll).Wait"))
}

type rig struct {
	*catalogtest.Rig
	t         *testing.T
	lanes     lanes.Config
	revisions map[string]int64
	broker    stream.Broker // for the mirror, in place of the real one
	diskFull  atomic.Bool
	spareDisk atomic.Int64
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigOn(t, catalogtest.Local(t))
}

func rigOn(t *testing.T, base *catalogtest.Rig) *rig {
	return &rig{Rig: base, t: t, revisions: map[string]int64{}, lanes: lanes.Config{
		MaxInFlight: 300, InFlightBytes: 8 << 20, SlowShare: 0.33, Reserve: 0.2, SlowAfter: never,
		MaxConcurrency: 8, StartConcurrency: 4, DialRate: 300, CapGrowth: 0.05, PushBackShare: 0.1,
		LaneQueue: 100, QueueBytes: 1 << 20, ParkAfter: never,
		Schedule: []model.Duration{soon, soon}, MaxRetryAfter: never,
		HealthWindow: never, FailingAfter: never, ProbeInterval: never, ProbeStretchAfter: never, MaxProbeInterval: never,
		RecoverStep: never, DisableAfter: never,
	}}
}

func (r *rig) window() *window.Window {
	return window.New(window.Config{Metrics: metrics.NewSet()})
}

// node is a dispatcher with a catalog, an egress client and a retry log of its own.
type node struct {
	*catalogtest.Task
	*Dispatcher
}

func (r *rig) start() node { return r.startOn(vfs.NewMem()) }

func (r *rig) startOn(disk vfs.FS) node {
	t := r.t
	client, closeClient := newClient(t)
	var err error
	cfg := Config{
		SpareCPU: new(headroom.Meter),
		Stream:   r.Stream, Names: r.Names, Catalog: r.Follow(), Sealer: r.Sealer, Egress: client, DiskFull: r.diskFull.Load,
		SpareDiskBytes: r.spareDisk.Load, Window: r.window(),
		Lanes: r.lanes, MaxPings: 5, MaxEventBytes: catalogtest.MaxEventBytes,
		Metrics: metrics.NewSet(), Logger: slog.New(slog.DiscardHandler),
	}
	if broker := r.Broker; broker != nil {
		catalogtest.Must(t, broker.Ensure(t.Context(), r.Names.RetriesTopic(catalogtest.Partitions, catalogtest.MaxEventBytes)))
		cfg.Log, err = wal.OpenMirrored("retries", wal.Options{FS: disk}, wal.MirrorConfig{
			Broker: cmp.Or(r.broker, broker), Topic: r.Names.Retries, KeepUnowned: 200 * time.Millisecond,
			DiskFull: r.diskFull.Load, Metrics: cfg.Metrics,
		})
	} else {
		cfg.TopicsOnDisk = true
		cfg.Log, err = wal.Open("retries", wal.Options{FS: disk})
	}
	catalogtest.Must(t, err)
	d := New(cfg)
	return node{Dispatcher: d, Task: catalogtest.Start(t, func(ctx context.Context) error {
		defer cfg.Log.Close()
		defer closeClient()
		return d.Run(ctx)
	})}
}

func (n node) counted(name string) uint64 { return n.cfg.Metrics.GetOrCreateCounter(name).Get() }

func (r *rig) seal(id, url string) []byte {
	sealed, err := r.Sealer.SealTarget(id, model.Target{URL: url, Signing: model.Signing{Secret: secret}})
	catalogtest.Must(r.t, err)
	return sealed
}

// point enables an endpoint at a URL. With no waits it has the node's schedule.
func (r *rig) point(id, url string, waits ...model.Duration) {
	r.revisions[id] = r.PutEndpoint(id, model.Endpoint{
		Tenant: "m", Status: model.StatusEnabled, Target: r.seal(id, url), Renewed: r.revisions[id] + 1,
		Policy: model.Policy{Schedule: waits, Timeout: model.Duration(never)},
	})
}

func bodyOf(eventID string) string { return `{"of":"` + eventID + `","p":1.10}` }

func (r *rig) delivery(endpoint, eventID string) *model.Delivery {
	now := clock()
	return &model.Delivery{
		Origin: model.OriginEvent, Revision: r.revisions[endpoint], EventTime: now - 5, Made: now, Deadline: now.Add(10 * never),
		Endpoint: endpoint, Tenant: "m", EventID: eventID, EventType: "order.paid", Body: []byte(bodyOf(eventID)),
	}
}

func (r *rig) record(d *model.Delivery) stream.Record {
	return stream.Record{Topic: r.Names.Deliveries, Key: []byte(d.Endpoint), Value: d.Append(nil)}
}

func (r *rig) deliver(endpoint string, eventIDs ...string) {
	var records []stream.Record
	for _, id := range eventIDs {
		records = append(records, r.record(r.delivery(endpoint, id)))
	}
	r.Produce(records...)
}

// outcomes waits for n outcomes of a kind, and returns all that there are.
func (r *rig) outcomes(kind model.OutcomeKind, n int) (found []model.Outcome) {
	r.t.Helper()
	catalogtest.Eventually(r.t, fmt.Sprintf("there are %d %s outcomes", n, kind), func() bool {
		found = nil
		for _, record := range r.All(r.Names.Outcomes) {
			o, err := model.DecodeOutcome(record.Value)
			if err != nil || string(record.Key) != o.Endpoint {
				r.t.Fatalf("%s under the key %q: %v", record.Value, record.Key, err)
			}
			if o.Kind == kind {
				found = append(found, o)
			}
		}
		return len(found) >= n
	})
	return found
}

// story tells attempts in one line, to compare.
func story(attempts []model.Outcome) string {
	var parts []string
	for _, o := range attempts {
		result := cmp.Or(string(o.Result.Fault), strconv.Itoa(o.Result.StatusCode))
		parts = append(parts, fmt.Sprintf("%d %s %s %s", o.Attempts, o.Trigger, result, o.Status))
	}
	return strings.Join(parts, ", ")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
