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
	"hooklane/internal/headroom"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/internal/task"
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

// Config holds what a Dispatcher needs. Only Tracer may be nil.
type Config struct {
	Stream   stream.Stream
	Names    stream.Names
	Catalog  *catalog.Catalog
	Sealer   *seal.Sealer
	Egress   *egress.Client
	Queues   *queues.Sender
	Window   *window.Window
	SpareCPU *headroom.Meter

	Log            *wal.Log
	DiskFull       func() bool  // Log's disk is nearly full
	SpareDiskBytes func() int64 // how much more of that disk Log may take
	TopicsOnDisk   bool         // Stream keeps its topics on that same disk

	Region      string        // empty if the node has none
	ReturnAfter time.Duration // as in stream.Regions

	Lanes         lanes.Config
	MaxPings      int // in flight, beside Lanes.MaxInFlight
	MaxEventBytes int

	Metrics *metrics.Set
	Logger  *slog.Logger
	Tracer  *trace.Tracer
}

// Dispatcher is a member of the dispatch group. It holds what its reader, its writer and its pinger share.
type Dispatcher struct {
	cfg     *Config
	meters  *meters
	tracker *tracker
	loop    *loop

	joined     atomic.Bool
	rebalances atomic.Int64
	overLimit  atomic.Pointer[[]model.TenantLimit] // see quota.go
}

// New returns a Dispatcher that has not started, but whose metrics all exist.
func New(cfg Config) *Dispatcher {
	m := newMeters(cfg.Metrics)
	d := &Dispatcher{cfg: &cfg, meters: m, tracker: newTracker(cfg.Names.Deliveries), loop: newLoop(&cfg, m)}
	d.overLimit.Store(new([]model.TenantLimit))
	d.registerGauges()
	return d
}

// Joined reports whether the dispatcher has its share of the partitions.
func (d *Dispatcher) Joined() bool { return d.joined.Load() }

// Cancelled returns the highest revision of a cancellation that is in force in the lanes.
func (d *Dispatcher) Cancelled() int64 { return d.loop.cancelledInWriting.Load() }

// Rebalances counts the changes in the partitions that the dispatcher has.
func (d *Dispatcher) Rebalances() int64 { return d.rebalances.Load() }

// Describe fills in what the dispatcher knows of a node. It may be called at any time.
func (d *Dispatcher) Describe(s *model.NodeStatus) {
	s.Partitions = indexesOf(d.meters.lag.Owned())
	s.SendingLag, s.Waiting, s.Oldest = d.meters.lag.Records(), d.cfg.Log.Waiting(), d.cfg.Log.Oldest()
	d.loop.mu.Lock()
	defer d.loop.mu.Unlock()
	s.Lanes, s.Loads = d.loop.scheduler.Stats().Lanes, d.loop.loads(s.Partitions)
	s.InFlight, s.Worst = d.loop.scheduler.LargestBacklogs(model.WorstLanes)
}

// PartitionsAway counts the node's partitions that are at home in another region.
func (d *Dispatcher) PartitionsAway() (count int) {
	homes := model.Homes(d.cfg.Catalog.Homes())
	for _, p := range d.meters.lag.Owned() {
		if home := homes.Of(p.Index); home != "" && home != d.cfg.Region {
			count++
		}
	}
	return count
}

// Run sends until ctx ends, and then settles what is in hand without waiting for
// slow receivers. The catalog must be in sync, and Run is called once.
func (d *Dispatcher) Run(ctx context.Context) error {
	work, done := task.Linger(ctx, stopTimeout)
	defer done()
	parts, work := errgroup.WithContext(work)

	writer, pinger := &writer{Dispatcher: d}, newPinger(d)
	reader := &reader{Dispatcher: d, pinger: pinger}

	// The other parts run on until the reader has settled what it read.
	serving, stopServing := context.WithCancel(work)
	parts.Go(func() error { return d.loop.run(serving, d.cfg.Log.TakeContents()) })
	parts.Go(func() error { return d.loop.followChanges(serving) })
	parts.Go(func() error { return d.loop.senders.run(serving) })
	parts.Go(func() error { return writer.run(serving) })
	parts.Go(func() error { return pinger.run(serving) })
	defer task.Every(serving, upkeepInterval, d.upkeep())()
	parts.Go(func() error {
		defer stopServing()
		return reader.run(ctx, work)
	})
	return parts.Wait()
}

// upkeep returns the periodic work that runs beside the writer.
func (d *Dispatcher) upkeep() func(context.Context) {
	var suspect bool
	return func(ctx context.Context) {
		wasSuspect := suspect
		suspect = d.loop.stats().Suspect
		if suspect && !wasSuspect {
			d.cfg.Logger.Error("most tenants and hosts are failing together, so the fault may be in our own network; " +
				"none is disabled meanwhile")
		} else if wasSuspect && !suspect {
			d.cfg.Logger.Info("most endpoints are answering again")
		}
		d.cfg.Catalog.Cancellations().Expire(clock())
		if err := d.cfg.Log.Reclaim(ctx); err != nil && ctx.Err() == nil {
			d.cfg.Logger.Warn("could not compact the retry log", "error", err)
		}
	}
}
