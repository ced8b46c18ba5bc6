package simulation

import (
	"bytes"
	"slices"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/stream"
	"hooklane/wal"
)

// retries is the topic of that name. Every other world has one, and there a
// power cut may take the whole disk.
type retries struct {
	records [partitions][]stream.Record
	next    [partitions]int64
}

func (t *retries) produce(records []stream.Record) {
	for i := range records {
		r := &records[i]
		r.Offset = t.next[r.Partition]
		t.next[r.Partition]++
		t.records[r.Partition] = append(t.records[r.Partition],
			stream.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Partition: r.Partition, Offset: r.Offset})
	}
}

// compact keeps each key's last record.
func (t *retries) compact() {
	for p, records := range t.records {
		last := map[string]int64{}
		for _, r := range records {
			last[string(r.Key)] = r.Offset
		}
		t.records[p] = slices.DeleteFunc(records, func(r stream.Record) bool { return r.Offset != last[string(r.Key)] })
	}
}

func (w *world) openMirrored(n *node) {
	var err error
	n.log, n.mirror, err = wal.OpenMirror("", "retries", wal.Options{FS: w.machine.disk})
	w.must(err)
	if w.oneIn(2) {
		w.retries.compact()
	}
	barriers := n.mirror.Barriers([]int32{0, 1})
	w.retries.produce(barriers)
	_, err = n.mirror.Own(w.now, "topic", barriers)
	w.must(err)
}

func (w *world) tend(n *node) {
	w.must(n.mirror.Maintain(w.now, time.Minute))
	// Maintain flushes in the background, in real time. What a power cut keeps must follow from the seed alone.
	w.must(n.log.Flush())
	w.onNode(5*time.Hour, func() { w.tend(n) })
}

// follow reads a little of the topic, a while after there is something to read.
// As on a node, it takes turns with the batches.
func (w *world) follow(n *node) {
	var unread []stream.Record
	for p, records := range w.retries.records {
		from := n.mirror.Positions()[stream.Partition{Topic: "retries", Index: int32(p)}].Offset
		at, _ := slices.BinarySearchFunc(records, from, func(r stream.Record, from int64) int { return int(r.Offset - from) })
		unread = append(unread, records[at:min(len(records), at+1+w.rand.IntN(200))]...)
	}
	if len(unread) == 0 {
		return
	}
	n.following = true
	w.onNode(w.upTo(300*time.Millisecond), func() {
		if n.following = false; n.writing {
			return
		}
		w.count("catching up", n.mirror.Behind() > int64(len(unread)))
		contents, err := n.mirror.Apply(w.now, unread)
		w.must(err)
		n.lanes.Restore(w.now, contents)
	})
}

func (w *world) mirrorChanges(n *node, e *backlog.Exchange) {
	if n.mirror != nil {
		records := n.mirror.Records(e)
		w.retries.produce(records)
		n.mirror.Wrote(records)
	}
}
