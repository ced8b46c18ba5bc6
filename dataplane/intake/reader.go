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
	// A fetch with this much in all, or in one partition, counts as full: more records are probably waiting.
	fullFetchBytes     = 1 << 20
	fullPartitionBytes = 256 << 10
	// A full fetch of records that are behindAfter old shows a lag. The readers are behind, and have no time to spare,
	// once such fetches have kept coming for behindAfter.
	behindAfter = 100 * time.Millisecond
	// For the first urgentFor of being behind, the workers leave the cores to the readers, so that the readers get
	// past a burst to the events after it. A backlog that takes longer to read is worked off meanwhile.
	urgentFor = 5 * time.Second

	// bytesPerReader is how much of a fetch is worth another goroutine.
	bytesPerReader = 256 << 10
)

// fetchHandler hands each fetch to the readers, which divide its partitions between them.
type fetchHandler struct {
	*Intake
	member            stream.Member
	readers           []*reader
	gatherer          gatherer
	lastFull          bool
	lagBegan, lagSeen time.Time
	paused            atomic.Bool
	resuming          sync.WaitGroup
}

func (in *Intake) newFetchHandler() *fetchHandler {
	r := &fetchHandler{Intake: in}
	for range runtime.GOMAXPROCS(0) {
		r.readers = append(r.readers, &reader{
			router: in.routerState.newRouter(in.writer), backlog: in.backlog, fetches: map[stream.Partition]*partitionFetch{},
		})
	}
	return r
}

// handle routes one fetch. It does not wait for the deliveries to be written.
func (r *fetchHandler) handle(ctx, work context.Context, records []stream.Record) error {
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
		running.Go(func() error { return rd.read(work, records, readerShare{i + 1, len(readers)}, spare) })
	}
	err := readers[0].read(work, records, readerShare{0, len(readers)}, spare)
	if err := cmp.Or(running.Wait(), err); err != nil {
		return err
	}

	largest := new(partitionFetch)
	for _, rd := range readers {
		for _, p := range rd.fetches {
			if p.bytes > largest.bytes {
				largest = p
			}
		}
		clear(rd.fetches)
	}
	full := bytes >= fullFetchBytes || largest.bytes >= fullPartitionBytes
	if full && fetched.Sub(largest.newest) >= behindAfter {
		if !r.lags(fetched) {
			r.lagBegan = fetched
		}
		r.lagSeen = fetched
	}
	interval := r.gatherer.after(fetched, len(records))
	// A broker may leave a large batch for a later fetch, so a single fetch that is not full proves nothing.
	if !full && !r.lastFull && !r.lags(fetched) {
		time.Sleep(interval - time.Since(fetched))
	}
	r.lastFull = full
	if r.backlog.overfull() {
		r.pause(ctx)
	}
	return nil
}

// pause stops the fetching until the backlog has memory again. Polling goes on, since partitions move only then.
func (r *fetchHandler) pause(ctx context.Context) {
	if r.paused.Swap(true) {
		return
	}
	r.member.SetPaused(r.cfg.topics()...)
	r.resuming.Go(func() {
		if r.backlog.await(ctx, func() bool { return !r.backlog.overfull() }) == nil {
			r.member.SetPaused()
			r.paused.Store(false)
		}
	})
}

func (r *fetchHandler) lags(now time.Time) bool { return now.Sub(r.lagSeen) < behindAfter }

// behindFor returns how long the readers have been behind. Readers may keep up even though every fetch is full.
func (r *fetchHandler) behindFor(now time.Time) time.Duration {
	if !r.lags(now) {
		return 0
	}
	return max(0, r.lagSeen.Sub(r.lagBegan)-behindAfter)
}

// spare returns what each reader may spend on tenants that are past their allowances. That is
// nothing while the readers are behind, or while deferred events are waiting for the same capacity.
func (r *fetchHandler) spare(behind bool, readers int) budget {
	if behind || r.backlog.contended() {
		return budget{}
	}
	return budget{bytes: r.cfg.Window.Room() / int64(readers), time: sliceTime}
}

// largeEventBytes is the size above which an event is always deferred. Decoding an event for a filter is a single
// step, which must not hold up a reader for long.
const largeEventBytes = 64 << 10

// readerShare picks one reader's partitions of a fetch: those whose number is index, modulo the number of readers.
type readerShare struct{ index, of int }

// reader routes the events of some partitions as they come, or defers them.
type reader struct {
	*router
	backlog *backlog

	fetches map[stream.Partition]*partitionFetch // by partition, for the fetch in hand
}

// partitionFetch is what a reader has done with one partition's records of a fetch.
type partitionFetch struct {
	partition *partition
	next      int64 // after the last record
	bytes     int
	newest    time.Time       // of the last record
	deferring map[string]bool // by tenant
	deferred  []deferral
}

// deferral is an event that goes to the backlog. It points into the fetch.
type deferral struct {
	tenant  string
	record  *stream.Record
	started *expansion // nil unless some of its deliveries are made
}

func (rd *reader) read(ctx context.Context, records []stream.Record, own readerShare, spare budget) error {
	rd.begin(time.Now())
	for i := range records {
		r := &records[i]
		if int(r.Partition)%own.of != own.index {
			continue
		}
		if err := rd.routeOrDefer(ctx, rd.noteRecord(r), r, &spare); err != nil {
			return err
		}
	}
	// The deliveries are submitted before the backlog advances, so that a worker cannot write a tenant's later
	// deliveries first.
	if err := rd.submit(ctx); err != nil {
		return err
	}
	rd.backlog.advance(rd.fetches)
	return nil
}

func (rd *reader) noteRecord(r *stream.Record) *partitionFetch {
	id := r.TopicPartition()
	p := rd.fetches[id]
	if p == nil {
		p = &partitionFetch{partition: rd.backlog.partitionAt(id, r.Offset)}
		rd.fetches[id] = p
	}
	p.next, p.newest = r.Offset+1, r.Time
	p.bytes += r.Bytes()
	return p
}

func (rd *reader) routeOrDefer(ctx context.Context, p *partitionFetch, r *stream.Record, spare *budget) error {
	topic := rd.cfg.Sources.Topic(r.Topic)
	if topic.IsTombstone(r) {
		return nil
	}
	// Finding the tenant is a pass over the bytes, which most events do not need.
	large := len(r.Value) > largeEventBytes
	if large || len(p.deferring) > 0 || p.partition.queueCount.Load() > 0 {
		// A schema that is missing now may exist later. The record would then have a tenant, and the
		// queue of records without one would not find it again. Refusing it now takes no decoding.
		// This is asked first, since the schema may arrive just after the search for the tenant has failed.
		lacksSchema := topic.LacksSchema(r)
		tenant := topic.PeekTenant(r)
		mayChange := tenant == "" && lacksSchema
		if !mayChange && (large || p.deferring[tenant] || rd.backlog.hasQueue(p.partition, tenant)) {
			p.add(deferral{tenant: tenant, record: r})
			return nil
		}
	}

	var x expansion
	if err := rd.open(ctx, &x, r); err != nil {
		return err
	}
	spare.allowance = rd.backlog.allowances.of(x.event.Tenant, rd.began)
	spare.payForOpening(&x)
	done, err := rd.expand(ctx, &x, spare)
	switch {
	case err != nil:
		return err
	case !done:
		started := x // a copy, so that only deferred events reach the heap
		started.forgetEvent()
		p.add(deferral{tenant: rd.cfg.tenantOf(r), record: r, started: &started})
	case x.event.Tenant != "" && spare.spent():
		// Events that make no delivery are work too.
		p.deferAll(rd.cfg.tenantOf(r))
	}
	return nil
}

func (p *partitionFetch) add(d deferral) {
	p.deferred = append(p.deferred, d)
	p.deferAll(d.tenant)
}

// deferAll defers the tenant's later events of the fetch.
func (p *partitionFetch) deferAll(tenant string) {
	if p.deferring == nil {
		p.deferring = map[string]bool{}
	}
	p.deferring[tenant] = true
}
