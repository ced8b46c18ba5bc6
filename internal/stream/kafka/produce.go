package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
)

const (
	// waitingBytes bounds what has yet to be acknowledged. At the bound, Produce waits.
	waitingBytes = 64 << 20
	// recordCostBytes is the memory that a waiting record takes beyond its own bytes.
	recordCostBytes = 256
	// framingBytes is the room that a batch needs around its largest record.
	framingBytes = 4 << 10
	// minFramingBytes does for a record with few headers, where a topic leaves less.
	minFramingBytes = 256
)

// limits keep the client from building a batch that its topic would refuse.
type limits struct {
	recordBytes, batchBytes int
	recreatable             bool // its writer can fill it again, so it may be deleted and recreated
}

func limitsFor(recordBytes int) limits {
	return limits{recordBytes: recordBytes, batchBytes: recordBytes + framingBytes}
}

func (s *Stream) limitsOf(topic string) limits {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if l, ok := s.limits[topic]; ok {
		return l
	}
	return s.defaultLimit
}

func (s *Stream) producerOptions(compression kgo.Opt) []kgo.Opt {
	return []kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(partitioner{}),
		compression,
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return int32(s.limitsOf(topic).batchBytes) }),
		kgo.MaxBufferedBytes(waitingBytes),
		kgo.MaxBufferedRecords(waitingBytes / recordCostBytes),
		// This only holds a call's first records back until its last is buffered.
		// ProduceSync then cuts it short, and they leave in one request per broker.
		kgo.ProducerLinger(5 * time.Millisecond),
	}
}

// unpinned is the Partition of a record that goes where its key says.
const unpinned = -1

type partitioner struct{}

func (partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	return topicPartitioner{kgo.StickyKeyPartitioner(nil).ForTopic(topic)}
}

type topicPartitioner struct{ byKey kgo.TopicPartitioner }

func (p topicPartitioner) RequiresConsistency(r *kgo.Record) bool {
	return r.Partition != unpinned || p.byKey.RequiresConsistency(r)
}

func (p topicPartitioner) Partition(r *kgo.Record, partitions int) int {
	if r.Partition != unpinned {
		return int(r.Partition)
	}
	return p.byKey.Partition(r, partitions)
}

// OnNewBatch moves the records without a key on to another partition.
func (p topicPartitioner) OnNewBatch() {
	if sticky, ok := p.byKey.(kgo.TopicPartitionerOnNewBatch); ok {
		sticky.OnNewBatch()
	}
}

// Produce implements stream.Stream.
func (s *Stream) Produce(ctx context.Context, records []stream.Record) error {
	cost, err := s.check(records)
	if err != nil || len(records) == 0 {
		return err
	}
	if err := s.awaitPartitions(ctx, records); err != nil {
		return err
	}
	if err := s.buffered.Acquire(ctx, cost); err != nil {
		return err
	}
	s.waiting.Add(float64(cost))
	b := s.batches.Get().(*batch)
	b.fill(records)
	s.writes.begin(b)

	// The client does not get ctx. It cannot give up a record in flight, and when it
	// gives up another, it fails those of other calls on the same partition too.
	done := make(chan error, 1)
	go func() {
		defer s.buffered.Release(cost)
		err := s.retrier.write(ctx, s, b.pointers)
		if err == nil {
			s.produced.Add(len(b.records))
		}
		s.writes.end(b, err)
		s.waiting.Add(-float64(cost))
		done <- err
	}()
	select {
	case err := <-done:
		if err == nil {
			s.release(b, records)
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// release reports the offsets of pinned records, and keeps the batch for another call.
func (s *Stream) release(b *batch, records []stream.Record) {
	for i := range records {
		if records[i].Pinned {
			records[i].Offset = b.records[i].Offset
		}
	}
	clear(b.records)
	clear(b.headers)
	s.batches.Put(b)
}

// check returns how much of the buffer the records take.
func (s *Stream) check(records []stream.Record) (cost int64, err error) {
	if s.life.Err() != nil {
		return 0, stream.ErrClosed
	}
	var limit int
	for i := range records {
		r := &records[i]
		if i == 0 || r.Topic != records[i-1].Topic {
			limit = s.limitsOf(r.Topic).recordBytes
		}
		size := r.Bytes()
		if size > limit {
			return 0, fmt.Errorf("%w: %d bytes, and topic %s takes %d", stream.ErrTooLarge, size, r.Topic, limit)
		}
		cost += int64(size + recordCostBytes)
	}
	return min(cost, waitingBytes), nil
}

// batch holds one call's records in the client's form, and is used again.
type batch struct {
	records  []kgo.Record
	pointers []*kgo.Record
	headers  []kgo.RecordHeader
}

func (b *batch) fill(records []stream.Record) {
	b.records = slices.Grow(b.records[:0], len(records))[:len(records)]
	b.pointers, b.headers = b.pointers[:0], b.headers[:0]
	now := time.Now()
	for i := range records {
		from, to := &records[i], &b.records[i]
		first := len(b.headers)
		for _, h := range from.Headers {
			b.headers = append(b.headers, kgo.RecordHeader(h))
		}
		to.Topic, to.Key, to.Value, to.Headers = from.Topic, from.Key, from.Value, b.headers[first:]
		to.Partition = unpinned
		if from.Pinned {
			to.Partition = from.Partition
		}
		to.Timestamp = from.Time
		if from.Time.IsZero() {
			to.Timestamp = now
		}
		b.pointers = append(b.pointers, to)
	}
}
