package wal_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"hooklane/internal/backlog"
	"hooklane/wal"
)

// state is all that a log holds.
type state struct {
	runs  map[int64]backlog.Run
	notes map[string]backlog.HealthUpdate
}

func (w *workload) state() state {
	s := state{map[int64]backlog.Run{}, maps.Clone(w.notes)}
	for _, ref := range w.want {
		for _, e := range *ref {
			s.runs[e.run.Offset] = e.run
		}
	}
	return s
}

func stateOf(t *testing.T, fs vfs.FS) state {
	log, contents, err := wal.OpenStore(dir, wal.Options{FS: fs})
	must(t, err)
	defer func() { must(t, log.Close()) }()
	s := state{map[int64]backlog.Run{}, byEndpoint(contents.Health)}
	for _, b := range contents.Backlogs {
		for _, run := range borrowAll(t, log, b.Endpoint) {
			s.runs[run.Offset] = *run
		}
	}
	if log.Waiting() != int64(len(s.runs)) {
		t.Fatalf("the log counts %d runs and holds %d", log.Waiting(), len(s.runs))
	}
	return s
}

func TestAPowerCutAtAnyWriteLosesNothingAcknowledged(t *testing.T) {
	type cut struct {
		disk  vfs.FS
		acked int // exchanges that had returned
	}
	var (
		mu     sync.Mutex
		cuts   []cut
		acked  int
		disk   = vfs.NewCrashableMem()
		random = rand.New(rand.NewPCG(1, 2))
	)
	fs := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			mu.Lock()
			defer mu.Unlock()
			cuts = append(cuts, cut{disk.CrashClone(vfs.CrashCloneCfg{}), acked})
			// A commit may also be torn. Pebble relies on a directory's entries
			// reaching the disk in order, so its other writes are only cut clean.
			if op.Kind == errorfs.OpFileSyncData && strings.HasSuffix(op.Path, ".log") {
				cuts = append(cuts, cut{disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: random}), acked})
			}
		}
		return nil
	}))

	w := newWorkload(t, 1)
	log, _, err := wal.OpenStore(dir, wal.Options{FS: fs})
	must(t, err)
	states := []state{w.state()}
	for i := range 40 {
		w.step(log)
		states = append(states, w.state())
		mu.Lock()
		acked++
		cuts = append(cuts, cut{disk.CrashClone(vfs.CrashCloneCfg{}), acked})
		mu.Unlock()
		if i == 20 { // which also writes a table
			log = w.reopen(log, fs)
		}
	}
	must(t, log.Close())

	for i, c := range cuts {
		got := stateOf(t, c.disk)
		// The exchange under way is there in whole or not at all.
		allowed := states[c.acked:min(c.acked+2, len(states))]
		if !slices.ContainsFunc(allowed, func(s state) bool { return reflect.DeepEqual(got, s) }) {
			t.Fatalf("cut %d, after %d exchanges, left\n%s, want\n%s", i, c.acked, got, allowed[0])
		}
	}
	t.Logf("%d cuts", len(cuts))
}

func (s state) String() string { return fmt.Sprint(slices.Sorted(maps.Keys(s.runs)), s.notes) }
