package traffic

import (
	"bytes"
	"strconv"
)

// EventType is the type of every event.
const EventType = "order.paid"

// IDPrefix is how every event's id starts.
const IDPrefix = "evt_"

// Address says where an event goes.
type Address struct {
	Endpoint    int
	More        int // endpoints after it that its tenant has too
	OrderingKey int // zero means none
}

// Tenants is how the names of a run's tenants start. Each ends in the number of its first endpoint.
type Tenants string

// Of names the tenant whose first endpoint this is.
func (t Tenants) Of(endpoint int) string { return string(t.append(nil, endpoint)) }

func (t Tenants) append(dst []byte, endpoint int) []byte {
	return strconv.AppendInt(append(dst, t...), int64(endpoint), 10)
}

// AppendID appends the id of an event.
func AppendID(dst []byte, event int) []byte {
	return strconv.AppendInt(append(dst, IDPrefix...), int64(event), 10)
}

// ParseID returns the number in an id, or -1 if AppendID did not write it.
func ParseID(id []byte) int {
	digits, ok := bytes.CutPrefix(id, []byte(IDPrefix))
	event, err := strconv.ParseUint(string(digits), 10, 31)
	if !ok || err != nil {
		return -1
	}
	return int(event)
}

// appendEvent appends an event as a platform writes it.
func (c *Corpus) appendEvent(dst []byte, event int, tenant []byte, to Address) []byte {
	dst = append(append(dst, `{"tenant":"`...), tenant...)
	if to.OrderingKey != 0 {
		dst = strconv.AppendInt(append(dst, `","ordering_key":"order_`...), int64(to.OrderingKey), 10)
	}
	dst = append(AppendID(append(dst, `","id":"`...), event), `","type":"`+EventType+`","data":`...)
	return append(append(dst, c.DataOf(event)...), '}')
}

func appendBodyStart(dst []byte, event int) []byte {
	return append(AppendID(append(dst, `{"id":"`...), event), `","type":"`+EventType+`","created_at":"`...)
}

const beforeData = `","data":`

// AppendBody appends the webhook that the service makes of an event.
func (c *Corpus) AppendBody(dst []byte, event int, createdAt string) []byte {
	dst = append(append(appendBodyStart(dst, event), createdAt...), beforeData...)
	return append(append(dst, c.DataOf(event)...), '}')
}

// IsBody reports whether body is the webhook of an event, byte for byte apart
// from the value of created_at, which the service chooses.
func (c *Corpus) IsBody(body []byte, event int) bool {
	var start [96]byte
	rest, ok := bytes.CutPrefix(body, appendBodyStart(start[:0], event))
	if !ok || event < 0 {
		return false
	}
	_, rest, _ = bytes.Cut(rest, []byte(beforeData))
	rest, ok = bytes.CutPrefix(rest, c.DataOf(event))
	return ok && string(rest) == "}"
}
