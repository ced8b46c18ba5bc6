package service

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

const (
	endpointsPath = "/v1/webhook_endpoints"
	endpointPath  = endpointsPath + "/{id}"
	eventPath     = "/v1/events/{id}"
	deadPath      = "/v1/dead_letters"
	tenantPath    = "/v1/tenants/{id}"
)

// route registers every route, and renders the spec that describes them.
func (s *Server) route() error {
	api := s.newFramework()
	s.routeEndpoints(api)
	s.routeEvents(api)
	s.routeEventTypes(api)
	s.routeHistory(api)
	s.routeTenants(api)
	s.routeOperator(api)
	s.routeEgress(api)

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

// op describes a route. Its scope is both what the spec shows and what the gate enforces.
func op(route, scope, id, summary string) huma.Operation {
	method, path, _ := strings.Cut(route, " ")
	return huma.Operation{Method: method, Path: path, OperationID: id, Summary: summary, Security: []map[string][]string{{"key": {scope}}}}
}

func giving(status int, op huma.Operation) huma.Operation {
	op.DefaultStatus = status
	return op
}

func (s *Server) routeEndpoints(api huma.API) {
	action := func(name, id, summary string) huma.Operation {
		return op("POST "+endpointPath+"/"+name, scopeWrite, id, summary)
	}
	handle(s, api, giving(http.StatusCreated, op("POST "+endpointsPath, scopeWrite, "createEndpoint", "Create an endpoint, and ping it")), s.createEndpoint)
	handle(s, api, op("GET "+endpointsPath, scopeRead, "listEndpoints", "List endpoints, newest first"), s.listEndpoints)
	handle(s, api, op("GET "+endpointPath, scopeRead, "getEndpoint", "Get an endpoint"), s.getEndpoint)
	handle(s, api, op("PATCH "+endpointPath, scopeWrite, "updateEndpoint", "Change an endpoint; null resets a field"), s.updateEndpoint)
	handle(s, api, op("DELETE "+endpointPath, scopeWrite, "deleteEndpoint", "Delete an endpoint, and keep its history"), s.deleteEndpoint)
	handle(s, api, action("test", "testEndpoint", "Send a test webhook"), s.testEndpoint)
	handle(s, api, action("enable", "enableEndpoint", "Ping an endpoint, and enable it"), s.enableEndpoint)
	handle(s, api, action("disable", "disableEndpoint", "Stop collecting, and fail what waits"), s.transition(disable))
	handle(s, api, action("pause", "pauseEndpoint", "Stop sending, but keep collecting"), s.transition(pause))
	handle(s, api, action("resume", "resumeEndpoint", "Send again after a pause"), s.transition(resume))
	handle(s, api, action("rotate_secret", "rotateSecret", "Sign with a new secret beside the old one"), s.rotateSecret)
	handle(s, api, action("expire_previous_secret", "expirePreviousSecret", "End a rotation now"), s.transition(expirePreviousSecrets))
}

func (s *Server) routeEvents(api huma.API) {
	handleEvents[envelope](s, api, op("POST /v1/events", scopePublish, "publishEvent", "Publish an event"), s.ingest.single)
	handleEvents[batch](s, api, op("POST /v1/events/batch", scopePublish, "publishEvents", "Publish all of a batch, or none"), s.ingest.batch)
	handle(s, api, answering[Page[storedEvent]](api, op("GET /v1/events", scopeRead, "listEvents", "List events, or poll them")), withHistory(s, s.listEvents))
	handle(s, api, answering[storedEvent](api, op("GET "+eventPath, scopeRead, "getEvent", "Get an event")), withHistory(s, s.getEvent))
}

func (s *Server) routeHistory(api huma.API) {
	read := func(path, id, summary string) huma.Operation { return op("GET "+path, scopeRead, id, summary) }
	handle(s, api, read(endpointPath+"/attempts", "listEndpointAttempts", "List an endpoint's attempts"), withHistory(s, s.listEndpointAttempts))
	handle(s, api, read(endpointPath+"/deliveries", "listEndpointDeliveries", "List an endpoint's deliveries"), withHistory(s, s.listEndpointDeliveries))
	handle(s, api, read(endpointPath+"/stats", "getEndpointStats", "Get success rates and latencies"), withHistory(s, s.getStats))
	handle(s, api, read(eventPath+"/attempts", "listEventAttempts", "List an event's attempts"), withHistory(s, s.listEventAttempts))
	attemptBodies := read(eventPath+"/attempts/{attempt_id}/body", "getAttemptBody", "Get the bytes that an attempt sent")
	handle(s, api, answering[attemptBody](api, attemptBodies), withHistory(s, s.getAttemptBody))
	handle(s, api, read(eventPath+"/deliveries", "listEventDeliveries", "List an event's deliveries"), withHistory(s, s.listEventDeliveries))
	handle(s, api, read("/v1/deliveries/{id}", "getDelivery", "Get a delivery"), withHistory(s, s.getDelivery))
	handle(s, api, read("/v1/replays/{id}", "getReplay", "Get a replay's progress"), s.getReplay)

	send := func(path, id, summary string) huma.Operation {
		return giving(http.StatusAccepted, op("POST "+path, scopeRetry, id, summary))
	}
	handle(s, api, send(eventPath+"/resend", "resendEvent", "Send an event to an endpoint again"), withHistory(s, s.resendEvent))
	handle(s, api, send("/v1/deliveries/{id}/retry", "retryDelivery", "Send a delivery again now"), withHistory(s, s.retryDelivery))
	handle(s, api, send(endpointPath+"/replay", "replayEndpoint", "Send a window of events again"), withHistory(s, s.replayEndpoint))
	handle(s, api, op("DELETE /v1/replays/{id}", scopeRetry, "cancelReplay", "Cancel a replay"), s.cancelReplay)
}

func (s *Server) routeTenants(api huma.API) {
	handle(s, api, op("GET "+tenantPath, scopeRead, "getTenant", "Get a tenant's settings"), s.getTenant)
	handle(s, api, op("PATCH "+tenantPath, scopeWrite, "updateTenant", "Change a tenant's settings; null resets a field"), s.updateTenant)
	handle(s, api, op("PUT "+tenantPath, scopeWrite, "putTenant", "The same as PATCH"), s.updateTenant)
	handle(s, api, op("DELETE "+tenantPath, scopeAdmin, "deleteTenant", "Delete a tenant, and destroy the key to its payloads"), s.deleteTenant)
	handle(s, api, giving(http.StatusCreated, op("POST "+tenantPath+"/keys", scopeAdmin, "createKey", "Make an API key")), s.createKey)
	handle(s, api, op("GET "+tenantPath+"/keys", scopeAdmin, "listKeys", "List a tenant's API keys"), s.listKeys)
	handle(s, api, op("DELETE "+tenantPath+"/keys/{key_id}", scopeAdmin, "revokeKey", "Revoke an API key"), s.revokeKey)
	handle(s, api, op("GET /v1/audit_log", scopeRead, "listAuditLog", "List changes, and reads of payloads"), s.listAuditLog)
	if s.cfg.PortalLink != nil {
		handle(s, api, giving(http.StatusCreated, op("POST "+tenantPath+"/portal_link", scopeAdmin, "createPortalLink", "Make a link to the portal")), s.createPortalLink)
	}
}

func (s *Server) routeOperator(api huma.API) {
	handle(s, api, giving(http.StatusAccepted, op("POST /v1/replays", scopeAdmin, "replayAll", "Replay a window across tenants")), withHistory(s, s.replayAll))
	handle(s, api, op("GET /v1/sending", scopeAdmin, "getSending", "See whether all sending is paused"), s.getSending)
	handle(s, api, op("POST /v1/sending/pause", scopeAdmin, "pauseSending", "Stop all sending, but keep collecting"), s.setSending(true))
	handle(s, api, op("POST /v1/sending/resume", scopeAdmin, "resumeSending", "Send again"), s.setSending(false))
	handle(s, api, op("POST /v1/master_key/rotate", scopeAdmin, "rotateMasterKey", "Seal everything with the first master key"), s.rotateMasterKey)
	handle(s, api, op("GET /v1/endpoint_export", scopeAdmin, "exportEndpoints", "List endpoints with their secrets"), s.exportEndpoints)

	handle(s, api, op("GET /v1/tenants", scopeAdmin, "listTenants", "List tenants by id, with counts of their endpoints"), s.listTenants)
	handle(s, api, op("GET /v1/cluster", scopeAdmin, "getCluster", "See the nodes, the backlog and the worst endpoints"), s.getCluster)
	handle(s, api, op("GET "+deadPath, scopeAdmin, "listDeadLetters", "List the dead topic, newest first"), s.listDeadLetters)
	handle(s, api, op("GET "+deadPath+"/{id}", scopeAdmin, "getDeadLetter", "Get a dead letter, with its bytes"), s.getDeadLetter)
	handle(s, api, giving(http.StatusAccepted, op("POST "+deadPath+"/{id}/resend", scopeAdmin, resendDeadAction, "Send a dead letter again")), s.resendDeadLetter)

	bulk := op("POST /v1/endpoint_import", scopeAdmin, "importEndpoints", "Create or change endpoints, with no pings")
	bulk.MaxBodyBytes = maxImportBody
	handle(s, api, bulk, s.importEndpoints)
}

func (s *Server) routeEgress(api huma.API) {
	const path = "/v1/egress_ips"
	handle(s, api, op("GET "+path, scopeNone, "listEgressIPs", "List the addresses that webhooks come from"), s.listEgressIPs)
	handle(s, api, op("PUT "+path, scopeAdmin, "putEgressIPs", "Replace the list, and tell the tenants"), s.putEgressIPs)

	text := op("GET "+path+".txt", scopeNone, "listEgressIPsAsText", "The same addresses, one on each line")
	text.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{"text/plain": {}}}}
	handle(s, api, text, s.listEgressIPsAsText)
}
