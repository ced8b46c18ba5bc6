package stream

import (
	"context"
	"errors"
	"strings"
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

	// Grow adds partitions to a topic that has fewer, and returns once they can be used.
	Grow(ctx context.Context, topic string, partitions int32) error

	// Bookmarks returns the bookmarks of a group's commits on a topic.
	Bookmarks(ctx context.Context, group, topic string) ([]Bookmark, error)

	// Trim deletes each partition's records before an offset. It tries once, and may delete only some.
	Trim(ctx context.Context, before Offsets) error

	// OffsetsAt returns, for each of a topic's partitions, the offset of the first
	// record whose time is at or after t, or the end if there is none.
	OffsetsAt(ctx context.Context, topic string, t time.Time) (Offsets, error)
}

// noTopicID ends an identity from a broker that gives topics no ids. An identity
// is CLUSTER/TOPIC/ID, with the id in hex. Identities are stored, so that is fixed.
const noTopicID = "/00000000000000000000000000000000"

// HasTopicID reports whether an identity tells its topic from one that is recreated.
func HasTopicID(identity string) bool {
	return strings.Contains(identity, "/") && !strings.HasSuffix(identity, noTopicID)
}

// SameTopic reports whether two identities may be of one topic. Use it in place of ==,
// since an upgrade of the brokers can give a topic its first id, as Redpanda 25.3 does.
// While they are upgraded one by one, some tell the id and some do not.
func SameTopic(a, b string) bool {
	if HasTopicID(a) == HasTopicID(b) {
		return a == b
	}
	withoutID := func(identity string) string { return identity[:strings.LastIndex(identity, "/")+1] }
	return withoutID(a) == withoutID(b)
}
