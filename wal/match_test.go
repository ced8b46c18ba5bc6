package wal_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/wal"
)

func ofEvent(run *backlog.Run, eventID string) *backlog.Run {
	run.EventID = eventID
	return run
}

func unmatched(offset int64, eventID string) *backlog.Run {
	run := ofEvent(newRun(offset, nil), eventID)
	run.Origin, run.Due = model.OriginResend, model.DueUnmatched
	return run
}

// matching returns the exchange that stores a resend and asks for its match.
func matching(now model.Millis, offset int64, eventID string) backlog.Exchange {
	return backlog.Exchange{
		Now: now, Changes: []backlog.Change{put(unmatched(offset, eventID))},
		Queries: []backlog.Query{{Endpoint: "we", Partition: onePartition, Unmatched: 1}},
	}
}

// borrowAll borrows every run of an endpoint, unmatched or not.
func borrowAll(t *testing.T, log *wal.Store, endpoint string) []*backlog.Run {
	runs := ask(t, log, backlog.Query{Endpoint: endpoint, Expired: model.Never}).Expired
	for _, m := range ask(t, log, backlog.Query{Endpoint: endpoint, Unmatched: 1 << 20}).Matches {
		runs = append(runs, m.Resends...)
	}
	return runs
}

// stripEventKeys leaves a closed log as version 1 writes it.
func stripEventKeys(t *testing.T, fs vfs.FS) {
	const kindAt, kindCount, kindEvent = 5, 2, 9
	raw(t, fs, func(db *pebble.DB) {
		it, err := db.NewIter(nil)
		must(t, err)
		b := db.NewBatch()
		for it.First(); it.Valid(); it.Next() {
			switch it.Key()[kindAt] {
			case kindCount:
				must(t, b.Set(it.Key(), it.Value()[len(it.Value())-8:], nil))
			case kindEvent:
				must(t, b.Delete(it.Key(), nil))
			}
		}
		must(t, it.Close())
		must(t, b.Commit(pebble.Sync))
	})
}

func TestTheRunsOfAnOlderLogAreFoundAfterSomeExchanges(t *testing.T) {
	const runs = 1000
	fs := vfs.NewMem()
	with(t, fs, func(log *wal.Store) {
		var changes []backlog.Change
		for i := range int64(runs) {
			changes = append(changes, put(ofEvent(newRun(i, make([]byte, 6<<10)), fmt.Sprint(i))))
		}
		change(t, log, changes...)
	})
	stripEventKeys(t, fs)
	with(t, fs, func(log *wal.Store) { // it stops with the keys half made
		if a := txn(t, log, matching(0, runs, "99"))[0]; len(a.Matches) > 0 || !a.Backlog.Unmatched {
			t.Fatalf("one exchange read the whole backlog, or gave up: %+v", a)
		}
		if got := offsets(borrow(t, log, 2)...); !slices.Equal(got, []int64{0, 1}) {
			t.Errorf("meanwhile it lent %v", got)
		}
	})
	with(t, fs, func(log *wal.Store) {
		var matches []backlog.Match
		for range 10 {
			matches = append(matches, ask(t, log, backlog.Query{Endpoint: "we", Unmatched: 1}).Matches...)
		}
		if len(matches) != 1 || !slices.Equal(offsets(matches[0].Waiting...), []int64{99}) {
			t.Fatalf("matched %+v", matches)
		}
	})
	with(t, fs, func(log *wal.Store) {
		if a := ask(t, log, backlog.Query{Endpoint: "we", Unmatched: 1}); len(a.Matches) != 1 {
			t.Errorf("the keys are made again after a restart: %+v", a)
		}
	})
}

func TestAResendWaitsForTheCatchUpAndThenFindsTheRunsOfTheTopic(t *testing.T) {
	tp := &topic{identity: "a"}
	former := own(t, tp, vfs.NewMem(), start).catchUp()
	former.change(put(ofEvent(ordered(1), "first")), put(ofEvent(ordered(2), "last")))

	o := own(t, tp, vfs.NewMem(), start)
	if a := o.exchange(matching(start, 3, "first"))[0]; len(a.Matches) > 0 || a.Backlog.Unmatched {
		t.Fatalf("before the catch-up: %+v", a)
	}
	if c := o.follow(len(tp.records)); !c.Backlogs[0].Backlog.Unmatched {
		t.Fatalf("after it: %+v", c)
	}
	first := o.exchange(matching(start, 4, "last"))[0].Matches[0]
	last := o.exchange(matching(start, 5, "none"))[0].Matches[0]
	if got := offsets(slices.Concat(first.Waiting, last.Waiting)...); !slices.Equal(got, []int64{1, 2}) {
		t.Errorf("found %v", got)
	}
	if !first.Followed || last.Followed {
		t.Errorf("followed: the first %t, the last %t", first.Followed, last.Followed)
	}
}

func TestAFollowerTakesOverANewGenerationAndLeavesNoKeyBehind(t *testing.T) {
	tp, disk := &topic{identity: "a"}, vfs.NewMem()
	writer := own(t, tp, vfs.NewMem(), start).catchUp()
	writer.change(put(newRun(1, []byte("old"))))
	follower := own(t, tp, disk, start).catchUp()

	run := writer.lends(1)[0]
	run.Generation, run.Body = 1, []byte("new")
	writer.change(put(run))
	lent := follower.catchUp().lends(1)[0]
	if string(lent.Body) != "new" {
		t.Errorf("the follower has the body %q", lent.Body)
	}
	writer.change(remove(writer.lends(1)[0]))
	follower.catchUp().close()
	if left := dump(t, disk); len(left) != 2 {
		t.Errorf("beside its position and marks the partition has keys: %v", left)
	}
}

func TestARecordIsCoveredByALaterGenerationOfItsRun(t *testing.T) {
	with(t, vfs.NewMem(), func(log *wal.Store) {
		later := newRun(5, nil)
		later.Generation, later.Deadline = 1, later.Deadline+1000
		change(t, log, put(later))
		for run, want := range map[*backlog.Run]bool{newRun(5, nil): true, newRun(4, nil): false, ofEvent(newRun(5, nil), "x"): false} {
			if got, err := log.Covers(run); got != want || err != nil {
				t.Errorf("event %s at offset %d: got %t, %v", run.EventID, run.Offset, got, err)
			}
		}
	})
}

func TestACompletionIsKeptForAQuarterOfAnHourAndGoneAfterHalf(t *testing.T) {
	fs, ended := vfs.NewMem(), start.Add(14*time.Minute)
	completion := backlog.Completion{Endpoint: "we", Partition: onePartition, EventID: "e", Attempts: 3, Delivered: ended}
	with(t, fs, func(log *wal.Store) {
		txn(t, log, backlog.Exchange{Now: ended, Completions: []backlog.Completion{completion}})
	})
	recall := func(after time.Duration) (found backlog.Completion) {
		with(t, fs, func(log *wal.Store) {
			must(t, log.DeleteOldCompletions(ended.Add(after)))
			m := txn(t, log, matching(ended.Add(after), 1, "e"))[0].Matches[0]
			change(t, log, remove(m.Resends[0]))
			found = m.Completion
		})
		return found
	}
	if got := recall(15 * time.Minute); got != completion {
		t.Errorf("after 15 minutes: %+v", got)
	}
	if got, left := recall(30*time.Minute), dump(t, fs); got != (backlog.Completion{}) || len(left) != 1 {
		t.Errorf("after 30 minutes: %+v, and the keys %v", got, left)
	}
}
