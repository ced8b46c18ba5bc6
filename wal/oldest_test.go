package wal_test

import (
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/wal"
)

func (w *workload) checkOldest(log *wal.Store) {
	var want model.Millis
	for _, ref := range w.want {
		for _, e := range *ref {
			if want == 0 || e.run.Made < want {
				want = e.run.Made
			}
		}
	}
	if must(w.T, log.FindOldest()); log.Oldest() != want {
		w.Fatalf("the oldest run was made at %d, want %d", log.Oldest(), want)
	}
}

func TestTheOldestOfManyEndpointsIsFoundInSteps(t *testing.T) {
	const endpoints = 2500
	fs := vfs.NewMem()
	var changes []backlog.Change
	for i := range endpoints {
		run := newRun(int64(i), nil)
		run.Endpoint, run.Made = fmt.Sprint("we_", i), model.Millis(7+i)
		changes = append(changes, put(run))
	}
	with(t, fs, func(log *wal.Store) { change(t, log, changes...) })
	with(t, fs, func(log *wal.Store) {
		for range 3 {
			must(t, log.FindOldest())
		}
		if got := log.Oldest(); got != 7 {
			t.Errorf("the oldest run was made at %d, want 7", got)
		}
	})
}
