package source

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/schema"
	"hooklane/internal/stream"
)

// Source is an external topic, and where it begins.
type Source struct {
	Topic
	// From is the earliest timestamp that counts, if a time was chosen. Offsets
	// alone would not do: the time may lie ahead, and timestamps need not rise.
	From model.Millis

	start  start
	broker stream.Broker
}

// Began returns the choice that holds, and the time that it stands for, which is
// zero for Earliest.
func (s *Source) Began() (Choice, time.Time) { return s.start.Choice, s.start.Time }

// FirstIdentity returns the identity that the topic had when it was first read.
func (s *Source) FirstIdentity() string { return s.start.Identity }

// Set holds sources by name. The nil Set is empty.
type Set map[string]*Source

// UnchosenError is about a topic that has never been read.
type UnchosenError struct{ Topic string }

func (e *UnchosenError) Error() string { return "topic " + e.Topic + " has not been read before" }

// Open returns the topics with their beginnings. A topic that has none yet gets
// choice, or if that is empty an *UnchosenError.
func Open(ctx context.Context, b stream.Broker, prefix string, topics []Topic, choice Choice) (Set, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	for _, t := range topics {
		if _, err := b.Ends(ctx, t.Name); err != nil {
			return nil, err
		}
	}
	if err := EnsureStarts(ctx, b, prefix); err != nil {
		return nil, err
	}
	chosen, err := readStarts(ctx, b, prefix)
	if err != nil {
		return nil, err
	}
	for _, t := range topics {
		if _, ok := chosen[t.Name]; !ok {
			if chosen, err = choose(ctx, b, prefix, t.Name, choice); err != nil {
				return nil, err
			}
		}
	}
	return newSet(b, topics, chosen), nil
}

// Stored is Open for topics that another process has opened. It asks nothing
// of the topics themselves, and leaves out those that have no beginning.
func Stored(ctx context.Context, b stream.Broker, prefix string, topics []Topic) (Set, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	chosen, err := readStarts(ctx, b, prefix)
	return newSet(b, topics, chosen), err
}

func newSet(b stream.Broker, topics []Topic, chosen map[string]start) Set {
	set := Set{}
	for _, t := range topics {
		if began, ok := chosen[t.Name]; ok {
			set[t.Name] = &Source{Topic: t, start: began, broker: b}
			if began.Choice != Earliest && began.Choice != Latest {
				set[t.Name].From = model.MillisOf(began.Time)
			}
		}
	}
	return set
}

// choose reads the choices back, since another process may have been first.
func choose(ctx context.Context, b stream.Broker, prefix, topic string, choice Choice) (map[string]start, error) {
	if choice == "" {
		return nil, &UnchosenError{topic}
	}
	s, err := choice.resolve(ctx, b, topic)
	if err == nil {
		err = proposeStart(ctx, b, prefix, s)
	}
	if err != nil {
		return nil, fmt.Errorf("choose where topic %s begins: %w", topic, err)
	}
	return readStarts(ctx, b, prefix)
}

// Topic returns nil for a topic that is not in the set, as Hooklane's own is not.
func (set Set) Topic(name string) *Topic {
	if s := set[name]; s != nil {
		return &s.Topic
	}
	return nil
}

// WithSchemas returns a copy whose topics are decoded with a registry's schemas.
func (set Set) WithSchemas(registry *schema.Registry) Set {
	with := maps.Clone(set)
	for name, s := range set {
		if s.NeedsRegistry() {
			copied := *s
			copied.Raw = new(*s.Raw)
			copied.Raw.Schemas, with[name] = registry, &copied
		}
	}
	return with
}

// Ready returns a stream.Consumer's Ready, which is nil if no topic needs one.
func (set Set) Ready() func(*stream.Record) bool {
	for _, s := range set {
		if s.NeedsRegistry() {
			return func(r *stream.Record) bool { return set.Topic(r.Topic).Ready(r) }
		}
	}
	return nil
}

// Names returns the topics' names, in order.
func (set Set) Names() []string { return slices.Sorted(maps.Keys(set)) }

// Start is a stream.Group's Start. A partition that was added after the choice
// starts at its beginning.
func (set Set) Start(ctx context.Context, p stream.Partition) (offset int64, ok bool, err error) {
	s := set[p.Topic]
	if s == nil {
		return 0, false, nil
	}
	return s.start.offset(ctx, s.broker, p)
}

// Identities returns the identities of some topics, by name. They are empty on the local stream.
func Identities(ctx context.Context, s stream.Stream, topics []string) (identities map[string]string, err error) {
	identities = map[string]string{}
	for _, topic := range topics {
		if identities[topic], err = s.Identity(ctx, topic); err != nil {
			return nil, err
		}
	}
	return identities, nil
}

// Number stands for a partition of events in the history. A topic that is
// recreated has another identity, and so other numbers, since its offsets start again.
func Number(identity string, p stream.Partition) int64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %d", identity, p.Topic, p.Index))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 16)
}
