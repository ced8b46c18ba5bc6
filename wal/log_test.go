package wal_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"hooklane/internal/backlog"
	"hooklane/wal"
)

func TestALargeExchangeIsWrittenInPartsAndAnsweredAsOne(t *testing.T) {
	const each = 20 // MiB for each of two endpoints
	var opened atomic.Pointer[wal.Log]
	var sawPart atomic.Bool
	fs := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if log := opened.Load(); op.Kind == errorfs.OpFileSyncData && log != nil && log.Waiting() == 16 {
			sawPart.Store(true)
		}
		return nil
	}))
	log, err := wal.Open(dir, wal.Options{FS: fs})
	must(t, err)
	opened.Store(log)
	defer func() { must(t, log.Close()) }()

	e := backlog.Exchange{Queries: []backlog.Query{{Endpoint: "we_1", Now: 0x50, Due: 1}}}
	for i := range 2 * each {
		run := newRun(int64(i), noise(i, 1<<20))
		run.Endpoint = fmt.Sprint("we_", i/each)
		e.Changes = append(e.Changes, put(run))
	}
	replies, err := log.Exchange(t.Context(), &e)
	must(t, err)
	if !sawPart.Load() {
		t.Error("the first 16 MiB were not synced by themselves")
	}
	if len(replies) != 2 || len(replies[0].Due) != 1 {
		t.Fatalf("got %d replies, want one for each endpoint, and a run for the query", len(replies))
	}
	for _, reply := range replies {
		if reply.Backlog.Count != each {
			t.Errorf("%s has %d runs, want %d", reply.Endpoint, reply.Backlog.Count, each)
		}
	}
}
