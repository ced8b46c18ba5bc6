package intake

import (
	"container/heap"
	"context"
)

// scheduler orders the queues by start-time fair queueing, so that tenants get equal work for equal weights. Its clock
// is the work that a tenant of weight 1 could have had so far. A tenant that has had no turn lately starts at the
// present, and so goes before all the tenants that have just had a turn.
type scheduler struct {
	waiting  queueHeap
	weight   int64 // the sum over the waiting queues
	clock    int64
	finished [tenantSlots]int64 // when each tenant's last turn ends, on that clock
}

func (t *scheduler) enqueue(q *queue, slot int) {
	q.scheduled, q.virtualStart = true, max(t.clock, t.finished[slot])
	t.weight += q.weight
	heap.Push(&t.waiting, q)
}

// isIdle reports whether a tenant's next turn would start at the present.
func (t *scheduler) isIdle(slot int) bool { return t.finished[slot] <= t.clock }

// turn is a worker's exclusive use of a queue, for one slice of work.
type turn struct {
	queue  *queue
	events []*deferredEvent
	share  float64 // the queue's fraction of the weight that was waiting

	// The worker sets these.
	routed int // how many of the events it has finished
	cost   int64
}

// contended reports whether any queue is waiting for its turn.
func (b *backlog) contended() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.scheduler.waiting) > 0
}

func (b *backlog) awaitWork(ctx context.Context) error {
	return b.await(ctx, func() bool { return len(b.scheduler.waiting) > 0 })
}

// nextTurn returns nil if no queue is waiting.
func (b *backlog) nextTurn() *turn {
	b.mu.Lock()
	defer b.mu.Unlock()
	for t := &b.scheduler; len(t.waiting) > 0; {
		q := heap.Pop(&t.waiting).(*queue)
		q.scheduled = false
		t.weight -= q.weight
		switch slot := b.allowances.slotOf(q.tenant); {
		case q.partition.leaving:
		case t.finished[slot] > q.virtualStart: // the tenant has had a turn in another partition since
			t.enqueue(q, slot)
		default:
			t.clock, q.inTurn = max(t.clock, q.virtualStart), true
			t.finished[slot] = t.clock + 1 // so that the tenant's other queues go behind newcomers
			return &turn{queue: q, events: q.events, share: float64(q.weight) / float64(q.weight+t.weight)}
		}
	}
	return nil
}

// endTurns takes back the queues. Their events count as routed only if the writer has their deliveries.
func (b *backlog) endTurns(turns []*turn, submitted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range turns {
		q := t.queue
		b.scheduler.finished[b.allowances.slotOf(q.tenant)] += t.cost / q.weight
		if submitted {
			b.remove(q, t.routed)
			q.routedEvents += int64(t.routed)
			q.routedCost += t.cost
		}
		q.inTurn = false
		b.reschedule(q)
	}
	b.signalChange()
}

// remove drops the first n events of a queue.
func (b *backlog) remove(q *queue, n int) {
	gone := q.events[:n]
	for _, e := range gone {
		q.bytes -= sizeOf(&e.record)
		q.waitingBytes = max(0, q.waitingBytes-sizeOf(&e.record))
	}
	q.waitingEvents = max(0, q.waitingEvents-int64(n))
	b.memory.release(gone)
	clear(gone)
	q.events = q.events[n:]
}

// queueHeap is a container/heap of queues, by virtualStart.
type queueHeap []*queue

func (l queueHeap) Len() int           { return len(l) }
func (l queueHeap) Less(i, j int) bool { return l[i].virtualStart < l[j].virtualStart }
func (l queueHeap) Swap(i, j int)      { l[i], l[j] = l[j], l[i] }
func (l *queueHeap) Push(q any)        { *l = append(*l, q.(*queue)) }

func (l *queueHeap) Pop() any {
	last := len(*l) - 1
	q := (*l)[last]
	(*l)[last], *l = nil, (*l)[:last]
	return q
}
