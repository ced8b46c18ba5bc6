package wal_test

import (
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
	"hooklane/wal"
)

// look borrows runs, expects their offsets, and gives them back after edit.
func look(t *testing.T, log *wal.Store, q backlog.Query, edit func(*backlog.Run), want ...int64) {
	t.Helper()
	q.Endpoint, q.Partition, q.Now = "we", 2, max(q.Now, 0x20)
	var got []int64
	for _, run := range ask(t, log, q).Due {
		got = append(got, run.Offset)
		edit(run)
		change(t, log, put(run))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%+v lent %v, want %v", q, got, want)
	}
}

func untouched(*backlog.Run) {}

func TestUnseenLendsEachRunOnceEachTimeItFallsDue(t *testing.T) {
	with(t, vfs.NewMem(), func(log *wal.Store) {
		change(t, log, put(newRun(0, nil)), put(newRun(1, nil)), put(newRun(2, nil)))
		look(t, log, backlog.Query{Unseen: 1}, func(probe *backlog.Run) { probe.Attempts++ }, 0)
		look(t, log, backlog.Query{Unseen: 1}, func(retry *backlog.Run) { retry.Due = 0x30 }, 1)
		look(t, log, backlog.Query{Unseen: 9}, untouched, 2)
		look(t, log, backlog.Query{Unseen: 9}, untouched)
		if next := ask(t, log, backlog.Query{Endpoint: "we", Partition: 2}).Backlog.NextUnseen; next != 0x30 {
			t.Errorf("the next unseen run is said to be due at %#x", next)
		}
		change(t, log, put(newRun(3, nil)))
		look(t, log, backlog.Query{Unseen: 9, Now: 0x30}, untouched, 3, 1)

		look(t, log, backlog.Query{Due: 1}, untouched, 0)
		look(t, log, backlog.Query{Unseen: 9}, untouched, 0, 2, 3)
	})
}

func TestUntriedFindsARunBehindManyRetries(t *testing.T) {
	with(t, vfs.NewMem(), func(log *wal.Store) {
		const retries = 1500
		changes := []backlog.Change{put(newRun(retries, nil))}
		for offset := range int64(retries) {
			run := newRun(offset, nil)
			run.Step = 1
			changes = append(changes, put(run))
		}
		change(t, log, changes...)
		untried := backlog.Query{Untried: true}
		look(t, log, untried, untouched) // one query's search is bounded
		look(t, log, untried, untouched, retries)
		look(t, log, untried, func(run *backlog.Run) { run.Step++ }, retries)
		look(t, log, untried, untouched)
	})
}
