package dispatch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"hooklane/internal/stream"
	"hooklane/lanes"
)

// partitionOf returns records from offset 1000 on, whose endpoints are picked by their index.
func partitionOf(records int, endpoint func(i int) int) []stream.Record {
	all := make([]stream.Record, records)
	for i := range all {
		all[i] = stream.Record{
			Key: fmt.Append(nil, "we_", endpoint(i)), Offset: int64(1000 + i), Epoch: 3, Time: time.UnixMilli(int64(5000 + i)),
		}
	}
	return all
}

// commitAfter reads the records, settles all but those that are stuck, and returns the commit and the stuck offsets.
func commitAfter(records []stream.Record, stuck func(i int) bool) (_ stream.Progress, open []int64) {
	tr := newTracker("")
	for i, r := range tr.read(nil, records) {
		if stuck(i) {
			open = append(open, r.Offset)
		} else {
			tr.settle([]lanes.Position{{Offset: r.Offset}})
		}
		if i%10_000 == 0 {
			tr.Uncommitted()
		}
	}
	return tr.Uncommitted(), open
}

// readAgain returns the offsets that the next reader sends.
func readAgain(commit stream.Progress, records []stream.Record) (offsets []int64) {
	tr := newTracker("")
	for _, b := range commit.Bookmarks {
		tr.resume(b)
	}
	from := slices.IndexFunc(records, func(r stream.Record) bool { return r.Offset >= commit.Offsets[stream.Partition{}] })
	if from < 0 {
		return nil
	}
	for _, r := range tr.read(nil, records[from:]) {
		offsets = append(offsets, r.Offset)
	}
	return offsets
}

func TestTheNextReaderSendsJustWhatWasNotSettled(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		endpoints, share := 1+random.IntN(50), random.Float64()
		records := partitionOf(1+random.IntN(2000), func(int) int { return random.IntN(endpoints) })
		commit, want := commitAfter(records, func(int) bool { return random.Float64() < share })
		if got := readAgain(commit, records); !slices.Equal(got, want) {
			t.Fatalf("seed %d: %d records are sent again, and %d were not settled", seed, len(got), len(want))
		}
	}
}

func TestLongQueuesFitInANote(t *testing.T) {
	records := partitionOf(100_000, func(i int) int { return i % 1000 })
	commit, want := commitAfter(records, func(i int) bool { return i > 5000 && i%2 == 0 || i%997 == 0 })
	if got := readAgain(commit, records); !slices.Equal(got, want) {
		t.Errorf("%d records are sent again, and %d were not settled", len(got), len(want))
	}
}

func TestAFullNoteLosesNothing(t *testing.T) {
	records := partitionOf(20_000, func(int) int { return 0 })
	commit, open := commitAfter(records, func(i int) bool { return i%2 == 0 })
	if size := len(commit.Bookmarks[0].Note); size > stream.MaxNoteBytes {
		t.Errorf("the note has %d bytes", size)
	}
	got := readAgain(commit, records)
	for _, offset := range open {
		if _, found := slices.BinarySearch(got, offset); !found {
			t.Fatalf("offset %d is lost", offset)
		}
	}
	if skipped := len(records) - len(got); skipped < 2000 {
		t.Errorf("the note saved only %d records", skipped)
	}
}

func TestANoteDoesNotSpeakForOtherRecords(t *testing.T) {
	for name, c := range map[string]struct {
		change func(records []stream.Record) []stream.Record
		want   []int64
	}{
		"the same records": {slices.Clone[[]stream.Record], []int64{1000, 1003}},
		"a new leader has written over the end": {func(r []stream.Record) []stream.Record {
			r[4].Epoch, r[5].Epoch = 4, 4
			return r
		}, []int64{1000, 1003, 1004, 1005}},
		"the topic was made anew": {func(r []stream.Record) []stream.Record {
			for i := range r {
				r[i].Epoch, r[i].Time = 1, time.Now()
			}
			return r
		}, []int64{1000, 1001, 1002, 1003, 1004, 1005}},
		"the first of a queue has been deleted": {
			func(r []stream.Record) []stream.Record { return r[1:] }, []int64{1001, 1002, 1003, 1004, 1005},
		},
	} {
		records := partitionOf(6, func(i int) int { return i % 3 })
		commit, _ := commitAfter(records, func(i int) bool { return i%3 == 0 })
		if got := readAgain(commit, c.change(records)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestANoteStaysUntilItsRecordsAreReadAgain(t *testing.T) {
	records := partitionOf(10, func(i int) int { return i })
	commit, _ := commitAfter(records, func(i int) bool { return i == 2 })
	tr := newTracker("")
	tr.resume(commit.Bookmarks[0])
	tr.read(nil, records[2:9])
	if early := tr.Uncommitted(); len(early.Offsets) > 0 {
		t.Errorf("%+v would replace a note that knows more", early)
	}
	tr.read(nil, records[9:])
	if got := settleAt(tr, 1002); got != 1010 {
		t.Errorf("the commit moved to %d", got)
	}
}

func TestANoteThatCannotBeReadSkipsNothing(t *testing.T) {
	records := partitionOf(4, func(i int) int { return i })
	for _, note := range []string{"", "unsettled/2 3 9999 0A8", "unsettled/1 3 9999", "unsettled/1 3 9999 !", "unsettled/1 3 9999 0A"} {
		commit := stream.Progress{Bookmarks: []stream.Bookmark{{Next: 1004, Note: note}}}
		if got := readAgain(commit, records); len(got) != len(records) {
			t.Errorf("%q: only %v are sent", note, got)
		}
	}
}
