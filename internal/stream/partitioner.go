package stream

import "github.com/twmb/franz-go/pkg/kgo"

// byKey keeps state only for records without a key.
var byKey = kgo.StickyKeyPartitioner(nil).ForTopic("")

// Partitioner tells which partition Produce picks for a key. It belongs to one goroutine, and its zero value is ready.
type Partitioner struct {
	record kgo.Record // one for each call would be allocated
}

// Of returns the partition of a key, which must not be nil.
func (p *Partitioner) Of(key []byte, partitions int32) int32 {
	p.record.Key = key
	index := byKey.Partition(&p.record, int(partitions))
	p.record.Key = nil
	return int32(index)
}
