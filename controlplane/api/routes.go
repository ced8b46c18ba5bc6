package api

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
)

// route registers every route, and renders the spec that describes them.
func (s *Server) route() error {
	const (
		endpoints = "/v1/webhook_endpoints"
		one       = endpoints + "/{id}"
		tenant    = "/v1/tenants/{id}"
	)
	op := func(method, path, id, summary string) huma.Operation {
		return huma.Operation{Method: method, Path: path, OperationID: id, Summary: summary}
	}
	api := s.newFramework()

	create := op(http.MethodPost, endpoints, "createEndpoint", "Create an endpoint, and ping it")
	create.DefaultStatus = http.StatusCreated
	handle(s, api, create, s.createEndpoint)
	handle(s, api, op(http.MethodGet, endpoints, "listEndpoints", "List endpoints, newest first"), s.listEndpoints)
	handle(s, api, op(http.MethodGet, one, "getEndpoint", "Get an endpoint"), s.getEndpoint)
	handle(s, api, op(http.MethodPatch, one, "updateEndpoint", "Change an endpoint; null resets a field"), s.updateEndpoint)
	handle(s, api, op(http.MethodDelete, one, "deleteEndpoint", "Delete an endpoint"), s.deleteEndpoint)
	handle(s, api, op(http.MethodPost, one+"/test", "testEndpoint", "Send a test webhook"), s.testEndpoint)
	handle(s, api, op(http.MethodPost, one+"/enable", "enableEndpoint", "Ping an endpoint, and enable it"), s.enableEndpoint)
	handle(s, api, op(http.MethodPost, one+"/disable", "disableEndpoint", "Stop collecting, and fail what waits"), s.transition(disable))
	handle(s, api, op(http.MethodPost, one+"/pause", "pauseEndpoint", "Stop sending, but keep collecting"), s.transition(pause))
	handle(s, api, op(http.MethodPost, one+"/resume", "resumeEndpoint", "Send again after a pause"), s.transition(resume))

	handle(s, api, op(http.MethodGet, tenant, "getTenant", "Get a tenant's settings"), s.getTenant)
	handle(s, api, op(http.MethodPatch, tenant, "updateTenant", "Change a tenant's settings; null resets a field"), s.updateTenant)
	handle(s, api, op(http.MethodPut, tenant, "putTenant", "The same as PATCH"), s.updateTenant)

	handleEvents[envelope](s, api, op(http.MethodPost, "/v1/events", "publishEvent", "Publish an event"), s.ingest.single)
	handleEvents[batch](s, api, op(http.MethodPost, "/v1/events/batch", "publishEvents", "Publish all of a batch, or none"), s.ingest.batch)

	spec, err := json.Marshal(api.OpenAPI())
	if err != nil {
		return fmt.Errorf("render %s: %w", specPath, err)
	}
	s.mux.HandleFunc("GET "+specPath, func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, json.RawMessage(spec))
	})
	s.mux.HandleFunc("/", s.serveUnrouted)
	return nil
}

// handleEvents registers a route that huma only describes, since it would decode
// each body twice. In is the form of the body.
func handleEvents[In, Out any](s *Server, api huma.API, op huma.Operation, handler func(http.ResponseWriter, *http.Request) (Out, error)) {
	schemas := api.OpenAPI().Components.Schemas
	text := &huma.Schema{Type: huma.TypeString}
	op.Parameters = []*huma.Param{
		{Name: tenantHeader, In: "header", Schema: text, Description: "The tenant of events that name none."},
		{Name: idempotencyHeader, In: "header", Schema: text, Description: "Gives events without an id the same id each time."},
	}
	op.RequestBody = &huma.RequestBody{Required: true, Content: jsonContent[In](schemas)}
	op.Responses = map[string]*huma.Response{"202": {Description: "Stored durably", Content: jsonContent[Out](schemas)}}
	api.OpenAPI().AddOperation(&op)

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
