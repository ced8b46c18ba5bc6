package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"hooklane/internal/stream"
)

// paceCollector keeps large bodies from doubling the heap, until stop is called. Go lets the heap grow by as much
// as is in use, to pay for each collection. But only memory with pointers costs a collection anything.
func paceCollector(ctx context.Context) (stop func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	current := 100
	return stream.Every(ctx, 100*time.Millisecond, func(context.Context) {
		metrics.Read(samples)
		if percent := heapGrowthPercent(samples[0].Value.Uint64(), samples[1].Value.Uint64()); percent != current {
			current = percent
			debug.SetGCPercent(percent)
		}
	})
}

// heapGrowthPercent moves in steps, since each change stops all goroutines for a moment.
func heapGrowthPercent(liveBytes, scannedBytes uint64) int {
	const leastGrowthBytes, step = 128 << 20, 20
	percent := int(100 * (leastGrowthBytes + 2*scannedBytes) / max(1, liveBytes))
	return min(max(step, percent/step*step), 100)
}
