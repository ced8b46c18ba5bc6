package wal_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/wal"
)

const dir = "data/retries"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// with opens the log for the length of use.
func with(t *testing.T, fs vfs.FS, use func(*wal.Store)) {
	t.Helper()
	log, _, err := wal.OpenStore(dir, wal.Options{FS: fs})
	must(t, err)
	defer func() { must(t, log.Close()) }()
	use(log)
}

func newRun(offset int64, body []byte) *backlog.Run {
	return &backlog.Run{Partition: 2, Offset: offset, Progress: model.Progress{Due: 0x10}, Delivery: model.Delivery{
		Origin: model.OriginEvent, Made: 0x10, Deadline: 0x99, Endpoint: "we", Tenant: "t", EventID: "e", Body: body,
	}}
}

func ordered(offset int64) *backlog.Run {
	run := newRun(offset, nil)
	run.Sequence = "0123456789abcdef"
	return run
}

// noise returns bytes that do not compress.
func noise(seed, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b) // never fails
	return b
}

func put(run *backlog.Run) backlog.Change    { return backlog.Change{Op: backlog.OpPut, Run: run} }
func remove(run *backlog.Run) backlog.Change { return backlog.Change{Op: backlog.OpRemove, Run: run} }

func txn(t *testing.T, log *wal.Store, x backlog.Exchange) []backlog.Reply {
	t.Helper()
	x.LendBytes = cmp.Or(x.LendBytes, 1<<30)
	replies, err := log.Exchange(&x)
	must(t, err)
	return replies
}

func change(t *testing.T, log *wal.Store, changes ...backlog.Change) {
	t.Helper()
	txn(t, log, backlog.Exchange{Changes: changes})
}

func ask(t *testing.T, log *wal.Store, q backlog.Query) backlog.Reply {
	t.Helper()
	q.Partition = cmp.Or(q.Partition, onePartition)
	if p, listed := partitions()[q.Endpoint]; listed {
		q.Partition = p
	}
	return txn(t, log, backlog.Exchange{Queries: []backlog.Query{q}})[0]
}

func borrow(t *testing.T, log *wal.Store, n int) []*backlog.Run {
	t.Helper()
	return ask(t, log, backlog.Query{Endpoint: "we", Now: 0x50, Due: n}).Due
}

func offsets(runs ...*backlog.Run) (list []int64) {
	for _, run := range runs {
		if run != nil {
			list = append(list, run.Offset)
		}
	}
	return list
}

// diskBytes returns the size of the log's files.
func diskBytes(t *testing.T, fs vfs.FS) (total int64) {
	names, err := fs.List(dir)
	must(t, err)
	for _, name := range names {
		if info, err := fs.Stat(fs.PathJoin(dir, name)); err == nil { // else just deleted
			total += info.Size()
		}
	}
	return total
}

func TestCovers(t *testing.T) {
	elsewhere, newTopic, newTopicOrdered := newRun(10, nil), newRun(10, nil), ordered(11)
	elsewhere.Partition = 3
	newTopic.Deadline++
	newTopicOrdered.Made++
	check := func(log *wal.Store) {
		for name, c := range map[string]struct {
			run  *backlog.Run
			want bool
		}{
			"waiting":                          {newRun(10, nil), true},
			"kept while in flight":             {newRun(15, nil), true},
			"never stored":                     {newRun(9, nil), false},
			"past all that was stored":         {newRun(16, nil), false},
			"in another partition":             {elsewhere, false},
			"of a topic made anew":             {newTopic, false},
			"ordered and done":                 {ordered(11), true},
			"ordered and first":                {ordered(12), true},
			"ordered and behind":               {ordered(13), true},
			"ordered and not yet seen":         {ordered(14), false},
			"ordered and of a topic made anew": {newTopicOrdered, false},
		} {
			if got, err := log.Covers(c.run); got != c.want || err != nil {
				t.Errorf("%s: got %v, %v", name, got, err)
			}
		}
	}
	fs := vfs.NewMem()
	with(t, fs, func(log *wal.Store) {
		change(t, log, put(newRun(10, nil)), put(ordered(11)), put(ordered(12)), put(ordered(13)))
		change(t, log, remove(borrow(t, log, 2)[1]), put(newRun(15, nil)))
		check(log)
	})
	with(t, fs, check)
}

func TestAnOrderedRunOfATopicMadeAnewIsNotStranded(t *testing.T) {
	with(t, vfs.NewMem(), func(log *wal.Store) {
		anew := ordered(0)
		anew.Deadline++
		change(t, log, put(ordered(7)), put(ordered(8)), put(anew))
		var got []int64
		for runs := borrow(t, log, 1); len(runs) > 0; runs = borrow(t, log, 1) {
			got = append(got, runs[0].Offset)
			change(t, log, remove(runs[0]))
		}
		if !slices.Equal(got, []int64{0, 7, 8}) {
			t.Errorf("lent %v", got)
		}
	})
}

func TestAChangeToARunThatIsNotLentSpoilsTheWholeExchange(t *testing.T) {
	stored := newRun(1, nil)
	stored.Stored = true
	for _, bad := range []backlog.Change{put(stored), remove(stored), remove(newRun(1, nil))} {
		fs := vfs.NewMem()
		with(t, fs, func(log *wal.Store) {
			change(t, log, put(newRun(1, nil)))
			if _, err := log.Exchange(&backlog.Exchange{Changes: []backlog.Change{put(newRun(2, nil)), bad}}); err == nil {
				t.Errorf("%+v was accepted", bad)
			}
		})
		with(t, fs, func(log *wal.Store) {
			if got := offsets(borrow(t, log, 9)...); !slices.Equal(got, []int64{1}) {
				t.Errorf("the log holds %v", got)
			}
		})
	}
}

func TestLendingKeepsToItsBytesButNeverStalls(t *testing.T) {
	for lendBytes, want := range map[int]int{-1: 1, 1: 1, 250 << 10: 3, 1 << 20: 5} {
		with(t, vfs.NewMem(), func(log *wal.Store) {
			for i := range int64(5) {
				change(t, log, put(newRun(i, make([]byte, 100<<10))))
			}
			x := backlog.Exchange{LendBytes: lendBytes, Queries: []backlog.Query{{Endpoint: "we", Partition: onePartition, Now: 0x50, Due: 9}}}
			if got := len(txn(t, log, x)[0].Due); got != want {
				t.Errorf("%d bytes lent %d runs, want %d", lendBytes, got, want)
			}
		})
	}
}

func TestReschedulingDoesNotRewriteTheBody(t *testing.T) {
	fs, body := vfs.NewMem(), noise(0, 32<<10)
	with(t, fs, func(log *wal.Store) {
		empty := diskBytes(t, fs)
		change(t, log, put(newRun(1, body)))
		for range 20 {
			run := borrow(t, log, 1)[0]
			run.Attempts++
			run.Due++
			change(t, log, put(run))
		}
		if bodies := (diskBytes(t, fs) - empty) / int64(len(body)); bodies != 1 {
			t.Errorf("wrote the size of %d bodies", bodies)
		}
		if run := borrow(t, log, 1)[0]; run.Attempts != 20 || !slices.Equal(run.Body, body) {
			t.Errorf("came back with %+v and a body of %d bytes", run.Progress, len(run.Body))
		}
	})
}

func TestSpaceComesBackAfterReclaim(t *testing.T) {
	t.Run("one machine", func(t *testing.T) { testReclaim(t, with) })
	t.Run("mirrored", func(t *testing.T) { testReclaim(t, withMirrored) })
}

func withMirrored(t *testing.T, fs vfs.FS, use func(*wal.Store)) {
	t.Helper()
	log, m, err := wal.OpenMirror(dir, "retries", wal.Options{FS: fs})
	must(t, err)
	defer func() { must(t, log.Close()) }()
	barriers := m.Barriers([]int32{newRun(0, nil).Partition})
	_, err = m.Own(1, "topic", barriers)
	must(t, err)
	_, err = m.Apply(1, barriers)
	must(t, err)
	use(log)
}

func testReclaim(t *testing.T, with func(*testing.T, vfs.FS, func(*wal.Store))) {
	const runs, bodyBytes = 400, 64 << 10
	fs := vfs.NewMem()
	with(t, fs, func(log *wal.Store) {
		for i := range runs {
			change(t, log, put(newRun(int64(i), noise(i, bodyBytes))))
		}
	})
	with(t, fs, func(log *wal.Store) {
		if full := log.DiskBytes(); full < runs*bodyBytes {
			t.Fatalf("the full log takes only %d bytes", full)
		}
		for log.Waiting() > 0 {
			var changes []backlog.Change
			for _, run := range borrow(t, log, runs) {
				changes = append(changes, remove(run))
			}
			if len(changes) == 0 || len(changes)*bodyBytes > 8<<20 {
				t.Fatalf("one exchange lent %d runs", len(changes))
			}
			change(t, log, changes...)
		}
		must(t, log.Reclaim(t.Context()))
		for limit := time.Now().Add(30 * time.Second); diskBytes(t, fs) > 1<<20; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(limit) {
				t.Fatalf("the empty log still takes %d bytes", diskBytes(t, fs))
			}
		}
	})
}

func TestAFullDiskHoldsUpNeitherMaintenanceNorClosing(t *testing.T) {
	var full atomic.Bool
	fs := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if full.Load() && op.Kind == errorfs.OpFileWrite && strings.HasSuffix(op.Path, ".sst") {
			return syscall.ENOSPC
		}
		return nil
	}))
	log, m, err := wal.OpenMirror(dir, "retries", wal.Options{FS: fs})
	must(t, err)
	change(t, log, put(newRun(1, []byte("{}"))))
	full.Store(true)
	must(t, m.Maintain(model.MillisOf(time.Now()), time.Minute))
	must(t, log.Close())
}
