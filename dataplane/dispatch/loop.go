package dispatch

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"hooklane/dataplane/catalog"
	"hooklane/dataplane/egress"
	"hooklane/internal/backlog"
	"hooklane/internal/headroom"
	"hooklane/internal/model"
	"hooklane/internal/window"
	"hooklane/lanes"
)

const (
	// Outcomes are collected for this long, or to this size, before they are written:
	// a write to the broker costs much the same for one outcome as for hundreds.
	batchDelay = 100 * time.Millisecond
	batchBytes = 4 << 20
	// The waits are shorter when a sequence or a resend needs the changes, and when a lane needs a query.
	urgentBatchDelay = 10 * time.Millisecond
	queryDelay       = 2 * time.Millisecond
	// Reading stops when the next batch has grown to this, plus the memory that the queues leave unused.
	maxPendingBytes = 16 << 20
)

func clock() model.Millis { return model.MillisOf(time.Now()) }

// offer is some records of the deliveries topic.
type offer struct {
	runs  []*backlog.Run
	marks []window.Mark
}

// loop is the goroutine that owns the scheduler. Everything else reaches the scheduler through the loop's channels.
type loop struct {
	catalog      *catalog.Catalog
	senders      *senders
	spareCPU     *headroom.Meter
	egress       *egress.Client
	window       *window.Window
	maxHeldBytes int // in the queues and for the writer
	inCluster    bool
	region       string

	offers    chan offer
	handovers chan *handover
	calls     chan func(*lanes.Scheduler) // see call
	jobs      chan job                    // to the writer

	mu        sync.Mutex // held by the loop except while it waits, so that others can read the figures
	scheduler *lanes.Scheduler
	attempts  rateMeter
	frozen    freezeGuard

	marks                []window.Mark // intake's marks that have been read, but not yet answered
	saturated            bool          // there were attempts to start, perhaps, but the senders were full
	readAhead            int           // runs of the last offer that as many attempts have yet to make up for
	writing              bool          // the writer has a batch
	lastBatch, lastQuery model.Millis
	owned                map[int32]bool // the partitions
	forgotAt             model.Millis
	handover             *handover // under way, or nil
	stopping             bool      // the final handover has begun

	// The highest revision of a cancellation moves down this list. The API waits
	// for the last, so what the lanes have cancelled by then is on the outcomes topic.
	cancelledInLanes, cancelledInBatch int64
	cancelledInWriting                 atomic.Int64
}

func newLoop(cfg *Config, m *meters) *loop {
	lp := &loop{
		catalog: cfg.Catalog, senders: newSenders(cfg, m), spareCPU: cfg.SpareCPU, egress: cfg.Egress, window: cfg.Window,
		maxHeldBytes: cfg.Lanes.QueueBytes + maxPendingBytes,
		offers:       make(chan offer), handovers: make(chan *handover), calls: make(chan func(*lanes.Scheduler)),
		jobs: make(chan job, 1), frozen: freezeGuard{woke: make(chan struct{}, 1)},
		inCluster: !cfg.TopicsOnDisk, region: cfg.Region, owned: map[int32]bool{}, attempts: rateMeter{began: time.Now()},
	}
	lp.scheduler = lanes.New(clock(), cfg.Lanes, lp.settings, rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))
	return lp
}

// call has the loop run do, before any later call and before anything that is offered after call has returned.
// The order matters, since each report from the retry log outdates the one before.
func (lp *loop) call(ctx context.Context, do func(*lanes.Scheduler)) { send(ctx, lp.calls, do) }

// endJob is called by the writer, with the retry log's replies to the job that it has finished.
func (lp *loop) endJob(ctx context.Context, replies []backlog.Reply) {
	lp.call(ctx, func(s *lanes.Scheduler) {
		lp.writing = false
		lp.cancelledInWriting.Store(lp.cancelledInBatch)
		s.Advance(clock(), replies)
	})
}

func (lp *loop) stats() lanes.Stats {
	lp.mu.Lock()
	defer lp.mu.Unlock()
	return lp.scheduler.Stats()
}

// run starts from what the retry log holds, and ends with ctx.
func (lp *loop) run(ctx context.Context, stored backlog.Contents) error {
	timer, armed := time.NewTimer(0), model.Millis(0)
	defer timer.Stop()
	s := lp.scheduler
	lp.mu.Lock()
	defer lp.mu.Unlock()
	s.Restore(clock(), stored)
	for {
		// Resetting a timer is not free, and one that fires early does no harm.
		if wake := lp.work(); wake < armed {
			timer.Reset(time.Until(wake.Time()))
			armed = wake
		}
		offers, handovers := lp.offers, lp.handovers
		if !lp.takesOffers() {
			offers = nil
		}
		if lp.handover != nil {
			handovers = nil
		}

		lp.mu.Unlock()
		select {
		case <-lp.senders.results.filled:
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
			lp.readAhead = len(o.runs)
		case call := <-lp.calls:
			lp.mu.Lock()
			call(s)
		case h := <-handovers:
			lp.mu.Lock()
			lp.beginHandover(h)
		case <-ctx.Done():
			lp.mu.Lock()
			return nil
		}
	}
}

// takesOffers reports whether to read on. While CPU is the limit, reading only keeps pace with the sending:
// a backlog costs nothing on its topic, but in the lanes it would take memory and then be written to disk.
func (lp *loop) takesOffers() bool {
	pending := lp.scheduler.Pending()
	writerBehind := pending.Bytes > maxPendingBytes && pending.Bytes+pending.Queued > lp.maxHeldBytes
	sendingBehind := lp.readAhead > 0 && (lp.saturated || lp.scheduler.Starved())
	// Only a reader that goes on polling hears that its partitions have gone.
	return !writerBehind && (!sendingBehind || lp.frozen.unsure())
}

// work does all that needs no waiting, and returns when there will be more.
func (lp *loop) work() model.Millis {
	s, now := lp.scheduler, clock()
	s.SetLoad(now, lanes.Load{SpareCPU: lp.spareCPU.Share(), OpenConnections: lp.egress.OpenShare()})
	lp.senders.finishAll(now, s)
	wake := min(now.Add(longestSleep), lp.continueHandover(now), lp.startAttempts(now))
	for _, a := range s.Aborts() {
		lp.senders.abort(a)
	}
	wake = min(wake, lp.write(now))
	lp.forgetIdleEndpoints(now)
	// Paced deliveries wait for the writer in intake, and not here, where they would stop the reading.
	if s.Pending().Bytes <= batchBytes {
		lp.window.Answer(lp.marks)
		lp.marks = lp.marks[:0]
	}
	return wake
}

// startAttempts hands the senders what they have room for, and returns when the scheduler will have more.
func (lp *loop) startAttempts(now model.Millis) model.Millis {
	for {
		lp.frozen.tick(clock()) // a busy loop is likely to freeze right here
		if lp.frozen.unsure() {
			lp.scheduler.BoundQueues(now)
			return model.Never
		}
		lp.saturated = lp.senders.full()
		if lp.saturated {
			return model.Never
		}
		a := lp.scheduler.Next(now)
		if a == nil {
			return lp.scheduler.Wake()
		}
		lp.attempts.count(a.Run.Partition, 1+len(a.Others))
		lp.senders.send(now, a)
		lp.readAhead--
	}
}

// write hands the writer a batch if it is time, and returns when it will be.
func (lp *loop) write(now model.Millis) model.Millis {
	if lp.writing {
		return model.Never
	}
	lp.lastBatch, lp.lastQuery = min(lp.lastBatch, now), min(lp.lastQuery, now) // the clock may be set back
	pending, batchAt, queryAt := lp.scheduler.Pending(), model.Never, model.Never
	switch {
	case pending.Urgent, pending.Bytes > batchBytes, lp.cancelledInLanes != lp.cancelledInBatch:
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
	lp.writing, lp.lastBatch, lp.cancelledInBatch = true, now, lp.cancelledInLanes
	lp.jobs <- job{lp.scheduler.Ready(now), released}
}
