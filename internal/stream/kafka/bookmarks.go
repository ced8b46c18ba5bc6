package kafka

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/stream"
)

// A bookmark is stored as the metadata of its commit:
//
//	bookmark/1 COMMITTED NEXT EPOCH NOTE
//
// It repeats the committed offset, since a tool that moves a group may keep the metadata.
const bookmarkTag = "bookmark/1"

type bookmark struct {
	next kgo.EpochOffset
	note string
}

func (b bookmark) encode(committed int64) string {
	return fmt.Sprintf("%s %d %d %d %s", bookmarkTag, committed, b.next.Offset, b.next.Epoch, b.note)
}

// decodeBookmark reports whether a commit's metadata is a bookmark for it.
func decodeBookmark(committed int64, metadata string) (bookmark, bool) {
	rest, tagged := strings.CutPrefix(metadata, fmt.Sprintf("%s %d ", bookmarkTag, committed))
	nextText, rest, _ := strings.Cut(rest, " ")
	epochText, note, _ := strings.Cut(rest, " ")
	next, nextErr := strconv.ParseInt(nextText, 10, 64)
	epoch, epochErr := strconv.ParseInt(epochText, 10, 32)
	valid := tagged && nextErr == nil && epochErr == nil && next > committed
	return bookmark{kgo.EpochOffset{Epoch: int32(epoch), Offset: next}, note}, valid
}

// Bookmarks implements stream.Broker. It waits out transient faults.
func (s *Stream) Bookmarks(ctx context.Context, group, topic string) (bookmarks []stream.Bookmark, err error) {
	commits, err := s.commits(ctx, group, topic)
	for index, commit := range commits {
		if b, ok := decodeBookmark(commit.At, commit.Metadata); ok {
			p := stream.Partition{Topic: topic, Index: index}
			bookmarks = append(bookmarks, stream.Bookmark{Partition: p, Next: b.next.Offset, Note: b.note})
		}
	}
	return bookmarks, err
}

// keepBookmarks holds the bookmarks of the fetched commits until begin uses them.
func (m *member) keepBookmarks(response *kmsg.OffsetFetchResponse) {
	m.fetchedBookmarks = map[stream.Partition]bookmark{}
	for _, t := range response.Groups[0].Topics {
		for _, p := range t.Partitions {
			if p.Metadata == nil {
				continue
			}
			if b, ok := decodeBookmark(p.Offset, *p.Metadata); ok {
				m.fetchedBookmarks[stream.Partition{Topic: t.Topic, Index: p.Partition}] = b
			}
		}
	}
}

// resume returns where a partition's bookmark goes on, if it has one that the group takes.
func (m *member) resume(p stream.Partition) (next kgo.EpochOffset, ok bool) {
	b, ok := m.fetchedBookmarks[p]
	if !ok || m.group.Resume == nil {
		return next, false
	}
	return b.next, m.group.Resume(stream.Bookmark{Partition: p, Next: b.next.Offset, Note: b.note})
}

// metadataOf returns what to store beside the commits of the partitions that have a bookmark.
func (m *member) metadataOf(offsets stream.Offsets, bookmarks []stream.Bookmark) map[stream.Partition]string {
	nexts := stream.Offsets{}
	for _, b := range bookmarks {
		nexts[b.Partition] = b.Next
	}
	stamped, metadata := m.positions.withEpochs(nexts), map[stream.Partition]string{}
	for _, b := range bookmarks {
		metadata[b.Partition] = bookmark{stamped[b.Partition], b.Note}.encode(offsets[b.Partition])
	}
	return metadata
}

// withMetadata returns a context under which a commit carries the metadata.
func withMetadata(ctx context.Context, metadata map[stream.Partition]string) context.Context {
	return kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, t := range request.Topics {
			for i, p := range t.Partitions {
				if text, ok := metadata[stream.Partition{Topic: t.Topic, Index: p.Partition}]; ok {
					t.Partitions[i].Metadata = &text
				}
			}
		}
		return nil
	})
}
