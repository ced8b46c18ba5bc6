package wal_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/wal"
)

func searchFor(eventIDs ...string) backlog.Search {
	takes := func(d *model.Delivery) bool { return eventIDs == nil || slices.Contains(eventIDs, d.EventID) }
	return backlog.Search{Takes: takes, EventIDs: eventIDs}
}

// searchAll takes every step of a search, each with a budget of lendBytes.
func searchAll(t *testing.T, log *wal.Store, s backlog.Search, lendBytes int) (runs []*backlog.Run, steps, readBytes int) {
	t.Helper()
	for rest := &s; rest != nil; steps++ {
		q := backlog.Query{Endpoint: "we", Partition: onePartition, Search: rest}
		found := txn(t, log, backlog.Exchange{Queries: []backlog.Query{q}, LendBytes: lendBytes})[0].Found
		if found == nil { // every run is lent
			break
		}
		if steps > 10_000 {
			t.Fatal("the search does not end")
		}
		runs, rest, readBytes = append(runs, found.Runs...), found.Rest, readBytes+found.ReadBytes
	}
	return runs, steps, readBytes
}

func wantFound(t *testing.T, runs []*backlog.Run, want ...int64) {
	t.Helper()
	if got := offsets(runs...); !slices.Equal(got, want) {
		t.Errorf("got the runs %v, want %v", got, want)
	}
}

// putNumbered stores runs whose event ids are their offsets.
func putNumbered(t *testing.T, log *wal.Store, n int) {
	t.Helper()
	var changes []backlog.Change
	for i := range n {
		changes = append(changes, put(ofEvent(newRun(int64(i), noise(i, 100)), strconv.Itoa(i))))
	}
	change(t, log, changes...)
}

func TestASearchReadsABacklogInSteps(t *testing.T) {
	with(t, vfs.NewMem(), func(log *wal.Store) {
		putNumbered(t, log, 3000)
		s := searchFor("0", "1500", "2999")
		s.EventIDs = nil
		runs, steps, _ := searchAll(t, log, s, 0)
		wantFound(t, runs, 0, 1500, 2999)
		if steps < 3 || steps > 5 || !slices.Equal(runs[1].Body, noise(1500, 100)) {
			t.Errorf("got %d steps, and the body %x", steps, runs[1].Body)
		}
	})
}

func TestASearchByEventReadsOnlyItsRuns(t *testing.T) {
	with(t, vfs.NewMem(), func(log *wal.Store) {
		putNumbered(t, log, 100)
		runs, _, readBytes := searchAll(t, log, searchFor("17", "42", "absent"), 0)
		wantFound(t, runs, 17, 42)
		if readBytes > 10<<10 {
			t.Errorf("read %d bytes", readBytes)
		}
	})
}

func TestASearchEndsWithTheSmallestBudget(t *testing.T) {
	for _, s := range []backlog.Search{searchFor(), searchFor("0", "1", "2", "3")} {
		with(t, vfs.NewMem(), func(log *wal.Store) {
			putNumbered(t, log, 5)
			runs, steps, _ := searchAll(t, log, s, 1)
			wantFound(t, runs[:4], 0, 1, 2, 3)
			if steps != len(runs) {
				t.Errorf("got %d runs in %d steps", len(runs), steps)
			}
		})
	}
}

func TestASearchLeavesOutLentAndUnmatchedRuns(t *testing.T) {
	for _, s := range []backlog.Search{searchFor(), searchFor("e")} {
		with(t, vfs.NewMem(), func(log *wal.Store) {
			change(t, log, put(newRun(0, nil)), put(newRun(1, nil)), put(unmatched(2, "e")))
			wantFound(t, borrow(t, log, 1), 0)
			runs, _, _ := searchAll(t, log, s, 0)
			wantFound(t, runs, 1)
		})
	}
}

func TestASearchFindsEveryRunOfAnEvent(t *testing.T) {
	with(t, vfs.NewMem(), func(log *wal.Store) {
		changes := []backlog.Change{put(ofEvent(newRun(0, nil), "other"))}
		var want []int64
		for offset := range int64(300) {
			changes, want = append(changes, put(newRun(offset+1, nil))), append(want, offset+1)
		}
		change(t, log, changes...)
		runs, _, _ := searchAll(t, log, searchFor("e"), 0)
		wantFound(t, runs, want...)
	})
}

func TestASearchFindsRunsThatHaveNoEventKeys(t *testing.T) {
	fs := vfs.NewMem()
	with(t, fs, func(log *wal.Store) { putNumbered(t, log, 10) })
	stripEventKeys(t, fs)
	with(t, fs, func(log *wal.Store) {
		runs, _, _ := searchAll(t, log, searchFor("7"), 0)
		wantFound(t, runs, 7)
	})
}

// Pebble takes the bytes out of a large batch when it commits it.
func TestQueriesCanFollowALargeWrite(t *testing.T) {
	for name, q := range map[string]backlog.Query{
		"a search": {Search: new(searchFor("e"))},
		"a match":  {Unmatched: 1},
		"a probe":  {Probe: backlog.Oldest, ProbeEvent: "e"},
	} {
		t.Run(name, func(t *testing.T) {
			with(t, vfs.NewMem(), func(log *wal.Store) {
				changes := []backlog.Change{put(newRun(0, nil)), put(unmatched(1, "e"))}
				for i := range 8 {
					changes = append(changes, put(ofEvent(newRun(int64(i+2), noise(i, 1<<20)), "large")))
				}
				q.Endpoint, q.Partition = "we", onePartition
				reply := txn(t, log, backlog.Exchange{Changes: changes, Queries: []backlog.Query{q}})[0]
				runs := []*backlog.Run{reply.Probe}
				if reply.Found != nil {
					runs = reply.Found.Runs
				} else if reply.Matches != nil {
					runs = reply.Matches[0].Waiting
				}
				wantFound(t, runs, 0)
			})
		})
	}
}

func TestASequenceGoesOnAroundWhatASearchTakes(t *testing.T) {
	with(t, vfs.NewMem(), func(log *wal.Store) {
		for i := range 5 {
			change(t, log, put(ofEvent(ordered(int64(i)), strconv.Itoa(i))))
		}
		runs, _, _ := searchAll(t, log, searchFor("0", "1", "3"), 0)
		wantFound(t, runs, 0, 1, 3)
		change(t, log, remove(runs[0]))
		wantFound(t, borrow(t, log, 5)) // the new first is still lent
		change(t, log, put(runs[1]), remove(runs[2]))
		for _, want := range []int64{1, 2, 4} {
			due := borrow(t, log, 5)
			wantFound(t, due, want)
			change(t, log, remove(due[0]))
		}
	})
}
