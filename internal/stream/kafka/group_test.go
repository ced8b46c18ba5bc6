package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/task"
)

// worker is a member that commits only when it gives partitions up. It takes no
// lock for what the callbacks share with its loop, so the race detector checks
// that they never run beside it.
type worker struct {
	member stream.Member
	next   stream.Offsets // has the partitions that it owns
	share  atomic.Int32
	joins  atomic.Int32
	lost   atomic.Int32
	stop   func() error
}

func startWorker(t *testing.T, s stream.Stream, topic string, seen *tally) *worker {
	w := &worker{next: stream.Offsets{}}
	m := join(t, s, stream.Group{
		Name: topic, Topics: []string{topic},
		Assigned: func(partitions []stream.Partition) {
			for _, p := range partitions {
				w.next[p] = 0
			}
			w.share.Store(int32(len(w.next)))
			w.joins.Add(1)
		},
		Revoked: func(m stream.Member, partitions []stream.Partition, lost bool) {
			progress := maps.Clone(w.next)
			maps.DeleteFunc(progress, func(_ stream.Partition, next int64) bool { return next == 0 })
			if lost {
				w.lost.Add(int32(len(partitions)))
			} else if err := m.Commit(context.Background(), progress); err != nil {
				t.Error(err)
			}
			for _, p := range partitions {
				delete(w.next, p)
			}
			w.share.Store(int32(len(w.next)))
		},
	})
	w.member = m
	ctx, cancel := context.WithCancel(t.Context())
	var loop errgroup.Group
	loop.Go(func() error {
		defer m.Close()
		for {
			records, err := m.Poll(ctx)
			if ctx.Err() != nil && err != nil {
				return nil
			} else if err != nil {
				return err
			}
			for _, r := range records {
				p := stream.Partition{Topic: r.Topic, Index: r.Partition}
				if _, owned := w.next[p]; !owned {
					return fmt.Errorf("got a record of %v without owning it", p)
				}
				w.next[p] = r.Offset + 1
				seen.add(string(r.Value))
			}
		}
	})
	w.stop = func() error { cancel(); return loop.Wait() }
	t.Cleanup(func() { must(t, w.stop()) })
	return w
}

type tally struct {
	mu     sync.Mutex
	values []string
}

func (t *tally) add(value string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.values = append(t.values, value)
}

func (t *tally) count() (all, distinct int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.values), len(slices.Compact(slices.Sorted(slices.Values(t.values))))
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until", what)
		}
	}
}

func TestRebalancingLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	s := open(t, kafka.Config{})
	topic := newTopic(t, s, 4)
	var (
		seen tally
		sent int
	)
	whileProducing := func(what string, done func() bool) {
		eventually(t, what, func() bool {
			must(t, s.Produce(t.Context(), streamtest.Numbered(topic, sent, sent+20)))
			sent += 20
			return done()
		})
		eventually(t, "all is read after "+what, func() bool { _, distinct := seen.count(); return distinct == sent })
	}

	a := startWorker(t, s, topic, &seen)
	whileProducing("one member has all", func() bool { return a.share.Load() == 4 })
	b := startWorker(t, s, topic, &seen)
	whileProducing("two members share", func() bool { return a.share.Load() == 2 && b.share.Load() == 2 })
	must(t, a.stop())
	whileProducing("the second has all", func() bool { return b.share.Load() == 4 })
	if all, _ := seen.count(); all != sent {
		t.Errorf("read %d records of %d", all, sent)
	}
}

func TestARebalanceCompletesWhilePaused(t *testing.T) {
	t.Parallel()
	s := open(t, kafka.Config{})
	topic := newTopic(t, s, 4)
	var paused, other tally
	a := startWorker(t, s, topic, &paused)
	eventually(t, "one member has all", func() bool { return a.share.Load() == 4 })
	a.member.SetPaused(topic)
	must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 0, 100)))

	b := startWorker(t, s, topic, &other)
	eventually(t, "the second reads its share", func() bool { n, _ := other.count(); return n > 0 && a.share.Load() == 2 })
	must(t, b.stop())
	eventually(t, "the share comes back", func() bool { return a.share.Load() == 4 })
	if n, _ := paused.count(); n != 0 {
		t.Errorf("the paused member read %d records", n)
	}
	a.member.SetPaused()
	rest, _ := other.count()
	eventually(t, "all is read", func() bool { n, _ := paused.count(); return n+rest == 100 })
}

func TestAFailedStartIsAskedAgain(t *testing.T) {
	t.Parallel()
	s := open(t, kafka.Config{})
	topic := newTopic(t, s, 1)
	must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 0, 10)))
	var asked atomic.Int32
	m := join(t, s, stream.Group{Name: topic, Topics: []string{topic}, Start: func(context.Context, stream.Partition) (int64, bool, error) {
		if asked.Add(1) == 1 {
			return 0, false, errors.New("not now")
		}
		return 8, true, nil
	}})
	wantValues(t, streamtest.Poll(t, m, 2), "8", "9")
}

func TestAMemberWithNoShareIsTold(t *testing.T) {
	t.Parallel()
	s := open(t, kafka.Config{})
	topic := newTopic(t, s, 1)
	a, b := startWorker(t, s, topic, &tally{}), startWorker(t, s, topic, &tally{})
	eventually(t, "both have joined", func() bool {
		return a.joins.Load() > 0 && b.joins.Load() > 0 && a.share.Load()+b.share.Load() == 1
	})
}

func TestADroppedMemberLosesItsShareAndRejoins(t *testing.T) {
	t.Parallel()
	s, admin := open(t, kafka.Config{}), kadm.NewClient(foreignClient(t))
	topic := newTopic(t, s, 2)
	var seen tally
	w := startWorker(t, s, topic, &seen)
	must(t, s.Produce(t.Context(), streamtest.Numbered(topic, 0, 10)))
	eventually(t, "all is read", func() bool { all, _ := seen.count(); return all == 10 })

	groups, err := admin.DescribeGroups(t.Context(), topic)
	must(t, err)
	must(t, w.member.Confirm(patient(t)))
	expel(t, topic, groups[topic].Members[0].MemberID)
	must(t, w.member.Confirm(patient(t)))
	if lost := w.lost.Load(); lost != 2 {
		t.Errorf("%d partitions were reported lost by the time of the confirmation, want 2", lost)
	}
	// Nothing was committed, so everything comes again.
	eventually(t, "all is read again", func() bool { all, _ := seen.count(); return all == 20 })
}

func TestAMemberThatIsDroppedAmidARebalanceLosesTheRestOfItsShare(t *testing.T) {
	t.Parallel()
	s, admin := open(t, kafka.Config{}), kadm.NewClient(foreignClient(t))
	topic := newTopic(t, s, 4)
	var owned, lost atomic.Int32
	ids, dropped := make(chan string, 1), make(chan struct{})
	m := join(t, s, stream.Group{
		Name: topic, Topics: []string{topic},
		Assigned: func(partitions []stream.Partition) { owned.Add(int32(len(partitions))) },
		Revoked: func(_ stream.Member, partitions []stream.Partition, isLost bool) {
			owned.Add(-int32(len(partitions)))
			if isLost {
				lost.Add(int32(len(partitions)))
			}
			if len(ids) > 0 {
				expel(t, topic, <-ids)
				close(dropped)
			}
		},
	})
	defer task.Background(t.Context(), func(ctx context.Context) {
		if _, err := m.Poll(ctx); ctx.Err() == nil {
			t.Error("Poll ended:", err)
		}
	})()
	eventually(t, "it has all", func() bool { return owned.Load() == 4 })
	groups, err := admin.DescribeGroups(t.Context(), topic)
	must(t, err)
	ids <- groups[topic].Members[0].MemberID

	other := startWorker(t, s, topic, &tally{})
	<-dropped
	must(t, m.Confirm(patient(t)))
	if lost.Load() != 2 {
		t.Errorf("%d partitions were reported lost by the time of the confirmation, want 2", lost.Load())
	}
	eventually(t, "they share", func() bool { return owned.Load() == 2 && other.share.Load() == 2 })
}

// expel does what the broker does when a session runs out.
func expel(t *testing.T, group, member string) {
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group, request.MemberID = group, member
	request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: member}}
	_, err := request.RequestWith(t.Context(), foreignClient(t))
	must(t, err)
}

func TestARefusedGroupIsFinal(t *testing.T) {
	t.Parallel()
	s := open(t, kafka.Config{SessionTimeout: 200 * time.Millisecond})
	topic := newTopic(t, s, 1)
	_, err := join(t, s, stream.Group{Name: topic, Topics: []string{topic}}).Poll(patient(t))
	wantText(t, err, "refused the group", "INVALID_SESSION_TIMEOUT")
}
