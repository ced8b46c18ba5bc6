package stream

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// heldMeter shows others what a gate holds. It is safe for concurrent use.
type heldMeter struct {
	records atomic.Int64

	mu    sync.Mutex
	since map[string]time.Time // by topic: when its first held record came to be first
}

func (m *heldMeter) note(topic string, before, after int) {
	m.records.Add(int64(after - before))
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case after == 0:
		delete(m.since, topic)
	case m.since == nil:
		m.since = map[string]time.Time{topic: time.Now()}
	case before == 0 || after < before:
		m.since[topic] = time.Now()
	}
}

func (m *heldMeter) reset() {
	m.records.Store(0)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.since = nil
}

// HeldTopics returns the topics in which the consumer has waited at one record for at least so long, in order.
func (m *LagMeter) HeldTopics(atLeast time.Duration) (topics []string) {
	m.held.mu.Lock()
	defer m.held.mu.Unlock()
	for topic, since := range m.held.since {
		if time.Since(since) >= atLeast {
			topics = append(topics, topic)
		}
	}
	slices.Sort(topics)
	return topics
}
