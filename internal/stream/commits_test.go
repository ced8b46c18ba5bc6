package stream_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"hooklane/internal/stream"
)

// hangingMember answers no commit but those after the first few.
type hangingMember struct {
	stream.Member
	hangs int
}

func (m *hangingMember) Commit(ctx context.Context, _ stream.Offsets, _ ...stream.Bookmark) error {
	if m.hangs == 0 {
		return nil
	}
	m.hangs--
	<-ctx.Done()
	return ctx.Err()
}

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
				p, member := stream.Partition{Topic: "orders"}, &hangingMember{hangs: c.hangs}
				commits := &stream.Committer{
					Uncommitted: func() stream.Progress { return stream.Progress{Offsets: stream.Offsets{p: 1}} },
					Confirm:     func(stream.Progress) { got.confirmed++ },
					Forget:      func([]stream.Partition) { got.forgotten++ },
					Failed: func(err error) {
						if !errors.Is(err, context.DeadlineExceeded) {
							t.Errorf("a commit failed with %v", err)
						}
						got.timedOut++
					},
				}
				go commits.Commit(t.Context(), member)
				synctest.Wait()
				began := time.Now()
				commits.Revoke(t.Context(), member, []stream.Partition{p}, c.lost)
				got.took = time.Since(began)
				if got != c.want {
					t.Errorf("got %+v, want %+v", got, c.want)
				}
			})
		})
	}
}
