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

func (b bookmark) of(p stream.Partition) stream.Bookmark {
	return stream.Bookmark{Partition: p, Next: b.next.Offset, Note: b.note}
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
			bookmarks = append(bookmarks, b.of(stream.Partition{Topic: topic, Index: index}))
		}
	}
	return bookmarks, err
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
