package local

import (
	"context"
	"fmt"

	"hooklane/internal/stream"
)

// appendRequest is a checked call of Produce on its way to the writer.
type appendRequest struct {
	records []stream.Record
	topics  []*topic // those that the records name
	bytes   int
	foreign bool
	done    chan error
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
	if err := s.disk.awaitRoom(ctx, s.closing, req); err != nil {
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
	case <-s.closing:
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
			req.foreign = req.foreign || t.limits.Foreign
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
