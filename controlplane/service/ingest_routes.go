package service

import (
	"encoding/json"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/internal/trace"
)

// handleEvents registers a route that huma only describes, since it would decode
// each body twice. In is the form of the body.
func handleEvents[In, Out any](s *Server, api huma.API, op huma.Operation, handler func(http.ResponseWriter, *http.Request) (Out, error)) {
	schemas := api.OpenAPI().Components.Schemas
	text := &huma.Schema{Type: huma.TypeString}
	op.Parameters = []*huma.Param{
		{Name: tenantHeader, In: "header", Schema: text, Description: "The tenant of events that name none."},
		{Name: idempotencyHeader, In: "header", Schema: text, Description: "Gives an event without an id the same id each time that its type and data are the same."},
		{Name: trace.Header, In: "header", Schema: text, Description: "The W3C trace context that the events' spans continue, if tracing is on."},
	}
	op.RequestBody = &huma.RequestBody{Required: true, Content: jsonContent[In](schemas)}
	op.Responses = map[string]*huma.Response{"202": {Description: "Stored durably", Content: jsonContent[Out](schemas)}}
	api.OpenAPI().AddOperation(&op)
	s.guard(&op, false)

	s.mux.HandleFunc(op.Method+" "+op.Path, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "" {
			s.writeProblem(w, refuse(http.StatusBadRequest, codeInvalid, "this route takes no query parameters"))
			return
		}
		out, err := handler(w, r)
		if err != nil {
			s.writeProblem(w, err)
			return
		}
		writeJSON(w, http.StatusAccepted, out)
	})
}

// envelope describes, for the spec alone, what package event reads.
type envelope struct {
	_ struct{} `additionalProperties:"true"`

	Tenant             string          `json:"tenant,omitempty" maxLength:"128"`
	ID                 string          `json:"id,omitempty" maxLength:"128" doc:"Sent as webhook-id. Printable ASCII, with no dot or space."`
	Type               string          `json:"type" maxLength:"128" example:"order.paid"`
	CreatedAt          string          `json:"created_at,omitempty" format:"date-time"`
	Data               json.RawMessage `json:"data,omitempty" doc:"Any JSON; its bytes are kept. Required unless payload is given."`
	Payload            json.RawMessage `json:"payload,omitempty" doc:"In place of data: the whole body to send."`
	OrderingKey        string          `json:"ordering_key,omitempty" maxLength:"256"`
	Endpoint           string          `json:"endpoint,omitempty" doc:"Send to this endpoint only."`
	APIVersion         json.RawMessage `json:"api_version,omitempty"`
	ResourceID         json.RawMessage `json:"resource_id,omitempty"`
	Version            json.RawMessage `json:"version,omitempty"`
	PreviousAttributes json.RawMessage `json:"previous_attributes,omitempty"`
	Metadata           json.RawMessage `json:"metadata,omitempty"`
}

type batch struct {
	Events []envelope `json:"events" minItems:"1" maxItems:"1000" nullable:"false"`
}
