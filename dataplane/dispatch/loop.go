package dispatch

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"hooklane/dataplane/catalog"
	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/internal/window"
	"hooklane/lanes"
)

const (
	// Outcomes gather for this long, or to this size, before they are written:
	// a write to the broker costs much the same for one of them as for hundreds.
	batchDelay = 100 * time.Millisecond
	batchBytes = 4 << 20
	// The shorter waits of a sequence for its changes, and of a lane for a query.
	urgentBatchDelay = 10 * time.Millisecond
	queryDelay       = 2 * time.Millisecond
	// maxPendingBytes of work waiting for the journal stop the reading, beyond what the queues leave of their memory.
	maxPendingBytes = 16 << 20
)

func clock() model.Millis { return model.MillisOf(time.Now()) }

// offer is some records of the deliveries topic.
type offer struct {
	runs  []*backlog.Run
	marks []window.Mark
}

// loop owns the scheduler.
type loop struct {
	catalog      *catalog.Catalog
	sender       *sender
	window       *window.Window
	maxHeldBytes int // in the queues and for the journal

	offers    chan offer
	succeeded chan string // endpoints that accepted a ping
	releases  chan release
	jobs      chan job
	updates   chan logUpdate
	quotas    chan map[string]int64

	mu        sync.Mutex // lets stats look at the scheduler
	scheduler *lanes.Scheduler

	marks                []window.Mark // that have had no receipt
	writing              bool          // the journal has a batch
	lastBatch, lastQuery model.Millis
	handover             *handover
	stopping             bool // the final handover has begun
}

func newLoop(cfg *Config, m *meters) *loop {
	lp := &loop{
		catalog: cfg.Catalog, sender: newSender(cfg, m), window: cfg.Window, maxHeldBytes: cfg.Lanes.QueueBytes + maxPendingBytes,
		offers: make(chan offer), succeeded: make(chan string), releases: make(chan release),
		jobs: make(chan job, 1), updates: make(chan logUpdate), quotas: make(chan map[string]int64),
	}
	lp.scheduler = lanes.New(clock(), cfg.Lanes, lp.settings, rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))
	return lp
}

func (lp *loop) settings(endpoint string) lanes.Settings {
	e, tenant := lp.catalog.Endpoint(endpoint)
	if e == nil {
		return lanes.Settings{}
	}
	return lanes.Settings{Revision: e.Revision, Renewed: e.Renewed, Status: e.Status, Policy: e.Policy, TenantID: e.Tenant, Tenant: tenant}
}

// stats is zero for a nil loop.
func (lp *loop) stats() lanes.Stats {
	if lp == nil {
		return lanes.Stats{}
	}
	lp.mu.Lock()
	defer lp.mu.Unlock()
	return lp.scheduler.Stats()
}

func (lp *loop) run(ctx context.Context) error {
	timer, armed := time.NewTimer(0), model.Millis(0)
	defer timer.Stop()
	s := lp.scheduler
	lp.mu.Lock()
	defer lp.mu.Unlock()
	for {
		// Resetting a timer is not free, and one that fires early does no harm.
		if wake := lp.work(); wake < armed {
			timer.Reset(time.Until(wake.Time()))
			armed = wake
		}
		offers, releases := lp.offers, lp.releases
		if pending := s.Pending(); pending.Bytes > maxPendingBytes && pending.Bytes+pending.Queued > lp.maxHeldBytes {
			offers = nil
		}
		if lp.handover != nil {
			releases = nil
		}

		lp.mu.Unlock()
		select {
		case <-lp.sender.finished:
			lp.mu.Lock()
		case <-timer.C:
			lp.mu.Lock()
			armed = model.Never
		case o := <-offers:
			lp.mu.Lock()
			now := clock()
			for _, run := range o.runs {
				s.Offer(now, run)
			}
			lp.marks = append(lp.marks, o.marks...)
		case full := <-lp.quotas:
			lp.mu.Lock()
			s.SetFullTenants(full)
		case n := <-lp.updates:
			lp.mu.Lock()
			if n.endsJob {
				lp.writing = false
				s.Advance(clock(), n.Backlogs)
			} else {
				s.Restore(clock(), n.Contents)
			}
		case <-lp.catalog.Changes():
			lp.mu.Lock()
			for endpoint := range lp.catalog.Changed() {
				lp.sender.forget(endpoint)
				s.Refresh(clock(), endpoint)
			}
		case endpoint := <-lp.succeeded:
			lp.mu.Lock()
			s.PingSucceeded(clock(), endpoint)
		case r := <-releases:
			lp.mu.Lock()
			lp.beginHandover(r)
		case <-ctx.Done():
			lp.mu.Lock()
			return nil
		}
	}
}

// work does all that needs no waiting, and returns when there will be more.
func (lp *loop) work() model.Millis {
	s, now := lp.scheduler, clock()
	for _, f := range lp.sender.collect() {
		s.Finish(now, f.attempt, &f.result)
	}
	wake := lp.continueHandover(now)
	for a := s.Next(now); a != nil; a = s.Next(now) {
		lp.sender.send(now, a)
		now = clock()
	}
	for _, a := range s.Aborts() {
		lp.sender.abort(a)
	}
	wake = min(wake, lp.write(now))
	// Paced deliveries wait for the journal in intake, and not here, where they would stop the reading.
	if s.Pending().Bytes <= batchBytes {
		lp.window.Answer(lp.marks)
		lp.marks = lp.marks[:0]
	}
	return min(wake, s.Wake())
}

// write hands the journal a batch if it is time, and returns when it will be.
func (lp *loop) write(now model.Millis) model.Millis {
	if lp.writing {
		return model.Never
	}
	lp.lastBatch, lp.lastQuery = min(lp.lastBatch, now), min(lp.lastQuery, now) // the clock may be set back
	pending, batchAt, queryAt := lp.scheduler.Pending(), model.Never, model.Never
	switch {
	case pending.Urgent, pending.Bytes > batchBytes:
		batchAt = lp.lastBatch.Add(urgentBatchDelay)
	case pending.Bytes > 0:
		batchAt = lp.lastBatch.Add(batchDelay)
	}
	if pending.Queries && !pending.Urgent {
		queryAt = lp.lastQuery.Add(queryDelay)
	}
	switch {
	case now >= batchAt:
		lp.startBatch(now, nil)
	case now >= queryAt:
		lp.writing, lp.lastQuery = true, now
		lp.jobs <- job{Batch: lp.scheduler.Ask(now)}
	default:
		return min(batchAt, queryAt)
	}
	return model.Never
}

func (lp *loop) startBatch(now model.Millis, released func(partition int32) bool) {
	lp.writing, lp.lastBatch = true, now
	lp.jobs <- job{lp.scheduler.Ready(now), released}
}
