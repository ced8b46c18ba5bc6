package wal_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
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

	e := backlog.Exchange{Queries: []backlog.Query{{Endpoint: "we_1", Partition: 2, Now: 0x50, Due: 1}}}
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

func TestAPowerCutBetweenPartsLeavesASequenceWithNoGap(t *testing.T) {
	const runs = 36 // of a MiB each, which makes three parts
	var mu sync.Mutex
	var cuts []vfs.FS
	disk := vfs.NewCrashableMem()
	fs := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData && strings.HasSuffix(op.Path, ".log") {
			mu.Lock()
			defer mu.Unlock()
			cuts = append(cuts, disk.CrashClone(vfs.CrashCloneCfg{}))
		}
		return nil
	}))
	record := func(offset int64) *backlog.Run {
		run := ordered(offset)
		run.Body = make([]byte, 1<<20)
		return run
	}
	log, err := wal.Open(dir, wal.Options{FS: fs})
	must(t, err)
	var e backlog.Exchange
	for offset := range int64(runs) {
		e.Changes = append(e.Changes, put(record(offset)))
	}
	_, err = log.Exchange(t.Context(), &e)
	must(t, errors.Join(err, log.Close()))

	sawPart := false
	for _, cut := range cuts {
		with(t, cut, func(store *wal.Store) {
			sawPart = sawPart || store.Waiting() > 0 && store.Waiting() < runs
			for offset := range int64(runs) { // nothing was committed, so every record is read again
				covered, err := store.Covers(record(offset))
				must(t, err)
				if !covered {
					change(t, store, put(record(offset)))
				}
			}
			for want := range int64(runs) {
				lent := borrow(t, store, runs)
				if len(lent) != 1 || lent[0].Offset != want {
					t.Fatalf("lent %v, want only %d", offsets(lent...), want)
				}
				change(t, store, remove(lent[0]))
			}
		})
	}
	if !sawPart {
		t.Error("no power cut fell between two parts")
	}
}
