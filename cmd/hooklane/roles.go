package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/dataplane/node"
	"hooklane/internal/schema"
	"hooklane/internal/seal"
	"hooklane/internal/shared"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/local"
	"hooklane/internal/task"
	"hooklane/internal/window"
)

// readyTimeout is how long /ready waits to hear from the brokers.
const readyTimeout = 2 * time.Second

// roles holds the parts that a process runs.
type roles struct {
	*process

	adminKey       string
	sealer         *seal.Sealer
	stream         stream.Stream
	broker         stream.Broker // the same as stream, or nil on one machine
	names          stream.Names
	partitions     int32              // of the deliveries topic, at the start
	registry       *registry.Registry // nil in a process that is only a node
	history        *history.History   // likewise, and with --history none
	sharedSettings *shared.Store      // nil without brokers
	schemas        *schema.Registry   // likewise
	own            *shared.Nodes      // as this process's flags have it
	window         *window.Window     // nil in a process that writes no deliveries
	disk           *node.Disk         // nil without the node's role
	node           *node.Node         // nil without its role

	workers []task.Func
	servers []task.Func
	closers []func() error
}

// open builds the parts. Call close even if it fails.
func (r *roles) open(ctx context.Context) (err error) {
	if r.sealer, err = loadSealer(ctx, r.flags.MasterKey, &r.flags.Wrap, r.dir, r.log); err != nil {
		return err
	}
	if err := checkTopics(r.dir, r.flags.Stream); err != nil {
		return err
	}
	if err := r.openStream(ctx); err != nil {
		return err
	}
	r.openWindow()
	if err := r.openShared(ctx); err != nil {
		return err
	}
	if r.flags.runs(roleAPI) || r.flags.runs(roleRecorder) {
		if err := r.openRegistry(ctx); err != nil {
			return err
		}
		if err := r.openHistory(ctx); err != nil {
			return err
		}
	}
	if r.flags.runs(roleRecorder) {
		if err := r.openRecorder(); err != nil {
			return err
		}
	}
	if r.flags.runs(roleAPI) {
		if err := r.checkAPISettings(); err != nil {
			return err
		}
		if err := r.openAPI(ctx); err != nil {
			return err
		}
	}
	if r.flags.runs(roleNode) {
		if err := r.openNode(); err != nil {
			return err
		}
	}
	// Last, so that a start that fails changes nothing for other processes, and ties the data dir to nothing.
	if err := r.declare(ctx); err != nil {
		return err
	}
	return noteTopics(r.dir, r.flags.Stream)
}

func (r *roles) openStream(ctx context.Context) (err error) {
	f := r.flags.Stream
	r.names = stream.NamesFor(f.TopicPrefix)
	topics := r.names.Topics(f.Partitions, int(r.flags.MaxEventBytes))
	if len(f.Brokers) == 0 {
		dead := slices.IndexFunc(topics, func(t stream.Topic) bool { return t.Name == r.names.Dead })
		topics[dead].RetentionBytes = int64(f.MaxDeadBytes)
		reserves := node.DiskReserves(uint64(r.flags.Node.MinFreeDisk), r.names)
		r.stream, err = local.Open(r.dir.Path(streamDir), local.Options{Reserves: reserves, Metrics: r.metrics, Logger: r.log})
	} else {
		r.broker, topics, err = r.openBrokers(ctx)
		r.stream = r.broker
	}
	if err != nil {
		return err
	}
	r.closers = append(r.closers, r.stream.Close)
	if r.broker == nil {
		r.partitions = f.Partitions
		return r.stream.Ensure(ctx, topics...)
	}
	// deliveries may have grown, and retries must have as many partitions even if it is made anew.
	retries := func() stream.Topic { return r.names.RetriesTopic(r.partitions, int(r.flags.MaxEventBytes)) }
	if err := r.stream.Ensure(ctx, topics...); err != nil {
		r.partitions = f.Partitions
		return errors.Join(err, r.stream.Ensure(ctx, retries())) // so that the operator sees all faults at once
	}
	ends, err := r.stream.Ends(ctx, r.names.Deliveries)
	if err != nil {
		return err
	}
	r.partitions = int32(len(ends))
	return r.stream.Ensure(ctx, retries())
}

// openWindow makes the one window that intake and replays share.
func (r *roles) openWindow() {
	if !r.flags.runs(roleNode) && !r.flags.runs(roleAPI) {
		return
	}
	cfg := window.Config{
		Stream: r.stream, Replies: r.names.Replies, Metrics: r.metrics, Logger: r.log,
	}
	if r.flags.runs(roleNode) {
		r.disk = node.NewDisk(r.dir.Path(""), uint64(r.flags.Node.MinFreeDisk), r.stream, r.names, r.log)
		cfg.DiskHasRoom = r.disk.HasRoomForFloods
	}
	r.window = window.New(cfg)
	if r.broker != nil {
		r.workers = append(r.workers, r.window.Run)
	}
}

func (r *roles) openNode() (err error) {
	f := r.flags
	name := f.Monitoring.NodeName
	if name == "" {
		if name, err = node.DefaultName(r.dir.Path("")); err != nil {
			return err
		}
	}
	egress, err := f.Egress.config(r.descriptors, r.metrics, r.log)
	if err != nil {
		return err
	}
	r.node, err = node.Open(node.Config{
		Name: name, Release: version(), Region: string(f.Stream.Region), DataDir: r.dir.Path(""),
		Stream: r.stream, Broker: r.broker, Names: r.names,
		MaxEventBytes: int(f.MaxEventBytes), Sealer: r.sealer, Window: r.window, Disk: r.disk,
		Intake: r.intakeConfig(), Dispatch: f.Node.dispatchConfig(r.memory), Egress: egress,
		Loading: &r.collector.loading,
		Metrics: r.metrics, Logger: r.log, Tracer: f.Monitoring.tracer(name, r.metrics, r.log),
	})
	if err != nil {
		return err
	}
	r.closers = append(r.closers, r.node.Close)
	r.workers = append(r.workers, r.node.Run)
	return nil
}

// check says why the process cannot do its work now.
func (r *roles) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if _, err := r.stream.Ends(ctx, r.names.Config); err != nil {
		return fmt.Errorf("the topics cannot be reached: %w", err)
	}
	if brokers, ok := r.stream.(*kafka.Stream); ok {
		if err := brokers.Writable(ctx, r.names.Replies); err != nil {
			return err
		}
	}
	if r.registry != nil {
		if err := r.registry.Ready(ctx); err != nil {
			return err
		}
	}
	if r.node != nil {
		return r.node.Ready()
	}
	return nil
}

func (r *roles) close() (err error) {
	for _, closePart := range slices.Backward(r.closers) {
		err = errors.Join(err, closePart())
	}
	return err
}
