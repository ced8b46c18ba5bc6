package local

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/stream"
)

const (
	// A write that fails ends the process, so every Produce pauses before the disk is full.
	minFreeBytes = 48 << 20
	// A write this small, such as a ping, may use the reserve of a topic that is not External.
	// The owner of a dead endpoint needs a ping to repair it, and so to free the space that its backlog takes.
	smallWriteBytes = 16 << 10
	diskRecheck     = 250 * time.Millisecond
)

type disk struct {
	fs       vfs.FS
	dir      string
	reserves map[string]uint64
	log      *slog.Logger
	paused   *metrics.Gauge
	warnedAt atomic.Int64 // Unix minutes
}

// reserveFor returns the space that must be free for a write.
func (d *disk) reserveFor(req *appendRequest) uint64 {
	reserve := uint64(minFreeBytes)
	for _, t := range req.topics {
		if req.external || req.bytes > smallWriteBytes {
			reserve = max(reserve, d.reserves[t.name])
		}
	}
	return reserve
}

func (d *disk) awaitRoom(ctx context.Context, closing <-chan struct{}, req *appendRequest) error {
	reserve := d.reserveFor(req)
	if d.hasFree(reserve) {
		return nil
	}
	if minute := time.Now().Unix() / 60; d.warnedAt.Swap(minute) != minute {
		d.log.Error("the disk is nearly full; writes wait for space", "dir", d.dir, "needed_free_bytes", reserve)
	}
	d.paused.Inc()
	defer d.paused.Dec()
	for !d.hasFree(reserve) {
		select {
		case <-time.After(diskRecheck):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", stream.ErrDiskFull, ctx.Err())
		case <-closing:
			return stream.ErrClosed
		}
	}
	return nil
}

// hasFree trusts a file system that cannot tell.
func (d *disk) hasFree(bytes uint64) bool {
	usage, err := d.fs.GetDiskUsage(d.dir)
	return err != nil || usage.AvailBytes >= bytes
}
