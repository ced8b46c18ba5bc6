package stream

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// RecordBuffer gathers records to produce, in one buffer that it uses again and again.
// The zero RecordBuffer is ready.
type RecordBuffer struct {
	buffer  []byte
	records []Record
}

// Add adds a record whose value is what encode appends.
func (o *RecordBuffer) Add(topic, key string, encode func(dst []byte) []byte) {
	start := len(o.buffer)
	o.buffer = encode(append(o.buffer, key...))
	both := o.buffer[start:len(o.buffer):len(o.buffer)]
	o.records = append(o.records, Record{Topic: topic, Key: both[:len(key):len(key)], Value: both[len(key):]})
}

// AddTo is Add for a record that is pinned to a partition.
func (o *RecordBuffer) AddTo(topic string, partition int32, key string, encode func(dst []byte) []byte) {
	o.Add(topic, key, encode)
	last := &o.records[len(o.records)-1]
	last.Pinned, last.Partition = true, partition
}

// Bytes returns the size of the keys and values added since the last Flush.
func (o *RecordBuffer) Bytes() int { return len(o.buffer) }

// Records returns the records that were added since the last Flush or Reset.
func (o *RecordBuffer) Records() []Record { return o.records }

// Reset empties a RecordBuffer whose records the caller has produced.
func (o *RecordBuffer) Reset() {
	const maxKeptBytes = 8 << 20 // one large record must not hold its memory for good
	if cap(o.buffer) > maxKeptBytes {
		o.buffer = nil
	}
	clear(o.records)
	o.buffer, o.records = o.buffer[:0], o.records[:0]
}

// Flush produces the records, and empties the RecordBuffer even if that fails.
func (o *RecordBuffer) Flush(ctx context.Context, s Stream) error {
	if len(o.records) == 0 {
		return nil
	}
	if err := s.Produce(ctx, o.records); err != nil {
		*o = RecordBuffer{} // the stream may still be reading the bytes
		return err
	}
	o.Reset()
	return nil
}

// byKey keeps state only for records without a key.
var byKey = kgo.StickyKeyPartitioner(nil).ForTopic("")

// Partitioner tells which partition Produce picks for a key. It belongs to one goroutine, and its zero value is ready.
type Partitioner struct {
	record kgo.Record // kept here, so that a call does not allocate one
}

// Of returns the partition of a key, which must not be nil.
func (p *Partitioner) Of(key []byte, partitions int32) int32 {
	p.record.Key = key
	index := byKey.Partition(&p.record, int(partitions))
	p.record.Key = nil
	return int32(index)
}
