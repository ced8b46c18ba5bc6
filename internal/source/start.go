package source

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// Choice says where to begin a topic: Earliest, Latest, or a time in RFC 3339.
// The empty Choice is none.
type Choice string

// The choices that are not a time.
const (
	Earliest Choice = "earliest"
	Latest   Choice = "latest"
)

// UnmarshalText takes a time in any spelling that model.ParseInstant does.
func (c *Choice) UnmarshalText(text []byte) error {
	*c = Choice(strings.ToLower(strings.TrimSpace(string(text))))
	if *c == Earliest || *c == Latest {
		return nil
	}
	t, err := model.ParseInstant(string(text))
	if err != nil {
		return fmt.Errorf("%q is not earliest or latest, and as a time it %w", text, err)
	}
	*c = Choice(t.Format(time.RFC3339Nano))
	return nil
}

// start is a choice that has been made: a record of the starts topic.
type start struct {
	Version  int             `json:"v"`
	Topic    string          `json:"topic"`
	Identity string          `json:"identity"` // of the topic that Offsets belong to
	Choice   Choice          `json:"choice"`
	Time     time.Time       `json:"time,omitzero"` // the time that was chosen, or when Latest was chosen
	Offsets  map[int32]int64 `json:"offsets,omitempty"`
}

const (
	startVersion = 1
	// clockSkew is how far ahead of this machine's a producer's clock is taken to be, at most.
	clockSkew = time.Minute
)

// resolve turns a choice into offsets, which mean the same whenever they are used.
func (c Choice) resolve(ctx context.Context, b stream.Broker, topic string) (s start, err error) {
	s = start{Version: startVersion, Topic: topic, Choice: c, Offsets: map[int32]int64{}}
	if s.Identity, err = b.Identity(ctx, topic); err != nil {
		return s, err
	}
	var offsets stream.Offsets
	switch c {
	case Earliest: // so that what retention deletes from now on counts as lost
		offsets, err = b.Starts(ctx, topic)
	case Latest:
		s.Time = time.Now().UTC()
		offsets, err = b.Ends(ctx, topic)
	default:
		s.Time, err = time.Parse(time.RFC3339, string(c))
		if err == nil {
			offsets, err = b.OffsetsAt(ctx, topic, s.Time)
		}
	}
	for p, offset := range offsets {
		s.Offsets[p.Index] = offset
	}
	return s, err
}

// offset returns where a partition begins, or false for its beginning.
func (s *start) offset(ctx context.Context, b stream.Broker, p stream.Partition) (int64, bool, error) {
	offset, existed := s.Offsets[p.Index]
	if !existed && s.Choice != Earliest {
		return 0, false, nil
	}
	identity, err := b.Identity(ctx, s.Topic)
	if err != nil {
		return 0, false, err
	}
	if s.Choice == Earliest {
		// This is where the log began when it was chosen, or where it begins now if that is not known.
		// It is never later than that, so nothing is skipped.
		starts, err := b.Starts(ctx, s.Topic)
		if len(s.Offsets) > 0 && stream.SameTopic(identity, s.Identity) {
			return min(starts[p], offset), true, err
		}
		return starts[p], true, err
	}
	if valid, err := s.offsetStillValid(ctx, b, p, identity); err != nil || valid {
		return offset, true, err
	}
	// The topic was recreated or copied to another cluster. Only the time still means something.
	offsets, err := b.OffsetsAt(ctx, s.Topic, s.Time)
	offset, existed = offsets[p]
	return offset, existed, err
}

// offsetStillValid reports whether a partition is still the one whose offset was stored.
func (s *start) offsetStillValid(ctx context.Context, b stream.Broker, p stream.Partition, identity string) (bool, error) {
	same := stream.SameTopic(identity, s.Identity)
	if !same || stream.HasTopicID(identity) && stream.HasTopicID(s.Identity) {
		return same, nil
	}

	// With no ids to compare, the records must tell. A partition is new if it ends before
	// the offset, or if its first record lies before the offset but was written after the choice.
	starts, startsErr := b.Starts(ctx, s.Topic)
	ends, endsErr := b.Ends(ctx, s.Topic)
	sinceChoice, choiceErr := b.OffsetsAt(ctx, s.Topic, s.Time)
	// A record with a time in the future says nothing about when it was written.
	future, futureErr := b.OffsetsAt(ctx, s.Topic, time.Now().Add(clockSkew))
	first, offset := starts[p], s.Offsets[p.Index]
	writtenSince := first < offset && sinceChoice[p] == first && future[p] > first
	return ends[p] >= offset && !writtenSince, cmp.Or(startsErr, endsErr, choiceErr, futureErr)
}

// maxStartBytes has room for the offsets of tens of thousands of partitions.
const maxStartBytes = 512 << 10

// StartsTopic returns the name of the topic that holds the choices, and the settings of package shared.
func StartsTopic(prefix string) string { return prefix + "starts" }

// EnsureStarts creates the starts topic if it is missing. The topic has one
// partition, so that all processes agree on which record is first.
func EnsureStarts(ctx context.Context, s stream.Stream, prefix string) error {
	return s.Ensure(ctx, stream.Topic{
		Name: StartsTopic(prefix), Partitions: 1, ExactPartitions: true, Compact: true, MaxRecordBytes: maxStartBytes,
	})
}

// proposeStart gives each record a key of its own, so that compaction cannot put a later choice first.
func proposeStart(ctx context.Context, s stream.Stream, prefix string, proposed start) error {
	value, err := json.Marshal(proposed)
	if err != nil {
		return err
	}
	key := fmt.Appendf(nil, "%d/%s/%s", startVersion, proposed.Topic, rand.Text())
	return s.Produce(ctx, []stream.Record{{Topic: StartsTopic(prefix), Key: key, Value: value}})
}

// readStarts returns the first choice for each topic.
func readStarts(ctx context.Context, s stream.Stream, prefix string) (map[string]start, error) {
	first := map[string]start{}
	return first, stream.ReadToEnd(ctx, s, StartsTopic(prefix), func(r *stream.Record) error {
		var found start
		if json.Unmarshal(r.Value, &found) != nil || found.Version != startVersion {
			return fmt.Errorf("%s at offset %d: the record is damaged, or from a newer version", r.Topic, r.Offset)
		}
		if _, chosen := first[found.Topic]; !chosen {
			first[found.Topic] = found
		}
		return nil
	})
}
