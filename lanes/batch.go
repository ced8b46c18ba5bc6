package lanes

import (
	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// Batch is the I/O that the scheduler needs done. Do the fields in order, and finish each before the next begins:
// a crash between any two can then repeat an attempt, but cannot lose a delivery or its last outcome.
// The scheduler no longer refers to the runs in a Batch.
type Batch struct {
	// Outcomes must be published on the outcomes topic, and acknowledged, before Exchange is carried out.
	// Otherwise a run could leave the retry log with no record of how it ended.
	Outcomes []model.Outcome

	// Dead must be published on the dead topic, and acknowledged, before Exchange is carried out.
	// That may happen together with Outcomes. The retry log holds the only other copy of these bodies.
	Dead []model.Dead

	// Requests must be written to their partitions of the deliveries topic, at any time.
	Requests []HandoffRequest

	// Exchange must be carried out on the retry log, and be durable, before Settled is acted on.
	// Its replies must go to Advance before the next call of Ready or Ask.
	backlog.Exchange

	// Settled holds the records of the deliveries topic that need not be read again. Their offsets may be
	// committed only after all of the above, since until then the topic holds the only durable copy.
	Settled []Position
}

// Position is the place of a record on the deliveries topic.
type Position struct {
	Partition int32
	Offset    int64
}

// Pending describes the next Batch.
type Pending struct {
	Bytes   int  // its rough size; the caller stops offering runs while that is too large
	Queued  int  // bytes in the lanes' queues, from which they may move to a batch
	Queries bool // a lane is waiting for runs from the retry log, which Ask can get it
	Urgent  bool // a sequence or a resend is waiting for the batch's changes
}

// Pending says what has gathered.
func (s *Scheduler) Pending() Pending {
	return Pending{Bytes: s.batchBytes, Queued: s.queuedBytes, Queries: s.asking.len > 0, Urgent: s.urgent}
}

// Ask is Ready for the queries alone, which cost no write.
func (s *Scheduler) Ask(now model.Millis) *Batch {
	s.queries = Batch{Exchange: backlog.Exchange{Queries: s.queries.Queries[:0]}}
	s.ask(now, &s.queries.Exchange)
	return &s.queries
}

// Ready returns the work that has gathered. The Batch is valid until the next call.
func (s *Scheduler) Ready(now model.Millis) *Batch {
	s.ask(now, &s.batch.Exchange)
	ready, next := s.batch, s.spare
	*next = Batch{
		Outcomes: emptied(next.Outcomes), Dead: emptied(next.Dead), Settled: emptied(next.Settled),
		Requests: emptied(next.Requests),
		Exchange: backlog.Exchange{
			Changes: emptied(next.Changes), HealthUpdates: emptied(next.HealthUpdates),
			Completions: emptied(next.Completions), Handoffs: emptied(next.Handoffs), Queries: emptied(next.Queries),
		},
	}
	s.batch, s.spare, s.batchBytes, s.urgent = next, ready, 0, false
	s.batchNumber++
	return ready
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

func outcomeOf(now model.Millis, kind model.OutcomeKind, run *backlog.Run) model.Outcome {
	o := model.Outcome{
		Kind: kind, Time: now, Tenant: run.Tenant, Endpoint: run.Endpoint,
		EventID: run.EventID, EventType: run.EventType, EventTime: run.EventTime, Deadline: run.Deadline,
		Status: model.DeliveryPending, Attempts: run.Attempts, Origin: originOf(run),
	}
	if run.Origin == model.OriginEvent {
		o.Routed = run.Made
	}
	return o
}

// originOf returns what began a run, which a resend that brings it forward does not change.
func originOf(run *backlog.Run) model.Origin {
	if run.Original {
		return model.OriginEvent
	}
	return run.Origin
}

func (s *Scheduler) report(o model.Outcome) {
	s.batch.Outcomes = append(s.batch.Outcomes, o)
	s.batchBytes += runOverheadBytes + len(o.Result.Snippet)
}

// park puts a run in the retry log with no attempt to report.
func (s *Scheduler) park(now model.Millis, l *lane, run *backlog.Run) {
	if s.backlogFull(l, run) {
		s.deadLetter(now, l, run, model.ReasonBacklogFull)
		return
	}
	if !run.Stored {
		s.reportParked(now, run, l.nextAttempt(run))
	}
	s.put(now, l, run)
}

func (s *Scheduler) reportParked(now model.Millis, run *backlog.Run, next model.Millis) {
	o := outcomeOf(now, model.OutcomeParked, run)
	o.Next = next
	s.report(o)
}

// put stores a new run in the retry log, or gives a lent run back with its new progress.
// If the endpoint has moved, it exports the run instead.
func (s *Scheduler) put(now model.Millis, l *lane, run *backlog.Run) {
	if s.cancelIfCovered(now, l, run) {
		return
	}
	s.settle(run)
	if !s.export(now, l, run) {
		s.change(now, l, backlog.OpPut, run)
	}
}

// deadLetter makes a run a dead letter.
func (s *Scheduler) deadLetter(now model.Millis, l *lane, run *backlog.Run, why model.Reason) {
	if s.cancelIfCovered(now, l, run) {
		return
	}
	o := outcomeOf(now, model.OutcomeDead, run)
	o.Status, o.Reason = model.DeliveryFailed, why
	s.report(o)
	dead := model.Dead{
		Time: now, Reason: why, Message: run.Message, Tenant: run.Tenant, Endpoint: run.Endpoint,
		EventID: run.EventID, EventType: run.EventType, Recorded: run.EventTime, Value: run.Body,
	}
	if why == model.ReasonBacklogFull { // on one machine, the dead letters are on that same disk
		dead.Value = nil
		dead.Message = "the tenant's waiting deliveries had filled its share of the disk: replay the event"
	}
	s.batch.Dead = append(s.batch.Dead, dead)
	s.batchBytes += len(dead.Value)
	if run.Attempts > 0 {
		s.recordCompletion(l, run, 0)
	}
	s.drop(now, l, run)
}

// drop is the end of a run whose last outcome has been reported.
func (s *Scheduler) drop(now model.Millis, l *lane, run *backlog.Run) {
	s.settle(run)
	if run.Stored {
		s.change(now, l, backlog.OpRemove, run)
	}
}

// settle lets a run's record be committed, unless that happened when the run was first stored.
func (s *Scheduler) settle(run *backlog.Run) {
	if !run.Stored {
		s.batch.Settled = append(s.batch.Settled, Position{run.Partition, run.Offset})
	}
}

func (s *Scheduler) change(now model.Millis, l *lane, op backlog.Op, run *backlog.Run) {
	s.batch.Changes = append(s.batch.Changes, backlog.Change{Op: op, Run: run})
	s.batchBytes += sizeOf(run)
	if run.Sequence != "" { // the change may put a run at the head of its sequence
		s.expectDue(now, l, run)
	}
}
