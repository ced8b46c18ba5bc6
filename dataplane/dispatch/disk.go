package dispatch

import (
	"context"
	"time"

	"hooklane/internal/stream"
	"hooklane/internal/task"
	"hooklane/lanes"
)

const (
	// On one machine's full disk, reading waits while the lanes hold this much, or while the retry log
	// has grown by this much in one trimDelay.
	fullDiskBytes = 16 << 20
	// trimDelay is how long the local topics take to free what has been settled, with some to spare.
	trimDelay         = 10 * time.Second
	diskCheckInterval = 200 * time.Millisecond
	roomCheckInterval = 10 * time.Millisecond
)

// diskGuard keeps the retry log from filling its disk, where a failed write would end the process.
//
// In a cluster the deliveries wait on the brokers, so a node with a full disk stops reading them. On one machine
// they wait on that same disk, and only reading them frees it, so stopping could be for good. There the node
// reads no faster than it sends, which keeps them out of the retry log.
type diskGuard struct {
	*Dispatcher

	paused bool // in a cluster

	// On one machine: the size of the retry log a moment ago.
	logBytes   uint64
	measuredAt time.Time
}

// watch pauses a cluster's member while the disk is full. Retries go on, and free space.
func (g *diskGuard) watch(ctx context.Context, member stream.Member) (stop func()) {
	if g.cfg.TopicsOnDisk {
		return func() {}
	}
	check := func(context.Context) {
		switch full := g.cfg.DiskFull(); {
		case full == g.paused:
		case full:
			g.paused = true
			member.SetPaused(g.cfg.Names.Deliveries)
		default:
			g.paused = false
			member.SetPaused()
		}
	}
	check(ctx)
	return task.Every(ctx, diskCheckInterval, check)
}

// awaitRoom returns when one machine may read on, or ctx has ended.
func (g *diskGuard) awaitRoom(ctx context.Context) {
	for g.cfg.TopicsOnDisk && g.cfg.DiskFull() && !g.hasRoom() && ctx.Err() == nil {
		time.Sleep(roomCheckInterval)
	}
}

func (g *diskGuard) hasRoom() bool {
	logBytes := g.cfg.Log.DiskBytes()
	if time.Since(g.measuredAt) >= trimDelay {
		g.logBytes, g.measuredAt = logBytes, time.Now()
	}
	s := g.loop.stats()
	held := s.QueuedBytes + s.PendingBytes + s.InFlightBytes + (s.MainSlots+s.SlowSlots)*lanes.SlotBytes
	return held < fullDiskBytes && logBytes < g.logBytes+fullDiskBytes
}
