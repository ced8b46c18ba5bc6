package local

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/cockroachdb/pebble/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
)

// appendRequest is a checked call of Produce on its way to the writer.
type appendRequest struct {
	records  []stream.Record
	topics   []*topic // those that the records name
	bytes    int
	external bool
	done     chan error
}

// Produce implements stream.Stream.
func (s *Stream) Produce(ctx context.Context, records []stream.Record) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	req, err := s.check(records)
	if err != nil || len(records) == 0 {
		return err
	}
	if err := s.disk.awaitRoom(ctx, s.life.Done(), req); err != nil {
		return err
	}
	// A large call goes in parts, so that other callers' records can go between them.
	for len(records) > 0 {
		part := req.firstPart(records)
		if err := s.awaitWrite(ctx, part); err != nil {
			return err
		}
		records = records[len(part.records):]
	}
	return nil
}

// firstPart returns req itself if that is small enough.
func (req *appendRequest) firstPart(records []stream.Record) *appendRequest {
	if req.bytes <= 2*batchBytes {
		return req
	}
	part := &appendRequest{topics: req.topics, done: req.done}
	n := 0
	for ; n < len(records) && part.bytes < batchBytes; n++ {
		part.bytes += records[n].Bytes()
	}
	part.records = records[:n]
	return part
}

func (s *Stream) awaitWrite(ctx context.Context, req *appendRequest) error {
	select {
	case s.appends <- req:
	case <-ctx.Done():
		return ctx.Err()
	case <-s.life.Done():
		return stream.ErrClosed
	}
	select {
	case err := <-req.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Stream) check(records []stream.Record) (*appendRequest, error) {
	req := &appendRequest{records: records, done: make(chan error, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range records {
		r := &records[i]
		t := req.topic(r.Topic)
		if t == nil {
			var err error
			if t, err = s.topicLocked(r.Topic); err != nil {
				return nil, err
			}
			req.topics = append(req.topics, t)
			req.external = req.external || t.limits.External
		}
		size := r.Bytes()
		if limit := t.limits.MaxRecordBytes; limit > 0 && size > limit {
			return nil, fmt.Errorf("%w: %d bytes, and topic %s takes %d", stream.ErrTooLarge, size, t.name, limit)
		}
		if t.compact && r.Key == nil {
			return nil, fmt.Errorf("topic %s is compacted, so its records need a key", t.name)
		}
		req.bytes += size
	}
	return req, nil
}

// topic returns nil for a name that check has not seen.
func (req *appendRequest) topic(name string) *topic {
	for _, t := range req.topics {
		if t.name == name {
			return t
		}
	}
	return nil
}

const (
	chunkBytes = 128 << 10 // a chunk ends with the record that takes it past this
	batchBytes = 2 << 20   // no more calls join a batch of this size
)

// writer is the one goroutine that appends. The calls that arrive during a sync
// share the next batch, and their records share chunks.
type writer struct {
	s       *Stream
	batch   *pebble.Batch
	tails   map[*topic]*tail
	probe   kgo.Record // carries a key to the partitioner
	syncs   *metrics.Counter
	records *metrics.Counter
}

// tail is the end of a topic as it will be once the batch is synced.
type tail struct {
	*topic
	partitioner  kgo.TopicPartitioner
	chunk        []byte // being filled
	pendingBytes int64
	pendingNext  uint64
	pendingEnds  offsets // nil while the batch has nothing for the topic
}

func newWriter(s *Stream) *writer {
	return &writer{
		s:       s,
		batch:   s.db.NewBatch(pebble.WithMaxRetainedSizeBytes(2 * batchBytes)),
		tails:   map[*topic]*tail{},
		syncs:   s.metrics.GetOrCreateCounter("hooklane_stream_syncs_total"),
		records: s.metrics.GetOrCreateCounter("hooklane_stream_produced_records_total"),
	}
}

func (w *writer) run() {
	defer w.batch.Close()
	var (
		requests []*appendRequest
		err      error // final, since the tails no longer match the disk
	)
	for {
		select {
		case first := <-w.s.appends:
			requests = w.gather(append(requests, first))
		case <-w.s.life.Done():
			return
		}
		if err == nil {
			err = w.write(requests)
		}
		for _, req := range requests {
			req.done <- err
		}
		clear(requests)
		requests = requests[:0]
	}
}

func (w *writer) gather(requests []*appendRequest) []*appendRequest {
	for bytes := requests[0].bytes; bytes < batchBytes; {
		select {
		case req := <-w.s.appends:
			requests = append(requests, req)
			bytes += req.bytes
		default:
			return requests
		}
	}
	return requests
}

func (w *writer) write(requests []*appendRequest) error {
	defer w.batch.Reset()
	now := time.Now()
	for _, req := range requests {
		var t *tail
		for _, r := range req.records {
			if t == nil || t.name != r.Topic {
				t = w.tail(req.topic(r.Topic))
			}
			if err := w.add(t, r, now); err != nil {
				return err
			}
		}
		w.records.Add(len(req.records))
	}
	for _, t := range w.tails {
		if err := w.endChunk(t, now); err != nil {
			return err
		}
	}
	if err := w.batch.Commit(pebble.Sync); err != nil {
		return err
	}
	w.syncs.Inc()
	w.publish()
	return nil
}

// tail reads the topic's end without the lock, since only the writer moves it.
func (w *writer) tail(of *topic) *tail {
	t := w.tails[of]
	if t == nil {
		t = &tail{topic: of, partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(of.name)}
		w.tails[of] = t
	}
	if t.pendingEnds == nil {
		t.pendingNext, t.pendingEnds = t.next, slices.Clone(t.ends)
	}
	return t
}

func (w *writer) add(t *tail, r stream.Record, now time.Time) error {
	w.probe.Key = r.Key
	r.Partition = int32(t.partitioner.Partition(&w.probe, int(t.partitions)))
	r.Offset = t.pendingEnds[r.Partition]
	t.pendingEnds[r.Partition]++
	if r.Time.IsZero() {
		r.Time = now
	}
	if len(t.chunk) == 0 {
		t.chunk = append(t.chunk, version)
	}
	t.chunk = appendRecord(t.chunk, &r)
	// Compaction removes whole chunks, so there each record has its own.
	if t.compact || len(t.chunk) >= chunkBytes {
		return w.endChunk(t, now)
	}
	return nil
}

func (w *writer) endChunk(t *tail, now time.Time) error {
	if len(t.chunk) == 0 {
		return nil
	}
	err := errors.Join(
		w.batch.Set(numberedKey(kindChunk, t.id, t.pendingNext), t.chunk, nil),
		w.batch.Set(numberedKey(kindWatermark, t.id, t.pendingNext), watermark{now, t.pendingEnds}.encode(), nil),
	)
	t.pendingNext++
	t.pendingBytes += int64(len(t.chunk))
	t.chunk = t.chunk[:0]
	if cap(t.chunk) > 4*chunkBytes {
		t.chunk = nil
	}
	if sticky, ok := t.partitioner.(kgo.TopicPartitionerOnNewBatch); ok {
		sticky.OnNewBatch() // moves records without a key to another partition
	}
	return err
}

// publish shows readers what was synced. Pebble itself shows a batch before that.
func (w *writer) publish() {
	w.s.mu.Lock()
	defer w.s.mu.Unlock()
	for _, t := range w.tails {
		if t.pendingEnds == nil {
			continue
		}
		t.next, t.ends, t.pendingEnds = t.pendingNext, t.pendingEnds, nil
		t.keptBytes, t.pendingBytes = t.keptBytes+t.pendingBytes, 0
		for _, r := range t.cursors {
			r.notify()
		}
	}
}
