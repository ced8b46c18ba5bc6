package shared

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"hooklane/internal/source"
	"hooklane/internal/stream"
)

// maxNumberedPartitions is how many partitions of a topic Withholds knows.
const maxNumberedPartitions = 4096

// Nodes is what the nodes' declarations add up to at one time. It never changes.
type Nodes struct {
	Sources        source.Set
	EventLimits    []int // each --max-event-bytes that a node has; there is at least one
	RetryWindow    time.Duration
	MaxConcurrency int

	// Replaced is closed when there is a newer Nodes.
	Replaced chan struct{}

	declared Node // merged
	numbered func() map[int64]*source.Topic
}

// Withholds reports whether a type is outside the types of the topic that has a source.Number.
// The history may hold such events from before the topic had those types.
func (n *Nodes) Withholds(number int64, eventType string) bool {
	return n.numbered != nil && n.numbered()[number].Excludes(eventType)
}

// NodeOf returns the declaration of a node that reads some sources.
func NodeOf(ctx context.Context, s stream.Stream, sources source.Set, limits Node) (*Node, error) {
	for _, name := range sources.Names() {
		identity, err := s.Identity(ctx, name)
		if err != nil {
			return nil, err
		}
		identities := slices.Compact([]string{sources[name].FirstIdentity(), identity})
		limits.Topics = append(limits.Topics, Topic{Definition: sources[name].String(), Identities: identities})
	}
	return &limits, nil
}

// definedTopic is a Topic whose definition has been read.
type definedTopic struct {
	source.Topic
	declared Topic
}

// topicsOf returns the first definition of each topic, in the order of their names.
// It leaves out a definition that only a newer release can read, whose records wait on the broker.
func (b *Store) topicsOf(nodes []declaration) (topics []definedTopic) {
	for _, d := range nodes {
		for _, declared := range d.Node.Topics {
			t := definedTopic{declared: declared}
			if err := t.UnmarshalText([]byte(declared.Definition)); err != nil {
				b.cfg.Logger.Error("this process cannot follow a topic of the nodes; run their release", "error", err)
			} else {
				topics = append(topics, t)
			}
		}
	}
	slices.SortStableFunc(topics, func(a, b definedTopic) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(topics, func(a, b definedTopic) bool { return a.Name == b.Name })
}

// mergeNodes returns last if that is still right, and nil if no node has declared anything.
func (b *Store) mergeNodes(ctx context.Context, last *Nodes) (*Nodes, error) {
	current := b.declarations.current("node")
	if len(current) == 0 {
		return last, nil
	}
	newest := current[0].Node
	n := &Nodes{
		RetryWindow: time.Duration(newest.RetryWindow), MaxConcurrency: newest.MaxConcurrency, Replaced: make(chan struct{}),
	}
	for _, d := range current {
		n.EventLimits = append(n.EventLimits, d.Node.MaxEventBytes)
	}
	n.EventLimits = slices.Compact(slices.Sorted(slices.Values(n.EventLimits)))
	n.declared = Node{RetryWindow: newest.RetryWindow, MaxConcurrency: newest.MaxConcurrency}
	var topics []source.Topic
	for _, t := range b.topicsOf(current) {
		topics, n.declared.Topics = append(topics, t.Topic), append(n.declared.Topics, t.declared)
	}
	if last != nil && reflect.DeepEqual(n.declared, last.declared) && slices.Equal(n.EventLimits, last.EventLimits) {
		return last, nil
	}
	// A topic that is no longer read still has events in the history.
	ever := b.topicsOf(append(current, b.declarations.of("node")...))
	n.numbered = sync.OnceValue(func() map[int64]*source.Topic { return number(ever) })
	var err error
	n.Sources, err = source.Stored(ctx, b.cfg.Broker, b.cfg.Prefix, topics)
	return n, err
}

// number returns the topics that have types, by the source.Number of each partition.
func number(topics []definedTopic) map[int64]*source.Topic {
	numbered := map[int64]*source.Topic{}
	for _, t := range topics {
		if t.Types == nil {
			continue
		}
		for _, identity := range t.declared.Identities {
			for index := range int32(maxNumberedPartitions) {
				numbered[source.Number(identity, stream.Partition{Topic: t.Name, Index: index})] = &t.Topic
			}
		}
	}
	return numbered
}
