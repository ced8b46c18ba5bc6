package lanes

import (
	"math"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// A receiver that says "not now" is taken at its word: the whole lane waits, and
// then sends one request at a time until one is admitted. The wait doubles while none is.
//
// From the end of one wait to the end of the next, a lane that always had more
// to send has been admitted exactly as often as the receiver allows, whatever kind
// of limiter that has. This rate becomes the lane's pace. The pace then rises,
// slowly at first, until the receiver objects again or it limits nothing.
const (
	firstWait = time.Second
	// A longer Retry-After may be about one event only, so the lane tries another
	// after untrustedWait. The delivery that got it still waits for all of it.
	trustedWait   = time.Minute
	untrustedWait = 4 * time.Second
	maxWaits      = 7               // in a row; throttled once more, the endpoint is failing
	storedWait    = 5 * time.Second // a shorter wait is over before another node could take the lane

	freeThrottles = 6 // times that a delivery can be throttled without using its schedule
	laneThrottles = 2 // times that it can make its lane wait; after that the answer is about itself

	// A busy lane earns the right to carry on past a few: one in ten of what is
	// admitted beyond five a second, and at most ten in a row.
	creditCost          = 10
	maxCredit           = 100
	creditLeakPerSecond = 5

	maxLearnedGap = 10 * time.Second
	paceMargin    = 1.05             // a proven gap is widened by this
	paceDoubles   = 25 * time.Second // half of this time only takes back the margin, and twice leaves no limit
	paceLasts     = 2 * paceDoubles
)

// throttle is what a lane knows of its receiver's rate limit. The end of its wait is in its Health.
type throttle struct {
	waits         int          // since a request was last admitted
	hasRetryAfter bool         // the receiver has named the wait
	began         model.Millis // when the first of the waits began

	credit   int // in thousandths
	creditAt model.Millis

	cycleStart model.Millis // when the last wait ended, or zero if the lane has been idle since
	admitted   int          // since then
	gapMillis  float64      // between the requests admitted during the cycle before, or zero
	proven     bool         // that cycle was sending for over a third of its time

	throttledTypes model.TypeSet // the event types that have made the lane wait
	selectedTypes  model.TypeSet // those throttled types after which an event was accepted
}

// throttlesOnly reports whether the receiver throttles one type while it takes others. It has never
// accepted the type, and has accepted another since the lane waited for this one.
func (l *lane) throttlesOnly(eventType string) bool {
	return l.throttle.selectedTypes.Has(eventType) && !l.health.Accepts.Has(eventType)
}

// unscheduled returns how many attempts of a run have used no step of its schedule.
func unscheduled(run *backlog.Run) int { return run.Attempts - run.Prior - run.Step }

// observeThrottled makes the lane wait, unless the answer seems to be a rare one.
func (s *Scheduler) observeThrottled(now model.Millis, l *lane, a *Attempt, r *model.Result) {
	if unscheduled(a.Run) > laneThrottles {
		return
	}
	t, asked := &l.throttle, min(r.RetryAfter, s.cfg.MaxRetryAfter)
	switch {
	case t.waits > 0 && a.started < l.health.WaitUntil: // it was on its way when the wait began
	case t.waits > 0:
		t.waits++
	case t.spendCredit(now):
		return
	default:
		t.waits, t.began = 1, now
	}
	t.throttledTypes.Add(a.Run.EventType)
	doublings := min(t.waits, maxWaits) - 1
	wait := max(asked, firstWait<<doublings)
	if asked > trustedWait {
		wait = min(asked, untrustedWait<<doublings)
	}
	t.hasRetryAfter = t.hasRetryAfter || asked > 0
	l.health.WaitUntil = max(l.health.WaitUntil, now.Add(wait))
	if wait >= storedWait {
		s.saveHealth(l)
	}
}

// observeAdmitted takes an attempt that was not throttled, and sets the lane's pace.
func (l *lane) observeAdmitted(now model.Millis, a *Attempt, class responseClass) {
	t := &l.throttle
	if class == accepted && a.started > t.began {
		t.selectedTypes = t.throttledTypes
	}
	t.addCredit(now, 1)
	switch {
	case t.waits == 0:
	case a.started >= l.health.WaitUntil:
		t.beginCycle(a.started)
	case !t.hasRetryAfter: // it takes some requests and not others, as under a limit on concurrency, which the cap finds
		t.waits, l.health.WaitUntil = 0, 0
	}
	if t.cycleStart == 0 {
		return
	}
	t.admitted++
	if l.demand(now) == 0 {
		t.cycleStart, t.gapMillis = 0, 0
	}
	l.pace.learnedMillis = t.gapAt(now)
}

func (t *throttle) beginCycle(at model.Millis) {
	if t.cycleStart != 0 {
		took, sending := float64(at-t.cycleStart), t.began-t.cycleStart
		// A pace that held for a while was nearly right. A penalty at its end must not lower the next.
		t.proven = 2*sending > at-t.began
		if t.proven {
			took = paceMargin * float64(sending)
		}
		t.gapMillis = min(took/float64(t.admitted), float64(maxLearnedGap.Milliseconds()))
	}
	t.waits, t.hasRetryAfter, t.cycleStart, t.admitted = 0, false, at, 0
}

func (t *throttle) gapAt(now model.Millis) float64 {
	age := now.Sub(t.cycleStart)
	if t.gapMillis == 0 || age >= paceLasts {
		return 0
	}
	x := float64(age) / float64(paceDoubles)
	doublings := x * x * x * x
	if !t.proven { // receivers round their waits up, so the limit is likely higher
		doublings += x
	}
	return t.gapMillis / math.Exp2(doublings)
}

func (t *throttle) addCredit(now model.Millis, n int) {
	leaked := creditLeakPerSecond * int(max(0, now-t.creditAt))
	t.credit, t.creditAt = min(max(0, t.credit-leaked)+1000*n, 1000*maxCredit), now
}

func (t *throttle) spendCredit(now model.Millis) bool {
	t.addCredit(now, 0)
	if t.credit < 1000*creditCost {
		return false
	}
	t.credit -= 1000 * creditCost
	return true
}
