package node

import (
	"path/filepath"
	"time"

	"hooklane/dataplane/dispatch"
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
	ReturnAfter time.Duration // as in stream.Regions
}

// openDispatcher opens the retry log, and builds the dispatcher on it.
func (n *Node) openDispatcher() (err error) {
	c := &n.cfg
	n.retries, err = openRetryLog(c)
	if err != nil {
		return err
	}
	connections := n.senders.pool.MaxConns()
	pings := max(1, min(maxPings, connections/16))
	cfg := dispatch.Config{
		Stream: c.Stream, Names: c.Names, Catalog: n.catalog, Sealer: c.Sealer, Window: c.Window,
		Egress: n.senders.http, Queues: n.senders.queues, SpareCPU: &n.spareCPU,
		Log: n.retries, DiskFull: c.Disk.Full, SpareDiskBytes: c.Disk.spareForRetries, TopicsOnDisk: c.Broker == nil,
		Region: c.Region, ReturnAfter: c.Dispatch.ReturnAfter,
		Lanes: c.Dispatch.Lanes, MaxPings: pings, MaxEventBytes: c.MaxEventBytes,
		Metrics: c.Metrics, Logger: c.Logger, Tracer: c.Tracer,
	}
	cfg.Lanes.MaxInFlight = max(2, min(cfg.Lanes.MaxInFlight, connections-pings))
	n.dispatcher = dispatch.New(cfg)
	return nil
}

func openRetryLog(c *Config) (*wal.Log, error) {
	options := wal.Options{Logger: c.Logger}
	if c.Broker == nil {
		return wal.Open(filepath.Join(c.DataDir, retryLogDir), options)
	}
	return wal.OpenMirrored(filepath.Join(c.DataDir, mirrorDir), options, wal.MirrorConfig{
		Broker: c.Broker, Topic: c.Names.Retries, KeepUnowned: c.Dispatch.KeepUnowned,
		DiskFull: c.Disk.Full, Metrics: c.Metrics,
	})
}
