package model

// Exchange is what the lanes want of the retry log in one step: all the
// changes, made durable together, and then the queries.
type Exchange struct {
	Now     Millis // when a run that comes to the head of its sequence falls due
	Changes []Change
	Notes   []Note
	Queries []Query
	// LendBytes, if set, is what the queries may borrow together. Each may have one run beyond it.
	LendBytes int
}

// Change is one put or one removal in the retry log.
type Change struct {
	Op  Op
	Run *Run
}

// Op is the kind of a Change. The log lends out the runs that it returns, and
// does not return them again until a Put gives them back.
type Op uint8

// The kinds of change.
const (
	OpPut    Op = iota // store a new run, or give back a lent one with its Progress
	OpRemove           // forget a lent run
)

// Note stores an endpoint's Standing. The zero Standing erases it.
type Note struct {
	Endpoint  string
	Partition int32
	Standing  Standing
}

// Query borrows runs of one endpoint. Of a sequence only the first can be due
// or a probe.
type Query struct {
	Endpoint  string
	Partition int32
	Now       Millis
	Expired   Millis // borrow runs whose deadline is before this; Never means all
	Due       int    // borrow up to this many runs that are due, longest due first
	Probe     End    // borrow a run from this end, due or not, that Retry-After allows
}

// End is one end of an endpoint's backlog.
type End uint8

// The ends. The zero End is neither.
const (
	Oldest End = iota + 1
	Newest
)

// Backlog sums up what one endpoint has in the retry log.
type Backlog struct {
	Count int // lent runs included
	// No run that is not lent falls due, or expires, before these. They may be
	// early, which a Query corrects.
	NextDue, NextDeadline Millis
}

// Answer is the state of an endpoint that an Exchange touched.
type Answer struct {
	Endpoint  string
	Partition int32
	Backlog   Backlog

	Expired, Due []*Run
	Probe        *Run
}
