package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"hooklane/internal/task"
)

// collector sets how much the heap may grow between collections, unless GOGC does.
type collector struct {
	// loading is set while a node loads its endpoints, when nearly all that is live stays.
	// Under traffic, collecting that often would cost a node with many endpoints a tenth of its CPU.
	loading atomic.Bool
}

// pace works until stop is called.
func (c *collector) pace(ctx context.Context) (stop func()) {
	const loadingPercent = 40
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	current := 100
	return task.Every(ctx, 100*time.Millisecond, func(context.Context) {
		metrics.Read(samples)
		percent := heapGrowthPercent(samples[0].Value.Uint64(), samples[1].Value.Uint64())
		if c.loading.Load() {
			percent = min(percent, loadingPercent)
		}
		if percent != current {
			current = percent
			debug.SetGCPercent(percent)
		}
	})
}

// heapGrowthPercent keeps large bodies from doubling the heap. Go lets the heap grow by as much as is in use,
// to pay for each collection, but only memory with pointers costs a collection anything.
// The result moves in steps, since each change stops all goroutines for a moment.
func heapGrowthPercent(liveBytes, scannedBytes uint64) int {
	const leastGrowthBytes, step = 128 << 20, 10
	percent := int(100 * (leastGrowthBytes + scannedBytes/2) / max(1, liveBytes))
	return min(max(step, percent/step*step), 100)
}
