package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
	json "github.com/go-json-experiment/json/v1"

	"hooklane/internal/stream"
)

// settings are stored as the version, then JSON.
type settings struct {
	Name       string `json:"name"`
	Partitions int32  `json:"partitions"`
	Compact    bool   `json:"compact"`
	limits
}

// limits are the settings that Ensure may change.
type limits struct {
	External       bool          `json:"foreign"` // the stored name cannot change
	Retention      time.Duration `json:"retention_ns"`
	RetentionBytes int64         `json:"retention_bytes,omitempty"`
	MaxRecordBytes int           `json:"max_record_bytes"`
}

type topic struct {
	id         uint32
	name       string
	partitions int32
	compact    bool

	// Guarded by Stream.mu. Offsets are replaced, never changed in place.
	limits    limits
	next      uint64            // chunks before it are synced
	ends      offsets           // as of next
	commits   map[string]commit // by group
	cursors   map[*cursor]*reader
	keptBytes int64 // as the last sweep measured it, and what has been written since

	// Guarded by Stream.admin.
	floor   uint64 // chunks before it are released, and only the last of their watermarks is kept
	dropped uint64 // chunks before it are known to be off the disk
}

// Ensure implements stream.Stream. A topic that exists keeps its partitions,
// and takes the new retention and size limit.
func (s *Stream) Ensure(_ context.Context, topics ...stream.Topic) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	s.admin.Lock()
	defer s.admin.Unlock()
	var errs []error
	for _, want := range topics {
		if err := s.ensure(want); err != nil {
			errs = append(errs, fmt.Errorf("topic %s: %w", want.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (s *Stream) ensure(want stream.Topic) error {
	s.mu.Lock()
	t, exists := s.topics[want.Name]
	newID := uint32(len(s.topics))
	s.mu.Unlock()

	batch := s.db.NewBatch()
	defer batch.Close()
	wanted := limits{want.External, want.Retention, want.RetentionBytes, want.MaxRecordBytes}
	switch {
	case !exists && want.Partitions < 1:
		return errors.New("partitions must be at least 1")
	case !exists:
		t = newTopic(newID, settings{want.Name, want.Partitions, want.Compact, wanted})
		if err := batch.Set(numberedKey(kindWatermark, t.id, 0), watermark{time.Now(), t.ends}.encode(), nil); err != nil {
			return err
		}
	case want.ExactPartitions && t.partitions != want.Partitions:
		return fmt.Errorf("has %d partitions, but must have %d", t.partitions, want.Partitions)
	case t.compact != want.Compact && !want.External:
		return fmt.Errorf("compact is %t, but must be %t", t.compact, want.Compact)
	case t.limits == wanted:
		return nil
	}
	text, err := json.Marshal(settings{t.name, t.partitions, t.compact, wanted})
	if err != nil {
		return err
	}
	if err := batch.Set(prefix(kindTopic, t.id), append([]byte{version}, text...), nil); err != nil {
		return err
	}
	if err := batch.Commit(pebble.Sync); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t.limits, s.topics[t.name] = wanted, t
	return nil
}

func newTopic(id uint32, s settings) *topic {
	return &topic{
		id: id, name: s.Name, partitions: s.Partitions, compact: s.Compact, limits: s.limits,
		floor: 1, next: 1, ends: make(offsets, s.Partitions),
		commits: map[string]commit{}, cursors: map[*cursor]*reader{},
	}
}

// Ends implements stream.Stream.
func (s *Stream) Ends(_ context.Context, topic string) (stream.Offsets, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.topicLocked(topic)
	if err != nil {
		return nil, err
	}
	return t.ends.of(topic), nil
}

// Identity implements stream.Stream.
func (*Stream) Identity(context.Context, string) (string, error) { return "", nil }

// KeptBytes returns about how much of the disk a topic's records take.
func (s *Stream) KeptBytes(topic string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.topics[topic]; t != nil {
		return t.keptBytes
	}
	return 0
}

// Committed implements stream.Stream.
func (s *Stream) Committed(_ context.Context, group, topic string) (stream.Offsets, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.topicLocked(topic)
	if err != nil {
		return nil, err
	}
	return t.commits[group].offsets.of(topic), nil
}

func (s *Stream) topicLocked(name string) (*topic, error) {
	if s.life.Err() != nil {
		return nil, stream.ErrClosed
	}
	if t, ok := s.topics[name]; ok {
		return t, nil
	}
	return nil, fmt.Errorf("topic %s does not exist", name)
}

// loadTopics scans to the end of the store, so keys of a later version stop it.
func (s *Stream) loadTopics() error {
	return scan(s.db, &pebble.IterOptions{LowerBound: prefix(kindTopic, 0)}, func(key, value []byte) (bool, error) {
		text := newDecoder(value)
		if err := cmp.Or(newDecoder(key).err, text.err); err != nil {
			return false, err
		}
		var stored settings
		if err := json.Unmarshal(text.rest, &stored); err != nil {
			return false, errDamaged
		}
		t := newTopic(topicID(key), stored)
		s.topics[t.name] = t
		return true, errors.Join(t.loadWatermarks(s.db), t.loadGroups(s.db))
	})
}

func (t *topic) loadWatermarks(db *pebble.DB) error {
	it, err := db.NewIter(within(kindWatermark, t.id))
	if err != nil {
		return err
	}
	defer it.Close()
	if !it.First() {
		return errors.Join(errDamaged, it.Error())
	}
	t.floor = chunkNumber(it.Key()) + 1
	if !it.Last() {
		return errors.Join(errDamaged, it.Error())
	}
	last, err := decodeWatermark(it.Value(), t.partitions)
	t.next, t.ends = chunkNumber(it.Key())+1, last.ends
	return err
}

func (t *topic) loadGroups(db *pebble.DB) error {
	return scan(db, within(kindGroup, t.id), func(key, value []byte) (_ bool, err error) {
		t.commits[string(key[prefixBytes:])], err = t.decodeCommit(value)
		return true, err
	})
}

// search returns the first chunk from low up to high whose watermark is not behind, or
// high. The watermarks that are behind must come first.
func (t *topic) search(db *pebble.DB, low, high uint64, behind func(watermark) bool) (uint64, error) {
	for low < high {
		middle := low + (high-low)/2
		value, closer, err := db.Get(numberedKey(kindWatermark, t.id, middle))
		if err != nil {
			return 0, err
		}
		m, err := decodeWatermark(value, t.partitions)
		if err := errors.Join(err, closer.Close()); err != nil {
			return 0, err
		}
		if behind(m) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, nil
}

// firstUnread returns the chunk that a reader begins with, or end. read reports whether the reader is past a watermark.
func (t *topic) firstUnread(db *pebble.DB, end uint64, read func(watermark) bool) (uint64, error) {
	chunk, err := t.search(db, t.floor-1, end, read)
	if chunk < t.floor {
		chunk = t.firstChunk()
	}
	return chunk, err
}

// trimmed sets first to the offsets that follow what has been dropped, if anything has.
func (t *topic) trimmed(db *pebble.DB, first offsets) error {
	if t.compact {
		return nil
	}
	_, err := t.search(db, t.floor-1, t.floor, func(at watermark) bool { copy(first, at.ends); return true })
	return err
}
