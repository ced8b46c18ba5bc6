package history

import (
	"cmp"

	"hooklane/internal/model"
)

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
// keep only one of two events in a slot. An event that is claimed again, as when it is read again, gets the same slot.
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
