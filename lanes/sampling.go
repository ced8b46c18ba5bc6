package lanes

import (
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// A receiver that refuses the event types that it does not handle looks like one with a wrong secret, until an
// event comes that it accepts. So a lane that is failing through refusals samples its deliveries: besides its
// probes it sends a few, one at a time, and parks the others. The first 2xx ends the failing.
//
// A first attempt is sent if its type's token bucket, or else the lane's, has a token left. Each type has its own
// bucket so that a flood of one type cannot use up another's. A retry is sent only if its type has not been tried.
//
// Fresh runs are sampled as they come. Parked runs are borrowed in two ways. A scan borrows each once as it falls
// due, which finds a new type anywhere in the backlog. The untried runs are borrowed again, oldest first, as the
// lane's bucket allows.
const (
	laneBurst = 10
	laneGap   = time.Second
	typeBurst = 3 // and then one in each Config.ProbeInterval
	maxTypes  = 128

	scanRuns           = 256
	scanBytesPerSecond = 4 << 20 // for all lanes together
)

// A tokenBucket is kept as the time at which it is full again.
type tokenBucket model.Millis

// next returns when the bucket has a token.
func (a tokenBucket) next(burst int, gap time.Duration) model.Millis {
	return model.Millis(a).Add(-time.Duration(burst-1) * gap)
}

func (a tokenBucket) spend(now model.Millis, gap time.Duration) tokenBucket {
	return tokenBucket(max(now, model.Millis(a)).Add(gap))
}

// sampler is what a lane has sent since it began to fail.
type sampler struct {
	shared tokenBucket
	types  map[string]tokenBucket
	scanAt model.Millis // when Scheduler.scans lets the lane borrow more
}

func (l *lane) isSampling() bool { return l.health.Refusing && l.mode() == probing }

// typeAllows reports whether a run may be sent with a token of its type.
func (s *Scheduler) typeAllows(now model.Millis, l *lane, run *backlog.Run) bool {
	a, tried := l.sampler.types[run.EventType]
	if !tried {
		return len(l.sampler.types) < maxTypes
	}
	return now >= a.next(typeBurst, s.cfg.ProbeInterval)
}

func (sm *sampler) tried(run *backlog.Run) bool {
	_, tried := sm.types[run.EventType]
	return tried
}

// isSample reports whether the first run of a queue may be sent.
func (s *Scheduler) isSample(now model.Millis, l *lane, q *queue) bool {
	run := q.first()
	if run.Step > 0 {
		return !l.sampler.tried(run) && s.typeAllows(now, l, run)
	}
	// A slow receiver never uses up the lane's tokens, so a new type could wait for the whole queue.
	inTheWay := q.len() > 1 && now >= q.oldest().Add(laneGap)
	return s.typeAllows(now, l, run) || !inTheWay && now >= l.sampler.shared.next(laneBurst, laneGap)
}

// interruptSampling takes a failure that is no refusal. If it asks for a short wait, the sampling
// goes on after that. Otherwise the lane sends only probes, until one is refused.
func (l *lane) interruptSampling(now model.Millis, r *model.Result) {
	if l.health.Refusing && asksToSlowDown(r) && r.RetryAfter <= trustedWait {
		l.health.WaitUntil = max(l.health.WaitUntil, now.Add(max(r.RetryAfter, firstWait)))
	} else {
		l.health.Refusing = false
	}
}

// markUnseen makes a lent run fall due anew if it is parked before its type was tried.
// The scan would not come back to the run otherwise.
func (l *lane) markUnseen(now model.Millis, run *backlog.Run) {
	if sm := &l.sampler; run.Stored && len(sm.types) > 0 && len(sm.types) < maxTypes && !sm.tried(run) {
		run.Due = max(run.Due, now)
	}
}

// chargeSample pays for a sample. The next sample cannot start before this.
func (s *Scheduler) chargeSample(l *lane, a *Attempt) {
	if !s.chargeType(l, a) {
		l.sampler.shared = l.sampler.shared.spend(a.started, laneGap)
	}
}

// chargeType reports whether the bucket of an attempt's type has paid for it.
func (s *Scheduler) chargeType(l *lane, a *Attempt) bool {
	if !s.typeAllows(a.started, l, a.Run) {
		return false
	}
	sm, eventType := &l.sampler, a.Run.EventType
	if sm.types == nil {
		sm.types = map[string]tokenBucket{}
	}
	sm.types[eventType] = sm.types[eventType].spend(a.started, s.cfg.ProbeInterval)
	return true
}

// parkUnsampled parks runs until the first of each queue may be sent.
func (s *Scheduler) parkUnsampled(now model.Millis, l *lane) {
	if !l.isSampling() || l.inFlight.len > 0 {
		return
	}
	for _, q := range [...]*queue{&l.queues.fresh, &l.queues.due, &l.queues.replays} {
		for q.len() > 0 && !s.isSample(now, l, q) {
			run := s.pop(q)
			if run.Stored {
				l.sampler.scanAt = s.scans.reserve(now, float64(sizeOf(run)))
			}
			s.park(now, l, run)
		}
	}
}

// sampleBacklog adds what a sampling lane wants of the retry log to a query, and returns when it wants anything.
func (l *lane) sampleBacklog(now model.Millis, q *backlog.Query, laneQueue int) model.Millis {
	if !l.isSampling() || l.queues.due.len()+l.queues.replays.len() > 0 {
		return model.Never
	}
	scanAt := max(l.backlog.NextUnseen, l.sampler.scanAt, l.backlog.shedUntil)
	if scanAt <= now {
		q.Unseen = min(scanRuns, laneQueue)
	}
	if l.queues.fresh.len() > 0 || l.inFlight.len > 0 {
		return scanAt
	}
	untriedAt := max(l.backlog.NextUntried, l.sampler.shared.next(laneBurst, laneGap), l.backlog.shedUntil)
	q.Untried = untriedAt <= now
	return min(scanAt, untriedAt)
}
