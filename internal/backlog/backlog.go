// Package backlog defines what the lanes and the retry log say to each other. The lanes send an Exchange of changes
// and queries, and get a Reply for each endpoint. None of these types is stored as it is.
package backlog

import "hooklane/internal/model"

// Run is one delivery on its way through its retry schedule: a record of the deliveries topic, with its progress.
// Reading the same record again gives the same run. Resending a delivery that has ended starts a new run.
type Run struct {
	model.Delivery
	model.Progress
	Offset    int64
	Partition int32
	Stored    bool // the retry log has it
}

const offsetBits = 48

// Rank sorts an endpoint's runs as they were written, also across the partitions that the endpoint has been in.
// A run keeps the Offset of its record when it is exported.
func (r *Run) Rank() int64 { return int64(r.Moves)<<offsetBits | r.Offset }

// OffsetOf returns the Offset in a Rank.
func OffsetOf(rank int64) int64 { return rank & (1<<offsetBits - 1) }

// Placed returns the Moves of the latest Placement that the run has followed.
func (r *Run) Placed() int { return max(r.Moves, r.Exported) }

// Exchange is what the lanes want of the retry log in one step: all the
// changes, made durable together, and then the queries.
type Exchange struct {
	Now           model.Millis // when a run that comes to the head of its sequence falls due
	Changes       []Change
	HealthUpdates []HealthUpdate
	Completions   []Completion
	Handoffs      []Handoff
	Queries       []Query
	// LendBytes, if set, is what the queries may borrow together. Each may have one run beyond it.
	LendBytes int
}

// Change is one put or one removal in the retry log.
type Change struct {
	Op  Op
	Run *Run
	To  *model.Placement // of OpExport
}

// Op is the kind of a Change. The log lends out the runs that it returns, and
// does not return them again until a Put gives them back.
type Op uint8

// The kinds of change.
const (
	OpPut    Op = iota // store a new run, or give back a lent one with its Progress
	OpRemove           // forget a lent run
	OpExport           // store a new or a lent run in another partition, and not in its own; only in a cluster
)

// Handoff tells an endpoint's new partition that the old partition has stopped sending.
type Handoff struct {
	Endpoint        string
	From, Partition int32 // the old and the new one
	Moves           int
	Complete        bool // the old partition has exported all that it had when it was asked
	InFlight        int  // its requests that have not ended
	Health          model.Health
	LastSent        model.Millis // for the endpoint's rate limit
}

// IsEcho reports whether a lane has written the Handoff to itself, to find out when it has read all that came before.
func (h *Handoff) IsEcho() bool { return h.From == h.Partition }

// Departure says that another node has exported runs from a partition, under the placement with these Moves.
type Departure struct {
	Endpoint  string
	Partition int32
	Moves     int
}

// HealthUpdate stores an endpoint's Health. The zero Health erases it.
type HealthUpdate struct {
	Endpoint  string
	Partition int32
	Health    model.Health
}

// Completion is how the last run of an event ended. The log keeps it for a short
// while, so that a resend or a replay that was under way does not repeat a success.
type Completion struct {
	Endpoint  string
	Partition int32
	EventID   string
	Attempts  int
	Delivered model.Millis // when; zero if the run failed
}

// Query borrows runs of one endpoint. Of a sequence only the first can be due
// or a probe.
type Query struct {
	Endpoint  string
	Partition int32
	Now       model.Millis
	Expired   model.Millis // borrow runs whose deadline is before this; Never means all
	Due       int          // borrow up to this many runs that are due, longest due first
	Probe     End          // borrow a run from this end, due or not, that Retry-After allows
	// ProbeEvent, if set, names an event whose run is a better probe than the one at that end.
	ProbeEvent string
	// Unmatched is the most unmatched runs to borrow. No other part of a query finds them.
	Unmatched int

	// These two are for a lane that looks through its backlog but sends little of it. Their runs come in Reply.Due.
	Unseen  int  // borrow up to this many due runs that Unseen has not lent since they fell due or Due was set
	Untried bool // borrow the longest due run that has used no step of its schedule

	Search *Search // take its next step, unless it is nil
}

// Search borrows every run that it takes, in steps.
type Search struct {
	Takes    func(*model.Delivery) bool // it may be given no body, and is called on the log's goroutine
	EventIDs []string                   // if set, it takes no run of another event

	// The run that the next step begins with.
	Deadline model.Millis
	Rank     int64
}

// Found is the result of one step of a Search.
type Found struct {
	Runs      []*Run
	Rest      *Search // nil after the last step
	ReadBytes int
}

// End is one end of an endpoint's backlog.
type End uint8

// The ends. The zero End is neither.
const (
	Oldest End = iota + 1
	Newest
)

// Summary sums up what one endpoint has in the retry log.
type Summary struct {
	Count int   // lent runs included
	Bytes int64 // of those, with a shared body counted for each
	// No run that is not lent falls due, or expires, before these. They may be
	// early, which a Query corrects.
	NextDue, NextDeadline model.Millis
	Unmatched             bool // there may be unmatched runs that are not lent
	// As NextDue, for what Query.Unseen and Query.Untried would borrow.
	NextUnseen, NextUntried model.Millis
}

// Reply is the state of an endpoint that an Exchange touched.
type Reply struct {
	Endpoint  string
	Partition int32
	Backlog   Summary

	Expired, Due []*Run
	Probe        *Run
	Matches      []Match
	Found        *Found // nil unless a step of a Search was taken
}

// Match is what the log holds under the event id of some unmatched runs. Its runs are all lent.
type Match struct {
	Resends    []*Run     // the unmatched ones; never empty
	Waiting    []*Run     // the others that were not lent before, also from behind the first of a sequence
	Followed   bool       // one of the others, lent before or not, has later runs in its sequence
	Completion Completion // zero if the log knows of none
}

// Contents is what the log holds for some partitions, as far as the lanes need to know.
type Contents struct {
	Health     []HealthUpdate
	Backlogs   []Reply
	Handoffs   []Handoff   // that have just been read
	Departures []Departure // likewise
}
