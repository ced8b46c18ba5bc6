package catalogtest

import (
	"context"
	"maps"
	"sync"

	"hooklane/internal/stream"
)

// Tap is a real stream that notes commits, and can hold up or fail its calls.
type Tap struct {
	stream.Stream

	mu          sync.Mutex
	committed   stream.Offsets
	produce     func(context.Context, []stream.Record) error
	commit      func(context.Context)
	confirm     func(context.Context)
	commitFault error
}

// BeforeProduce runs f ahead of each Produce, which fails if f does. Nil removes it.
func (s *Tap) BeforeProduce(f func(context.Context, []stream.Record) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.produce = f
}

// BeforeCommit runs f ahead of each Commit. Nil removes it.
func (s *Tap) BeforeCommit(f func(context.Context)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commit = f
}

// BeforeConfirm runs f ahead of each Confirm. Nil removes it.
func (s *Tap) BeforeConfirm(f func(context.Context)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.confirm = f
}

// FailCommits makes each Commit return err. Nil lets them through again.
func (s *Tap) FailCommits(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commitFault = err
}

// CommittedRecords returns how many of a topic's records its group has committed.
func (s *Tap) CommittedRecords(topic string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return total(s.committed, topic)
}

func total(offsets stream.Offsets, topic string) (n int) {
	for p, offset := range offsets {
		if p.Topic == topic {
			n += int(offset)
		}
	}
	return n
}

// Produce implements stream.Stream.
func (s *Tap) Produce(ctx context.Context, records []stream.Record) error {
	s.mu.Lock()
	before := s.produce
	s.mu.Unlock()
	if before != nil {
		if err := before(ctx, records); err != nil {
			return err
		}
	}
	return s.Stream.Produce(ctx, records)
}

// Join implements stream.Stream.
func (s *Tap) Join(ctx context.Context, g stream.Group) (stream.Member, error) {
	if revoked := g.Revoked; revoked != nil {
		g.Revoked = func(m stream.Member, ps []stream.Partition, lost bool) { revoked(member{m, s}, ps, lost) }
	}
	m, err := s.Stream.Join(ctx, g)
	if err != nil {
		return nil, err
	}
	return member{m, s}, nil
}

type member struct {
	stream.Member
	tap *Tap
}

func (m member) Commit(ctx context.Context, offsets stream.Offsets, bookmarks ...stream.Bookmark) error {
	m.tap.mu.Lock()
	before := m.tap.commit
	m.tap.mu.Unlock()
	if before != nil {
		before(ctx)
	}
	m.tap.mu.Lock()
	defer m.tap.mu.Unlock()
	err := m.tap.commitFault
	if err == nil {
		err = m.Member.Commit(ctx, offsets, bookmarks...)
	}
	if err == nil {
		maps.Copy(m.tap.committed, offsets)
	}
	return err
}

func (m member) Confirm(ctx context.Context) error {
	m.tap.mu.Lock()
	before := m.tap.confirm
	m.tap.mu.Unlock()
	if before != nil {
		before(ctx)
	}
	return m.Member.Confirm(ctx)
}
