package intake

import (
	"fmt"
	"slices"
	"testing"

	"hooklane/internal/stream"
)

func TestRereadsThatWaitInOnePartitionShareAScan(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var records []stream.Record
	for n := range 10 { // a's events are at the offsets 0, 3, 6 and so on
		for _, tenant := range []string{"a", "b", "c"} {
			records = append(records, r.numbered(tenant, n, n+1, 1000)...)
		}
	}
	r.Produce(records...)
	cfg := r.config()
	ends, err := cfg.Stream.Ends(t.Context(), r.Names.Events)
	if err != nil {
		t.Fatal(err)
	}
	b, p := newBacklog(&cfg), new(partition)
	for id, end := range ends {
		if end > 0 {
			p.id = id
		}
	}
	pool := b.memory.reads
	plan := func(tenant string, from, end, events int64) *reread {
		q := &queue{tenant: tenant, partition: p}
		return &reread{queue: q, from: from, next: from, end: end, pool: pool, room: events * sizeOf(&records[0])}
	}
	far := plan("d", 2*sharedScanOffsets, 3*sharedScanOffsets, 1)
	pool.waiting = []*reread{plan("a", 6, 30, 5), far, plan("b", 0, 11, 9)}
	group, err := pool.beginScan(t.Context(), plan("c", 9, 30, 2))
	if err == nil {
		err = b.scan(t.Context(), group)
	}
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, r := range group {
		var offsets []int64
		for _, e := range r.events {
			offsets = append(offsets, e.record.Offset)
		}
		got = append(got, fmt.Sprint(r.queue.tenant, offsets, r.next))
	}
	if want := []string{"a[6 9 12 15 18] 21", "b[1 4 7 10] 11", "c[11 14] 17"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if read := b.rereadBytes.Get(); read != uint64(22*records[0].Bytes()) || !slices.Equal(pool.waiting, []*reread{far}) {
		t.Errorf("it read %d bytes, and left %d waiting", read, len(pool.waiting))
	}
}
