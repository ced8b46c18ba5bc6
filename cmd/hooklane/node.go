package main

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/dataplane/catalog"
	"hooklane/dataplane/dispatch"
	"hooklane/dataplane/egress"
	"hooklane/dataplane/intake"
	"hooklane/dataplane/queues"
	"hooklane/dataplane/status"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/trace"
	"hooklane/internal/window"
	"hooklane/wal"
)

const (
	// Apart, since a mirror erases what its topic does not hold.
	retryLogDir = "retries"
	mirrorDir   = "mirror"

	maxPings = 1024
)

type nodeDeps struct {
	Name          string
	Stream        stream.Stream
	Names         stream.Names
	Sources       source.Set
	Repeats       intake.RepeatLimits
	Partitions    int32
	Sealer        *seal.Sealer
	Egress        *egress.Client
	Queues        *queues.Sender
	Window        *window.Window
	Disk          *disk
	Memory        memoryBudget
	Collector     *collector
	DataDir       string
	MaxEventBytes int
	Metrics       *metrics.Set
	Logger        *slog.Logger
	Tracer        *trace.Tracer
}

// node is the data plane of one process.
type node struct {
	catalog    *catalog.Catalog
	intake     *intake.Intake
	dispatcher *dispatch.Dispatcher
	reporter   *status.Reporter
	tracer     *trace.Tracer
	retries    *wal.Log
	disk       *disk
	synced     atomic.Bool
	collector  *collector
}

func openNode(f nodeFlags, d nodeDeps) (*node, error) {
	n := &node{tracer: d.Tracer, disk: d.Disk, collector: d.Collector}
	d.Metrics.NewGauge("hooklane_disk_full", asGauge(n.disk.Full))
	n.catalog = catalog.New(catalog.Config{
		Stream: d.Stream, Topic: d.Names.Config, MasterKeys: d.Sealer.Fingerprints(), Partitions: d.Partitions,
		Publish: func(list model.EgressIPs) bool { return publish(d, list) },
	})
	d.Metrics.NewGauge("hooklane_egress_stranded", asGauge(n.catalog.Stranded))
	d.Metrics.NewGauge("hooklane_sending_paused", asGauge(n.catalog.Paused))
	n.intake = intake.New(intake.Config{
		Stream: d.Stream, Names: d.Names, Catalog: n.catalog, Sources: d.Sources, Repeats: d.Repeats, MaxEventBytes: d.MaxEventBytes,
		Window: d.Window, MemoryBytes: d.Memory.deferred(), SpareDiskBytes: n.disk.spareForEvents,
		RetryWindow: time.Duration(f.RetryWindow), Metrics: d.Metrics, Logger: d.Logger, Tracer: d.Tracer,
	})
	pings := max(1, min(maxPings, d.Egress.MaxConns()/16))
	cfg := dispatch.Config{
		Stream: d.Stream, Names: d.Names, Catalog: n.catalog, Sealer: d.Sealer, Egress: d.Egress, Queues: d.Queues, DiskFull: n.disk.Full,
		SpareDiskBytes: n.disk.spareForRetries, Window: d.Window, Lanes: f.lanes(d.Egress.MaxConns()-pings, d.Memory), MaxPings: pings,
		MaxEventBytes: d.MaxEventBytes, Metrics: d.Metrics, Logger: d.Logger, Tracer: d.Tracer,
	}
	var err error
	if broker, shared := d.Stream.(stream.Broker); shared {
		cfg.Broker, cfg.KeepUnowned = broker, time.Duration(f.KeepUnowned)
		cfg.Log, cfg.Mirror, err = wal.OpenMirrored(filepath.Join(d.DataDir, mirrorDir), d.Names.Retries, wal.Options{Logger: d.Logger})
	} else {
		cfg.Log, cfg.Contents, err = wal.Open(filepath.Join(d.DataDir, retryLogDir), wal.Options{Logger: d.Logger})
	}
	if err != nil {
		return nil, err
	}
	n.retries, n.dispatcher, n.reporter = cfg.Log, dispatch.New(cfg), n.newReporter(d)
	d.Metrics.NewGauge("hooklane_tenants_over_limit", func() float64 { return float64(len(n.overLimit())) })
	return n, nil
}

func asGauge(set func() bool) func() float64 {
	return func() float64 {
		if set() {
			return 1
		}
		return 0
	}
}

var errStranded = errors.New("this node has no address that /v1/egress_ips lists as active or retiring, " +
	"so it sends nothing and keeps its work: change the list, or --egress-ip")

func publish(d nodeDeps, list model.EgressIPs) (canSend bool) {
	if canSend = d.Egress.Publish(list); canSend {
		d.Logger.Info("applied the egress list", "sending", list.Sending())
	} else {
		d.Logger.Error(errStranded.Error(), "sending", list.Sending())
	}
	return canSend
}

// Run works until ctx ends, and then settles what is in hand.
func (n *node) Run(ctx context.Context) error {
	n.collector.loading.Store(true)
	err := runInLayers(ctx, []task{n.catalog.Run, n.disk.Run, n.reporter.Run, n.tracer.Run}, []task{n.onceSynced(n.dispatcher.Run), n.onceSynced(n.intake.Run)})
	if err == nil {
		n.reporter.Leave(ctx)
	}
	return err
}

func (n *node) onceSynced(run task) task {
	return func(ctx context.Context) error {
		if err := n.catalog.Sync(ctx); err != nil {
			return err
		}
		n.collector.loading.Store(false)
		n.synced.Store(true)
		return run(ctx)
	}
}

// Ready says why the node takes no work.
func (n *node) Ready() error {
	switch {
	case n.disk.Full():
		return errors.New("the data dir's disk has less than --min-free-disk free")
	case !n.synced.Load():
		return errors.New("reading the config topic; if it is new, an api process must fill it first")
	case n.catalog.Stranded():
		return errStranded
	case !n.intake.Joined() || !n.dispatcher.Joined():
		return errors.New("joining the consumer groups")
	}
	return nil
}

func (n *node) Close() error { return n.retries.Close() }
