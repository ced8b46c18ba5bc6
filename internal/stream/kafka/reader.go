package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	// A broker exceeds the fetch limits only to return one batch that is larger, and only if that comes first.
	// So a partition's limit has room for a batch with an event of 1 MiB, which would otherwise wait for other partitions.
	fetchBytes          = 3 << 20 // for each broker, compressed
	partitionFetchBytes = 3 << 19
	inflatedBatchBytes  = 128 << 20
	fetchWait           = 250 * time.Millisecond
	pollBytes           = 2 << 20 // a poll ends with the record that takes it past this
	resumeFetchBytes    = 8 << 20 // suits a reader that is far behind, often on one partition
	auditInterval       = 5 * time.Second

	// A fetch of an unhurried group returns when it has this much, or has waited this long.
	gatherBytes, gatherWait = 512 << 10, 100 * time.Millisecond
)

type reader struct {
	s           *Stream
	client      *kgo.Client
	positions   *positions
	wholeTopic  bool // the client was given a list of partitions, which audit keeps complete
	stopAudit   func()
	closed      atomic.Bool
	err         error // final; returned once unread is empty
	watch       *topicWatch
	lastWarning time.Time

	fetches kgo.Fetches // what the records point into
	records []stream.Record
	headers []stream.Header
	unread  []stream.Record // the tail of records
}

// Follow implements stream.Stream.
func (s *Stream) Follow(ctx context.Context, topic string, start stream.Start) (stream.Reader, error) {
	// The client would look the end up later, and miss what came between.
	ends, err := s.Ends(ctx, topic)
	if err != nil {
		return nil, err
	}
	r := s.newReader()
	if start == stream.AtBeginning {
		return r, r.start(kgo.ConsumeTopics(topic))
	}
	r.wholeTopic = true
	for p, end := range ends {
		r.positions.add(p, end) // even at offset 0, or audit would take the partition for new
	}
	return r, r.start(r.consume(ends.Positions()))
}

// ResumeAt implements stream.Stream.
func (s *Stream) ResumeAt(_ context.Context, from stream.Positions) (stream.Reader, error) {
	r := s.newReader()
	return r, r.start(r.consume(from), kgo.FetchMaxBytes(resumeFetchBytes), kgo.FetchMaxPartitionBytes(resumeFetchBytes/2))
}

// consume notes where a reader in no group begins, and returns the option that tells its client.
func (r *reader) consume(from stream.Positions) kgo.Opt {
	offsets := map[stream.Partition]kgo.Offset{}
	for p, at := range from {
		offset := kgo.NewOffset().At(at.Offset)
		if at.Offset > 0 { // else it means the beginning, wherever that is now
			offset = offset.WithEpoch(int32(at.Epoch) - 1)
			r.positions.add(p, at.Offset)
		}
		offsets[p] = offset
	}
	return kgo.ConsumePartitions(byTopic(offsets))
}

// byTopic returns values by topic and then by partition, as the client takes them.
func byTopic[T any](values map[stream.Partition]T) map[string]map[int32]T {
	nested := map[string]map[int32]T{}
	for p, value := range values {
		if nested[p.Topic] == nil {
			nested[p.Topic] = map[int32]T{}
		}
		nested[p.Topic][p.Index] = value
	}
	return nested
}

func (s *Stream) newReader() *reader {
	return &reader{s: s, positions: s.newPositions()}
}

func (r *reader) start(what ...kgo.Opt) (err error) {
	if r.client, err = r.s.newClient(r.s.consumerOptions(), what); err != nil {
		return err
	}
	r.watch = r.s.watchTopics(r.client)
	r.stopAudit = task.Every(r.s.life, auditInterval, r.audit)
	return nil
}

// audit finds the losses that no later record would reveal, and new partitions.
func (r *reader) audit(ctx context.Context) {
	for _, topic := range r.client.GetConsumeTopics() {
		starts, _ := r.s.listOffsets(ctx, topic, logStart, metadataRefresh) // after a failure, the next audit tries again
		for p := range starts {
			if r.wholeTopic && r.positions.add(p, 0) {
				r.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {p.Index: kgo.NewOffset().AtStart()}})
			}
		}
		r.positions.compare(starts)
	}
}

func (s *Stream) consumerOptions() []kgo.Opt {
	return append(s.rackOptions(),
		kgo.WithContext(s.life),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // so that their offsets do not look like missed records
		kgo.FetchMaxWait(fetchWait),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(partitionFetchBytes),
		kgo.MaxDecompressBatchBytes(inflatedBatchBytes),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), // repeat records rather than skip any
		kgo.WithPools(&s.buffers),
	)
}

func (r *reader) Poll(ctx context.Context) ([]stream.Record, error) {
	for {
		switch {
		case r.closed.Load() || r.s.life.Err() != nil:
			return nil, stream.ErrClosed
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case len(r.unread) > 0:
			return r.take(), nil
		case r.err != nil:
			return nil, r.err
		}
		r.fetch(ctx)
	}
}

// take cuts a poll's worth from a fetch, which compression may have made much larger.
func (r *reader) take() []stream.Record {
	n := 0
	for bytes := 0; n < len(r.unread) && bytes < pollBytes; n++ {
		bytes += r.unread[n].Bytes()
	}
	taken := r.unread[:n:n]
	r.unread = r.unread[n:]
	return taken
}

// fetch runs when the caller is done with the last fetch. So this is the one place
// where its memory can be reused and partitions can move.
func (r *reader) fetch(ctx context.Context) {
	r.fetches.EachRecord((*kgo.Record).Recycle)
	clear(r.records)
	clear(r.headers)
	r.fetches, r.records, r.headers = nil, r.records[:0], r.headers[:0]

	r.client.AllowRebalance()
	r.fetches, r.err = r.watch.poll(ctx)
	// Errors come first, since the client lists a rewind after the records that follow it.
	r.fetches.EachError(r.handleError)
	r.fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) > 0 {
			r.positions.advance(p)
		}
		for _, record := range p.Records {
			if !record.Attrs.IsControl() {
				r.add(record)
			}
		}
	})
	r.unread = r.records
}

func (r *reader) add(from *kgo.Record) {
	record := stream.Record{
		Topic: from.Topic, Key: from.Key, Value: from.Value, Time: from.Timestamp,
		Partition: from.Partition, Epoch: stream.Epoch(from.LeaderEpoch + 1), Offset: from.Offset,
	}
	if len(from.Headers) > 0 {
		first := len(r.headers)
		for _, h := range from.Headers {
			r.headers = append(r.headers, stream.Header(h))
		}
		record.Headers = r.headers[first:len(r.headers):len(r.headers)]
	}
	r.records = append(r.records, record)
}

// handleError keeps an error that the client will not recover from by itself.
func (r *reader) handleError(topic string, partition int32, err error) {
	loss, lost := errors.AsType[*kgo.ErrDataLoss](err)
	_, session := errors.AsType[*kgo.ErrGroupSession](err)
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded), errors.Is(err, kgo.ErrClientClosed):
		// Poll looks for these itself.
	case session && groupRefused(err):
		r.err = fmt.Errorf("the broker refused the group: %w", err)
	case lost:
		r.positions.rewind(loss)
	case session, transient(err):
		// In an outage each partition has a fault at each try, so most are not logged.
		r.s.warnThrottled(&r.lastWarning, "reading was interrupted", topic, err)
	default:
		r.err = fmt.Errorf("read partition %d of %s: %w", partition, topic, err)
	}
}

func (r *reader) Close() error {
	if !r.closed.Swap(true) {
		r.stopAudit()
		r.watch.stop()
		r.client.Close()
	}
	return nil
}
