package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
)

// bodyRules says how a route reads the events that it publishes.
type bodyRules struct {
	limitBytes int
	// binaryMode takes Ce- headers for a CloudEvent's attributes. On a batch, they can only have been passed on.
	binaryMode bool
}

// publishing returns a handler that huma only describes, since huma would decode each body twice.
// Doc is the shape of the body in the OpenAPI document.
func publishing[Doc, Out any](
	method func(context.Context, auth.Caller, service.Publication) (Out, error), rules bodyRules,
) handler {
	return handler{install: func(s *Server, spec huma.Operation) {
		text, doc := &huma.Schema{Type: huma.TypeString}, s.huma.OpenAPI()
		spec.Parameters = []*huma.Param{
			{Name: service.TenantField, In: "header", Schema: text, Description: "The tenant of events that name none."},
			{Name: service.IdempotencyField, In: "header", Schema: text,
				Description: "Gives an event without an id the same id each time that its type and data are the same."},
			{Name: service.TraceField, In: "header", Schema: text,
				Description: "The W3C trace context that the events' spans continue, if tracing is on."},
		}
		spec.RequestBody = &huma.RequestBody{Required: true, Content: jsonContent[Doc](doc)}
		spec.Responses = map[string]*huma.Response{"202": {Description: "Stored durably", Content: jsonContent[Out](doc)}}
		doc.AddOperation(&spec)

		s.mux.HandleFunc(spec.Method+" "+spec.Path, func(w http.ResponseWriter, r *http.Request) {
			if out, err := publish(s, r, method, rules); err != nil {
				s.writeError(w, err)
			} else {
				writeJSON(w, http.StatusAccepted, out)
			}
		})
	}}
}

func publish[Out any](
	s *Server, r *http.Request, method func(context.Context, auth.Caller, service.Publication) (Out, error), rules bodyRules,
) (out Out, err error) {
	if r.URL.RawQuery != "" {
		return out, newProblem(http.StatusBadRequest, service.CodeInvalid, "this route takes no query parameters")
	}
	x := exchangeOf(r.Context())
	b := s.shared.NewBody(r.Context(), x.caller)
	defer b.Release()
	if err := b.Read(x, r, rules.limitBytes); err != nil {
		return out, explainRead(err)
	}
	p := service.Publication{JSON: b.Bytes, IdempotencyKey: x.idempotency.Key, Traceparent: r.Header.Get(traceHeader)}
	if attributes := cloudEventAttributes(r); attributes != nil && rules.binaryMode {
		if p.JSON, err = structured(r, &b, attributes); err != nil {
			return out, err
		}
	}
	out, err = method(r.Context(), x.caller, p)
	if err != nil && !service.RefusedBeforeWriting(err) {
		b.Bytes = nil // the broker's client may still read them, so they must not go back to the pool
	}
	return out, err
}

func explainRead(err error) error {
	if failed, ok := errors.AsType[*frontend.ReadError](err); ok {
		return bodyFault(failed.Cause)
	}
	if errors.Is(err, frontend.ErrBodyTimedOut) {
		return bodyTimedOut()
	}
	return err
}

// traceHeader is spelt as net/http stores it, so that looking it up allocates nothing.
var traceHeader = http.CanonicalHeaderKey(service.TraceField)

// envelope describes, for the OpenAPI document alone, what package event reads.
type envelope struct {
	_ struct{} `additionalProperties:"true"`

	Tenant   string `json:"tenant,omitempty" maxLength:"128"`
	Endpoint string `json:"endpoint,omitempty" doc:"Send to this endpoint only."`
	EventFields
}

// EventFields describes the fields that a broadcast has too. huma sees only exported types.
type EventFields struct {
	ID                 string          `json:"id,omitempty" maxLength:"128" doc:"Sent as webhook-id. Printable ASCII, with no dot or space."`
	Type               string          `json:"type" maxLength:"128" example:"order.paid"`
	CreatedAt          string          `json:"created_at,omitempty" format:"date-time"`
	Data               json.RawMessage `json:"data,omitempty" doc:"Any JSON; its bytes are kept. Required unless payload or payload_text is given."`
	Payload            json.RawMessage `json:"payload,omitempty" doc:"In place of data: the whole body to send."`
	PayloadText        string          `json:"payload_text,omitempty" doc:"In place of data: the whole body as a string, so that it need not be JSON."`
	ContentType        string          `json:"content_type,omitempty" doc:"Of payload_text; text/plain by default."`
	OrderingKey        string          `json:"ordering_key,omitempty" maxLength:"256"`
	Tags               []string        `json:"tags,omitempty" maxItems:"5" doc:"To search the history by. They are not sent."`
	Channels           []string        `json:"channels,omitempty" maxItems:"10" doc:"An endpoint that has channels gets the event only if it shares one. They are not sent."`
	APIVersion         json.RawMessage `json:"api_version,omitempty"`
	ResourceID         json.RawMessage `json:"resource_id,omitempty"`
	Version            json.RawMessage `json:"version,omitempty"`
	PreviousAttributes json.RawMessage `json:"previous_attributes,omitempty"`
	Metadata           json.RawMessage `json:"metadata,omitempty"`
}

type batch struct {
	Events []envelope `json:"events" minItems:"1" maxItems:"1000" nullable:"false"`
}
