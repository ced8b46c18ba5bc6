package event

import "time"

// Content is all that an event's webhooks are made from, whatever their payload format.
type Content struct {
	Envelope    []byte // a JSON object; it has no data if there is a Payload
	Payload     []byte // a body of the platform's own; nil if the envelope is the body
	ContentType string // of Payload; empty means application/json
	OrderingKey string
	Recorded    time.Time
}

// Body returns what an endpoint gets that takes events as they come. It is nil for a zero Content.
func (c Content) Body() []byte {
	if c.Payload != nil {
		return c.Payload
	}
	return c.Envelope
}

// Content returns the event's content, in buffer if that has room. Set ID first if it is
// empty. recorded stands in for an absent created_at.
func (e *Event) Content(buffer []byte, recorded time.Time) Content {
	c := Content{ContentType: e.ContentType, OrderingKey: e.OrderingKey, Recorded: recorded}
	c.Envelope = e.appendEnvelope(buffer[:0], recorded)
	if n := len(c.Envelope); !e.Wrapped() {
		both := append(c.Envelope, e.raw[fieldPayload]...) //nolint:gocritic // they share the buffer
		c.Envelope, c.Payload = both[:n], both[n:]
	}
	return c
}
