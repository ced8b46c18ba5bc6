package intake

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"hooklane/internal/stream"
)

const (
	// gather is the least time from one fetch to the next, unless more is waiting. A fetch costs
	// round trips however few records it brings, so under load it pays to let them collect.
	gather = 25 * time.Millisecond
	// A fetch with this much in all, or in one partition, has probably left more behind.
	fullFetchBytes     = 1 << 20
	fullPartitionBytes = 256 << 10
	// A full fetch of records that are behindAfter old shows a lag. The readers are
	// behind, and have no time to spare, once such fetches have kept coming for as long.
	behindAfter = 100 * time.Millisecond
	// For urgentFor after that, the workers leave the cores to the readers, so that those get past a burst
	// to the events behind it. A backlog that takes longer to read is worked off meanwhile.
	urgentFor = 5 * time.Second

	// bytesPerReader is how much of a fetch is worth another goroutine.
	bytesPerReader = 256 << 10
)

// rounds hands each fetch to the readers, who divide its partitions between them.
type rounds struct {
	*Intake
	member            stream.Member
	readers           []*reader
	lastFull          bool
	lagBegan, lagSeen time.Time
	paused            atomic.Bool
	resuming          sync.WaitGroup
}

func (in *Intake) newRounds() *rounds {
	r := &rounds{Intake: in}
	for range runtime.GOMAXPROCS(0) {
		r.readers = append(r.readers, in.newReader())
	}
	return r
}

// handle routes one fetch. It does not wait for the deliveries to be written.
func (r *rounds) handle(ctx, work context.Context, records []stream.Record) error {
	fetched := time.Now()
	if err := r.cfg.Catalog.Sync(ctx); err != nil {
		return err
	}
	bytes := 0
	for i := range records {
		bytes += records[i].Bytes()
	}
	readers := r.readers[:min(len(r.readers), 1+bytes/bytesPerReader)]
	behind := r.behindFor(fetched)
	if behind > 0 && behind < urgentFor {
		r.urgentUntil.Store(fetched.Add(behindAfter).UnixNano())
	}
	spare := r.spare(behind > 0, len(readers))

	var running errgroup.Group
	for i, rd := range readers[1:] {
		running.Go(func() error { return rd.read(work, records, share{i + 1, len(readers)}, spare) })
	}
	err := readers[0].read(work, records, share{0, len(readers)}, spare)
	if err := cmp.Or(running.Wait(), err); err != nil {
		return err
	}

	var largest part
	for _, rd := range readers {
		if rd.largest.bytes > largest.bytes {
			largest = rd.largest
		}
	}
	full := bytes >= fullFetchBytes || largest.bytes >= fullPartitionBytes
	if full && fetched.Sub(largest.newest) >= behindAfter {
		r.noteLag(fetched)
	}
	// A broker may leave a large batch for a later fetch, so one that is not full says nothing by itself.
	if !full && !r.lastFull && !r.lags(fetched) {
		time.Sleep(gather - time.Since(fetched))
	}
	r.lastFull = full
	if r.backlog.overfull() {
		r.pause(ctx)
	}
	return nil
}

// pause stops the fetching until the backlog has memory again. Polling goes on, since partitions move only then.
func (r *rounds) pause(ctx context.Context) {
	if r.paused.Swap(true) {
		return
	}
	r.member.Pause(true)
	r.resuming.Go(func() {
		if r.backlog.await(ctx, func() bool { return !r.backlog.overfull() }) == nil {
			r.member.Pause(false)
			r.paused.Store(false)
		}
	})
}

func (r *rounds) lags(now time.Time) bool { return now.Sub(r.lagSeen) < behindAfter }

func (r *rounds) noteLag(now time.Time) {
	if !r.lags(now) {
		r.lagBegan = now
	}
	r.lagSeen = now
}

// behindFor returns zero for readers that keep up, as they may with every fetch full.
func (r *rounds) behindFor(now time.Time) time.Duration {
	if !r.lags(now) {
		return 0
	}
	return max(0, r.lagSeen.Sub(r.lagBegan)-behindAfter)
}

// spare returns what each reader may spend on tenants that are past their allowances. That is
// nothing while the readers are behind, or while deferred events are waiting for the same capacity.
func (r *rounds) spare(behind bool, readers int) budget {
	if behind || r.backlog.contended() {
		return budget{}
	}
	return budget{bytes: r.cfg.Window.Room() / int64(readers), time: sliceTime}
}
