package streamtest

import (
	"context"
	"slices"
	"strings"
	"time"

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
	committed, err := f.s.Committed(f.ctx, f.prefix+group.Name, a)
	must(f, err)
	for p, offset := range After(done) {
		if p.Topic == a && committed[p] != offset {
			f.Errorf("%v is committed at %d, not %d", p, committed[p], offset)
		}
	}
	must(f, first.Close())
	f.wantError("Commit after Close", first.Commit(f.ctx, After(left)), stream.ErrClosed)

	f.wantSameValues(Poll(f, f.join(group), len(left)), left)
}

func groupResumesAtABookmark(f fixture) {
	topic := f.topic("marked", 1)
	p, records := stream.Partition{Topic: topic}, Numbered(topic, 0, 10)
	f.produce(records...)
	bookmark := stream.Bookmark{Partition: p, Next: 7, Note: strings.Repeat("é ", stream.MaxNoteBytes/3)}

	// rejoin expects the records from first on, and returns the bookmark that it was offered.
	rejoin := func(takes bool, first int, then func(stream.Member)) (offered stream.Bookmark) {
		m := f.join(stream.Group{Name: "group", Topics: []string{topic}, Resume: func(b stream.Bookmark) bool {
			offered = b
			return takes
		}})
		f.wantSameValues(Poll(f, m, len(records)-first), records[first:])
		then(m)
		must(f, m.Close())
		return offered
	}
	rejoin(true, 0, func(m stream.Member) { must(f, m.Commit(f.ctx, stream.Offsets{p: 2}, bookmark)) })
	committed, err := f.s.Committed(f.ctx, f.prefix+"group", topic)
	must(f, err)
	if committed[p] != 2 {
		f.Errorf("the bookmark moved the commit to %d", committed[p])
	}
	rejoin(false, 2, func(stream.Member) {})
	if got := rejoin(true, 7, func(m stream.Member) { must(f, m.Commit(f.ctx, stream.Offsets{p: 4})) }); got != bookmark {
		f.Errorf("the bookmark came back as %+v", got)
	}
	if got := rejoin(true, 4, func(stream.Member) {}); got != (stream.Bookmark{}) {
		f.Errorf("a bookmark outlasted the next commit: %+v", got)
	}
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
	read = records
	if !slices.Equal(assigned, all) || revoked != nil {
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

func groupStarts(f fixture) {
	topic := f.topic("start", 2)
	f.produce(Numbered(topic, 0, 40)...)
	var want []stream.Record
	for _, r := range Read(f, f.s, topic, 40) {
		if r.Partition == 1 || r.Offset >= 5 {
			want = append(want, r)
		}
	}
	group := stream.Group{Name: "group", Topics: []string{topic}}
	group.Start = func(_ context.Context, p stream.Partition) (int64, bool, error) { return 5, p.Index == 0, nil }
	m := f.join(group)
	read := Poll(f, m, len(want))
	f.wantSameValues(read, want)
	must(f, m.Commit(f.ctx, After(read)))
	must(f, m.Close())

	// A commit beats Start.
	fresh := Numbered(topic, 40, 50)
	f.produce(fresh...)
	f.wantSameValues(Poll(f, f.join(group), len(fresh)), fresh)
}

func memberPauses(f fixture) {
	topic := f.topic("pause", 2)
	m := f.join(stream.Group{Name: "group", Topics: []string{topic}})
	f.produce(Numbered(topic, 0, 10)...)
	Poll(f, m, 10)

	m.SetPaused(topic)
	held := Numbered(topic, 10, 20)
	f.produce(held...)
	brief, cancel := context.WithTimeout(f.ctx, 500*time.Millisecond)
	defer cancel()
	_, err := m.Poll(brief)
	f.wantError("Poll while paused", err, context.DeadlineExceeded)

	time.AfterFunc(50*time.Millisecond, func() { m.SetPaused() }) // must wake a Poll that waits
	f.wantSameValues(Poll(f, m, len(held)), held)
}
