package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// limitGarbage keeps a large heap from doubling between collections, as Go would
// let it. Most of such a heap is endpoints and connections, which stay.
func limitGarbage(ctx context.Context) error {
	if os.Getenv("GOGC") != "" {
		<-ctx.Done()
		return nil
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for tick, percent := time.Tick(250*time.Millisecond), 100; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		metrics.Read(live)
		if wanted := garbagePercent(live[0].Value.Uint64()); wanted != percent {
			percent = wanted
			debug.SetGCPercent(percent)
		}
	}
}

// garbagePercent moves in steps of ten, since a change stops the world.
func garbagePercent(liveBytes uint64) int {
	const enoughBytes, least = 160 << 20, 40
	return max(least, int(10*enoughBytes/max(liveBytes, enoughBytes))*10)
}
