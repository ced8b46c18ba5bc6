package stream

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// PartitionOf returns the partition that Produce picks for a key, which must not be nil.
func PartitionOf(key []byte, partitions int32) int32 {
	record := records.Get().(*kgo.Record) // it would escape to the heap
	defer records.Put(record)
	record.Key = key
	return int32(byKey.Partition(record, int(partitions)))
}

var (
	// byKey keeps state only for records without a key.
	byKey   = kgo.StickyKeyPartitioner(nil).ForTopic("")
	records = sync.Pool{New: func() any { return new(kgo.Record) }}
)
