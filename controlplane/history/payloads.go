package history

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"hooklane/internal/event"
	"hooklane/internal/model"
)

// payloadsPerRead bounds the memory of a read, since a payload may have 10 MiB.
const payloadsPerRead = 10

var errDamagedPayload = errors.New("it is damaged")

// packed returns what is stored of an event, in the content's buffer:
//
//	envelope | payload, if any | ordering key | length of the envelope (4) | length of the key (4)
func packed(c event.Content) []byte {
	stored := append(append(c.Envelope, c.Payload...), c.OrderingKey...)
	stored = binary.BigEndian.AppendUint32(stored, uint32(len(c.Envelope)))
	return binary.BigEndian.AppendUint32(stored, uint32(len(c.OrderingKey)))
}

func unpacked(e *Event, stored []byte) (event.Content, error) {
	end := len(stored) - 8
	if end < 0 {
		return event.Content{}, errDamagedPayload
	}
	payloadAt, keyAt := int(binary.BigEndian.Uint32(stored[end:])), end-int(binary.BigEndian.Uint32(stored[end+4:]))
	if payloadAt > keyAt {
		return event.Content{}, errDamagedPayload
	}
	c := event.Content{Envelope: stored[:payloadAt], OrderingKey: string(stored[keyAt:end]), Recorded: e.Timestamp().Time()}
	if !e.Wrapped {
		c.Payload, c.ContentType = stored[payloadAt:keyAt], e.ContentType
	}
	return c, nil
}

// Contents returns the contents of some events, in their order. It stops once they
// have about maxBytes. The content of an event whose payload has expired or was erased is zero.
func (t Tenant) Contents(ctx context.Context, of []Event, maxBytes int) (contents []event.Content, err error) {
	// A tenant gets its key just before its first event is stored, which may be after this view was made.
	if t.key.DataKey == nil && len(of) > 0 {
		if t, err = t.h.Tenant(ctx, t.keys, t.id); err != nil {
			return nil, err
		}
	}
	erased, err := t.Erased(ctx, idsOf(of)...)
	if err != nil {
		return nil, err
	}
	for some := range slices.Chunk(of, payloadsPerRead) {
		ids, filed := make([]string, len(some)), period{from: some[0].At}
		for i := range some {
			ids[i] = payloadOf(&some[i]).ID
			filed = period{min(filed.from, some[i].At), max(filed.to, some[i].At+1)}
		}
		filed.from = max(filed.from, t.since)
		found := map[string]*payload{}
		err := lookUp(ctx, t.h, payloadsByID, filed, []any{t.id}, ids, func(p *payload) bool {
			found[p.ID] = p
			return true
		})
		if err != nil {
			return nil, err
		}
		for i := range some {
			var content event.Content
			readable := t.key.DataKey != nil && !slices.Contains(erased, some[i].ID)
			if p := found[ids[i]]; p != nil && p.isOf(&some[i]) && readable {
				if content, err = t.open(&some[i], p); err != nil {
					return nil, fmt.Errorf("the payload of %s: %w", some[i].ID, err)
				}
			}
			contents = append(contents, content)
			maxBytes -= len(content.Envelope) + len(content.Payload)
			if maxBytes <= 0 {
				return contents, nil
			}
		}
	}
	return contents, nil
}

// open returns nothing for a payload that was sealed just as its key was destroyed.
func (t Tenant) open(e *Event, p *payload) (none event.Content, err error) {
	stored, err := t.key.Open(p.ID, p.sealed)
	if err != nil && t.key.Deleted != 0 && !errors.Is(err, model.ErrVersion) {
		return none, nil
	}
	if err == nil {
		stored, err = decompress(stored)
	}
	if err != nil {
		return none, err
	}
	return unpacked(e, stored)
}
