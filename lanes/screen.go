package lanes

import (
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// A receiver that refuses the types it does not handle looks like one with a
// wrong secret, until an event comes that it accepts. So a lane that is failing
// through refusals screens its deliveries: besides its probes it sends a few,
// one at a time, and parks the others. The first 2xx ends the failing.
//
// A first attempt is sent if its type's allowance, or else the lane's, has one
// left. Each type has its own so that a flood of one cannot use up another's. A
// retry is sent only if its type has not been tried at all.
//
// Fresh runs are screened as they come. Parked ones are borrowed in two ways:
// each once as it falls due, which finds a new type anywhere in the backlog, and
// the untried ones again, oldest first, as the lane's allowance lets them go.
const (
	laneBurst = 10
	laneGap   = time.Second
	typeBurst = 3 // and then one in each Config.ProbeInterval
	maxTypes  = 128

	browseRuns           = 256
	browseBytesPerSecond = 4 << 20 // for all lanes together
)

// An allowance is a token bucket, kept as the time at which it is full again.
type allowance model.Millis

// next returns from when it has a token.
func (a allowance) next(burst int, gap time.Duration) model.Millis {
	return model.Millis(a).Add(-time.Duration(burst-1) * gap)
}

func (a allowance) spend(now model.Millis, gap time.Duration) allowance {
	return allowance(max(now, model.Millis(a)).Add(gap))
}

// screen is what a lane has sent since it began to fail.
type screen struct {
	shared   allowance
	types    map[string]allowance
	browseAt model.Millis // its place in Scheduler.browsing
}

func (l *lane) screens() bool { return l.Refusing && l.mode() == probing }

// typeAllows reports whether a run may be sent on its type's allowance.
func (s *Scheduler) typeAllows(now model.Millis, l *lane, run *backlog.Run) bool {
	a, tried := l.screen.types[run.EventType]
	if !tried {
		return len(l.screen.types) < maxTypes
	}
	return now >= a.next(typeBurst, s.cfg.ProbeInterval)
}

func (sc *screen) tried(run *backlog.Run) bool {
	_, tried := sc.types[run.EventType]
	return tried
}

// passesScreen reports whether the first run of a queue may be sent.
func (s *Scheduler) passesScreen(now model.Millis, l *lane, q *queue) bool {
	run := q.first()
	if run.Step > 0 {
		return !l.screen.tried(run) && s.typeAllows(now, l, run)
	}
	// A slow receiver never uses up the lane's allowance, so a new type could wait for the whole queue.
	inTheWay := q.len() > 1 && now >= q.oldest().Add(laneGap)
	return s.typeAllows(now, l, run) || !inTheWay && now >= l.screen.shared.next(laneBurst, laneGap)
}

// interruptScreen takes a failure that is no refusal. If it asks for a short wait, the screen
// goes on after that. Otherwise the lane sends only probes, until one is refused.
func (l *lane) interruptScreen(now model.Millis, r *model.Result) {
	if l.Refusing && asksToSlowDown(r) && r.RetryAfter <= trustedWait {
		l.WaitUntil = max(l.WaitUntil, now.Add(max(r.RetryAfter, firstWait)))
	} else {
		l.Refusing = false
	}
}

// showAgain makes a lent run fall due anew if it is parked before its type was tried. Browsing would not come back to it.
func (l *lane) showAgain(now model.Millis, run *backlog.Run) {
	if sc := &l.screen; run.Stored && len(sc.types) > 0 && len(sc.types) < maxTypes && !sc.tried(run) {
		run.Due = max(run.Due, now)
	}
}

// chargeScreen pays for an attempt that passed the screen. The next cannot start before this.
func (s *Scheduler) chargeScreen(l *lane, a *Attempt) {
	if !s.chargeType(l, a) {
		l.screen.shared = l.screen.shared.spend(a.started, laneGap)
	}
}

// chargeType reports whether the allowance of an attempt's type has paid for it.
func (s *Scheduler) chargeType(l *lane, a *Attempt) bool {
	if !s.typeAllows(a.started, l, a.Run) {
		return false
	}
	sc, eventType := &l.screen, a.Run.EventType
	if sc.types == nil {
		sc.types = map[string]allowance{}
	}
	sc.types[eventType] = sc.types[eventType].spend(a.started, s.cfg.ProbeInterval)
	return true
}

// reviewScreen parks runs until the first of each queue may be sent.
func (s *Scheduler) reviewScreen(now model.Millis, l *lane) {
	if !l.screens() || l.flying.len > 0 {
		return
	}
	for _, q := range [...]*queue{&l.fresh, &l.due, &l.replays} {
		for q.len() > 0 && !s.passesScreen(now, l, q) {
			run := s.pop(q)
			if run.Stored {
				l.screen.browseAt = s.browsing.book(now, float64(sizeOf(run)))
			}
			s.park(now, l, run)
		}
	}
}

// screenBacklog adds what a screening lane wants of the retry log to a query, and returns when it wants anything.
func (l *lane) screenBacklog(now model.Millis, q *backlog.Query, laneQueue int) model.Millis {
	if !l.screens() || l.due.len()+l.replays.len() > 0 {
		return model.Never
	}
	browseAt := max(l.backlog.NextUnseen, l.screen.browseAt, l.shedUntil)
	if browseAt <= now {
		q.Unseen = min(browseRuns, laneQueue)
	}
	if l.fresh.len() > 0 || l.flying.len > 0 {
		return browseAt
	}
	untriedAt := max(l.backlog.NextUntried, l.screen.shared.next(laneBurst, laneGap), l.shedUntil)
	q.Untried = untriedAt <= now
	return min(browseAt, untriedAt)
}
