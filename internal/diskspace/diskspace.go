// Package diskspace says when a disk is too full to take more work.
package diskspace

import (
	"context"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const lookEvery = 100 * time.Millisecond

// Watch follows the free space of one directory's disk.
type Watch struct {
	FS           vfs.FS
	Dir          string
	MinFreeBytes uint64
	Logger       *slog.Logger

	full atomic.Bool
	free atomic.Int64
}

// Full reports whether less than MinFreeBytes were free at the last look.
func (w *Watch) Full() bool { return w.full.Load() }

// SpareBytes returns what was free beyond MinFreeBytes at the last look. It may be below zero.
func (w *Watch) SpareBytes() int64 { return w.free.Load() - int64(w.MinFreeBytes) }

// Look measures the free space now. Once full, the disk needs a tenth more than
// the least to count as free again, so that work does not stop and start with
// every file. A disk that cannot be measured keeps its last state, or counts as endless.
func (w *Watch) Look() {
	usage, err := w.FS.GetDiskUsage(w.Dir)
	if err != nil {
		w.free.CompareAndSwap(0, math.MaxInt64>>8)
		return
	}
	w.free.Store(int64(usage.AvailBytes))
	switch {
	case usage.AvailBytes < w.MinFreeBytes && !w.full.Swap(true):
		w.Logger.Error("the disk is nearly full, so no new work is taken", "dir", w.Dir, "free_bytes", usage.AvailBytes)
	case usage.AvailBytes >= w.MinFreeBytes+w.MinFreeBytes/10 && w.full.Swap(false):
		w.Logger.Info("the disk has room again", "dir", w.Dir, "free_bytes", usage.AvailBytes)
	}
}

// Run looks again and again until ctx ends.
func (w *Watch) Run(ctx context.Context) error {
	for tick := time.Tick(lookEvery); ; {
		select {
		case <-tick:
			w.Look()
		case <-ctx.Done():
			return nil
		}
	}
}
