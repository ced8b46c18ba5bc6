package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	maxKnownSources = 200_000
	// rowOverheadBytes is about what a row takes in memory besides its long texts.
	rowOverheadBytes = 500
)

// Writer gathers rows and stores them together. It is not safe for concurrent use.
type Writer struct {
	// Clock tells when a record is read. Tests replace it to write the past.
	Clock func() time.Time
	// WrittenAfter, if set, returns a recent time at which a record was not yet on its topic, if it knows one.
	WrittenAfter func(*stream.Record) (at model.Millis, known bool)
	// Identities holds the identities of the topics of events, if they are on brokers.
	Identities map[string]string

	h    *History
	keys Keys

	events     []readEvent
	attempts   []placedAttempt
	deliveries map[runID]Delivery
	bytes      int

	sources  *simplelru.LRU[source, struct{}] // some that are known to be stored
	counters map[int32]*counter
	body     []byte

	// The slots of the last events, in two generations. An LRU cache would allocate for each event.
	newerSlots, olderSlots map[copyID]audience
}

// readEvent is an event that waits for its tenant's key.
type readEvent struct {
	Event
	compressed []byte
	partition  stream.Partition
	stamp      model.Millis // of its record, as it was
}

type placedAttempt struct {
	Attempt
	partition int32
	offset    int64
}

// NewWriter returns an empty Writer.
func (h *History) NewWriter(keys Keys) *Writer {
	stored, _ := simplelru.NewLRU[source, struct{}](maxKnownSources, nil) // fails only if the size is not positive
	return &Writer{
		Clock: time.Now, h: h, keys: keys, deliveries: map[runID]Delivery{},
		sources: stored, newerSlots: map[copyID]audience{}, counters: map[int32]*counter{},
	}
}

// Bytes returns about how much waits for Flush.
func (w *Writer) Bytes() int { return w.bytes }

// AddEvent adds the event of a record from a source. It copies what it keeps.
func (w *Writer) AddEvent(e *event.Event, r *stream.Record, source int64) {
	if !database.Storable(e.Endpoint + e.ContentType) {
		return
	}
	stamp := model.MillisOf(r.Time)
	row := Event{
		Place:  model.Place{At: w.eventTime(r).Micros(), ID: strings.Clone(e.ID)},
		Tenant: strings.Clone(e.Tenant), Type: strings.Clone(e.Type), Created: e.Created(r.Time).UnixMicro(),
		Endpoint: strings.Clone(e.Endpoint), ContentType: strings.Clone(e.ContentType), Wrapped: e.Wrapped(),
		Source: source, Offset: r.Offset, Stamp: stampColumn(stamp),
	}
	w.body = packed(e.Content(w.body, r.Time))
	compressed := compressor().EncodeAll(w.body, []byte{})
	w.events = append(w.events, readEvent{row, compressed, r.TopicPartition(), stamp})
	w.bytes += rowOverheadBytes + len(compressed)
}

// AddOutcome adds what an outcome says of a delivery. Give a partition's in their order.
func (w *Writer) AddOutcome(o *model.Outcome, partition int32, offset int64) {
	r := &o.Result
	if o.EventID == "" || o.Tenant == "" || o.Endpoint == "" ||
		!database.Storable(o.Tenant+o.Endpoint+o.EventID+o.EventType+o.AttemptID+r.Message+r.Location+r.Snippet+r.Recipe) {
		return
	}
	if o.Status != "" {
		w.addState(o)
	}
	if o.Kind == model.OutcomeAttempt {
		a := AttemptOf(o)
		a.At = w.outcomeTime(a.At)
		if a.At >= w.h.cfg.horizon(attempts) {
			w.attempts = append(w.attempts, placedAttempt{a, partition, offset})
		}
	}
	w.bytes += rowOverheadBytes + len(r.Snippet) + len(r.Recipe)
}

// Flush stores what was added. If it fails, all of that stays for the next Flush.
func (w *Writer) Flush(ctx context.Context) error {
	if w.bytes == 0 {
		return nil
	}
	b := batch{}
	if err := w.addEvents(ctx, b); err != nil {
		return err
	}
	if err := w.addTallies(ctx, b); err != nil {
		return err
	}
	for i := range w.attempts {
		b[attempts] = append(b[attempts], &w.attempts[i].Attempt)
	}
	if err := w.addDeliveries(ctx, b); err != nil {
		return err
	}
	if err := w.h.insert(ctx, b); err != nil {
		return err
	}
	for _, s := range b[sources] {
		w.sources.Add(*s.(*source), struct{}{})
	}
	for _, c := range w.counters {
		c.evict()
	}
	w.events, w.attempts, w.bytes = nil, nil, 0
	clear(w.deliveries)
	return nil
}

func (w *Writer) addEvents(ctx context.Context, b batch) error {
	tenants, fresh := map[string]bool{}, map[source]bool{}
	for i := range w.events {
		tenants[w.events[i].Tenant] = true
	}
	if len(tenants) == 0 {
		return nil
	}
	keys, err := w.keys.Ensure(ctx, slices.Collect(maps.Keys(tenants)))
	if err != nil {
		return err
	}
	eventsSince, payloadsSince := w.h.cfg.horizon(events), w.h.cfg.horizon(payloads)
	added := make(map[copyID]bool, len(w.events))
	for i := range w.events {
		read := &w.events[i]
		key := keys[read.Tenant]
		erased := key.Erasure.CoversRecord(w.Identities[read.partition.Topic], read.partition, read.Offset, read.stamp)
		if erased || read.At < eventsSince {
			continue
		}
		e := new(read.Event) // a flush may be repeated
		// What follows a deletion is the next tenant's, whatever its timestamp says.
		e.At = max(e.At, key.Since()) + slotOfRecord(e.Source, e.Offset)
		slot := w.claimSlot(e)
		if added[slot] {
			continue
		}
		added[slot] = true
		b[events] = append(b[events], e)
		if e.At >= payloadsSince {
			place := payloadOf(e)
			b[payloads] = append(b[payloads],
				&payload{place, e.Tenant, key.Seal(place.ID, read.compressed), e.Source, e.Offset})
		}
		if s := (source{e.Tenant, e.Source}); !w.sources.Contains(s) && !fresh[s] {
			b[sources], fresh[s] = append(b[sources], &s), true
		}
	}
	return nil
}

// StoreAhead stores what some outcomes say before a Writer gets to them, which changes nothing of what that stores
// in the end. So it leaves out the counts, and the states whose place depends on the outcomes before them.
func (h *History) StoreAhead(ctx context.Context, outcomes []model.Outcome) error {
	w := h.NewWriter(nil)
	for i := range outcomes {
		if o := &outcomes[i]; w.outcomeTime(o.Time.Micros()) == o.Time.Micros() {
			w.AddOutcome(o, 0, 0)
		}
	}
	b := batch{}
	for i := range w.attempts {
		b[attempts] = append(b[attempts], &w.attempts[i].Attempt)
	}
	for _, d := range w.deliveries {
		if d.At == d.Stamp.Micros() && d.At >= h.cfg.horizon(deliveries) {
			b[deliveries] = append(b[deliveries], &d)
		}
	}
	if len(b) == 0 {
		return nil
	}
	return h.insert(ctx, b)
}

const (
	// Timestamps are whole milliseconds, and an event's key has microseconds. Those keep
	// apart the events that share an id and a timestamp, as two in one batch can.
	slotsPerMilli = 1000

	// rememberedSlots is how many of its last events a Writer knows the slots of, at least.
	rememberedSlots = 20_000
)

// slotOfRecord is the same each time that a record is read, and differs among a thousand records in a row.
func slotOfRecord(source, offset int64) int64 { return (source%slotsPerMilli + offset) % slotsPerMilli }

// copyID is the key of an event's row.
type copyID struct {
	tenant string
	model.Place
}

// audience is what decides which endpoints an event goes to. Of events that share it and a slot, the first counts.
type audience struct{ eventType, endpoint string }

// claimSlot moves an event on until its slot is free, or is that of an event with the same audience. The store would
// keep only one of two events in a slot. An event that is claimed again, as in a repeated flush, gets the same slot.
func (w *Writer) claimSlot(e *Event) copyID {
	if len(w.newerSlots) >= rememberedSlots {
		w.newerSlots, w.olderSlots = map[copyID]audience{}, w.newerSlots
	}
	own := audience{e.Type, e.Endpoint}
	for ; ; e.At++ {
		key := copyID{e.Tenant, e.Place}
		// No audience is zero, since every event has a type.
		if holder := cmp.Or(w.newerSlots[key], w.olderSlots[key], own); holder == own {
			w.newerSlots[key] = own
			return key
		}
	}
}
