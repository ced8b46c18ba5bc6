package dispatch

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/sync/errgroup"

	"hooklane/dataplane/catalog"
	"hooklane/dataplane/egress"
	"hooklane/dataplane/queues"
	"hooklane/internal/backlog"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/internal/trace"
	"hooklane/internal/window"
	"hooklane/lanes"
	"hooklane/wal"
)

const (
	// stopTimeout is how long settling may take on a stop. What is not settled by
	// then is not committed either, so the next start reads it again.
	stopTimeout    = 10 * time.Second
	upkeepInterval = 2 * time.Second
)

// Config holds what a Dispatcher needs. It runs on one machine or in a
// cluster, and all the other fields must be set.
type Config struct {
	Stream         stream.Stream
	Names          stream.Names
	Catalog        *catalog.Catalog
	Sealer         *seal.Sealer
	Egress         *egress.Client
	Queues         *queues.Sender
	Log            *wal.Store
	DiskFull       func() bool  // Log's disk is nearly so
	SpareDiskBytes func() int64 // how much more Log may take of it
	Window         *window.Window
	Lanes          lanes.Config
	MaxPings       int // in flight, beside Lanes.MaxInFlight
	MaxEventBytes  int
	Metrics        *metrics.Set
	Logger         *slog.Logger
	Tracer         *trace.Tracer // nil is off

	// On one machine: what Log holds.
	Contents backlog.Contents

	// In a cluster.
	Broker      stream.Broker // the same as Stream
	Mirror      *wal.Mirror   // of Log
	KeepUnowned time.Duration // how long Log keeps a partition that has moved away
}

// Dispatcher is a member of the dispatch group.
type Dispatcher struct {
	cfg    Config
	meters *meters
	quota  quota
	joined atomic.Bool
	loop   atomic.Pointer[loop] // nil before Run
}

// New returns a Dispatcher that has not started, but whose metrics all exist.
func New(cfg Config) *Dispatcher {
	d := &Dispatcher{cfg: cfg, meters: newMeters(cfg.Metrics)}
	d.quota.cfg = &d.cfg
	d.registerGauges()
	return d
}

// Joined reports whether the dispatcher has its share of the partitions.
func (d *Dispatcher) Joined() bool { return d.joined.Load() }

// Run sends until ctx ends, and then settles what is in hand without waiting for
// slow receivers. The catalog must be in sync, and Run is called once.
func (d *Dispatcher) Run(ctx context.Context) error {
	cfg := &d.cfg
	work, done := stream.Linger(ctx, stopTimeout)
	defer done()
	parts, work := errgroup.WithContext(work)

	tracker := newTracker(cfg.Names.Deliveries)
	loop := newLoop(cfg, d.meters)
	cfg.Contents = backlog.Contents{}
	writer := newWriter(cfg, d.meters, tracker, &d.quota, loop)
	pinger := newPinger(cfg, d.meters, loop.succeeded)
	reader := &reader{
		cfg: cfg, meters: d.meters, tracker: tracker, loop: loop, writer: writer, pinger: pinger,
		bodies: newBodyCache(), joined: &d.joined,
	}
	d.loop.Store(loop)

	// The others serve the reader until it has settled.
	serving, dismiss := context.WithCancel(work)
	parts.Go(func() error { return loop.run(serving) })
	parts.Go(func() error { return writer.run(serving) })
	parts.Go(func() error { return pinger.run(serving) })
	defer stream.Every(serving, upkeepInterval, upkeep(cfg, loop))()
	parts.Go(func() error {
		defer dismiss()
		return reader.run(ctx, work)
	})
	return parts.Wait()
}

func upkeep(cfg *Config, loop *loop) func(context.Context) {
	var suspect bool
	return func(ctx context.Context) {
		switch now := loop.stats().Suspect; {
		case now && !suspect:
			cfg.Logger.Error("most tenants and hosts are failing together, so the fault may be in our own network; none is disabled meanwhile")
			suspect = true
		case suspect && !now:
			cfg.Logger.Info("most endpoints are answering again")
			suspect = false
		}
		if err := cfg.Log.Reclaim(ctx); err != nil && ctx.Err() == nil {
			cfg.Logger.Warn("could not compact the retry log", "error", err)
		}
	}
}
