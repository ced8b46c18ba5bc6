package stream

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// ReadyInterval is how often a record that is not ready is asked about again.
const ReadyInterval = 10 * time.Millisecond

// gate is a Member that keeps a topic's records back, from the first that is not ready. The topic is paused
// meanwhile, so the gate holds no more than had been fetched. What it holds has not been handled, so it is not
// committed, and a member that takes the partition over reads it again.
type gate struct {
	Member
	ready func(*Record) bool // nil lets all through
	meter *heldMeter

	// handling is held while records are handled, so that their partitions are not revoked meanwhile.
	handling sync.Mutex
	held     map[string][]Record // copies, by topic
	passed   []Record

	pausing      sync.Mutex
	asked, gated []string // the topics that the consumer has paused, and those that the gate has
}

func (g *gate) join(m Member) {
	g.pausing.Lock()
	defer g.pausing.Unlock()
	g.Member = m
}

// SetPaused implements Member.
func (g *gate) SetPaused(topics ...string) {
	g.pausing.Lock()
	defer g.pausing.Unlock()
	g.asked = topics
	g.Member.SetPaused(slices.Concat(g.asked, g.gated)...)
}

// Poll returns soon while records are held, and then perhaps with no record.
func (g *gate) Poll(ctx context.Context) ([]Record, error) {
	if g.meter.records.Load() == 0 {
		return g.Member.Poll(ctx)
	}
	brief, cancel := context.WithTimeout(ctx, ReadyInterval)
	defer cancel()
	records, err := g.Member.Poll(brief)
	if errors.Is(err, context.DeadlineExceeded) && brief.Err() != nil {
		return nil, ctx.Err()
	}
	return records, err
}

// pass hands on the held records that have become ready, and then those of a poll.
func (g *gate) pass(ctx context.Context, records []Record, handle func(context.Context, []Record) error) error {
	if g.ready == nil {
		return handle(ctx, records)
	}
	g.handling.Lock()
	defer g.handling.Unlock()
	defer func() { clear(g.passed) }()
	g.passed = g.passed[:0]
	for topic, held := range g.held {
		n := 0
		for n < len(held) && g.ready(&held[n]) {
			n++
		}
		g.passed = append(g.passed, held[:n]...)
		g.hold(topic, held[n:])
	}
	for i := range records {
		// Even a record behind a held one is asked about, so that what it needs is fetched meanwhile.
		if r := &records[i]; g.ready(r) && g.held[r.Topic] == nil {
			g.passed = append(g.passed, *r)
		} else {
			g.hold(r.Topic, append(g.held[r.Topic], r.Clone()))
		}
	}
	g.pauseHeld()
	if len(g.passed) == 0 {
		return nil
	}
	return handle(ctx, g.passed)
}

// hold replaces what is held of a topic. The caller holds handling.
func (g *gate) hold(topic string, records []Record) {
	g.meter.note(topic, len(g.held[topic]), len(records))
	switch {
	case len(records) == 0:
		delete(g.held, topic)
	case g.held == nil:
		g.held = map[string][]Record{topic: records}
	default:
		g.held[topic] = records
	}
}

// pauseHeld is called with handling held.
func (g *gate) pauseHeld() {
	g.pausing.Lock()
	defer g.pausing.Unlock()
	if topics := slices.Sorted(maps.Keys(g.held)); !slices.Equal(topics, g.gated) {
		g.gated = topics
		g.Member.SetPaused(slices.Concat(g.asked, g.gated)...)
	}
}

// rebalance runs a callback of the group while no records are being handled. The member sees to that for the records
// of a poll, but held ones may be handled after a poll that gave none.
func (g *gate) rebalance(callback func()) {
	g.handling.Lock()
	defer g.handling.Unlock()
	callback()
}

// drop forgets the records of partitions that move away. The caller holds handling.
func (g *gate) drop(partitions []Partition) {
	moved := func(r Record) bool { return slices.Contains(partitions, r.TopicPartition()) }
	for topic, held := range g.held {
		g.hold(topic, slices.DeleteFunc(held, moved))
	}
	g.pauseHeld()
}
