package dispatch

import (
	"math/rand/v2"
	"slices"
	"testing"

	"hooklane/internal/stream"
	"hooklane/lanes"
)

func readAt(tr *tracker, partition int32, offsets ...int64) {
	for _, offset := range offsets {
		tr.read(nil, []stream.Record{{Partition: partition, Offset: offset}})
	}
}

// settleAt settles an offset of partition 0, and returns how far that can be committed.
func settleAt(tr *tracker, offset int64) int64 {
	tr.settle([]lanes.Position{{Offset: offset}})
	return tr.Uncommitted().Offsets[stream.Partition{}]
}

func TestTrackerCommitsUpToTheOldestUnsettled(t *testing.T) {
	tr := newTracker("")
	readAt(tr, 0, 10, 12, 15)
	if got := []int64{settleAt(tr, 15), settleAt(tr, 10), settleAt(tr, 12)}; !slices.Equal(got, []int64{10, 12, 16}) {
		t.Errorf("got %v", got)
	}
}

// A broker that has lost the end of its log gives out the same offsets again.
func TestTrackerFollowsALogThatGoesBack(t *testing.T) {
	tr := newTracker("")
	readAt(tr, 0, 1, 5, 6, 7, 8, 9)
	settleAt(tr, 6)
	readAt(tr, 0, 3, 4)
	if got := []int64{settleAt(tr, 1), settleAt(tr, 3), settleAt(tr, 4)}; !slices.Equal(got, []int64{3, 4, 5}) {
		t.Errorf("got %v", got)
	}
}

func TestTrackerAgreesWithAPlainModel(t *testing.T) {
	type plain struct {
		open            []int64
		next, committed int64
	}
	for seed := range uint64(100) {
		random, tr := rand.New(rand.NewPCG(seed, 0)), newTracker("")
		var models [3]plain
		for step := range 1000 {
			index := random.Int32N(3)
			m, p := &models[index], stream.Partition{Index: index}
			switch n := random.IntN(100); {
			case n < 45:
				offset := m.next + random.Int64N(3)
				readAt(tr, index, offset)
				m.open, m.next = append(m.open, offset), offset+1
			case n < 90: // sometimes one that is settled, or was never read
				offset := random.Int64N(m.next + 1)
				if n < 80 && len(m.open) > 0 {
					offset = m.open[random.IntN(len(m.open))]
				}
				tr.settle([]lanes.Position{{Partition: index, Offset: offset}})
				m.open = slices.DeleteFunc(m.open, func(o int64) bool { return o == offset })
			case n < 99:
				changed := tr.Uncommitted()
				tr.Confirm(changed)
				for other, offset := range changed.Offsets {
					models[other.Index].committed = offset
				}
				if again := tr.Uncommitted(); len(again.Offsets) > 0 {
					t.Fatalf("seed %d, step %d: %v is to be committed again", seed, step, again)
				}
			default:
				tr.Forget([]stream.Partition{p})
				*m = plain{}
			}

			changed := tr.Uncommitted().Offsets
			for i, m := range models {
				got, moved := changed[stream.Partition{Index: int32(i)}]
				if !moved {
					got = m.committed
				}
				if want := slices.Min(append(m.open, m.next)); got != want {
					t.Fatalf("seed %d, step %d: partition %d is at %d, want %d", seed, step, i, got, want)
				}
			}
		}
	}
}

func TestTrackerForgetsWhatSettlesBehindAStuckOffset(t *testing.T) {
	const records, inFlight = 100_000, 50
	tr := newTracker("")
	for offset := range int64(records) {
		readAt(tr, 0, offset+1)
		if done := offset - inFlight; done > 1 && settleAt(tr, done) != 1 {
			t.Fatalf("settling %d moved the commit past the stuck offset", done)
		}
	}
	if held := cap(tr.partitions[0].open); held > 8*inFlight {
		t.Errorf("room for %d offsets is held for %d in flight", held, inFlight)
	}
	if got := settleAt(tr, 1); got != records-inFlight {
		t.Errorf("the commit moved to %d", got)
	}
}
