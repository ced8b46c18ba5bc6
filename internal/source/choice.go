package source

import (
	"context"
	"fmt"
	"strings"
	"time"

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
	if *c = Choice(strings.ToLower(strings.TrimSpace(string(text)))); *c == Earliest || *c == Latest {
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
	Time     time.Time       `json:"time,omitzero"` // the one chosen, or when Latest was
	Offsets  map[int32]int64 `json:"offsets,omitempty"`
}

const startVersion = 1

// pin turns a choice into offsets, which mean the same whenever they are used.
func (c Choice) pin(ctx context.Context, b stream.Broker, topic string) (s start, err error) {
	s = start{Version: startVersion, Topic: topic, Choice: c, Offsets: map[int32]int64{}}
	if s.Identity, err = b.Identity(ctx, topic); err != nil || c == Earliest {
		return s, err
	}
	var offsets stream.Offsets
	if c == Latest {
		s.Time = time.Now().UTC()
		offsets, err = b.Ends(ctx, topic)
	} else if s.Time, err = time.Parse(time.RFC3339, string(c)); err == nil {
		offsets, err = b.OffsetsAt(ctx, topic, s.Time)
	}
	for p, offset := range offsets {
		s.Offsets[p.Index] = offset
	}
	return s, err
}

// offset returns where a partition begins, or false for its beginning.
func (s *start) offset(ctx context.Context, b stream.Broker, p stream.Partition) (int64, bool, error) {
	offset, existed := s.Offsets[p.Index]
	if !existed {
		return 0, false, nil
	}
	identity, err := b.Identity(ctx, s.Topic)
	if err != nil || identity == s.Identity {
		return offset, true, err
	}
	// The topic was made anew or copied to another cluster. Only the time still means something.
	offsets, err := b.OffsetsAt(ctx, s.Topic, s.Time)
	offset, existed = offsets[p]
	return offset, existed, err
}
