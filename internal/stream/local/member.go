package local

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"hooklane/internal/stream"
)

var errSecondMember = errors.New("it has a member already, and the local stream allows one; use a broker for more")

// member is the only one of its group, so it owns every partition.
type member struct {
	*reader
	group stream.Group

	commits sync.Mutex // keeps the disk and the topics in the same order
	left    bool       // guarded by commits
}

// Join implements stream.Stream. From then on the group's topics keep what it
// has not committed, until it joins without them. A second member is refused.
func (s *Stream) Join(ctx context.Context, group stream.Group) (stream.Member, error) {
	m := &member{reader: newReader(s), group: group}
	if err := m.join(ctx); err != nil {
		return nil, fmt.Errorf("join group %s: %w", group.Name, err)
	}
	if group.Assigned != nil {
		group.Assigned(m.partitions())
	}
	return m, nil
}

func (m *member) join(ctx context.Context) error {
	s := m.s
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	s.admin.Lock()
	defer s.admin.Unlock()

	topics, changes, err := m.subscription()
	if err != nil {
		return err
	}
	if err := m.begin(ctx, changes); err != nil {
		return err
	}
	if err := m.store(changes, nil); err != nil {
		return err
	}
	from, chunks := make([]offsets, len(topics)), make([]uint64, len(topics))
	for i, t := range topics {
		from[i] = m.resumeAt(t)
		s.mu.Lock()
		end := t.next
		s.mu.Unlock()
		chunks[i], err = t.firstUnread(s.db, end, func(at watermark) bool { return from[i].covers(at.ends) })
		if err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members[m.group.Name] = true
	for i, t := range topics {
		m.addLocked(t, chunks[i], from[i])
	}
	return nil
}

// subscription returns the group's topics, and how they differ from last time.
func (m *member) subscription() (topics []*topic, changes map[*topic]offsets, err error) {
	m.s.mu.Lock()
	defer m.s.mu.Unlock()
	if m.s.members[m.group.Name] {
		return nil, nil, errSecondMember
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(m.group.Topics))) {
		t, err := m.s.topicLocked(name)
		if err != nil {
			return nil, nil, err
		}
		topics = append(topics, t)
	}
	changes = map[*topic]offsets{}
	for _, t := range m.s.topics {
		_, had := t.committed[m.group.Name]
		switch has := slices.Contains(topics, t); {
		case has && !had:
			changes[t] = make(offsets, t.partitions)
		case had && !has:
			changes[t] = nil
		}
	}
	return topics, changes, nil
}

// begin fills in where the group starts on the topics that are new to it.
func (m *member) begin(ctx context.Context, changes map[*topic]offsets) error {
	for t, first := range changes {
		if err := t.trimmed(m.s.db, first); err != nil {
			return err
		}
		for index := 0; index < len(first) && m.group.Start != nil; index++ {
			offset, ok, err := m.group.Start(ctx, stream.Partition{Topic: t.name, Index: int32(index)})
			if err != nil {
				return err
			}
			m.s.mu.Lock()
			if ok && offset > first[index] && offset <= t.ends[index] {
				first[index] = offset
			}
			m.s.mu.Unlock()
		}
	}
	return nil
}

func (m *member) Pause(paused bool) {
	m.paused.Store(paused)
	m.notify()
}

func (m *member) Commit(_ context.Context, next stream.Offsets, bookmarks ...stream.Bookmark) error {
	m.commits.Lock()
	defer m.commits.Unlock()
	if m.left {
		return stream.ErrClosed
	}
	if err := m.s.enter(); err != nil {
		return err
	}
	defer m.s.leave()
	changes, err := m.merge(next)
	if err != nil {
		return err
	}
	merged := map[*topic][]stream.Bookmark{}
	for t := range changes {
		merged[t] = m.mergeBookmarks(t, stream.Progress{Offsets: next, Bookmarks: bookmarks})
	}
	return m.store(changes, merged)
}

// merge lays offsets over those committed before.
func (m *member) merge(next stream.Offsets) (map[*topic]offsets, error) {
	m.s.mu.Lock()
	defer m.s.mu.Unlock()
	changes := map[*topic]offsets{}
	for p, offset := range next {
		t := m.s.topics[p.Topic]
		if t == nil || t.committed[m.group.Name] == nil || p.Index < 0 || p.Index >= t.partitions {
			return nil, fmt.Errorf("group %s does not read partition %d of %s", m.group.Name, p.Index, p.Topic)
		}
		if offset < 0 || offset > t.ends[p.Index] {
			return nil, fmt.Errorf("partition %d of %s has no offset %d", p.Index, p.Topic, offset)
		}
		if changes[t] == nil {
			changes[t] = slices.Clone(t.committed[m.group.Name])
		}
		changes[t][p.Index] = offset
	}
	return changes, nil
}

// store syncs the group's offsets, and only then lets trimming see them. Nil
// offsets take the group off the topic.
func (m *member) store(changes map[*topic]offsets, bookmarks map[*topic][]stream.Bookmark) error {
	batch := m.s.db.NewBatch()
	defer batch.Close()
	for t, committed := range changes {
		var err error
		if key := groupKey(t.id, m.group.Name); committed == nil {
			err = batch.Delete(key, nil)
		} else {
			err = batch.Set(key, appendBookmarks(watermark{time.Now(), committed}.encode(), bookmarks[t]), nil)
		}
		if err != nil {
			return err
		}
	}
	if err := batch.Commit(pebble.Sync); err != nil {
		return err
	}
	m.s.mu.Lock()
	defer m.s.mu.Unlock()
	for t, committed := range changes {
		t.committed[m.group.Name], t.bookmarks[m.group.Name] = committed, bookmarks[t]
		if committed == nil {
			delete(t.committed, m.group.Name)
		}
	}
	return nil
}

func (m *member) Close() error {
	if m.closed {
		return nil
	}
	err := m.reader.Close()
	if m.group.Revoked != nil {
		m.group.Revoked(m, m.partitions(), false)
	}
	m.commits.Lock()
	defer m.commits.Unlock()
	m.left = true
	m.s.mu.Lock()
	defer m.s.mu.Unlock()
	delete(m.s.members, m.group.Name)
	return err
}

func (m *member) partitions() []stream.Partition {
	var all []stream.Partition
	for _, c := range m.cursors {
		for p := range c.topic.partitions {
			all = append(all, stream.Partition{Topic: c.topic.name, Index: p})
		}
	}
	return all
}

// A group's bookmarks follow the watermark of its commit, to the end of the value.
//
//	+-----------+------+------+
//	| partition | next | note | ...
//	+-----------+------+------+
func appendBookmarks(value []byte, bookmarks []stream.Bookmark) []byte {
	for _, b := range bookmarks {
		value = binary.AppendVarint(value, int64(b.Partition.Index))
		value = binary.AppendVarint(value, b.Next)
		value = appendBytes(value, []byte(b.Note))
	}
	return value
}

// decodeCommit reads a group's value.
func (t *topic) decodeCommit(value []byte) (offsets, []stream.Bookmark, error) {
	d := newDecoder(value)
	committed := d.watermark(t.partitions).ends
	var bookmarks []stream.Bookmark
	for d.more() {
		index := d.int()
		if index < 0 || index >= int64(t.partitions) {
			return nil, nil, errDamaged
		}
		p := stream.Partition{Topic: t.name, Index: int32(index)}
		bookmarks = append(bookmarks, stream.Bookmark{Partition: p, Next: d.int(), Note: string(d.bytes())})
	}
	return committed, bookmarks, d.err
}

// mergeBookmarks returns the group's bookmarks on a topic as they are after a commit.
func (m *member) mergeBookmarks(t *topic, commit stream.Progress) []stream.Bookmark {
	m.s.mu.Lock()
	defer m.s.mu.Unlock()
	merged := slices.DeleteFunc(slices.Clone(t.bookmarks[m.group.Name]), func(b stream.Bookmark) bool {
		_, replaced := commit.Offsets[b.Partition]
		return replaced
	})
	for _, b := range commit.Bookmarks {
		if b.Partition.Topic == t.name {
			merged = append(merged, b)
		}
	}
	return merged
}

// resumeAt returns the offsets that the group reads a topic from.
func (m *member) resumeAt(t *topic) offsets {
	m.s.mu.Lock()
	from, bookmarks := slices.Clone(t.committed[m.group.Name]), t.bookmarks[m.group.Name]
	m.s.mu.Unlock()
	for _, b := range bookmarks {
		if m.group.Resume != nil && m.group.Resume(b) {
			from[b.Partition.Index] = b.Next
		}
	}
	return from
}
