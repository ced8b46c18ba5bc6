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
	if err := m.store(changes); err != nil {
		return err
	}
	m.cursors = make([]*cursor, len(topics))
	for i, t := range topics {
		if m.cursors[i], err = m.resume(t); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members[m.group.Name] = true
	for _, c := range m.cursors {
		c.topic.cursors[c] = m.reader
	}
	return nil
}

// subscription returns the group's topics, and how they differ from last time.
func (m *member) subscription() (topics []*topic, changes map[*topic]commit, err error) {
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
	changes = map[*topic]commit{}
	for _, t := range m.s.topics {
		_, had := t.commits[m.group.Name]
		switch has := slices.Contains(topics, t); {
		case has && !had:
			changes[t] = commit{offsets: make(offsets, t.partitions)}
		case had && !has:
			changes[t] = commit{}
		}
	}
	return topics, changes, nil
}

// begin fills in where the group starts on the topics that are new to it.
func (m *member) begin(ctx context.Context, changes map[*topic]commit) error {
	for t, c := range changes {
		if err := t.trimmed(m.s.db, c.offsets); err != nil {
			return err
		}
		for index, oldest := range c.offsets {
			offset, err := m.group.FirstOffset(ctx, stream.Partition{Topic: t.name, Index: int32(index)})
			if err != nil {
				return err
			}
			m.s.mu.Lock()
			if offset > oldest && offset <= t.ends[index] {
				c.offsets[index] = offset
			}
			m.s.mu.Unlock()
		}
	}
	return nil
}

func (m *member) SetPaused(topics ...string) {
	m.paused.Store(new(slices.Clone(topics)))
	m.notify()
}

// Confirm has nothing to ask, since a group here has one member.
func (m *member) Confirm(context.Context) error { return nil }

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
	changes, err := m.merge(next, bookmarks)
	if err != nil {
		return err
	}
	return m.store(changes)
}

// merge lays offsets and bookmarks over those that were committed before.
func (m *member) merge(next stream.Offsets, bookmarks []stream.Bookmark) (map[*topic]commit, error) {
	m.s.mu.Lock()
	defer m.s.mu.Unlock()
	changes := map[*topic]commit{}
	for p, offset := range next {
		t := m.s.topics[p.Topic]
		if t == nil || p.Index < 0 || int(p.Index) >= len(t.commits[m.group.Name].offsets) {
			return nil, fmt.Errorf("group %s does not read partition %d of %s", m.group.Name, p.Index, p.Topic)
		}
		if offset < 0 || offset > t.ends[p.Index] {
			return nil, fmt.Errorf("partition %d of %s has no offset %d", p.Index, p.Topic, offset)
		}
		c, changed := changes[t]
		if !changed {
			old := t.commits[m.group.Name]
			c = commit{slices.Clone(old.offsets), slices.Clone(old.bookmarks)}
		}
		c.offsets[p.Index] = offset
		ofPartition := func(b stream.Bookmark) bool { return b.Partition == p }
		c.bookmarks = slices.DeleteFunc(c.bookmarks, ofPartition)
		if i := slices.IndexFunc(bookmarks, ofPartition); i >= 0 {
			c.bookmarks = append(c.bookmarks, bookmarks[i])
		}
		changes[t] = c
	}
	return changes, nil
}

// store syncs the group's commits, and only then lets trimming see them. A zero commit takes the group off the topic.
func (m *member) store(changes map[*topic]commit) (err error) {
	batch := m.s.db.NewBatch()
	defer batch.Close()
	for t, c := range changes {
		if key := groupKey(t.id, m.group.Name); c.offsets == nil {
			err = batch.Delete(key, nil)
		} else {
			err = batch.Set(key, c.encode(), nil)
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
	for t, c := range changes {
		t.commits[m.group.Name] = c
		if c.offsets == nil {
			delete(t.commits, m.group.Name)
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

// commit is where a group goes on from in one topic. It is stored as a watermark, and then the bookmarks to the
// end of the value:
//
//	+-----------+------+------+
//	| partition | next | note | ...
//	+-----------+------+------+
type commit struct {
	offsets   offsets
	bookmarks []stream.Bookmark
}

func (c commit) encode() []byte {
	value := watermark{time.Now(), c.offsets}.encode()
	for _, b := range c.bookmarks {
		value = binary.AppendVarint(value, int64(b.Partition.Index))
		value = binary.AppendVarint(value, b.Next)
		value = appendBytes(value, []byte(b.Note))
	}
	return value
}

func (t *topic) decodeCommit(value []byte) (commit, error) {
	d := newDecoder(value)
	c := commit{offsets: d.watermark(t.partitions).ends}
	for d.more() {
		index := d.int()
		if index < 0 || index >= int64(t.partitions) {
			return commit{}, errDamaged
		}
		p := stream.Partition{Topic: t.name, Index: int32(index)}
		c.bookmarks = append(c.bookmarks, stream.Bookmark{Partition: p, Next: d.int(), Note: string(d.bytes())})
	}
	return c, d.err
}

// resume returns a cursor at the group's commit on a topic, or at the bookmarks that the group takes.
func (m *member) resume(t *topic) (c *cursor, err error) {
	m.s.mu.Lock()
	committed, end := t.commits[m.group.Name], t.next
	m.s.mu.Unlock()
	c = &cursor{topic: t, from: slices.Clone(committed.offsets)}
	for _, b := range committed.bookmarks {
		if m.group.Resume != nil && m.group.Resume(b) {
			c.from[b.Partition.Index] = b.Next
		}
	}
	c.chunk, err = t.firstUnread(m.s.db, end, func(at watermark) bool { return c.from.covers(at.ends) })
	return c, err
}
