package streamtest

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"hooklane/internal/stream"
)

// Scan returns copies of the records that a Scan visits.
func Scan(t testing.TB, s stream.Stream, p stream.Partition, from, to int64) (found []stream.Record) {
	t.Helper()
	must(t, s.Scan(t.Context(), p, from, to, func(r *stream.Record) bool {
		found = append(found, r.Clone())
		return true
	}))
	return found
}

func scanReadsARange(f fixture) {
	topic := f.topic("scanned", 2)
	p := stream.Partition{Topic: topic, Index: 1}
	if found := Scan(f, f.s, p, 0, 10); len(found) > 0 {
		f.Errorf("an empty topic gave %v", found)
	}
	for first := 0; first < 60; first += 10 {
		f.produce(Numbered(topic, first, first+10)...)
	}
	starts, err := f.s.Starts(f.ctx, topic)
	must(f, err)
	if !maps.Equal(starts, stream.Offsets{{Topic: topic}: 0, p: 0}) {
		f.Errorf("the partitions start at %v", starts)
	}
	all := slices.DeleteFunc(Read(f, f.s, topic, 60), func(r stream.Record) bool { return r.Partition != p.Index })
	end := int64(len(all))
	for _, c := range [][2]int64{
		{0, end}, {0, 1}, {7, 19}, {end - 1, end}, {-5, 3}, {end - 2, end + 100}, {end, end + 1}, {4, 4},
	} {
		got, want := Scan(f, f.s, p, c[0], c[1]), all[max(c[0], 0):min(c[1], end)]
		if fmt.Sprint(got) != fmt.Sprint(want) {
			f.Errorf("from %d to %d: got %q, want %q", c[0], c[1], Values(got), Values(want))
		}
	}
	visits := 0
	must(f, f.s.Scan(f.ctx, p, 0, end, func(*stream.Record) bool {
		visits++
		return visits < 3
	}))
	if visits != 3 {
		f.Errorf("a scan that was stopped at its third record visited %d", visits)
	}
	if found := Scan(f, f.s, stream.Partition{Topic: topic, Index: 2}, 0, 10); len(found) > 0 {
		f.Errorf("a partition that is not there gave %v", found)
	}
}

func recordsAreNoGaps(f fixture) {
	topic := f.topic("dense", 1)
	f.produce(Numbered(topic, 0, 5)...)
	from := stream.Offsets{{Topic: topic}: 3}
	next, err := f.s.SkipGaps(f.ctx, from)
	must(f, err)
	if !maps.Equal(next, from) {
		f.Errorf("offset 3 has a record, but was moved to %v", next)
	}
}

func identityLasts(f fixture) {
	topic := f.topic("named", 1)
	before, err := f.s.Identity(f.ctx, topic)
	must(f, err)
	f.topic("named", 1)
	after, err := f.s.Identity(f.ctx, topic)
	must(f, err)
	if !stream.SameTopic(before, after) {
		f.Errorf("the identity was %q, and is now %q", before, after)
	}
}

func followerCatchesUp(f fixture) {
	topic := f.topic("followed", 3)
	visits := 0
	follower, err := stream.NewFollower(f.ctx, f.s, topic, stream.AtBeginning, func(*stream.Record) error {
		visits++
		return nil
	})
	must(f, err)
	defer follower.Close()
	for want := 0; want <= 40; want += 20 {
		must(f, follower.CatchUp(f.ctx))
		if visits != want {
			f.Errorf("visited %d of %d records", visits, want)
		}
		f.produce(Numbered(topic, want, want+20)...)
	}
	err = stream.ReadToEnd(f.ctx, f.s, topic, func(*stream.Record) error { return errRefused })
	f.wantError("a visit that fails", err, errRefused)
}
