// Package node assembles the data plane of one process, runs it, and reports its status.
//
// An event passes through the parts in this order:
//
//	events topic -> intake -> deliveries topic -> dispatch -> egress or queues -> the receiver
//
// The catalog gives all of them the endpoints' settings. It starts first, and the others wait
// until it has read the config topic to its end, so that no event is routed with old settings.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/dataplane/catalog"
	"hooklane/dataplane/dispatch"
	"hooklane/dataplane/intake"
	"hooklane/internal/headroom"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/internal/task"
	"hooklane/internal/trace"
	"hooklane/internal/window"
	"hooklane/wal"
)

// Config holds what a node's parts share, and the settings of each.
type Config struct {
	Name    string // tells this node from the others in the cluster's status
	Release string // the version of the binary
	Region  string // empty if it has none
	DataDir string

	Stream        stream.Stream
	Broker        stream.Broker // the same as Stream, or nil on one machine
	Names         stream.Names
	MaxEventBytes int
	Sealer        *seal.Sealer
	Window        *window.Window
	Disk          *Disk

	Intake   IntakeConfig
	Dispatch DispatchConfig
	Egress   EgressConfig

	// Loading is set while the node first reads its endpoints, for whoever paces the garbage collector.
	Loading *atomic.Bool

	Metrics *metrics.Set
	Logger  *slog.Logger
	Tracer  *trace.Tracer
}

// Node is the data plane of one process.
type Node struct {
	cfg Config

	spareCPU   headroom.Meter
	senders    senders
	catalog    *catalog.Catalog
	intake     *intake.Intake
	retries    *wal.Log
	dispatcher *dispatch.Dispatcher
	reporter   *reporter

	synced atomic.Bool // the catalog has read the config topic to its end once
}

// Open builds a node and opens its retry log. It reads and sends nothing until Run.
func Open(cfg Config) (*Node, error) {
	n := &Node{cfg: cfg}
	if err := n.openSenders(); err != nil {
		return nil, err
	}
	n.openIntake()
	if err := n.openDispatcher(); err != nil {
		n.senders.close()
		return nil, err
	}
	n.openReporter()
	cfg.Metrics.NewGauge("hooklane_spare_cpu_ratio", n.spareCPU.Share)
	return n, nil
}

// Run works until ctx ends, and then settles what is in hand.
func (n *Node) Run(ctx context.Context) error {
	n.cfg.Loading.Store(true)
	support := []task.Func{n.catalog.Run, n.cfg.Disk.Run, n.reporter.Run, n.spareCPU.Run, n.cfg.Tracer.Run}
	work := []task.Func{n.onceSynced("dispatch", n.dispatcher.Run), n.onceSynced("intake", n.intake.Run)}
	if err := task.RunInLayers(ctx, support, work); err != nil {
		return err
	}
	n.reporter.Leave(ctx)
	return nil
}

func (n *Node) onceSynced(name string, run task.Func) task.Func {
	return func(ctx context.Context) (err error) {
		if err := n.catalog.Sync(ctx); err != nil {
			return err
		}
		if err := n.checkPartitions(ctx); err != nil {
			return err
		}
		n.cfg.Loading.Store(false)
		n.synced.Store(true)
		task.Named(ctx, name, 0, func(ctx context.Context) { err = run(ctx) })
		return err
	}
}

// checkPartitions finds a deliveries topic that was made anew with too few partitions.
func (n *Node) checkPartitions(ctx context.Context) error {
	wanted := n.catalog.Partitions()
	ends, err := n.cfg.Stream.Ends(ctx, n.cfg.Names.Deliveries)
	if err == nil && len(ends) < wanted {
		return fmt.Errorf("the cluster has %d partitions, but topic %s has only %d", wanted, n.cfg.Names.Deliveries, len(ends))
	}
	return err
}

// Ready says why the node takes no work.
func (n *Node) Ready() error {
	switch {
	case n.cfg.Disk.Full():
		return errors.New("the data dir's disk has less than --min-free-disk free")
	case !n.synced.Load():
		return errors.New("reading the config topic; if it is new, an api process must fill it first")
	case n.catalog.LacksEgressAddress():
		return errNoEgressAddress
	case !n.intake.Joined() || !n.dispatcher.Joined():
		return errors.New("joining the consumer groups")
	}
	return nil
}

// Close releases the catalog, the retry log and the connections. Call it after Run has returned.
func (n *Node) Close() error {
	n.senders.close()
	return errors.Join(n.catalog.Close(), n.retries.Close())
}
