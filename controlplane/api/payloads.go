package api

// This file encodes the answers that hold payloads. Package json would change
// the space inside a payload, so its bytes are spliced into the answer instead.

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/controlplane/service"
)

// marshal writes an answer's body.
func marshal(w io.Writer, body any) error {
	var text []byte
	switch body := body.(type) {
	case service.StoredEvent:
		text = appendEvent(nil, body)
	case service.Page[service.StoredEvent]:
		text = appendEventPage(nil, body)
	case service.DryRun:
		payload := body.Body
		body.Body = nil
		text = appendObject(nil, "body", payload, body)
	case service.AttemptBody:
		payload := body.Body
		body.Body = nil
		text = appendObject(nil, "body", payload, body)
	default:
		return huma.DefaultJSONFormat.Marshal(w, body)
	}
	_, _ = w.Write(append(text, '\n')) // fails only if the caller has gone or was cut off, which huma would panic at
	return nil
}

// appendObject appends an object that begins with a field that holds a payload, unless that is nil,
// and goes on with the fields of rest.
func appendObject[T any](dst []byte, name string, payload json.RawMessage, rest T) []byte {
	dst = append(dst, '{')
	if payload != nil {
		dst = fmt.Appendf(dst, `"%s":%s,`, name, payload)
	}
	return appendFields(dst, rest)
}

// appendFields appends a struct without its opening brace.
func appendFields[T any](dst []byte, object T) []byte {
	text, _ := json.Marshal(object) // fails only on a time outside the years 0 to 9999, which the service rules out
	return append(dst, text[1:]...)
}

func appendEvent(dst []byte, e service.StoredEvent) []byte {
	if e.Wrapped && e.Body != nil {
		e.ID, e.Type, e.CreatedAt, e.ResourceID = "", "", time.Time{}, nil // the envelope has them
		dst = append(dst, e.Body[:len(e.Body)-1]...)
		return appendFields(append(dst, ','), e)
	}
	var payload json.RawMessage
	payload, e.Base64 = service.SplitBody(e.Body)
	return appendObject(dst, "payload", payload, e)
}

func appendEventPage(dst []byte, page service.Page[service.StoredEvent]) []byte {
	dst = append(dst, `{"data":[`...)
	for i, e := range page.Data {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendEvent(dst, e)
	}
	cursor, _ := json.Marshal(page.NextCursor) // a string cannot fail
	return fmt.Appendf(dst, `],"next_cursor":%s}`, cursor)
}
