package node

import (
	"path/filepath"
	"time"

	"hooklane/dataplane/dispatch"
	"hooklane/internal/stream"
	"hooklane/lanes"
	"hooklane/wal"
)

const (
	// The two are kept apart, since a mirror erases what its topic does not hold.
	retryLogDir = "retries"
	mirrorDir   = "mirror"

	maxPings = 1024
)

// DispatchConfig says how deliveries are scheduled and kept.
type DispatchConfig struct {
	// Lanes.MaxInFlight is lowered to the connections that the node may open.
	Lanes       lanes.Config
	KeepUnowned time.Duration
}

// openDispatcher opens the retry log, and builds the dispatcher on it.
func (n *Node) openDispatcher() (err error) {
	c := &n.cfg
	connections := n.senders.maxConnections()
	pings := max(1, min(maxPings, connections/16))
	cfg := dispatch.Config{
		Stream: c.Stream, Names: c.Names, Catalog: n.catalog, Sealer: c.Sealer, Window: c.Window,
		Egress: n.senders.http, Queues: n.senders.queues,
		DiskFull: c.Disk.Full, SpareDiskBytes: c.Disk.spareForRetries,
		Lanes: c.Dispatch.Lanes, MaxPings: pings, MaxEventBytes: c.MaxEventBytes,
		Metrics: c.Metrics, Logger: c.Logger, Tracer: c.Tracer,
	}
	cfg.Lanes.MaxInFlight = max(2, min(cfg.Lanes.MaxInFlight, connections-pings))
	if broker, shared := c.Stream.(stream.Broker); shared {
		cfg.Broker, cfg.KeepUnowned = broker, c.Dispatch.KeepUnowned
		cfg.Log, cfg.Mirror, err = wal.OpenMirror(filepath.Join(c.DataDir, mirrorDir), c.Names.Retries, wal.Options{Logger: c.Logger})
	} else {
		cfg.Log, cfg.Contents, err = wal.OpenStore(filepath.Join(c.DataDir, retryLogDir), wal.Options{Logger: c.Logger})
	}
	if err != nil {
		return err
	}
	n.retries = cfg.Log
	n.dispatcher = dispatch.New(cfg)
	return nil
}
