package lanes

import (
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

const (
	// maxQueries bounds the reading that one batch waits for.
	maxQueries = 256
	// expiryDelay lets runs that expire one after another be failed together.
	expiryDelay = time.Second
	// budgetWait is how long a lane stops borrowing after it has met a byte budget.
	budgetWait = time.Second
)

// backlogState is what a lane knows of its runs in the retry log, and its place in Scheduler.asking.
type backlogState struct {
	backlog.Summary
	asking    bool // a query is waiting for a batch, or for its reply
	link      link[lane]
	shedUntil model.Millis // its queues were parked to free memory, so it borrows nothing until then

	// A search finds the runs that are cancelled, or all of them for a move.
	search   *backlog.Search // what is left of it, or nil
	searchAt model.Millis    // its next step waits until then
}

// reviewBacklog queues the lane for a query if it needs one.
func (s *Scheduler) reviewBacklog(now model.Millis, l *lane) model.Millis {
	if l.backlog.asking || l.backlog.Count == 0 {
		return model.Never
	}
	_, at := s.query(now, l)
	if at > now {
		return at
	}
	l.backlog.asking = true
	s.asking.push(&l.backlog.link, l)
	return model.Never
}

// query returns what the lane wants of the retry log now, and the earliest time
// at which it wants anything.
func (s *Scheduler) query(now model.Millis, l *lane) (backlog.Query, model.Millis) {
	q, at := s.queryRuns(now, l)
	at = min(at, l.querySearch(now, &q))
	if l.backlog.Unmatched && !l.held && !l.isArriving() && !l.awaitsPlacement() {
		q.Unmatched, at = maxUnmatched, now
	}
	return q, at
}

// queryRuns is the part of query that asks for runs to send or to fail.
func (s *Scheduler) queryRuns(now model.Millis, l *lane) (backlog.Query, model.Millis) {
	q := backlog.Query{Endpoint: l.id, Partition: l.partition, Now: now}
	if l.backlog.NextDeadline == model.Never || l.held { // every run is lent, or none may be
		return q, model.Never
	}
	q.Expired = now
	at := l.backlog.NextDeadline.Add(expiryDelay)
	if l.bytes.wanted > 0 { // it could not send what it borrowed
		return q, at
	}
	switch l.mode() {
	case closed:
		q.Expired, at = model.Never, now
	case probing:
		at = min(at, l.sampleBacklog(now, &q, s.cfg.LaneQueue), s.queryProbe(now, l, &q))
	case sending:
		if now < l.backlog.shedUntil {
			at = min(at, max(l.backlog.NextDue, l.backlog.shedUntil))
		} else if want := s.readAhead(now, l); want > 0 && l.queues.due.len() <= want/2 {
			at = min(at, l.backlog.NextDue)
			q.Due = want - l.queues.due.len()
		}
	}
	return q, at
}

// readAhead returns how many due runs the lane should have at hand: enough to
// keep it busy while the next query is answered, but not so many that they are
// parked again unsent.
func (s *Scheduler) readAhead(now model.Millis, l *lane) int {
	limit := s.limit(now, l)
	want := 8 * limit
	if l.slots.pool == slowPool {
		want = limit
	}
	if s.queuedBytes > s.cfg.QueueBytes/2 {
		want = limit - l.inFlight.len
		if l.slots.rings[sharedRing].queue != nil { // it is waiting for a slot, not for runs
			want = min(want, 1)
		}
	}
	if rate := l.settings.Policy.RateLimit; rate > 0 {
		want = min(want, 1+int(rate))
	}
	// There is always room for one, or fresh runs could shut retries out.
	return min(want*l.batchSize(), max(1, s.cfg.LaneQueue-l.queues.fresh.len()))
}

// ask adds the waiting queries to an exchange, longest waiting first.
func (s *Scheduler) ask(now model.Millis, e *backlog.Exchange) {
	e.Now = now
	e.LendBytes = max(1, (s.cfg.QueueBytes-s.queuedBytes)/2)
	for s.asking.len > 0 && len(e.Queries) < maxQueries {
		l := s.asking.front()
		s.asking.remove(&l.backlog.link)
		q, _ := s.query(now, l)
		l.probe.asked(now, &q)
		e.Queries = append(e.Queries, q)
		s.asked = append(s.asked, l)
	}
}

// Advance takes the retry log's replies to the last Batch.
func (s *Scheduler) Advance(now model.Millis, replies []backlog.Reply) {
	for _, l := range s.asked {
		l.backlog.asking = false
	}
	s.asked = s.asked[:0]
	changed := s.eventsChanged(replies)
	for i := range replies {
		reply := &replies[i]
		if s.released(reply.Endpoint, reply.Partition) {
			continue
		}
		l := s.laneFor(now, reply.Endpoint, reply.Partition)
		l.backlog.Summary = reply.Backlog
		for _, run := range reply.Expired {
			why := model.ReasonExpired
			if now <= run.Deadline && l.queues.closedReason != "" {
				why = l.queues.closedReason
			}
			s.deadLetter(now, l, run, why)
		}
		for _, run := range reply.Due {
			s.admitLent(now, l, run)
		}
		s.receiveProbe(now, l, reply.Probe)
		s.receiveFound(now, l, reply.Found)
		if l.isAway() {
			s.exportMatches(now, l, reply.Matches)
		} else if len(reply.Matches) > 0 {
			s.match(now, l, reply.Matches, changed)
		}
		s.review(now, l)
	}
}

// expectDue assumes that the next batch leaves a run due in the retry log. That
// sends the query with this batch instead of the one after.
func (s *Scheduler) expectDue(now model.Millis, l *lane, run *backlog.Run) {
	s.urgent = true
	b := &l.backlog
	b.Count = max(b.Count, 1)
	b.NextDue, b.NextUnseen = min(b.NextDue, now), min(b.NextUnseen, now)
	b.NextDeadline = min(b.NextDeadline, run.Deadline)
}

// minLargeBacklog is what a healthy lane may always have stored, in bytes.
const minLargeBacklog = 1 << 20

// SetFullTenants names the tenants that have used up their shares of the retry log's disk, each with its share in
// bytes. It replaces the last call, and keeps the map.
func (s *Scheduler) SetFullTenants(shares map[string]int64) { s.fullTenants = shares }

// backlogFull reports whether a run must fail, because it would add to a backlog that has no more room.
//
// Only a tenant's larger backlogs are closed, so that its healthy endpoints keep their retries and their
// order. Together, the others can add about a sixteenth of the share. A lane that is being handed over parks all.
func (s *Scheduler) backlogFull(l *lane, run *backlog.Run) bool {
	if len(s.fullTenants) == 0 || run.Stored || l.held || l.isAway() {
		return false
	}
	share, full := s.fullTenants[l.settings.TenantID]
	large := share / int64(16*l.tenant.lanes)
	if l.mode() == sending && l.health.State == model.Healthy { // an ordered lane stores all that it sends
		large = max(large, minLargeBacklog)
	}
	return full && l.backlog.Bytes >= large
}
