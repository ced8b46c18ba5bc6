package streamtest

import (
	"slices"

	"hooklane/internal/stream"
)

func groupResumes(f fixture) {
	a, b := f.topic("a", 3), f.topic("b", 2)
	group := stream.Group{Name: "group", Topics: []string{a, b}}
	f.produce(slices.Concat(Numbered(a, 0, 40), Numbered(b, 40, 60))...)

	first := f.join(group)
	var done, left []stream.Record
	for _, r := range Poll(f, first, 60) {
		// Each partition stops somewhere else, and partition 0 commits nothing.
		if r.Offset < 3*int64(r.Partition) {
			done = append(done, r)
		} else {
			left = append(left, r)
		}
	}
	for p, offset := range After(done) {
		must(f, first.Commit(f.ctx, stream.Offsets{p: offset}))
	}
	must(f, first.Commit(f.ctx, nil))
	must(f, first.Close())
	f.wantError("Commit after Close", first.Commit(f.ctx, After(left)), stream.ErrClosed)

	f.wantSameValues(Poll(f, f.join(group), len(left)), left)
}

func groupsAreIndependent(f fixture) {
	topic := f.topic("shared", 2)
	records := Numbered(topic, 0, 20)
	fast := f.join(stream.Group{Name: "fast", Topics: []string{topic}})
	slow := stream.Group{Name: "slow", Topics: []string{topic}}
	must(f, f.join(slow).Close())
	f.produce(records...)
	must(f, fast.Commit(f.ctx, After(Poll(f, fast, len(records)))))
	f.wantSameValues(Poll(f, f.join(slow), len(records)), records)
}

// The callbacks share variables with the test and take no lock, so the race
// detector checks that they never run beside it.
func groupCallbacks(f fixture) {
	topic := f.topic("callbacks", 2)
	all := []stream.Partition{{Topic: topic, Index: 0}, {Topic: topic, Index: 1}}
	f.produce(Numbered(topic, 0, 10)...)

	var (
		assigned, revoked []stream.Partition
		read              []stream.Record
	)
	m := f.join(stream.Group{
		Name: "group", Topics: []string{topic},
		Assigned: func(partitions []stream.Partition) { assigned = append(assigned, partitions...) },
		Revoked: func(m stream.Member, partitions []stream.Partition, lost bool) {
			revoked = append(revoked, partitions...)
			if err := m.Commit(f.ctx, After(read)); err != nil || lost {
				f.Errorf("Revoked: lost is %t, and Commit returned %v", lost, err)
			}
		},
	})
	records := Poll(f, m, 10)
	if read = records; !slices.Equal(assigned, all) || revoked != nil {
		f.Errorf("while reading: assigned %v, revoked %v", assigned, revoked)
	}
	must(f, m.Close())
	if !slices.Equal(revoked, all) {
		f.Errorf("after Close: revoked %v, want %v", revoked, all)
	}

	fresh := Numbered(topic, 10, 20)
	f.produce(fresh...)
	f.wantSameValues(Poll(f, f.join(stream.Group{Name: "group", Topics: []string{topic}}), len(fresh)), fresh)
}
