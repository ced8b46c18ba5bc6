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

// growth is how much the heap may grow by, besides what pays for scanning it.
type growth struct {
	bytes       uint64
	mostPercent int
}

// usualGrowth leaves a node's memory for its connections and its endpoints.
var usualGrowth = growth{128 << 20, 100}

// recorderGrowth is for a process that sends nothing. It has no other use for its memory, and
// a recorder that is behind holds so many rows that the usual growth costs it a fifth of its CPU.
func recorderGrowth(memory memoryBudget) growth { return growth{uint64(memory.limit / 3), 200} }

// pace works until stop is called.
func (c *collector) pace(ctx context.Context, by growth) (stop func()) {
	const loadingPercent = 40
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	current := 100
	return task.Every(ctx, 100*time.Millisecond, func(context.Context) {
		metrics.Read(samples)
		percent := by.percent(samples[0].Value.Uint64(), samples[1].Value.Uint64())
		if c.loading.Load() {
			percent = min(percent, loadingPercent)
		}
		if percent != current {
			current = percent
			debug.SetGCPercent(percent)
		}
	})
}

// percent keeps large bodies from doubling the heap. Go lets the heap grow by as much as is in use,
// to pay for each collection, but only memory with pointers costs a collection anything.
// The result moves in steps, since each change stops all goroutines for a moment.
func (g growth) percent(liveBytes, scannedBytes uint64) int {
	const step = 10
	percent := int(100 * (g.bytes + scannedBytes/2) / max(1, liveBytes))
	return min(max(step, percent/step*step), g.mostPercent)
}
