package model

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strings"
)

const deliveryVersion = 1

// Origin says what made a delivery.
type Origin uint8

// The origins of a delivery. The values are stored.
const (
	OriginEvent  Origin = 1
	OriginPing   Origin = 2
	OriginResend Origin = 3
	OriginReplay Origin = 4 // its first attempt gives way to all others

	OriginHandoff Origin = 5 // no delivery, but a request from an endpoint's new partition to its old one
)

// Delivery is one event on its way to one endpoint: a record on the deliveries
// topic, and the unchanging part of an entry in the retry log.
//
//	+---------+--------+-----------------+--------+--------+
//	| version | origin | len(fields), BE | fields |  body  |
//	|    1    |   1    |        4        |        |  rest  |
//	+---------+--------+-----------------+--------+--------+
//
// The fields follow in the order of the struct: numbers as varints, text behind
// its length. New ones go at the end, where older readers ignore them.
type Delivery struct {
	Origin Origin

	Revision  int64  // of the endpoint, when the event was routed
	EventTime Millis // the timestamp of the event's record
	Made      Millis
	Deadline  Millis // no attempt starts after it

	Endpoint    string
	Tenant      string
	EventID     string // sent as webhook-id; for a ping, also the key of its reply
	EventType   string
	ContentType string // empty means application/json
	Target      string // a ping's own sealed Target
	Sequence    string // empty if unordered; else as SequenceOf returns it

	// Most deliveries have none of these, and store none.
	Prior   int    // attempts of earlier runs, which a resend or a replay counts on from
	Trace   string // the ids of the event's trace and intake span, if it is sampled
	Notice  string // that its type or version is deprecated
	Fault   Fault  // set if it could not be put in its endpoint's form: it then has no body, and fails unsent
	Message string // of Fault
	Key     string // what a queue should keep in order, as Policy.KeyOf returns it
	Recipe  string // how Body was made from the event, as package contract writes it; empty if it is the event as it came
	// Envelope is the rest of the event if Body is the platform's own. It is sent only if the endpoint turns thin.
	Envelope string
	Moves    int // of its endpoint's Placement, when it was written

	Body []byte
}

const deliveryPrefixBytes = 6

// Append appends the stored form of d.
func (d *Delivery) Append(dst []byte) []byte {
	dst = append(dst, deliveryVersion, byte(d.Origin), 0, 0, 0, 0)
	start := len(dst)
	for _, n := range [...]int64{d.Revision, int64(d.EventTime), int64(d.Made), int64(d.Deadline)} {
		dst = binary.AppendVarint(dst, n)
	}
	for _, s := range [...]string{d.Endpoint, d.Tenant, d.EventID, d.EventType, d.ContentType, d.Target, d.Sequence} {
		dst = appendString(dst, s)
	}
	rare := []string{d.Trace, d.Notice, string(d.Fault), d.Message, d.Key, d.Recipe, d.Envelope}
	for len(rare) > 0 && rare[len(rare)-1] == "" && d.Moves == 0 {
		rare = rare[:len(rare)-1]
	}
	if d.Prior != 0 || len(rare) > 0 {
		dst = binary.AppendVarint(dst, int64(d.Prior))
	}
	for _, s := range rare {
		dst = appendString(dst, s)
	}
	if d.Moves != 0 {
		dst = binary.AppendVarint(dst, int64(d.Moves))
	}
	binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return append(dst, d.Body...)
}

var errDamagedDelivery = errors.New("delivery record is damaged")

// Decode reads what Append wrote. Body aliases value; nothing else does.
func (d *Delivery) Decode(value []byte) error {
	// No version will be a printable character, so text that strays here is damage.
	if len(value) < deliveryPrefixBytes || value[0] == 0 || value[0] >= ' ' {
		return errDamagedDelivery
	}
	if value[0] != deliveryVersion {
		return versionError("delivery record", int(value[0]))
	}
	size, rest := binary.BigEndian.Uint32(value[2:]), value[deliveryPrefixBytes:]
	if uint64(size) > uint64(len(rest)) {
		return errDamagedDelivery
	}
	f := newFields(rest[:size])
	*d = Delivery{
		Origin:   Origin(value[1]),
		Revision: f.int(), EventTime: f.millis(), Made: f.millis(), Deadline: f.millis(),
		Endpoint: f.string(), Tenant: f.string(), EventID: f.string(), EventType: f.string(),
		ContentType: f.string(), Target: f.string(), Sequence: f.string(),
		Body: rest[size:],
	}
	if f.more() {
		d.Prior, d.Trace, d.Notice, d.Fault, d.Message = int(f.int()), f.ifAny(), f.ifAny(), Fault(f.ifAny()), f.ifAny()
		d.Key, d.Recipe, d.Envelope = f.ifAny(), f.ifAny(), f.ifAny()
	}
	if f.more() {
		d.Moves = int(f.int())
	}
	if f.damaged || d.Moves < 0 || d.Moves > MaxMoves {
		return errDamagedDelivery
	}
	return nil
}

// SequenceBytes is the length of a Delivery's Sequence.
const SequenceBytes = 16

// SequenceOf names the sequence of an ordering key, which may be empty. It is a
// hash, so that keys cost the same however long, and reveal nothing.
func SequenceOf(orderingKey string) string {
	sum := sha256.Sum256([]byte(orderingKey))
	return string(sum[:SequenceBytes])
}

// DeliveryID returns the id of the delivery of one event to one endpoint.
func DeliveryID(tenant, eventID, endpoint string) string {
	return DeriveID(DeliveryPrefix, tenant, eventID, endpoint)
}

// TestHeader marks the requests for which IsTest is true.
const TestHeader = "webhook-test"

// IsTest reports whether d is a ping or an example, and no event of the platform's.
func (d *Delivery) IsTest() bool {
	return d.Origin == OriginPing || strings.HasPrefix(d.EventID, ExampleMessagePrefix)
}
