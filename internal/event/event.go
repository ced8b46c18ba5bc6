// Package event reads what platforms write, an envelope, a CloudEvent or a raw record, and renders
// the body that receivers get. JSON payload bytes are sliced and copied, never decoded, so
// large numbers, key order and escapes reach the receiver as they were written.
package event

import (
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// HeaderID is the record header that holds the id of an event that has none of
// its own. With it the API can name an event and leave its bytes alone.
const HeaderID = "hooklane-id"

// Event is a parsed envelope or raw record. It aliases the bytes that it was parsed from.
type Event struct {
	Tenant      string // empty if absent
	ID          string // empty if absent
	Type        string
	OrderingKey string
	Endpoint    string // if set, the only endpoint to send to
	ContentType string // empty means application/json
	Channels    []string

	ignored   []string // the first few top-level fields that mean nothing
	createdAt string   // JSON; empty if absent
	raw       [fieldCount]string
}

// AppendBody appends the webhook's body. Set ID first if it is empty.
// recorded stands in for an absent created_at.
func (e *Event) AppendBody(dst []byte, recorded time.Time) []byte {
	if payload := e.raw[fieldPayload]; payload != "" {
		return append(dst, payload...)
	}
	return e.appendEnvelope(dst, recorded)
}

func (e *Event) appendEnvelope(dst []byte, recorded time.Time) []byte {
	dst = appendName(append(dst, `{"id":`...), e.ID)
	dst = appendName(append(dst, `,"type":`...), e.Type)
	dst = append(dst, `,"created_at":`...)
	if e.createdAt != "" {
		dst = append(dst, e.createdAt...)
	} else {
		dst = appendTime(dst, recorded)
	}
	for f := fieldData; f < fieldCount; f++ {
		if e.raw[f] != "" && (f != fieldData || e.Wrapped()) {
			dst = appendName(append(dst, ','), fieldNames[f])
			dst = append(append(dst, ':'), e.raw[f]...)
		}
	}
	return append(dst, '}')
}

// Facts is what an event says has happened. Two events are the same only if theirs are equal, byte
// for byte. It leaves out what a producer may fill in anew when it tries again, such as created_at
// and metadata.
type Facts struct{ Type, Data, Payload, ResourceID, Version string }

// Facts returns the event's facts, which alias its bytes.
func (e *Event) Facts() Facts {
	f := Facts{Type: e.Type, Payload: e.raw[fieldPayload], ResourceID: e.raw[fieldResourceID], Version: e.raw[fieldVersion]}
	if e.Wrapped() {
		f.Data = e.raw[fieldData]
	}
	return f
}

// Bytes returns about how large the event's body is.
func (e *Event) Bytes() (n int) {
	for _, raw := range e.raw[fieldPayload:] {
		n += len(raw)
	}
	return n
}

// Bare reports whether the event has a payload, and an envelope with only an id, a type and a time.
func (e *Event) Bare() bool {
	return !e.Wrapped() && !slices.ContainsFunc(e.raw[fieldData+1:], func(raw string) bool { return raw != "" })
}

// Wrapped reports whether the body is an envelope that AppendBody makes.
func (e *Event) Wrapped() bool { return e.raw[fieldPayload] == "" }

// Created returns the event's created_at, or recorded if it has none.
func (e *Event) Created(recorded time.Time) time.Time {
	if t, err := time.Parse(`"`+time.RFC3339+`"`, e.createdAt); err == nil {
		return t
	}
	return recorded
}

// appendName quotes printable ASCII. Library encoders would also escape <, > and &.
func appendName(dst []byte, name string) []byte {
	dst = append(dst, '"')
	for _, c := range []byte(name) {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}

func appendTime(dst []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

// The codes of an Error.
const (
	CodeInvalid  = "event_invalid"
	CodeTooLarge = "event_too_large"
)

// Error says why an event cannot be used. It never quotes the payload.
type Error struct {
	Code    string
	Field   string // empty if the whole event is at fault
	Message string // a full statement, which names the field
}

func (e *Error) Error() string { return e.Message }

func invalid(format string, args ...any) error {
	return &Error{Code: CodeInvalid, Message: fmt.Sprintf(format, args...)}
}

// tooLarge refuses an event or a batch, as what says.
func tooLarge(what string, bytes, limit int) error {
	return &Error{Code: CodeTooLarge, Message: fmt.Sprintf("the %s has %d bytes; the limit is %d", what, bytes, limit)}
}

func invalidField(f field, problem string) error {
	return &Error{Code: CodeInvalid, Field: fieldNames[f], Message: fieldNames[f] + " " + problem}
}

func kindOf(v gjson.Result) string {
	switch {
	case v.IsArray():
		return "an array"
	case v.IsObject():
		return "an object"
	case v.IsBool():
		return "a boolean"
	case v.Type == gjson.String:
		return "a string"
	case v.Type == gjson.Number:
		return "a number"
	}
	return "null"
}
