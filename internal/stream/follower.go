package stream

import (
	"context"
	"errors"
	"time"
)

// recheckEndsAfter is how long CatchUp waits for records before it asks for the topic's ends again.
const recheckEndsAfter = 5 * time.Second

// Follower reads every partition of a topic in no group, and visits each record. It belongs to one goroutine.
type Follower struct {
	stream Stream
	topic  string
	reader Reader
	visit  func(*Record) error
	next   Offsets
}

// NewFollower returns a Follower, which must be closed. A record is valid only during its visit.
// An error from visit is returned by the method that was reading, and the Follower must then not be used again.
func NewFollower(ctx context.Context, s Stream, topic string, start Start, visit func(*Record) error) (*Follower, error) {
	reader, err := s.Follow(ctx, topic, start)
	if err != nil {
		return nil, err
	}
	return &Follower{stream: s, topic: topic, reader: reader, visit: visit, next: Offsets{}}, nil
}

// ReadToEnd visits every record that a topic has at the time of the call, and perhaps some later ones.
// It has the limits of CatchUp.
func ReadToEnd(ctx context.Context, s Stream, topic string, visit func(*Record) error) error {
	f, err := NewFollower(ctx, s, topic, AtBeginning, visit)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.CatchUp(ctx)
}

// Run visits records until ctx ends or there is an error. It never returns nil.
func (f *Follower) Run(ctx context.Context) error {
	for {
		if err := f.poll(ctx); err != nil {
			return err
		}
	}
}

// PollFor waits at most timeout for some records, and visits them. It reports whether any came.
func (f *Follower) PollFor(ctx context.Context, timeout time.Duration) (found bool, err error) {
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = f.poll(waiting)
	if err != nil && errors.Is(err, waiting.Err()) {
		return false, ctx.Err()
	}
	return err == nil, err
}

// CatchUp returns once every record that was produced before the call has been visited. The Follower must have
// begun AtBeginning, and each partition must still have its last record, as those of a compacted topic do.
func (f *Follower) CatchUp(ctx context.Context) error {
	ends, err := f.stream.Ends(ctx, f.topic)
	for err == nil && f.isBefore(ends) {
		var found bool
		found, err = f.PollFor(ctx, recheckEndsAfter)
		if err == nil && !found {
			err = f.lowerEnds(ctx, ends)
		}
	}
	return err
}

// lowerEnds allows for a broker that has lost the end of its log, whose records would never come.
func (f *Follower) lowerEnds(ctx context.Context, ends Offsets) error {
	present, err := f.stream.Ends(ctx, f.topic)
	for p, end := range present {
		ends[p] = min(ends[p], end)
	}
	return err
}

func (f *Follower) isBefore(ends Offsets) bool {
	for p, end := range ends {
		if f.next[p] < end {
			return true
		}
	}
	return false
}

func (f *Follower) poll(ctx context.Context) error {
	records, err := f.reader.Poll(ctx)
	for i := range records {
		r := &records[i]
		if err := f.visit(r); err != nil {
			return err
		}
		f.next[r.TopicPartition()] = r.Offset + 1
	}
	return err
}

// Close must not run beside the other methods.
func (f *Follower) Close() error { return f.reader.Close() }
