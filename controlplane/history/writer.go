package history

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"hooklane/controlplane/store"
	"hooklane/internal/cancellation"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	maxKnownSources = 200_000
	// leastSealed payloads are worth a goroutine.
	leastSealed = 256
)

// Writer turns records into rows, in three steps that can run beside each other:
//
//  1. ReadEvent and ReadOutcome do the costly work on one record. Any number of goroutines may call them.
//  2. Add gathers the entries in a batch, in the order of each partition. Seal and Cut end it. One goroutine calls them.
//  3. Store stores a batch, and StoreCounts what the batches have counted. They and Forget are called one at a time.
type Writer struct {
	// Clock tells when a record is read. Tests replace it to write the past.
	Clock func() time.Time
	// WrittenAfter, if set, returns a recent time at which a record was not yet on its topic, if it knows one.
	WrittenAfter func(*stream.Record) (at model.Millis, known bool)
	// Identities holds the identities of the topics of events, if they are on brokers.
	Identities map[string]string
	// Cancellations, if set, tells which payloads were erased, so that a repeat of their events does not store them again.
	Cancellations func(context.Context) (*cancellation.Index, error)

	h    *History
	keys Keys
	open *Batch
	// hurry is set while batches fill up before their time.
	hurry atomic.Bool

	sources *lru.Cache[source, struct{}] // some that are known to be stored
	// The slots of the last events, in two generations. An LRU cache would allocate for each event.
	newerSlots, olderSlots map[copyID]audience

	counters          map[int64]*counter // by source
	unloaded, changed batch              // rows of the counters
	countsDue         time.Time
}

// NewWriter returns an empty Writer.
func (h *History) NewWriter(keys Keys) *Writer {
	stored, _ := lru.New[source, struct{}](maxKnownSources) // fails only if the size is not positive
	return &Writer{
		Clock: time.Now, h: h, keys: keys, open: &Batch{runs: map[runID]*outcomeEntry{}},
		sources: stored, newerSlots: map[copyID]audience{},
		counters: map[int64]*counter{}, unloaded: batch{}, changed: batch{},
	}
}

// FlushInterval returns how long entries should gather, if they do not fill a batch before.
func (w *Writer) FlushInterval() time.Duration { return w.h.store.traits().flushInterval }

// Add adds an entry to the batch, and reports whether that is full.
func (w *Writer) Add(e Entry) (full bool) {
	if e != nil {
		e.addTo(w.open)
	}
	return w.open.bytes >= w.h.store.traits().batchBytes
}

// Seal does the part of Store that needs no earlier batch to be stored, so that it need not wait for that.
// It is optional, and so it leaves a failure for Store to report. Only Cut may follow it.
func (w *Writer) Seal(ctx context.Context) { _ = w.sealEvents(ctx, w.open) }

// Cut returns the batch, and begins the next.
func (w *Writer) Cut() *Batch {
	b, store := w.open, w.h.store.traits()
	w.hurry.Store(store.mayHurry && b.bytes >= store.batchBytes)
	w.open = &Batch{runs: make(map[runID]*outcomeEntry, len(b.runs))}
	return b
}

// Flush stores everything that was added, with its counts. If it fails, it must be repeated before any other call.
func (w *Writer) Flush(ctx context.Context) error {
	if err := w.Store(ctx, w.open); err != nil {
		return err
	}
	w.Cut()
	return w.StoreCounts(ctx)
}

// Store stores a batch's rows, and counts them in memory. If it fails, it must be repeated before any other call.
func (w *Writer) Store(ctx context.Context, b *Batch) error {
	if b.bytes == 0 {
		return nil
	}
	if err := w.sealEvents(ctx, b); err != nil {
		return err
	}
	if err := w.addOutcomes(ctx, b); err != nil {
		return err
	}
	var both errgroup.Group
	both.Go(func() error { return w.h.insert(ctx, b.rows) })
	both.Go(func() error { return w.count(ctx, b.counted) })
	if err := both.Wait(); err != nil {
		return err
	}
	for _, s := range b.rows[sources] {
		w.sources.Add(*s.(*source), struct{}{})
	}
	return nil
}

// sealEvents makes the rows of the events, once.
func (w *Writer) sealEvents(ctx context.Context, b *Batch) error {
	if b.rows != nil || b.bytes == 0 {
		return nil
	}
	keys, err := w.keysOf(ctx, b.events)
	if err != nil {
		return err
	}
	rules := new(cancellation.Index)
	if w.Cancellations != nil && len(b.events) > 0 {
		if rules, err = w.Cancellations(ctx); err != nil {
			return err
		}
	}
	b.rows, b.counted = batch{routings: b.routings}, make([]counted, 0, len(b.events)+len(b.attempts))
	w.addEvents(b, keys, rules)
	return nil
}

// addOutcomes makes the rows of the outcomes, once.
func (w *Writer) addOutcomes(ctx context.Context, b *Batch) error {
	if b.outcomesAdded {
		return nil
	}
	if err := w.addDeliveries(ctx, b); err != nil {
		return err
	}
	rows := make([]row, len(b.attempts))
	for i, o := range b.attempts {
		a := &o.attempt
		rows[i] = a
		b.counted = append(b.counted, counted{source: o.source, offset: o.offset, at: a.At, tenant: a.Tenant, attempt: a})
	}
	b.rows[attempts], b.outcomesAdded = rows, true
	return nil
}

func (w *Writer) addEvents(b *Batch, keys map[string]store.DataKey, rules *cancellation.Index) {
	eventsSince, payloadsSince := w.h.cfg.horizon(events), w.h.cfg.horizon(payloads)
	unsealed := make([]unsealedPayload, 0, len(b.events))
	added, fresh := make(map[copyID]bool, len(b.events)), map[source]bool{}
	for _, read := range b.events {
		e, key := &read.Event, keys[read.Tenant]
		erased := key.Erasure.CoversRecord(w.Identities[read.partition.Topic], read.partition, e.Offset, read.stamp)
		if e.At < eventsSince {
			continue
		}
		// A deletion divides two tenants' events, whatever their timestamps say. An erased event still counts as usage.
		if erased {
			e.At = min(e.At, key.Deleted.Micros())
		} else {
			e.At = max(e.At, key.Since()) + slotOfRecord(e.Source, e.Offset)
		}
		b.counted = append(b.counted,
			counted{source: e.Source, offset: e.Offset, at: e.At, tenant: e.Tenant, bytes: read.recordBytes, stamp: read.stamp})
		if erased {
			continue
		}
		slot := w.claimSlot(e)
		if added[slot] {
			continue
		}
		added[slot] = true
		b.rows[events], b.rows[labels] = append(b.rows[events], e), e.appendLabels(b.rows[labels])
		if rule := rules.Match(e.Sendable()); e.At >= payloadsSince && (rule == nil || !rule.Erases) {
			unsealed = append(unsealed, unsealedPayload{read, key.DataKey})
		}
		if s := (source{e.Tenant, e.Source}); !w.sources.Contains(s) && !fresh[s] {
			b.rows[sources], fresh[s] = append(b.rows[sources], new(s)), true
		}
	}
	b.rows[payloads] = sealAll(unsealed)
}

func (w *Writer) keysOf(ctx context.Context, entries []*eventEntry) (map[string]store.DataKey, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	tenants := map[string]bool{}
	for _, e := range entries {
		tenants[e.Tenant] = true
	}
	return w.keys.Ensure(ctx, slices.Collect(maps.Keys(tenants)))
}

type unsealedPayload struct {
	*eventEntry
	key *seal.DataKey
}

func sealAll(unsealed []unsealedPayload) []row {
	sealed, rows := make([]payload, len(unsealed)), make([]row, len(unsealed))
	task.InParts(len(unsealed), leastSealed, func(from, to int) {
		for i := from; i < to; i++ {
			u := unsealed[i]
			place := payloadOf(&u.Event)
			sealed[i] = payload{place, u.Tenant, u.key.Seal(place.ID, u.content), u.Source, u.Offset}
			rows[i] = &sealed[i]
		}
	})
	return rows
}

// StoreAhead stores what some outcomes say before a Writer gets to them, which changes nothing of what that stores
// in the end. So it leaves out the counts, and the states whose place depends on the outcomes before them.
func (h *History) StoreAhead(ctx context.Context, outcomes []model.Outcome) error {
	w := h.NewWriter(nil)
	for i := range outcomes {
		if o := &outcomes[i]; w.outcomeTime(o.Time.Micros()) == o.Time.Micros() {
			w.Add(w.ReadOutcome(o, 0, 0))
		}
	}
	rows := batch{routings: w.open.routings}
	for _, o := range w.open.attempts {
		rows[attempts] = append(rows[attempts], &o.attempt)
	}
	for _, o := range w.open.states {
		if o.certain && o.state.At >= h.cfg.horizon(deliveries) {
			rows[deliveries] = append(rows[deliveries], &o.state)
		}
	}
	return h.insert(ctx, rows)
}
