package api

// This file encodes the answers that hold payloads. Package json would change
// the space inside a payload, so its bytes are spliced into the answer instead.

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
)

// encodedReply is an answer that huma sends as it is.
type encodedReply struct {
	ContentType string `header:"Content-Type"`
	Body        []byte
}

func withPayloads[In, Out any](
	do func(context.Context, auth.Caller, *In) (Out, error), appendJSON func([]byte, Out) []byte,
) handler {
	h := handle(func(ctx context.Context, by auth.Caller, in *In) (*encodedReply, error) {
		out, err := do(ctx, by, in)
		return &encodedReply{jsonType, append(appendJSON(nil, out), '\n')}, err
	})
	return handler{install: func(s *Server, spec huma.Operation) {
		spec.Responses = okResponse(jsonContent[Out](s.huma.OpenAPI()))
		h.install(s, spec)
	}}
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
		e.ID, e.Type, e.CreatedAt = "", "", time.Time{} // the envelope has them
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

func appendDryRun(dst []byte, d service.DryRun) []byte {
	body := d.Body
	d.Body = nil
	return appendObject(dst, "body", body, d)
}

func appendAttemptBody(dst []byte, a service.AttemptBody) []byte {
	body := a.Body
	a.Body = nil
	return appendObject(dst, "body", body, a)
}
