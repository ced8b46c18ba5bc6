package stream

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// hangingMember answers no commit but those after the first few.
type hangingMember struct {
	Member
	hangs int
}

func (m *hangingMember) Commit(ctx context.Context, _ Offsets, _ ...Bookmark) error {
	if m.hangs == 0 {
		return nil
	}
	m.hangs--
	<-ctx.Done()
	return ctx.Err()
}

// countingTracker always has one offset to commit.
type countingTracker struct {
	partition            Partition
	confirmed, forgotten int
}

func (t *countingTracker) Uncommitted() Progress { return Progress{Offsets: Offsets{t.partition: 1}} }
func (t *countingTracker) Confirm(Progress)      { t.confirmed++ }
func (t *countingTracker) Forget([]Partition)    { t.forgotten++ }

func TestRevokeDoesNotWaitForACommitThatHangs(t *testing.T) {
	type result struct {
		confirmed, forgotten, timedOut int
		took                           time.Duration
	}
	for name, c := range map[string]struct {
		lost  bool
		hangs int
		want  result
	}{
		"lost":                    {lost: true, hangs: 1, want: result{forgotten: 1}},
		"the coordinator is back": {hangs: 1, want: result{confirmed: 1, forgotten: 1}},
		"the coordinator is down": {hangs: 2, want: result{forgotten: 1, timedOut: 1, took: 5 * time.Second}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var got result
				p, member := Partition{Topic: "orders"}, &hangingMember{hangs: c.hangs}
				tracker := &countingTracker{partition: p}
				commits := &committer{
					tracker: tracker,
					failed: func(err error) {
						if !errors.Is(err, context.DeadlineExceeded) {
							t.Errorf("a commit failed with %v", err)
						}
						got.timedOut++
					},
				}
				go commits.commit(t.Context(), member)
				synctest.Wait()
				began := time.Now()
				commits.revoke(t.Context(), member, []Partition{p}, c.lost)
				got.confirmed, got.forgotten, got.took = tracker.confirmed, tracker.forgotten, time.Since(began)
				if got != c.want {
					t.Errorf("got %+v, want %+v", got, c.want)
				}
			})
		})
	}
}
