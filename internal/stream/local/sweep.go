package local

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const sweepInterval = 2 * time.Second

func (s *Stream) sweepUntilClosed() {
	diskBytes := s.metrics.GetOrCreateGauge("hooklane_stream_disk_bytes", nil)
	for {
		diskBytes.Set(float64(s.db.Metrics().DiskSpaceUsage()))
		if task.Sleep(s.life, sweepInterval) != nil {
			return
		}
		if err := s.sweep(time.Now()); err != nil {
			s.log.Error("cannot trim the local stream", "error", err)
		}
	}
}

// sweep releases the chunks that nobody needs any more.
func (s *Stream) sweep(now time.Time) error {
	s.admin.Lock()
	defer s.admin.Unlock()
	s.mu.Lock()
	topics := slices.Collect(maps.Values(s.topics))
	s.mu.Unlock()
	var errs []error
	for _, t := range topics {
		release := s.trim
		if t.compact {
			release = s.compact
		}
		end, err := s.releasable(t, now)
		if err == nil {
			end, err = s.withinSize(t, end)
		}
		if err == nil {
			err = release(t, end)
		}
		if err == nil {
			err = s.measure(t)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("topic %s: %w", t.name, err))
		}
	}
	return errors.Join(errs...)
}

// measure leaves out what is still in memory, which is a few MiB at most.
func (s *Stream) measure(t *topic) error {
	bytes, err := s.db.EstimateDiskUsage(prefix(kindChunk, t.id), numberedKey(kindChunk, t.id, math.MaxUint64))
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t.keptBytes = int64(bytes)
	return nil
}

// releasable returns the first chunk that must be left as it is.
func (s *Stream) releasable(t *topic, now time.Time) (uint64, error) {
	s.mu.Lock()
	end, retention := t.next, t.limits.Retention
	for c := range t.cursors {
		end = min(end, c.chunk)
	}
	groups := slices.Collect(maps.Values(t.commits))
	s.mu.Unlock()

	age := s.minAge
	switch {
	case t.compact:
		age = max(age, compactionLag)
	case len(groups) > 0:
	case retention > 0:
		age = max(age, retention)
	default:
		return t.floor, nil
	}
	return t.search(s.db, t.floor, end, func(m watermark) bool {
		needs := func(c commit) bool { return !c.offsets.covers(m.ends) }
		return now.Sub(m.time) >= age && !slices.ContainsFunc(groups, needs)
	})
}

// withinSize returns the first chunk, from one on, that leaves a topic within its RetentionBytes.
func (s *Stream) withinSize(t *topic, first uint64) (uint64, error) {
	s.mu.Lock()
	end, limit, kept := t.next, t.limits.RetentionBytes, t.keptBytes
	for c := range t.cursors {
		end = min(end, c.chunk)
	}
	isRead := len(t.commits) > 0
	s.mu.Unlock()
	if limit == 0 || kept <= limit || isRead || end <= first {
		return first, nil
	}
	var failure error
	dropped := sort.Search(int(end-first), func(i int) bool {
		bytes, err := s.db.EstimateDiskUsage(numberedKey(kindChunk, t.id, first+uint64(i)), numberedKey(kindChunk, t.id, math.MaxUint64))
		failure = cmp.Or(failure, err)
		return int64(bytes) <= limit
	})
	if dropped == 0 || failure != nil {
		return first, failure
	}
	s.sizeTrims.Inc()
	return first + uint64(dropped), nil
}

// trim drops the chunks before end. Excising them, unlike deleting, frees their
// files at once and leaves no tombstone for a later compaction to clear.
func (s *Stream) trim(t *topic, end uint64) error {
	if end > t.floor {
		batch := s.db.NewBatch()
		defer batch.Close()
		if err := t.raiseFloor(batch, end); err != nil {
			return err
		}
	}
	// After a restart this also finishes a trim that a crash cut short.
	if t.floor > max(t.dropped, 1) {
		span := pebble.KeyRange{Start: prefix(kindChunk, t.id), End: numberedKey(kindChunk, t.id, t.floor)}
		if err := s.db.Excise(context.Background(), span); err != nil {
			return err
		}
		t.dropped = t.floor
	}
	return nil
}

// raiseFloor commits batch with the new floor. The watermark before the floor stays,
// so a topic with no chunks left still knows where it ends.
func (t *topic) raiseFloor(batch *pebble.Batch, floor uint64) error {
	first, end := numberedKey(kindWatermark, t.id, t.floor-1), numberedKey(kindWatermark, t.id, floor-1)
	if err := batch.DeleteRange(first, end, nil); err != nil {
		return err
	}
	if err := batch.Commit(pebble.Sync); err != nil {
		return err
	}
	t.floor = floor
	return nil
}

const (
	// A record removes an older one only when it is this old. Otherwise a caller
	// that takes Ends and then reads up to them could miss both.
	compactionLag = time.Minute

	compactionChunks = 20_000 // per sweep
)

// compact lets each record from the floor up to end remove the one it replaces.
//
// Every reader and group is past these records, and a new reader has seen nothing
// that a tombstone must undo. So tombstones go too, but for each partition's
// last: it may be the record that tells a reader it has reached the end.
func (s *Stream) compact(t *topic, end uint64) error {
	end = min(end, t.floor+compactionChunks)
	if end <= t.floor {
		return nil
	}
	batch := s.db.NewIndexedBatch()
	defer batch.Close()
	var records []stream.Record
	start := make(offsets, t.partitions)
	err := scan(s.db, between(t.id, t.floor, end), func(key, chunk []byte) (_ bool, err error) {
		records, err = decodeChunk(records[:0], chunk, t.name, start)
		if err != nil || len(records) != 1 {
			return false, errors.Join(errDamaged, err)
		}
		r := &records[0]
		slot := latestKey(t.id, r.Partition, r.Key)
		if r.Value == nil {
			if err := errors.Join(t.evict(batch, slot), batch.Delete(slot, nil)); err != nil {
				return false, err
			}
			slot = tombstoneKey(t.id, r.Partition)
		}
		if err := t.evict(batch, slot); err != nil {
			return false, err
		}
		return true, batch.Set(slot, binary.AppendVarint([]byte{version}, int64(chunkNumber(key))), nil)
	})
	if err != nil {
		return err
	}
	return t.raiseFloor(batch, end)
}

// evict deletes the chunk that slot points to, if any.
func (t *topic) evict(batch *pebble.Batch, slot []byte) error {
	value, closer, err := batch.Get(slot)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	d := newDecoder(value)
	chunk := uint64(d.int())
	if err := errors.Join(d.err, closer.Close()); err != nil {
		return err
	}
	return batch.Delete(numberedKey(kindChunk, t.id, chunk), nil)
}
