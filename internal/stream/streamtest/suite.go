package streamtest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"hooklane/internal/stream"
)

// Run checks the promises of package stream. It calls open for each case, and
// closes what it returns.
func Run(t *testing.T, open func(*testing.T) stream.Stream) {
	for name, run := range map[string]func(fixture){
		"records come back as written":               recordsComeBack,
		"keys pick Kafka's partitions":               keysPickPartitions,
		"concurrent producers keep order":            producersKeepOrder,
		"follow from the end":                        followFromEnd,
		"scan reads a range":                         scanReadsARange,
		"a record is no gap":                         recordsAreNoGaps,
		"a topic keeps its identity":                 identityLasts,
		"a follower catches up":                      followerCatchesUp,
		"a group's lag":                              groupLag,
		"a consumer commits what is finished":        consumerCommits,
		"a consumer flushes in batches":              consumerFlushes,
		"a record that is not ready holds its topic": consumerHolds,
		"size limits":                                sizeLimits,
		"polls are bounded":                          pollsAreBounded,
		"a compacted topic reaches Ends":             compactedReachesEnds,
		"ensure":                                     ensure,
		"a missing topic is named":                   missingTopic,
		"cancelled and closed":                       cancelledAndClosed,
		"a group resumes at its commit":              groupResumes,
		"a group resumes at a bookmark":              groupResumesAtABookmark,
		"groups are independent":                     groupsAreIndependent,
		"a group starts where it is told":            groupStarts,
		"a paused member reads nothing":              memberPauses,
		"group callbacks":                            groupCallbacks,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t)
			closeLater(t, s)
			ctx, cancel := context.WithTimeout(t.Context(), 2*waitTimeout)
			defer cancel()
			run(fixture{T: t, ctx: ctx, s: s, prefix: Prefix(t)})
		})
	}
}

const recordLimit = 2 << 20

type fixture struct {
	*testing.T
	ctx    context.Context
	s      stream.Stream
	prefix string
}

func (f fixture) topic(name string, partitions int32) string {
	f.Helper()
	name = f.prefix + name
	must(f, f.s.Ensure(f.ctx, stream.Topic{
		Name: name, Partitions: partitions, Retention: time.Hour, MaxRecordBytes: recordLimit,
	}))
	return name
}

func (f fixture) produce(records ...stream.Record) {
	f.Helper()
	must(f, f.s.Produce(f.ctx, records))
}

func (f fixture) follow(topic string, start stream.Start) stream.Reader {
	f.Helper()
	r, err := f.s.Follow(f.ctx, topic, start)
	must(f, err)
	closeLater(f, r)
	return r
}

func (f fixture) join(group stream.Group) stream.Member {
	f.Helper()
	group.Name = f.prefix + group.Name
	m, err := f.s.Join(f.ctx, group)
	must(f, err)
	closeLater(f, m)
	return m
}

func (f fixture) ends(topic string) stream.Offsets {
	f.Helper()
	ends, err := f.s.Ends(f.ctx, topic)
	must(f, err)
	return ends
}

func (f fixture) wantError(what string, got, want error) {
	f.Helper()
	if !errors.Is(got, want) {
		f.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// Numbered returns records whose keys and values are the numbers from first up to end.
func Numbered(topic string, first, end int) []stream.Record {
	var records []stream.Record
	for n := first; n < end; n++ {
		text := fmt.Append(nil, n)
		records = append(records, stream.Record{Topic: topic, Key: text, Value: text})
	}
	return records
}

// After returns the offsets that follow records, which must be in the order read.
func After(records []stream.Record) stream.Offsets {
	offsets := stream.Offsets{}
	for _, r := range records {
		offsets[r.TopicPartition()] = r.Offset + 1
	}
	return offsets
}

// Values returns the values of records as text.
func Values(records []stream.Record) []string {
	values := make([]string, len(records))
	for i, r := range records {
		values[i] = string(r.Value)
	}
	return values
}
