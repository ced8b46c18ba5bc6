package service

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/controlplane/history"
)

// verbatim is an answer that holds payloads. Package json would respace them.
type verbatim struct {
	ContentType string `header:"Content-Type"`
	Body        []byte
}

func verbatimJSON(text []byte) *verbatim { return &verbatim{jsonType, append(text, '\n')} }

// answering gives the spec the form of a verbatim answer.
func answering[T any](api huma.API, op huma.Operation) huma.Operation {
	op.Responses = map[string]*huma.Response{
		"200": {Description: http.StatusText(http.StatusOK), Content: jsonContent[T](api.OpenAPI().Components.Schemas)},
	}
	return op
}

// storedEvent is how an event is shown. The fields of its envelope are spliced in, not encoded.
type storedEvent struct {
	_ struct{} `additionalProperties:"true"`

	ID        string          `json:"id,omitempty" required:"true"`
	Type      string          `json:"type,omitempty" required:"true"`
	CreatedAt time.Time       `json:"created_at,omitzero" required:"true"`
	Data      json.RawMessage `json:"data,omitempty" doc:"Byte for byte, with the other fields of the envelope beside it."`
	Payload   json.RawMessage `json:"payload,omitempty" doc:"In place of data: the whole body, if it is JSON."`
	Base64    []byte          `json:"payload_base64,omitempty" doc:"In place of payload, if it is not."`

	Tenant         string    `json:"tenant"`
	RecordedAt     time.Time `json:"recorded_at" doc:"What replays go by: its record's timestamp or, if that was absent, ahead or long past, when it was read."`
	Endpoint       string    `json:"endpoint,omitempty" doc:"The only endpoint that it was for."`
	ContentType    string    `json:"content_type"`
	PayloadExpired bool      `json:"payload_expired"`
}

// appendEvent takes a nil body for one that has expired.
func appendEvent(dst []byte, e *history.Event, body []byte) []byte {
	shown := storedEvent{
		Tenant: e.Tenant, RecordedAt: e.Filed().Time(), Endpoint: e.Endpoint, ContentType: cmp.Or(e.ContentType, jsonType), PayloadExpired: body == nil,
	}
	if !e.Wrapped || body == nil {
		shown.ID, shown.Type, shown.CreatedAt = e.ID, e.Type, timeOf(max(firstMicro, min(e.Created, lastMicro)))
	}
	switch {
	case e.Wrapped && body != nil:
		dst = append(append(dst, body[:len(body)-1]...), ',')
	case utf8.Valid(body) && json.Valid(body):
		dst = append(append(append(dst, `{"payload":`...), body...), ',')
	default:
		dst, shown.Base64 = append(dst, '{'), body
	}
	rest, _ := json.Marshal(shown) // fails only on a time outside the years 0 to 9999
	return append(dst, rest[1:]...)
}

// The years 0 to 9999, which a created_at with an offset can be outside of in UTC.
const firstMicro, lastMicro = -62_167_219_200_000_000, 253_402_300_800_000_000 - 1

func (s *Server) getEvent(ctx context.Context, in *objectRequest) (*verbatim, error) {
	t, e, err := s.findEvent(ctx, in.Tenant, in.ID)
	if err != nil {
		return nil, err
	}
	contents, err := s.loadContents(ctx, t, []history.Event{e}, 1)
	if err != nil {
		return nil, err
	}
	return verbatimJSON(appendEvent(nil, &e, contents[0].Body())), s.cfg.Store.Audit.Record(ctx, in.Tenant, e.ID, "")
}
