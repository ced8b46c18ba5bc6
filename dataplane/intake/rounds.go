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
	// The readers are behind, and have no time to spare, after full fetches for so long of records that are so old.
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
	readers   []*reader
	fullSince time.Time // zero if it has caught up since the last full fetch
	lastFull  bool
	paused    atomic.Bool
	resuming  sync.WaitGroup
}

func (in *Intake) newRounds() *rounds {
	r := &rounds{Intake: in}
	for range runtime.GOMAXPROCS(0) {
		r.readers = append(r.readers, in.newReader())
	}
	return r
}

// next deals with one fetch. It does not wait for its deliveries to be written.
func (r *rounds) next(ctx, work context.Context, member stream.Member) error {
	records, err := member.Poll(ctx)
	if err != nil {
		return err
	}
	fetched := time.Now()
	if err := r.cfg.Catalog.Sync(ctx); err != nil {
		return err
	}
	bytes := 0
	for i := range records {
		bytes += records[i].Bytes()
	}
	readers := r.readers[:min(len(r.readers), 1+bytes/bytesPerReader)]
	behind := r.behindFor(fetched, records)
	if behind > 0 && behind < urgentFor {
		r.urgentUntil.Store(fetched.Add(behindAfter).UnixNano())
	}
	spare := r.spare(behind > 0, len(readers))

	var running errgroup.Group
	for i, rd := range readers[1:] {
		running.Go(func() error { return rd.read(work, records, share{i + 1, len(readers)}, spare) })
	}
	err = readers[0].read(work, records, share{0, len(readers)}, spare)
	if err := cmp.Or(running.Wait(), err); err != nil {
		return err
	}

	full := bytes >= fullFetchBytes
	for _, rd := range readers {
		full = full || rd.mostBytes >= fullPartitionBytes
	}
	// A broker ends a fetch before a large batch, so one that is not full says nothing by itself.
	if !full && !r.lastFull {
		time.Sleep(gather - time.Since(fetched))
		r.fullSince = time.Time{}
	} else if r.fullSince.IsZero() {
		r.fullSince = fetched
	}
	r.lastFull = full
	if r.backlog.overfull() {
		r.pause(ctx, member)
	}
	return nil
}

// pause stops the fetching until the backlog has memory again. Polling goes on, since partitions move only then.
func (r *rounds) pause(ctx context.Context, member stream.Member) {
	if r.paused.Swap(true) {
		return
	}
	member.Pause(true)
	r.resuming.Go(func() {
		if r.backlog.await(ctx, func() bool { return !r.backlog.overfull() }) == nil {
			member.Pause(false)
			r.paused.Store(false)
		}
	})
}

// behindFor returns zero for readers that keep up, as they may with every fetch full.
func (r *rounds) behindFor(now time.Time, fetch []stream.Record) time.Duration {
	if r.fullSince.IsZero() || now.Sub(fetch[len(fetch)-1].Time) < behindAfter {
		return 0
	}
	return max(0, now.Sub(r.fullSince)-behindAfter)
}

// spare returns what each reader may spend on tenants that are past their allowances. That is
// nothing while the readers are behind, or while deferred events are waiting for the same capacity.
func (r *rounds) spare(behind bool, readers int) budget {
	if behind || r.backlog.contended() {
		return budget{}
	}
	return budget{bytes: r.cfg.Window.Room() / int64(readers), time: sliceTime}
}
