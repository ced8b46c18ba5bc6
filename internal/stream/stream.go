// Package stream is the log that Hooklane's parts meet on: partitioned topics,
// read in order, with committed offsets. Package local keeps it in Pebble on one
// machine, package kafka on any Kafka-protocol broker, and package streamtest
// holds the suite that both pass.
//
// There are three ways to read, which work on both: a Consumer is a member of a group, a Follower reads a whole
// topic in no group, and Stream.Scan reads a range of one partition.
package stream

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"time"
)

// ErrClosed is returned by calls on a closed Stream, Reader or Member.
var ErrClosed = errors.New("stream: closed")

// ErrTooLarge is returned by Produce for a record over its topic's limit.
var ErrTooLarge = errors.New("stream: record too large")

// ErrDiskFull comes with ctx's error from a Produce that waited for disk space until ctx ended. Nothing was written.
var ErrDiskFull = errors.New("the disk is nearly full")

// Record is one entry of a topic.
type Record struct {
	Topic   string
	Key     []byte // picks the partition as Kafka's default partitioner does
	Value   []byte // nil is a tombstone; empty is not
	Headers []Header
	Time    time.Time // kept to the millisecond; zero means now

	// Pinned has a Broker write the record to Partition, whatever its key, and set its Offset.
	// The local stream, which has one reader for all partitions, always goes by the key.
	Pinned bool

	// Set on records that were read. Offsets rise, and may have gaps.
	Partition int32
	Epoch     Epoch
	Offset    int64
}

// Epoch tells which of a partition's successive leaders wrote a record. It is
// Kafka's leader epoch plus one, so that zero means unknown, as on the local stream.
type Epoch int32

// Position is a place in a partition that stays valid if a broker loses the end of
// the log, and gives its offsets to other records.
type Position struct {
	Offset int64 // of the next record to read
	Epoch  Epoch // of the last record that was read
}

// Positions holds where to go on in each partition.
type Positions map[Partition]Position

// Bytes is the size that Topic.MaxRecordBytes limits.
func (r *Record) Bytes() int {
	n := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}

// Clone returns a copy that shares no memory with r, and so stays valid after the next Poll.
func (r *Record) Clone() Record {
	c := *r
	c.Key, c.Value, c.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), nil
	for _, h := range r.Headers {
		c.Headers = append(c.Headers, Header{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)})
	}
	return c
}

// TopicPartition returns the partition that a record was read from.
func (r *Record) TopicPartition() Partition { return Partition{Topic: r.Topic, Index: r.Partition} }

// Header is a named value beside a record's own.
type Header struct {
	Key   string
	Value []byte
}

// Partition names one partition of one topic.
type Partition struct {
	Topic string
	Index int32
}

// Offsets holds, for each partition, the offset of the next record to read.
type Offsets map[Partition]int64

// Positions returns the offsets as positions whose epochs are unknown.
func (o Offsets) Positions() Positions {
	positions := make(Positions, len(o))
	for p, offset := range o {
		positions[p] = Position{Offset: offset}
	}
	return positions
}

// Stream is safe for concurrent use.
type Stream interface {
	// Ensure creates the topics that are missing, and checks that the others
	// can do their job. Its error names the setting at fault.
	Ensure(ctx context.Context, topics ...Topic) error

	// Produce returns nil once every record is durable. Records of one
	// partition keep their order. It waits out transient faults, but returns
	// promptly when ctx ends. After nil the caller may reuse the records'
	// memory. After an error any of them may have been written or may yet be,
	// and their bytes must be left alone.
	Produce(ctx context.Context, records []Record) error

	// Ends returns the offset after the last record of each of the topic's
	// partitions. It covers every Produce that returned before the call.
	// Compaction spares a partition's last record, even a tombstone, so a reader
	// of a compacted topic written by Produce always gets to end-1 or beyond.
	Ends(ctx context.Context, topic string) (Offsets, error)

	// Starts returns, for each of the topic's partitions, the offset before which
	// every record has been dropped.
	Starts(ctx context.Context, topic string) (Offsets, error)

	// Scan visits, in order, the records that a partition has now from one offset
	// up to another, which is left out, or until visit returns false. Each is valid
	// only during its visit. What it costs depends on the range, not on the partition.
	Scan(ctx context.Context, p Partition, from, to int64, visit func(*Record) (more bool)) error

	// Follow reads every partition of a topic, in no group. With AtEnd, it
	// sees every record whose Produce began after Follow returned.
	Follow(ctx context.Context, topic string, start Start) (Reader, error)

	// ResumeAt reads some partitions from the given positions, in no group. If a position
	// has an epoch and the log has lost its end since, reading goes on from where it was cut.
	ResumeAt(ctx context.Context, from Positions) (Reader, error)

	// Join reads a share of a group's topics, from the group's committed
	// offsets, or from Group.Start where it has none.
	Join(ctx context.Context, group Group) (Member, error)

	// Committed returns where a group goes on from, for those of a topic's
	// partitions that have a commit.
	Committed(ctx context.Context, group, topic string) (Offsets, error)

	// SkipGaps moves each offset past what holds no record to read, such as a transaction's
	// marker. Each must be before its partition's end. When ctx ends, it returns how far it has seen.
	SkipGaps(ctx context.Context, from Offsets) (Offsets, error)

	// Identity returns a name for a topic that differs between clusters and, where the broker gives topics
	// ids, when the topic is created again. It starts with the cluster's id and a slash. It is empty on the
	// local stream, whose topics last as long as the data dir. Compare identities with SameTopic.
	Identity(ctx context.Context, topic string) (string, error)

	// Close releases the stream. Close its readers and members first.
	Close() error
}

// Start says where Follow begins.
type Start int

// The places to begin.
const (
	AtBeginning Start = iota
	AtEnd
)

// Reader returns records in the order of each partition. It never returns
// records of open or aborted transactions.
type Reader interface {
	// Poll waits for records, and returns a few MiB of them at most. They are
	// valid until the next Poll and must not be changed. It waits out transient
	// faults, so an error is ctx's, ErrClosed, or final.
	Poll(ctx context.Context) ([]Record, error)

	// Close must not run beside Poll.
	Close() error
}

// Member is a Reader in a group. Closing it revokes its partitions, then leaves.
type Member interface {
	Reader

	// Commit durably stores where the group goes on from. It may run beside
	// Poll and inside Revoked. It ignores partitions that the member has given
	// up. It fails if the group has dropped the member, and Poll then joins again.
	// A partition's bookmark lasts until that partition's next commit.
	Commit(ctx context.Context, offsets Offsets, bookmarks ...Bookmark) error

	// SetPaused stops the fetching of some topics, and resumes the others. Records that were fetched before may
	// still come. Poll must still be called, since partitions move only then. It may run beside Poll.
	SetPaused(topics ...string)

	// Confirm returns once the group has answered that the member is in it, or ctx has ended. If the group had dropped
	// the member, Revoked has run by then. It must run beside Poll.
	Confirm(ctx context.Context) error
}

// Group describes a consumer group. Its callbacks are optional. Assigned and
// Revoked run one at a time, and only while the member is inside Poll or Close or
// has yet to poll: so never while the caller works on records.
type Group struct {
	Name   string
	Topics []string
	// Unhurried lets a Broker gather records for a moment, which saves it and the member most of their fetches.
	Unhurried bool

	// Regions, if set, has a Broker give the partitions of the group's one topic to members in their home regions.
	Regions *Regions

	// Start says where to begin a partition that has no commit. If it is nil or
	// ok is false, that is offset 0. A Broker reports what it has deleted from there
	// on as lost. Start may run at any time, and again until there is a commit, so
	// its answer should not move forward. After an error, a Broker's member joins
	// again, and the local stream's Join fails. Of the Stream, it may call only what
	// asks for offsets.
	Start func(ctx context.Context, p Partition) (offset int64, ok bool, err error)

	// Resume is given the bookmark of a partition's commit, before that partition's first
	// record is returned. If it returns true, reading begins at the bookmark. It may
	// run beside the caller's work on other partitions, and again with the same bookmark.
	Resume func(Bookmark) (taken bool)

	// Assigned runs before the first record of the partitions is returned. It
	// runs on joining even if the member's share is empty.
	Assigned func(partitions []Partition)

	// Revoked runs when partitions move away, and no record of theirs follows.
	// If lost is set, another member may own them already: do not commit.
	Revoked func(m Member, partitions []Partition, lost bool)
}

// Regions says where a member is, and where the partitions belong.
type Regions struct {
	Own string // empty if the member has none
	// Homes returns the home region of each partition, or "" for one that has none. It is called often.
	Homes func() []string
	// ReturnAfter is how long a member must have been in the group before its region's partitions come back to it.
	ReturnAfter time.Duration
}

// FirstOffset returns where the group begins a partition that has no commit.
func (g *Group) FirstOffset(ctx context.Context, p Partition) (int64, error) {
	if g.Start == nil {
		return 0, nil
	}
	offset, ok, err := g.Start(ctx, p)
	if !ok {
		return 0, err
	}
	return max(offset, 0), err
}

// MaxNoteBytes keeps a Bookmark within the 4 KiB that Kafka allows beside a commit by default.
const MaxNoteBytes = 3900

// Bookmark lets a group go on beyond records that it has read but not finished.
//
// The committed offset stays at the first unfinished record, so a reader that knows nothing of bookmarks
// loses nothing, and neither does a bookmark that is dropped. Either way some records are only read again.
type Bookmark struct {
	Partition Partition
	Next      int64  // where reading goes on; it is beyond the committed offset
	Note      string // what is unfinished before Next, in a format that the group chooses; UTF-8, and at most MaxNoteBytes
}

// Progress is what a member commits.
type Progress struct {
	Offsets   Offsets
	Bookmarks []Bookmark // only of partitions in Offsets
}
