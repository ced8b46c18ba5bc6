package local

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"hooklane/internal/stream"
)

const (
	// A record removes an older one only when it is this old. Otherwise a caller
	// that takes Ends and then reads up to them could miss both.
	compactionLag = time.Minute

	compactionRuns = 20_000 // per sweep
)

// compact lets each record from the floor up to end remove the one it replaces.
//
// Every reader and group is past these records, and a new reader has seen nothing
// that a tombstone must undo. So tombstones go too, but for each partition's
// last: it may be the record that tells a reader it has reached the end.
func (s *Stream) compact(t *topic, end uint64) error {
	if end = min(end, t.floor+compactionRuns); end <= t.floor {
		return nil
	}
	batch := s.db.NewIndexedBatch()
	defer batch.Close()
	var records []stream.Record
	start := make(offsets, t.partitions)
	err := scan(s.db, between(t.id, t.floor, end), func(key, run []byte) (_ bool, err error) {
		if records, err = decodeRun(records[:0], run, t.name, start); err != nil || len(records) != 1 {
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
		return true, batch.Set(slot, binary.AppendVarint([]byte{version}, int64(runNumber(key))), nil)
	})
	if err != nil {
		return err
	}
	return t.raiseFloor(batch, end)
}

// evict deletes the run that slot points to, if any.
func (t *topic) evict(batch *pebble.Batch, slot []byte) error {
	value, closer, err := batch.Get(slot)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	d := newDecoder(value)
	run := uint64(d.int())
	if err := errors.Join(d.err, closer.Close()); err != nil {
		return err
	}
	return batch.Delete(numberedKey(kindRun, t.id, run), nil)
}
