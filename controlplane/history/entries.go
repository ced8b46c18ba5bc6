package history

import (
	"strings"
	"sync"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
)

// Entry is a record that is ready to be added to a batch. A nil Entry has nothing to store.
type Entry interface{ addTo(*Batch) }

// Batch is the entries that are stored together.
type Batch struct {
	events   []*eventEntry
	attempts []*outcomeEntry
	states   []*outcomeEntry // one for each run of a delivery, whose state has all of the run's merged into it
	runs     map[runID]*outcomeEntry
	routings []row
	bytes    int

	// Store makes these once, however often it is repeated.
	rows          batch
	counted       []counted
	outcomesAdded bool // to rows and counted, which get the events first
}

// eventEntry is an event that waits for its tenant's key.
type eventEntry struct {
	Event
	content     seal.Unsealed // packed and compressed
	partition   stream.Partition
	stamp       model.Millis // of its record, as it was
	recordBytes int
}

// scratch is the buffers in which a payload is packed and compressed.
type scratch struct{ packed, compressed []byte }

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// ReadEvent prepares the event of a record from a source. It copies what it keeps.
func (w *Writer) ReadEvent(e *event.Event, r *stream.Record, source int64) Entry {
	if !database.Storable(e.Endpoint, e.ContentType) {
		return nil
	}
	tags, _ := e.Tags() // an event on a topic is kept with those that are usable
	stamp := model.MillisOf(r.Time)
	entry := &eventEntry{
		Event: Event{
			Place: model.Place{At: w.eventTime(r).Micros(), ID: e.ID}, Tenant: e.Tenant, Type: e.Type,
			Created: e.Created(r.Time).UnixMicro(), Endpoint: e.Endpoint, ContentType: e.ContentType, Wrapped: e.Wrapped(),
			Source: source, Offset: r.Offset, Stamp: stampColumn(stamp),
			ResourceID: e.ResourceID(), tags: strings.Join(tags, tagSeparator),
			channels: strings.Join(e.Channels, tagSeparator),
		},
		partition: r.TopicPartition(), stamp: stamp, recordBytes: len(r.Value),
	}
	cloneTogether(&entry.ID, &entry.Tenant, &entry.Type, &entry.Endpoint, &entry.ContentType,
		&entry.ResourceID, &entry.tags, &entry.channels)

	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	s.packed = packed(e.Content(s.packed, r.Time))
	s.compressed = compress(s.compressed, s.packed, w.hurry.Load())
	entry.content = seal.NewUnsealed(s.compressed)
	return entry
}

// cloneTogether replaces some strings with copies that share one allocation.
func cloneTogether(texts ...*string) {
	joined := make([]byte, 0, 512)
	for _, text := range texts {
		joined = append(joined, *text...)
	}
	rest := string(joined)
	for _, text := range texts {
		*text, rest = rest[:len(*text)], rest[len(*text):]
	}
}

func (e *eventEntry) addTo(b *Batch) {
	b.events = append(b.events, e)
	b.bytes += rowOverheadBytes + e.content.Len()
}

// outcomeEntry is what an outcome says of a delivery. Its attempt and its state each have no ID if it has none.
type outcomeEntry struct {
	attempt        Attempt
	state          Delivery
	certain        bool // of the state's time; see fileState
	source, offset int64
}

// ReadOutcome prepares the outcome of a record from a source.
func (w *Writer) ReadOutcome(o *model.Outcome, source, offset int64) Entry {
	r := &o.Result
	if o.EventID == "" || o.Tenant == "" || !database.Storable(o.Tenant, o.Endpoint, o.EventID, o.EventType, o.AttemptID,
		string(o.Reason), r.Message, r.Location, r.Snippet, r.Recipe) {
		return nil
	}
	if o.Kind == model.OutcomeUnrouted {
		return &Routing{
			Place: model.Place{At: w.outcomeTime(o.Time.Micros()), ID: o.EventID}, tenant: o.Tenant,
			Result: o.Routing, Reason: o.Reason, stamp: stampColumn(o.EventTime),
		}
	}
	if o.Endpoint == "" {
		return nil
	}
	entry := &outcomeEntry{source: source, offset: offset}
	if o.Status != "" {
		entry.state = deliveryOf(o)
		entry.certain = w.fileState(&entry.state, o)
	}
	if o.Kind == model.OutcomeAttempt {
		a := AttemptOf(o)
		if a.At = w.outcomeTime(a.At); a.At >= w.h.cfg.horizon(attempts) {
			entry.attempt, entry.state.reportedBy = a, &entry.attempt
		}
	}
	return entry
}

// addTo lets the first state of a run in a batch settle the time of all, unless only a later one is certain.
func (o *outcomeEntry) addTo(b *Batch) {
	b.bytes += sizeOf(&o.attempt)
	if o.attempt.ID != "" {
		b.attempts = append(b.attempts, o)
	}
	if o.state.ID == "" {
		return
	}
	id := runID{o.state.ID, o.state.Stamp}
	first := b.runs[id]
	switch {
	case first == nil:
		b.runs[id], b.states = o, append(b.states, o)
		return
	case o.certain && !first.certain:
		first.state.At, first.certain = o.state.At, true
	}
	o.state.At = first.state.At
	first.state = o.state.merge(first.state)
}

func (r *Routing) addTo(b *Batch) {
	b.routings = append(b.routings, r)
	b.bytes += rowOverheadBytes
}
