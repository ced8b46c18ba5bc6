package intake

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/window"
)

const (
	// A tenant's deferred events are copied to memory while the free memory is freePerCopied times what the tenant
	// holds.
	freePerCopied = 2
	// Reading a queue again reads the other tenants' records too. So only maxRereading tenants may leave small events
	// on the topic. The other tenants' events are copied, and the readers wait when memory is full.
	maxRereading = 64
)

// backlog holds the partitions' positions and deferred events. It is safe for concurrent use.
type backlog struct {
	cfg         *Config
	allowances  *allowances
	memory      *memory
	deferred    *metrics.Counter
	rereadBytes *metrics.Counter
	lost        *metrics.Counter

	mu         sync.Mutex
	partitions map[stream.Partition]*partition
	scheduler  scheduler
	tenants    map[string][]*queue // a tenant has a queue for each partition in which it is behind
	refused    map[string]bool     // the tenants that were over their limits at the last check
	planned    []*reread           // the rereads that have not begun

	// These count the queues that have events only on the topic.
	rereadingQueues  int
	rereadingTenants map[string]int // by tenant

	changed chan struct{} // closed and replaced when there is new work, or a turn has ended
}

// partition is the state of a partition that this node has read, or has a bookmark of.
type partition struct {
	id     stream.Partition
	next   int64 // every event before this offset is routed, or in a queue
	queues map[string]*queue

	committed checkpoint // the last checkpoint that was stored

	queueCount  atomic.Int32
	leaving     bool // it is being revoked, and gets no more turns
	truncations int  // how often the broker has lost the end of its log
}

// queue is the deferred events of one tenant in one partition, in order.
type queue struct {
	tenant    string
	partition *partition

	events []*deferredEvent
	bytes  int64 // the size of events
	// The queue's later events are only on the topic, among the offsets from unread up to end.
	unread, end int64
	unreadBytes int64 // the size of the first unread event; zero if that is not known

	// These count the events in memory and on the topic. After a takeover they are an estimate.
	waitingEvents, waitingBytes int64
	// These count what the queue's turns have done so far.
	routedEvents, routedCost int64

	scheduled, inTurn, rereading bool
	virtualStart                 int64 // when its next turn starts, on the scheduler's clock
	weight                       int64
}

func newBacklog(cfg *Config) *backlog {
	b := &backlog{
		cfg: cfg, allowances: newAllowances(), memory: newMemory(cfg.MemoryBytes),
		partitions: map[stream.Partition]*partition{}, changed: make(chan struct{}),
		tenants: map[string][]*queue{}, rereadingTenants: map[string]int{},
		deferred:    cfg.Metrics.NewCounter("hooklane_events_deferred_total"),
		rereadBytes: cfg.Metrics.NewCounter("hooklane_deferred_reread_bytes_total"),
		lost:        cfg.Metrics.GetOrCreateCounter("hooklane_stream_skipped_records_total"),
	}
	cfg.Metrics.NewGauge("hooklane_deferred_events", func() float64 { return float64(b.events()) })
	cfg.Metrics.NewGauge("hooklane_deferred_tenants", func() float64 { return float64(len(b.byTenant())) })
	cfg.Metrics.NewGauge("hooklane_deferred_memory_bytes", func() float64 { return float64(b.memory.used.Load()) })
	return b
}

// position returns the offset of the queue's first event, or an earlier offset.
func (q *queue) position() int64 {
	if len(q.events) > 0 {
		return q.events[0].position
	}
	return q.unread
}

func (q *queue) hasUnread() bool { return q.unread < q.end }

// partitionAt returns a partition's state, given the offset of its first record in a fetch.
func (b *backlog) partitionAt(id stream.Partition, offset int64) *partition {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.partitions[id]
	if p == nil {
		p = b.addPartition(id, offset)
	}
	if offset < p.next {
		b.truncate(p, offset)
	}
	return p
}

func (b *backlog) addPartition(id stream.Partition, next int64) *partition {
	// No real checkpoint has a negative offset, so the first checkpoint is always committed.
	p := &partition{id: id, next: next, queues: map[string]*queue{}, committed: checkpoint{offset: -1}}
	b.partitions[id] = p
	return p
}

// truncate allows for a broker that has lost the end of a log, and gives the same offsets to other records. The copies
// of the lost events are still routed.
func (b *backlog) truncate(p *partition, offset int64) {
	p.next = offset
	p.truncations++
	for _, q := range p.queues {
		for _, e := range q.events {
			e.position = min(e.position, offset)
		}
		b.setUnread(q, min(q.unread, offset), min(q.end, offset))
		b.reschedule(q)
	}
}

func (b *backlog) hasQueue(p *partition, tenant string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return p.queues[tenant] != nil
}

// advance takes over the events that a reader has deferred. The reader must have submitted its deliveries.
func (b *backlog) advance(fetches map[stream.Partition]*partitionFetch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, fetch := range fetches {
		p := fetch.partition
		p.next = fetch.next
		for _, d := range fetch.deferred {
			q := b.queueOf(p, d.tenant)
			b.add(q, d)
			b.reschedule(q)
		}
	}
}

func (b *backlog) queueOf(p *partition, tenant string) *queue {
	q := p.queues[tenant]
	if q == nil {
		q = &queue{tenant: strings.Clone(tenant), partition: p}
		p.queues[q.tenant] = q
		p.queueCount.Add(1)
		b.tenants[q.tenant] = append(b.tenants[q.tenant], q)
	}
	return q
}

// drop removes a queue that is empty.
func (b *backlog) drop(q *queue) {
	delete(q.partition.queues, q.tenant)
	q.partition.queueCount.Add(-1)
	b.tenants[q.tenant] = slices.DeleteFunc(b.tenants[q.tenant], func(other *queue) bool { return other == q })
	if len(b.tenants[q.tenant]) == 0 {
		delete(b.tenants, q.tenant)
	}
}

func (b *backlog) add(q *queue, d deferral) {
	r := d.record
	b.deferred.Inc()
	q.waitingEvents++
	q.waitingBytes += sizeOf(r)
	switch {
	case q.hasUnread():
		b.setUnread(q, q.unread, r.Offset+1)
	case d.started == nil && b.leavesOnTopic(q, r):
		b.setUnread(q, r.Offset, r.Offset+1)
		q.unreadBytes = sizeOf(r)
	default:
		e := b.memory.keepCopy(r)
		e.expansion = d.started
		q.events = append(q.events, e)
		q.bytes += sizeOf(r)
	}
}

// leavesOnTopic reports whether an event is to be read again, and not copied now.
func (b *backlog) leavesOnTopic(q *queue, r *stream.Record) bool {
	held := sizeOf(r)
	for _, q := range b.tenants[q.tenant] {
		held += q.bytes
	}
	memoryIsTight := freePerCopied*held > b.memory.partBytes-b.memory.copied.Load()
	mayReread := len(b.rereadingTenants) < maxRereading || b.rereadingTenants[q.tenant] > 0
	return memoryIsTight && (mayReread || len(r.Value) > largeEventBytes)
}

func (b *backlog) setUnread(q *queue, from, end int64) {
	had := q.hasUnread()
	q.unread, q.end = from, end
	switch has := q.hasUnread(); {
	case has && !had:
		b.rereadingQueues++
		b.rereadingTenants[q.tenant]++
	case had && !has:
		b.rereadingQueues--
		b.rereadingTenants[q.tenant]--
		if b.rereadingTenants[q.tenant] == 0 {
			delete(b.rereadingTenants, q.tenant)
		}
	}
}

// reschedule must follow every change to a queue. It gives the queue to the scheduler, plans a reread of its next
// events, or removes it if it is empty.
func (b *backlog) reschedule(q *queue) {
	if q.partition.leaving {
		return
	}
	if len(q.events) > 0 && !q.scheduled && !q.inTurn {
		settings, _ := b.cfg.Catalog.Tenant(q.tenant)
		q.weight = int64(max(1, settings.Weight))
		b.scheduler.enqueue(q, b.allowances.slotOf(q.tenant))
		b.signalChange()
	}
	if q.hasUnread() && q.bytes < b.readBytes()/4 && !q.rereading {
		q.rereading = true
		b.planned = append(b.planned, b.planReread(q))
		b.signalChange()
	}
	if len(q.events) == 0 && !q.hasUnread() && !q.rereading {
		b.drop(q)
	}
}

func (b *backlog) signalChange() {
	close(b.changed)
	b.changed = make(chan struct{})
}

// await returns once ready returns true. It calls ready with the lock held, after each change.
func (b *backlog) await(ctx context.Context, ready func() bool) error {
	for ctx.Err() == nil {
		b.mu.Lock()
		done, changed := ready(), b.changed
		b.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// overfull reports whether the copies take more than their part of the memory, so that reading must wait.
func (b *backlog) overfull() bool { return b.memory.copied.Load() > b.memory.partBytes }

// While a tenant is past maxDeferredBytes or maxDeferredCost on a node, the API refuses its events. Events that are
// written straight to a topic are still taken. maxDeferredCost is about a minute of one core's sending.
const (
	maxDeferredBytes = 128 << 20
	maxDeferredCost  = 16 << 30
	// acceptAgainAt is the fraction of the limits at which a refusal ends, so that the refusal does not flap.
	acceptAgainAt = 0.75
	// minDeferredBytes are allowed however little of one machine's disk is free.
	minDeferredBytes = 8 << 20
)

// tenantBacklog sums up a tenant's queues.
type tenantBacklog struct {
	events, bytes int64
	cost          int64 // estimated from the cost of the events that were routed before
}

func (b *backlog) byTenant() map[string]tenantBacklog {
	b.mu.Lock()
	defer b.mu.Unlock()
	tenants := map[string]tenantBacklog{}
	for tenant, queues := range b.tenants {
		var sum tenantBacklog
		for _, q := range queues {
			events := max(q.waitingEvents, int64(len(q.events)), 1)
			sum.events += events
			sum.bytes += max(q.waitingBytes, q.bytes)
			sum.cost += events * (q.routedCost / (1 + q.routedEvents))
		}
		tenants[tenant] = sum
	}
	return tenants
}

func (b *backlog) events() (n int64) {
	for _, w := range b.byTenant() {
		n += w.events
	}
	return n
}

func (b *backlog) overLimit() (over []model.TenantLimit) {
	maxBytes := int64(maxDeferredBytes)
	if b.cfg.SpareDiskBytes != nil {
		maxBytes = min(maxBytes, max(minDeferredBytes, b.cfg.SpareDiskBytes()/2))
	}
	tenants, refused := b.byTenant(), map[string]bool{}
	b.mu.Lock()
	defer b.mu.Unlock()
	for tenant, w := range tenants {
		_, endpoints := b.cfg.Catalog.Tenant(tenant)
		sending := (w.bytes + w.events*window.Cost(0)) * int64(len(endpoints))
		load := max(float64(w.bytes)/float64(maxBytes), float64(max(sending, w.cost))/maxDeferredCost)
		if load > 1 || load > acceptAgainAt && b.refused[tenant] {
			refused[tenant] = true
			over = append(over, model.TenantLimit{Tenant: tenant, Limit: model.LimitDeferredEvents})
		}
	}
	b.refused = refused
	return over
}
