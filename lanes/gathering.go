package lanes

import (
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// An endpoint may take batches. Its lane then lets runs gather in its queues, and one attempt takes as many as fit.
// The cap, the pace, the slots and the health all count requests, so they need not know. Each run keeps its own
// attempts, schedule and deadline.
//
// Order is kept as it always is. The retry log lends only the first run of each sequence, so no batch has two.

const (
	// maxBatchBytes is counted by sizeInBatch, which leaves room for what is put around each event.
	// It keeps a request under nginx's default limit.
	maxBatchBytes = 1_000_000
	// A receiver answers for a whole batch, so one event that it refuses fails the others.
	// A run that has used so many retries is therefore sent in a batch of its own.
	aloneFromStep = 2
	// After a 413, batches are held to half of the refused size for this long.
	smallBatchesFor = time.Hour
	statusTooLarge  = 413
)

// batchLimit is what a receiver has shown of its limit on a request's size.
type batchLimit struct {
	bytes int
	until model.Millis
}

func (b batchLimit) at(now model.Millis) int {
	if now < b.until {
		return b.bytes
	}
	return maxBatchBytes
}

// observeTooLarge reports whether a batch was refused for its size, which says nothing of the endpoint's health.
func (l *lane) observeTooLarge(now model.Millis, a *Attempt, r *model.Result) bool {
	if r.StatusCode != statusTooLarge || len(a.Others) == 0 {
		return false
	}
	size := sizeInBatch(a.Run)
	for _, other := range a.Others {
		size += sizeInBatch(other.Run)
	}
	l.batchLimit = batchLimit{min(size/2, l.batchLimit.at(now)), now.Add(smallBatchesFor)}
	return true
}

// sizeInBatch allows for a body that is not JSON, which goes in base64.
func sizeInBatch(run *backlog.Run) int {
	if run.ContentType == "" {
		return sizeOf(run)
	}
	return sizeOf(run) + len(run.Body)/3
}

// batchSize returns how many runs one request may carry.
func (l *lane) batchSize() int { return max(1, l.settings.Policy.Batch.MaxEvents) }

// requestsFor returns how few requests can carry some runs.
func (l *lane) requestsFor(runs int) int {
	if size := l.batchSize(); size > 1 {
		return (runs + size - 1) / size
	}
	return runs
}

// gathers reports whether a run may share its request. A lane that is not sending makes probes and samples,
// each of which is about one event.
func (l *lane) gathers(run *backlog.Run, cfg *Config) bool {
	if l.batchSize() == 1 || l.mode() != sending {
		return false
	}
	policy := &l.settings.Policy
	mayBeLast := run.Last || run.Step >= len(cfg.scheduleOf(policy)) || policy.Final4xx
	return run.Step == 0 || run.Step < aloneFromStep && !mayBeLast
}

// gatheredAt returns when the lane's next request has waited long enough for more runs.
//
// The wait counts from when a run was made, or its retry was due. So a run that has waited for its turn in a
// sequence, or for a slot, does not wait again.
func (l *lane) gatheredAt(cfg *Config) model.Millis {
	qs := &l.queues
	if l.batchSize() == 1 || l.probe.run != nil || qs.len() >= min(l.batchSize(), cfg.LaneQueue) || qs.bytes() >= maxBatchBytes {
		return 0
	}
	at := model.Never
	for _, q := range [...]*queue{&qs.fresh, &qs.due, &qs.replays} {
		if q.len() == 0 {
			continue
		}
		run := q.first()
		if !l.gathers(run, cfg) {
			return 0
		}
		since := run.Due
		if run.Step == 0 {
			since = min(since, run.Made)
		}
		at = min(at, since.Add(min(time.Duration(l.settings.Policy.Batch.MaxWait), run.Deadline.Sub(since)/2)))
	}
	return at
}

// planBatch returns what a batch that starts with a run takes of the budget of bytes, and its room for more runs.
func (l *lane) planBatch(first *backlog.Run) (bytes, room int) {
	qs, n := &l.queues, l.batchSize()
	size := qs.fresh.bytesOfFirst(n) + qs.due.bytesOfFirst(n) + qs.replays.bytesOfFirst(max(0, n-qs.live()))
	size = max(sizeOf(first), min(size, maxBatchBytes))
	// The request's body is a copy of the runs'.
	return max(0, 2*size-SlotBytes), size - sizeOf(first)
}

// fillBatch adds the lane's next runs to an attempt, while they fit.
func (s *Scheduler) fillBatch(now model.Millis, a *Attempt, room int) {
	l, passedOver := a.lane, false
	limit := l.batchLimit.at(now) - sizeInBatch(a.Run)
	defer func() { l.queues.dueNext = l.queues.dueNext || passedOver }() // it starts the next request
	for l.queues.len() > 0 && 1+len(a.Others) < l.batchSize() {
		run := l.queues.next().first()
		if sizeOf(run) > room || sizeInBatch(run) > limit || !l.gathers(run, &s.cfg) {
			// Fresh and due runs take turns, so a retry that goes alone must not end the batch of the fresh ones.
			if l.queues.next() != &l.queues.due || l.queues.fresh.len() == 0 {
				return
			}
			l.queues.dueNext, passedOver = false, true
			continue
		}
		s.dequeue(l)
		if now > run.Deadline {
			s.deadLetter(now, l, run, model.ReasonExpired)
			continue
		}
		room, limit = room-sizeOf(run), limit-sizeInBatch(run)
		other := s.newAttempt(l, run)
		other.started, other.shared, a.shared = now, true, true
		a.Others = append(a.Others, other)
	}
}

// attempts yields the attempt of each run that is in flight.
func (l *lane) attempts(yield func(*Attempt) bool) {
	for a := range l.inFlight.all {
		if !yield(a) {
			return
		}
		for _, other := range a.Others {
			if !yield(other) {
				return
			}
		}
	}
}
