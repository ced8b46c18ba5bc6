package stream

import (
	"context"
	"errors"
	"time"
)

// TombstoneRetention is the least time that a compacted topic keeps a tombstone.
// A reader that has been away for longer may have missed a deletion.
const TombstoneRetention = 24 * time.Hour

// ErrNoTopic is a Broker's error for a topic that is missing. It follows the topic's name.
var ErrNoTopic = errors.New("does not exist")

// Broker is a Stream that several machines share.
type Broker interface {
	Stream

	// ResumeAt reads some partitions from the given positions, in no group. If a position
	// has an epoch and the log has lost its end since, reading goes on from where it was cut.
	ResumeAt(ctx context.Context, from Positions) (Reader, error)

	// Bookmarks returns those of a group's commits on a topic.
	Bookmarks(ctx context.Context, group, topic string) ([]Bookmark, error)

	// OffsetsAt returns, for each of a topic's partitions, the offset of the first
	// record whose time is at or after t, or the end if there is none.
	OffsetsAt(ctx context.Context, topic string, t time.Time) (Offsets, error)
}
