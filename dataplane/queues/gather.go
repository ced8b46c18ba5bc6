package queues

import (
	"context"
	"sync"
	"time"
)

const (
	// gatherTime is how long a message waits for others, if its destination has a request under way already.
	gatherTime = time.Millisecond
	// maxBatchBytes counts only bodies. With the attributes, a request stays within the 256 KiB
	// that servers which imitate SQS allow.
	maxBatchBytes = 192 << 10
)

// batching says which messages a service takes in one request.
type batching struct {
	maxMessages int
	oneKey      bool // they must all have the same ordering key
}

// gatherer collects the messages for one destination. It is safe for concurrent use.
type gatherer struct {
	batching

	mu       sync.Mutex
	underWay int                 // groups that gather or are being sent
	open     map[groupKey]*group // those that gather
}

// groupKey is what the messages of one request have in common.
type groupKey struct {
	ordering string          // their ordering key, if the service needs that
	aborted  <-chan struct{} // ending the request cuts all of them short
}

// group is the messages that will go in one request.
type group struct {
	key      groupKey
	messages []*message
	bytes    int
	closed   chan struct{} // closed when it takes no more messages
}

// add puts a message in a group. If that is a new group, add returns it, and the caller must await and then end it.
func (g *gatherer) add(m *message, aborted <-chan struct{}) *group {
	key := groupKey{aborted: aborted}
	if g.oneKey {
		key.ordering = m.Key
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if to := g.open[key]; to != nil {
		if to.bytes+len(m.Body) <= maxBatchBytes {
			to.messages, to.bytes = append(to.messages, m), to.bytes+len(m.Body)
			if len(to.messages) == g.maxMessages {
				g.close(to)
			}
			return nil
		}
		g.close(to)
	}
	fresh := &group{key: key, messages: []*message{m}, bytes: len(m.Body), closed: make(chan struct{})}
	if g.underWay == 0 {
		close(fresh.closed)
	} else {
		g.open[key] = fresh
	}
	g.underWay++
	return fresh
}

// close may be called again. The caller holds mu.
func (g *gatherer) close(full *group) {
	if g.open[full.key] == full {
		delete(g.open, full.key)
		close(full.closed)
	}
}

// await returns a group's messages, once it is full or has waited long enough.
func (g *gatherer) await(ctx context.Context, gathering *group) []*message {
	select {
	case <-gathering.closed:
	case <-time.After(gatherTime):
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.close(gathering)
	return gathering.messages
}

// end says that a group's messages have been reported.
func (g *gatherer) end() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.underWay--
}
