package local

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/stream"
)

// A write that fails ends the process, so Produce pauses before the disk is
// full. Foreign topics bring new work and pause first: what was accepted needs
// room to finish, and only finishing frees space.
const (
	reserveBytes        = 64 << 20
	foreignReserveBytes = 256 << 20
	diskRecheck         = 250 * time.Millisecond
)

type disk struct {
	fs       vfs.FS
	dir      string
	log      *slog.Logger
	paused   *metrics.Gauge
	warnedAt atomic.Int64 // Unix minutes
}

func (d *disk) awaitRoom(ctx context.Context, closing <-chan struct{}, foreign bool) error {
	reserve := uint64(reserveBytes)
	if foreign {
		reserve = foreignReserveBytes
	}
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
			return ctx.Err()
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
