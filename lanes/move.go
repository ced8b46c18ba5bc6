package lanes

import (
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// This file moves an endpoint from one partition to another while it is in use.
//
// # The problem
//
// The old partition has the endpoint's waiting runs and its health, and writers that are behind may still add to it.
// The two partitions may be on any two nodes, or on one, and either node may die at any step. So each partition has
// a lane of its own for the endpoint, and the two talk only through the topics.
//
// # Invariants
//
//   - A run leaves the old partition only after the new partition's retries topic has it. That alone rules out
//     a loss: the other steps keep the order, the cap and the health.
//   - A run travels only toward a placement that is at least as new as its own, so it cannot go round in circles.
//   - The new lane sends nothing until the old lane has stopped. If the endpoint is ordered, it sends nothing
//     until it has all the older runs, which sort before its own; see backlog.Run.Rank.
//   - The two lanes together keep to the endpoint's max_concurrency.
//   - A lane that hears of a later placement than it knows, from a run or from its removal, waits for that placement.
//   - No step needs the control plane, and no step is stored. A lane that is made anew asks again.
//
// # The steps
//
//  1. The config topic gives the endpoint another partition, and marks it as moving. Writers turn to that partition.
//  2. The old lane stops sending. From now on, for ever, it exports each run that it has or gets.
//  3. The new lane waits for model.PlacementLease, and then writes a request to the old partition. A writer checks
//     the placements again if its write took longer than that, and repeats the write in the new partition.
//     So every ordered run is either before the request, or in the new partition.
//  4. The old lane answers on the new partition's retries topic, behind the runs that it has exported: first that it
//     has stopped, with its health, and then that it has nothing left. Each answer counts its requests in flight.
//  5. The new lane reports that nothing is left or in flight. The control plane ends the move, and only then
//     begins another.
//
// A lane may first hear of a move when it has ended, as on a node that was frozen meanwhile. If it is ordered, it writes
// the old lane's last answer itself. Once it reads that back, it has read all the exports.
//
// # The design that was rejected
//
// The control plane could wait until every node has reported the new placement. Then one dead node, or the control
// plane's own outage, would hold up all the endpoints that are moving.

const (
	// askAgainAfter covers a request or an answer that a crash has lost.
	askAgainAfter    = time.Second
	reportAgainAfter = 10 * time.Second
	longestEchoPause = time.Minute
	// moveGrace is how long the old lane's attempts in flight may hold up the new lane.
	moveGrace = time.Second
)

// moveState is a lane's part in its endpoint's latest move.
type moveState struct {
	moves    int          // of the placement that the rest is about
	since    model.Millis // when the lane heard of that placement
	repeatAt model.Millis // when it may say again what it has said last
	saidIn   int64        // the number of the batch that has that

	// In the new partition.
	heard moveAnswer

	// In the old partition.
	asked int        // the Moves of a request that has not had its last answer
	said  moveAnswer // since the last request

	// A run may come from a node that knows a later placement. The lane then waits for the config topic.
	ahead      int
	aheadSince model.Millis
}

// moveAnswer is how far the old lane is. The zero value is no answer yet.
type moveAnswer struct {
	stopped, complete bool
	inFlight          int
}

func (a moveAnswer) isLast() bool { return a.complete && a.inFlight == 0 }

// HandoffRequest asks an endpoint's old partition for a backlog.Handoff.
type HandoffRequest struct {
	Endpoint string
	From     int32
	Moves    int
}

// Delivery returns the request as a record of the deliveries topic has it.
func (r HandoffRequest) Delivery() *model.Delivery {
	return &model.Delivery{Origin: model.OriginHandoff, Endpoint: r.Endpoint, Moves: r.Moves}
}

// Expect makes the lane of an endpoint that is moving into a partition, even if there is nothing to send.
func (s *Scheduler) Expect(now model.Millis, endpoint string, partition int32) {
	if !s.released(endpoint, partition) {
		s.review(now, s.laneFor(now, endpoint, partition))
	}
}

// isAway reports whether the endpoint belongs in another partition. A deleted endpoint's runs fail where they are.
func (l *lane) isAway() bool {
	p := l.settings.Placement
	return p != nil && p.Partition != l.partition && l.settings.Status != model.StatusDeleted
}

func (l *lane) isMoving() bool { return l.settings.Placement != nil && l.settings.Placement.Moving }

// isArriving reports whether the old partition may still have runs for the lane.
func (l *lane) isArriving() bool { return l.isMoving() && !l.isAway() && !l.move.heard.complete }

func (l *lane) awaitsHandoff() bool {
	return l.isArriving() && (!l.move.heard.stopped || l.settings.Policy.Ordered) || l.awaitsEcho()
}

// awaitsEcho reports whether the lane's endpoint came here in a move whose exports this node may not have read.
func (l *lane) awaitsEcho() bool {
	m, s := &l.move, &l.settings
	return m.moves > 0 && s.Policy.Ordered && !m.heard.complete && !l.isMoving() && !l.isAway() && s.Status != model.StatusDeleted
}

// inFlightElsewhere counts the requests that the endpoint's old partition has yet to end.
func (l *lane) inFlightElsewhere() int {
	if !l.isMoving() {
		return 0
	}
	return l.move.heard.inFlight
}

// awaitsPlacement ends after revisionTimeout, for the same reason as the wait for a revision.
func (l *lane) awaitsPlacement() bool {
	return l.move.ahead > l.move.moves && l.move.aheadSince != 0 && l.settings.Status != model.StatusDeleted
}

// mayLackEarlierRuns reports whether an ordered lane's runs may have to go behind some that a move has yet to bring.
func (l *lane) mayLackEarlierRuns() bool {
	return l.settings.Policy.Ordered && (l.awaitsPlacement() || l.awaitsHandoff())
}

func (l *lane) exports() bool { return l.isAway() && !l.awaitsPlacement() }

// notePlacement follows each reading of the settings.
func (l *lane) notePlacement(now model.Millis) {
	if p, m := l.settings.Placement, &l.move; p != nil && (p.Moves != m.moves || m.since == 0) {
		*m = moveState{moves: p.Moves, since: now, asked: m.asked, ahead: m.ahead, aheadSince: m.aheadSince}
	}
}

// noteMoves takes the placement that a run or a request was written under.
func (l *lane) noteMoves(now model.Millis, moves int) {
	onOneMachine := l.settings.Placement == nil && l.settings.Revision != 0
	if moves > max(l.move.moves, l.move.ahead) && !onOneMachine {
		l.move.ahead, l.move.aheadSince = moves, now
	}
}

func (s *Scheduler) noteDeparture(now model.Millis, d backlog.Departure) {
	if !s.released(d.Endpoint, d.Partition) {
		l := s.laneFor(now, d.Endpoint, d.Partition)
		l.noteMoves(now, d.Moves)
		s.review(now, l)
	}
}

// export sends a run to its endpoint's partition, unless it belongs here. It reports whether it did.
func (s *Scheduler) export(now model.Millis, l *lane, run *backlog.Run) bool {
	l.noteMoves(now, run.Placed())
	if !l.exports() {
		return false
	}
	s.batch.Changes = append(s.batch.Changes, backlog.Change{Op: backlog.OpExport, Run: run, To: l.settings.Placement})
	s.batchBytes += sizeOf(run)
	s.urgent = true
	return true
}

// exportMatches leaves resends to be matched in the new partition, which may have their events' runs by now.
func (s *Scheduler) exportMatches(now model.Millis, l *lane, matches []backlog.Match) {
	for _, m := range matches {
		for _, run := range append(m.Resends, m.Waiting...) {
			s.put(now, l, run)
		}
	}
}

func (s *Scheduler) takeRequest(now model.Millis, l *lane, request *backlog.Run) {
	s.settle(request)
	s.batchBytes += runOverheadBytes
	l.noteMoves(now, request.Moves)
	l.move.asked, l.move.said = max(l.move.asked, request.Moves), moveAnswer{}
}

func (s *Scheduler) reviewMove(now model.Millis, l *lane) model.Millis {
	if l.awaitsPlacement() {
		if at := l.move.aheadSince.Add(revisionTimeout); now < at {
			return at
		}
		l.move.aheadSince = 0
	}
	switch {
	case l.held:
		return model.Never
	case l.isAway():
		return s.reviewLeaving(now, l)
	case l.isMoving():
		return s.reviewArriving(now, l)
	case l.awaitsEcho():
		return s.reviewEcho(now, l)
	default:
		return model.Never
	}
}

// reviewLeaving is steps 2 and 4. It follows reviewQueues, which has exported the runs in memory.
func (s *Scheduler) reviewLeaving(now model.Millis, l *lane) model.Millis {
	if l.backlog.search == nil && l.maySearch() {
		l.backlog.search = &backlog.Search{Takes: func(*model.Delivery) bool { return true }}
	}
	m := &l.move
	if m.asked != m.moves || m.asked == 0 {
		return s.sayStoppedUnasked(now, l)
	}
	if graceEnds := m.since.Add(moveGrace); l.inFlight.len > 0 && now < graceEnds {
		return graceEnds
	}
	awaitsAttempts := l.inFlight.len > 0 && !l.settings.Policy.Ordered
	if !awaitsAttempts {
		s.abandonAttempts(now, l)
	}
	answer := moveAnswer{stopped: true, complete: !awaitsAttempts && l.backlog.Count == 0, inFlight: l.inFlight.len}
	if answer != m.said {
		s.handOff(l, answer.complete)
		m.said = answer
	}
	if answer.isLast() {
		m.asked = 0
	}
	return model.Never
}

// sayStoppedUnasked lets an endpoint that keeps no order go on in its new partition while the request is stuck,
// behind the old partition's lag or on a node whose disk is full.
func (s *Scheduler) sayStoppedUnasked(now model.Millis, l *lane) model.Millis {
	m := &l.move
	if !l.isMoving() || l.settings.Placement.From != l.partition || l.settings.Policy.Ordered || m.said.stopped {
		return model.Never
	}
	if at := max(m.since.Add(moveGrace), m.repeatAt); now < at {
		return at
	}
	return s.repeat(now, l, askAgainAfter, func() { s.handOff(l, false) })
}

// repeat has a lane say something, and returns when it may again. While the writer is held up, as in an outage of the
// brokers, the batch has it once.
func (s *Scheduler) repeat(now model.Millis, l *lane, pause time.Duration, say func()) model.Millis {
	m := &l.move
	if m.saidIn != s.batchNumber {
		say()
	}
	m.saidIn, m.repeatAt = s.batchNumber, now.Add(pause)
	return m.repeatAt
}

func (s *Scheduler) handOff(l *lane, complete bool) {
	s.batch.Handoffs = append(s.batch.Handoffs, backlog.Handoff{
		Endpoint: l.id, From: l.partition, Partition: l.settings.Placement.Partition, Moves: l.move.moves,
		Complete: complete, InFlight: l.inFlight.len, Health: l.healthToKeep(), LastSent: model.Millis(l.pace.last),
	})
	s.batchBytes += runOverheadBytes
	s.urgent = true
}

// abandonAttempts exports the runs that are in flight, so that one request that hangs does not stop all of an ordered
// endpoint's keys. The new lane makes those attempts again, as a partition's new owner does.
func (s *Scheduler) abandonAttempts(now model.Millis, l *lane) {
	for a := range l.attempts {
		if a.abandoned {
			continue
		}
		a.abandoned = true
		s.park(now, l, a.Run)
		if a.resend != nil {
			s.put(now, l, a.resend)
		}
	}
}

// reviewArriving is steps 3 and 5.
func (s *Scheduler) reviewArriving(now model.Millis, l *lane) model.Millis {
	m := &l.move
	// The millisecond makes up for the rounding of the clock.
	if at := max(m.since.Add(model.PlacementLease+time.Millisecond), m.repeatAt); now < at {
		return at
	}
	if m.heard.isLast() {
		return s.repeat(now, l, reportAgainAfter, func() {
			s.report(model.Outcome{
				Kind: model.OutcomeMoved, Time: now, Tenant: l.settings.TenantID, Endpoint: l.id, Revision: l.settings.Revision,
			})
		})
	}
	return s.repeat(now, l, askAgainAfter, func() {
		s.batch.Requests = append(s.batch.Requests, HandoffRequest{Endpoint: l.id, From: l.settings.Placement.From, Moves: m.moves})
		s.batchBytes += runOverheadBytes
		s.urgent = true
	})
}

// reviewEcho doubles its pauses, since an echo is late far more often than lost, and then a repeat only adds to the lag.
func (s *Scheduler) reviewEcho(now model.Millis, l *lane) model.Millis {
	m := &l.move
	if now < m.repeatAt {
		return m.repeatAt
	}
	pause := min(max(askAgainAfter, now.Sub(m.since)), longestEchoPause)
	return s.repeat(now, l, pause, func() { s.handOff(l, true) })
}

// receiveHandoff ignores an answer to another move, which the topic may hold for a while.
func (s *Scheduler) receiveHandoff(now model.Millis, h *backlog.Handoff) {
	l := s.findLane(h.Endpoint, h.Partition)
	if l == nil || l.isAway() || l.move.heard.isLast() || h.Moves != l.move.moves {
		return
	}
	m := &l.move
	isFirst := l.isMoving() && !m.heard.stopped && !h.IsEcho()
	m.heard = moveAnswer{stopped: true, complete: m.heard.complete || h.Complete, inFlight: h.InFlight}
	if m.heard.isLast() {
		m.repeatAt, m.saidIn = 0, 0
	}
	if isFirst {
		l.pace.last = max(l.pace.last, float64(min(h.LastSent, now)))
		s.adoptHealth(now, l, h.Health)
	}
	s.review(now, l)
}

// adoptHealth replaces what the lane may remember from an earlier stay in its partition.
func (s *Scheduler) adoptHealth(now model.Millis, l *lane, health model.Health) {
	wasSaved := l.health.saved
	l.health.saved, l.health.succeeded = false, false
	l.clearEvidence()
	s.restoreHealth(now, l, health)
	// A healthy endpoint's lane stores nothing, and there may be millions of them.
	if wasSaved || health.State != model.Healthy || health.FirstFailure != 0 || health.LearnedCap != 0 ||
		health.Selective != 0 || health.DisableRequested != 0 {
		s.saveHealth(l)
	} else {
		l.health.saved = false
	}
}
