package local_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"hooklane/internal/stream"
	"hooklane/internal/stream/local"
	"hooklane/internal/stream/streamtest"
)

// promises are what the stream had acknowledged at some moment. Fields are
// replaced, never changed in place.
type promises struct {
	joined    bool
	records   []stream.Record // of "work", as a reader saw them
	committed stream.Offsets
	asked     stream.Offsets // a commit that may or may not have been stored
	state     int            // the value last written to the one key of "state"
}

type powerCut struct {
	disk *vfs.MemFS
	promises
}

// cutter copies what a power cut would leave, before each write to the disk.
type cutter struct {
	disk *vfs.MemFS

	mu     sync.Mutex
	random *rand.Rand
	now    promises
	cuts   []powerCut
}

func (c *cutter) before(op errorfs.Op) error {
	if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
		c.promise(func(*promises) {})
	}
	return nil
}

// promise also cuts the power, as the worst moment is just after an acknowledgement.
func (c *cutter) promise(change func(*promises)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.now)
	for _, unsyncedPercent := range []int{0, 50} {
		left := c.disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: unsyncedPercent, RNG: c.random})
		c.cuts = append(c.cuts, powerCut{left, c.now})
	}
}

func TestPowerCutAtEachWrite(t *testing.T) {
	t.Parallel()
	c := &cutter{disk: vfs.NewCrashableMem(), random: rand.New(rand.NewPCG(1, 2))}
	s := open(t, "data/stream", local.Options{FS: errorfs.Wrap(c.disk, errorfs.InjectorFunc(c.before))})
	ensureCrashTopics(t, s)
	m := join(t, s, "group", "work")
	c.promise(func(p *promises) { p.joined = true })

	for round := 1; round <= 5; round++ {
		batch := streamtest.Numbered("work", round*10, round*10+10)
		batch = append(batch, stream.Record{Topic: "state", Key: []byte("k"), Value: fmt.Append(nil, round)})
		must(t, s.Produce(t.Context(), batch))
		read := streamtest.Poll(t, m, 10)
		c.promise(func(p *promises) { p.records, p.state = slices.Concat(p.records, read), round })

		// Even rounds leave nothing, so that everything is trimmed.
		records := c.now.records
		next := streamtest.After(records[:len(records)-round%2*4])
		c.promise(func(p *promises) { p.asked = next })
		must(t, m.Commit(t.Context(), next))
		c.promise(func(p *promises) { p.committed = next })
		must(t, s.SweepAfter(time.Hour))
	}
	must(t, m.Close())
	must(t, s.Close())

	t.Logf("%d power cuts", len(c.cuts))
	for i, cut := range c.cuts {
		if err := cut.check(t); err != nil {
			t.Fatalf("power cut %d: %v", i, err)
		}
	}
}

func ensureCrashTopics(t *testing.T, s stream.Stream) {
	must(t, s.Ensure(t.Context(),
		stream.Topic{Name: "work", Partitions: 3, Retention: time.Minute},
		stream.Topic{Name: "state", Partitions: 1, Compact: true}))
}

func (cut powerCut) check(t *testing.T) error {
	s, err := local.Open("data/stream", local.Options{FS: cut.disk})
	if err != nil {
		return err
	}
	defer s.Close()
	if !cut.joined {
		ensureCrashTopics(t, s)
	}
	// The group is not back yet, and everything is past its retention.
	must(t, s.SweepAfter(time.Hour))

	ends, err := s.Ends(t.Context(), "work")
	if err != nil {
		return err
	}
	for p, end := range streamtest.After(cut.records) {
		if ends[p] < end {
			return fmt.Errorf("%v ends at %d, and would reuse offsets up to %d", p, ends[p], end)
		}
	}

	m := join(t, s, "group", "work")
	defer m.Close()
	type place struct {
		partition stream.Partition
		offset    int64
	}
	placeOf := func(r stream.Record) place {
		return place{stream.Partition{Topic: r.Topic, Index: r.Partition}, r.Offset}
	}
	found := map[place]string{}
	for _, r := range drain(t, s, m, "work") {
		found[placeOf(r)] = string(r.Value)
	}
	for at := range found {
		if at.offset < cut.committed[at.partition] {
			return fmt.Errorf("the commit past %v was lost", at)
		}
	}
	for _, r := range cut.records {
		if at := placeOf(r); at.offset >= cut.asked[at.partition] && found[at] != string(r.Value) {
			return fmt.Errorf("record %s at %v was lost", r.Value, at)
		}
	}
	if state := contents(t, s, "state"); cut.state > 0 && (len(state) == 0 || state[len(state)-1] < fmt.Sprint(cut.state)) {
		return fmt.Errorf("the compacted topic holds %v, want %d or later", state, cut.state)
	}
	return nil
}

// Pebble shows a write before it is synced, which a reader must not pass on.
func TestReadersWaitForTheSync(t *testing.T) {
	t.Parallel()
	g := newSyncGate()
	s := open(t, "stream", local.Options{FS: g.fs()})
	ensure(t, s, stream.Topic{Name: "t", Partitions: 1})
	r := follow(t, s, "t")

	release := g.hold()
	produced := make(chan error)
	go func() { produced <- s.Produce(t.Context(), streamtest.Numbered("t", 0, 1)) }()
	<-g.waiting
	if records, err := r.Poll(briefly(t)); err == nil {
		t.Errorf("read %d records that were not synced", len(records))
	}
	release()
	must(t, <-produced)
	streamtest.Poll(t, r, 1)
}
