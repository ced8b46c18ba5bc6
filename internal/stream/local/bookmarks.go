package local

import (
	"encoding/binary"
	"slices"

	"hooklane/internal/stream"
)

// A group's bookmarks follow the mark of its commit, to the end of the value.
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
	committed := d.mark(t.partitions).ends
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
