package replay

import (
	"context"
	"slices"
	"time"

	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	// The recorder commits no offset that holds no record, such as a transaction's marker.
	// After stalledSteps with no commit, a job spends up to skipGapsTimeout looking for such a gap.
	stalledSteps    = 5
	skipGapsTimeout = 2 * time.Second

	// maxStale bounds how old a job's knowledge of deliveries is. A lane that the job has woken delivers by itself
	// what the history still has as pending. Nodes remember that for longer than this, and do not send it again.
	maxStale = 5 * time.Minute
)

// backlog is a partition that the history had not wholly read when a job was made. It is stored.
// The job waits for the history, or it would silently miss events and failures.
type backlog struct {
	Topic     string `json:"t"`
	Partition int32  `json:"p"`
	Next      int64  `json:"next"`
	End       int64  `json:"end"`
}

func (b *backlog) partition() stream.Partition {
	return stream.Partition{Topic: b.Topic, Index: b.Partition}
}

// topics returns every topic that the history is made from.
func (s *Service) topics() []string {
	return append(s.Sources().Names(), s.cfg.Names.Events, s.cfg.Names.Outcomes)
}

func (s *Service) historyLag(ctx context.Context, topics []string) (stream.Lag, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	group := stream.Group{Name: s.cfg.Names.HistoryGroup, Topics: topics, Start: s.Sources().Start}
	lag, err := stream.GroupLag(ctx, s.cfg.Stream, group)
	return lag, brokerError(err)
}

// awaitHistory makes a job wait until the history has all that some topics hold now.
func (s *Service) awaitHistory(ctx context.Context, st *state, topics ...string) error {
	st.Progress, st.AsOf = now(), now()
	lag, err := s.historyLag(ctx, topics)
	for p, unread := range lag {
		st.Backlog = append(st.Backlog, backlog{Topic: p.Topic, Partition: p.Index, Next: unread.Next, End: unread.End})
	}
	return err
}

// updateBacklog drops from the backlog what has been recorded since, and the topics that are no longer read.
func (s *Service) updateBacklog(ctx context.Context, st *state) error {
	awaited := slices.DeleteFunc(s.topics(), func(topic string) bool {
		return !slices.ContainsFunc(st.Backlog, func(b backlog) bool { return b.Topic == topic })
	})
	lag, err := s.historyLag(ctx, awaited)
	if err != nil {
		return err
	}
	from := st.advanceBacklog(func(b *backlog) int64 {
		if unread, behind := lag[b.partition()]; behind {
			return unread.Next
		}
		return b.End
	})
	if len(from) == 0 || now() < st.Progress.Add(stalledSteps*s.cfg.Step) {
		return nil
	}

	st.Progress, st.Ahead.Stalled = now(), true
	ctx, cancel := context.WithTimeout(ctx, skipGapsTimeout)
	defer cancel()
	pastGaps, err := s.cfg.Stream.SkipGaps(ctx, from)
	st.advanceBacklog(func(b *backlog) int64 { return pastGaps[b.partition()] })
	return brokerError(err)
}

// advanceBacklog moves each partition forward to an offset. It returns the offsets of the partitions that remain.
func (st *state) advanceBacklog(offsetOf func(*backlog) int64) stream.Offsets {
	remaining := stream.Offsets{}
	for i := range st.Backlog {
		b := &st.Backlog[i]
		if next := offsetOf(b); next > b.Next {
			b.Next, st.Progress = next, now()
		}
		if b.Next < b.End {
			remaining[b.partition()] = b.Next
		}
	}
	st.Backlog = slices.DeleteFunc(st.Backlog, func(b backlog) bool { return b.Next >= b.End })
	return remaining
}

// AwaitHistory waits until the history has all that the topics hold now, and reports whether it did so in time.
func (s *Service) AwaitHistory(ctx context.Context, within time.Duration) (caughtUp bool, _ error) {
	return s.AwaitHistoryOr(ctx, within, func() bool { return false })
}

// AwaitHistoryOr also ends, with true, as soon as the history has enough for the caller.
func (s *Service) AwaitHistoryOr(ctx context.Context, within time.Duration, hasEnough func() bool) (caughtUp bool, _ error) {
	const pollInterval = 100 * time.Millisecond
	var st state
	err := s.awaitHistory(ctx, &st, s.topics()...)
	for end := time.Now().Add(within); err == nil && len(st.Backlog) > 0 && time.Now().Before(end); {
		if err := task.Sleep(ctx, pollInterval); err != nil || hasEnough() {
			return err == nil, err
		}
		err = s.updateBacklog(ctx, &st)
	}
	if err != nil {
		return false, err
	}
	return len(st.Backlog) == 0, s.cfg.History.Sync(ctx)
}
