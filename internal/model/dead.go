package model

import (
	"bytes"
	"errors"
	"time"
)

const deadVersion = 1

// ReasonIDReused is why a record is dead whose event has the id of another, recent one.
const ReasonIDReused Reason = "id_reused"

// ReasonDamaged is why a record of the deliveries topic is dead that cannot be read.
const ReasonDamaged Reason = "delivery_damaged"

// Dead is a record on the dead topic: one line of JSON that says what it is and
// why it is there, a line feed, and then the original bytes, unchanged.
type Dead struct {
	Time    Millis
	Reason  Reason
	Message string

	// Of a record that could not be used: where it was read.
	Topic     string
	Partition int32
	Offset    int64

	Recorded Millis // the timestamp of the record, or of a delivery's event; zero if it is not known

	// Of a dead letter. A record has the Tenant and the EventID that could be read.
	Tenant    string
	Endpoint  string
	EventID   string
	EventType string

	Value []byte // the record's value, or the webhook's body
	Cut   int    // bytes missing from the end of Value, which was too large to copy
}

// Append appends the stored form of d.
func (d *Dead) Append(dst []byte) []byte {
	j := beginObject(dst, deadVersion)
	if d.Topic != "" {
		j = j.word("kind", "record").
			text("topic", d.Topic).always("partition", int64(d.Partition)).always("offset", d.Offset).
			number("timestamp_ms", int64(d.Recorded)).text("tenant", d.Tenant).text("event_id", d.EventID)
	} else {
		j = j.word("kind", "delivery").word("delivery_id", DeliveryID(d.Tenant, d.EventID, d.Endpoint)).
			text("tenant", d.Tenant).text("endpoint_id", d.Endpoint).
			text("event_id", d.EventID).text("event_type", d.EventType).number("timestamp_ms", int64(d.Recorded))
	}
	j = j.millis("time", d.Time).text("reason", string(d.Reason)).text("message", d.Message).
		number("cut_bytes", int64(d.Cut))
	return append(append(j.end(), '\n'), d.Value...)
}

// Trim cuts Value down to maxBytes.
func (d *Dead) Trim(maxBytes int) {
	d.Cut = max(0, len(d.Value)-maxBytes)
	d.Value = d.Value[:len(d.Value)-d.Cut]
}

// deadHeading is the line of JSON that starts a Dead, for reading.
type deadHeading struct {
	jsonVersion
	Time      time.Time `json:"time"`
	Reason    Reason    `json:"reason"`
	Message   string    `json:"message"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Recorded  Millis    `json:"timestamp_ms"`
	Tenant    string    `json:"tenant"`
	Endpoint  string    `json:"endpoint_id"`
	EventID   string    `json:"event_id"`
	EventType string    `json:"event_type"`
	Cut       int       `json:"cut_bytes"`
}

// DecodeDead reads what Append wrote. Value aliases value; nothing else does.
func DecodeDead(value []byte) (Dead, error) {
	line, rest, whole := bytes.Cut(value, []byte{'\n'})
	if !whole {
		return Dead{}, errors.New("dead record is damaged: it does not start with a line of JSON")
	}
	var h deadHeading
	if err := decodeJSON("dead record", deadVersion, line, &h); err != nil {
		return Dead{}, err
	}
	return Dead{
		Time: optionalMillis(h.Time), Reason: h.Reason, Message: h.Message,
		Topic: h.Topic, Partition: h.Partition, Offset: h.Offset, Recorded: h.Recorded,
		Tenant: h.Tenant, Endpoint: h.Endpoint, EventID: h.EventID, EventType: h.EventType,
		Value: rest, Cut: h.Cut,
	}, nil
}

func optionalMillis(t time.Time) Millis {
	if t.IsZero() {
		return 0
	}
	return MillisOf(t)
}
