package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
	"hooklane/internal/event"
)

const (
	endpointsPath = "/v1/webhook_endpoints"
	endpointPath  = endpointsPath + "/{id}"
	eventsPath    = "/v1/events"
	eventPath     = eventsPath + "/{id}"
	typesPath     = "/v1/event_types"
	typePath      = typesPath + "/{name}"
	deadPath      = "/v1/dead_letters"
	tenantPath    = "/v1/tenants/{id}"
	egressPath    = "/v1/egress_ips"

	created  = http.StatusCreated
	accepted = http.StatusAccepted

	maxTypeBodyBytes   = 1 << 20 // with the indentation of its schemas
	maxImportBodyBytes = 16 << 20
)

// routeGroup is a tag in the OpenAPI document. A generated client has a class or a module for each.
type routeGroup struct {
	tag, description string
	routes           []route
}

func (s *Server) allRoutes() []routeGroup {
	svc := s.shared.Service
	return []routeGroup{
		{"Events", "Publish events, and read them back.", eventRoutes(svc)},
		{"Endpoints", "Where a tenant's events are sent.", s.endpointRoutes(svc.Endpoints)},
		{"EventTypes", "The catalog of event types.", eventTypeRoutes(svc.EventTypes)},
		{"History", "Attempts, deliveries, stats and usage.", historyRoutes(svc.History)},
		{"Replays", "Send events again.", replayRoutes(svc.Replays)},
		{"Cancellations", "Keep events from being sent.", cancellationRoutes(svc.Cancellations)},
		{"Broadcasts", "Publish one event for many tenants.", broadcastRoutes(svc)},
		{"DeadLetters", "What has failed for good, or could not be used.", deadLetterRoutes(svc)},
		{"Tenants", "Tenants, their keys and portal links, and the audit log.", tenantRoutes(svc)},
		{"OperatorKeys", "Keys with roles.", operatorKeyRoutes(svc.OperatorKeys)},
		{"Cluster", "The whole installation.", slices.Concat(
			s.operatorRoutes(svc), partitionRoutes(svc.Partitions), egressRoutes(svc.EgressIPs))},
	}
}

func (s *Server) endpointRoutes(e service.Endpoints) []route {
	const post, allTenants = "POST " + endpointPath, "Without it, the endpoints of every tenant are listed."
	return []route{
		{"POST " + endpointsPath, service.OpCreateEndpoint, "Create an endpoint, and ping it",
			withBody(e.Create).status(created).tenant("").header(service.IdempotencyField, "")},
		{"GET " + endpointsPath, service.OpListEndpoints, "List endpoints, newest first",
			withInput(e.List).tenant(allTenants)},
		{"GET " + endpointPath, service.OpGetEndpoint, "Get an endpoint", withID(e.Get).owned()},
		{"PATCH " + endpointPath, service.OpUpdateEndpoint, "Change an endpoint; null resets a field",
			withIDAndBody(e.Patch).owned()},
		{"DELETE " + endpointPath, service.OpDeleteEndpoint, "Delete an endpoint, and keep its history",
			deletion(e.Delete).owned()},
		{post + "/test", service.OpTestEndpoint, "Send a test webhook", withIDAndOptions(e.Test).owned()},
		{post + "/enable", service.OpEnableEndpoint, "Ping an endpoint, and enable it",
			withIDAndOptions(e.Enable).owned()},
		{post + "/disable", service.OpDisableEndpoint, "Stop collecting, and fail what waits", action(e.Disable).owned()},
		{post + "/pause", service.OpPauseEndpoint, "Stop sending, but keep collecting", action(e.Pause).owned()},
		{post + "/resume", service.OpResumeEndpoint, "Send again after a pause", action(e.Resume).owned()},
		{post + "/rotate_secret", service.OpRotateSecret, "Sign with a new secret beside the old one",
			withIDAndOptions(e.RotateSecret).owned()},
		{"GET " + endpointPath + "/secret", service.OpGetScheduledSecret, "Get the secret that rotate_every has made",
			withID(e.ScheduledSecret).owned()},
		{post + "/expire_previous_secret", service.OpExpirePreviousSecret, "End a rotation now",
			action(e.ExpirePreviousSecrets).owned()},
		{"GET /v1/endpoint_export", service.OpExportEndpoints, "List endpoints with their secrets",
			withInput(e.Export).tenant(allTenants)},
		{"POST /v1/endpoint_import", service.OpImportEndpoints, "Create or change endpoints, with no pings",
			withBody(s.importEndpoints).maxBody(maxImportBodyBytes).tenant("The tenant of rows that name none.")},
	}
}

func eventRoutes(svc *service.Service) []route {
	e := svc.Events
	return []route{
		{"POST " + eventsPath, service.OpPublishEvent, "Publish an event",
			publishing[envelope](e.Publish, bodyRules{limitBytes: svc.MaxEventBytes(), binaryMode: true})},
		{"POST " + eventsPath + "/batch", service.OpPublishEvents, "Publish all of a batch, or none",
			publishing[batch](e.PublishBatch, bodyRules{limitBytes: event.MaxBatchBytes})},
		{"GET " + eventsPath, service.OpListEvents, "List events, or poll them", withInput(e.List).tenant("")},
		{"GET " + eventPath, service.OpGetEvent, "Get an event", withID(e.Get).owned()},
		{"DELETE " + eventPath + "/payload", service.OpErasePayload, "Erase an event's payload",
			deletion(e.ErasePayload).tenant("")},
		{"GET /v1/event_search", service.OpSearchEvents, "Find an event's id among all tenants", withInput(e.Search).owned()},
		{"POST /v1/dry_run", service.OpDryRun, "Show an event in any version and form, and send nothing",
			withBody(e.DryRun).maxBody(svc.MaxEventBytes() + service.MaxRequestBytes).tenant("")},
	}
}

func eventTypeRoutes(t service.EventTypes) []route {
	type (
		namePath struct {
			Name string `path:"name"`
		}
		nameAndChange struct {
			Name string `path:"name"`
			Body service.TypeChange
		}
		versionAndChange struct {
			Name    string `path:"name"`
			Version string `path:"api_version"`
			Body    service.VersionChange
		}
	)
	get := func(ctx context.Context, by auth.Caller, in namePath) (service.EventType, error) {
		return t.Get(ctx, by, in.Name)
	}
	put := func(ctx context.Context, by auth.Caller, in nameAndChange) (service.EventType, error) {
		return t.Put(ctx, by, in.Name, in.Body)
	}
	update := func(ctx context.Context, by auth.Caller, in nameAndChange) (service.EventType, error) {
		return t.Update(ctx, by, in.Name, in.Body)
	}
	updateVersion := func(ctx context.Context, by auth.Caller, in versionAndChange) (service.EventType, error) {
		return t.UpdateVersion(ctx, by, in.Name, in.Version, in.Body)
	}
	remove := func(ctx context.Context, by auth.Caller, in *namePath) (*struct{}, error) {
		return nil, t.Delete(ctx, by, in.Name)
	}
	return []route{
		{"GET " + typesPath, service.OpListEventTypes, "List the catalog, newest first", withInput(t.List)},
		{"GET " + typePath, service.OpGetEventType, "Get an event type", withInput(get)},
		{"POST " + typesPath, service.OpCreateEventType, "Add an event type",
			withBody(t.Create).status(created).maxBody(maxTypeBodyBytes)},
		{"PUT " + typePath, service.OpPutEventType, "Add an event type, or replace it whole",
			withInput(put).maxBody(maxTypeBodyBytes)},
		{"PATCH " + typePath, service.OpUpdateEventType, "Change an event type; null resets a field",
			withInput(update).maxBody(maxTypeBodyBytes)},
		{"PATCH " + typePath + "/versions/{api_version}", service.OpUpdateEventTypeVersion, "Add a version, or change one",
			withInput(updateVersion).maxBody(maxTypeBodyBytes)},
		{"DELETE " + typePath, service.OpDeleteEventType, "Take an event type out of the catalog",
			handle(remove).status(http.StatusNoContent)},
		{"GET /v1/asyncapi.json", service.OpGetAsyncAPI, "Get the catalog as an AsyncAPI document", plainGet(t.AsyncAPI)},
	}
}

func historyRoutes(h service.History) []route {
	type attemptPath struct {
		Event   string `path:"id"`
		Attempt string `path:"attempt_id"`
	}
	attemptBody := func(ctx context.Context, by auth.Caller, in attemptPath) (service.AttemptBody, error) {
		return h.AttemptBody(ctx, by, in.Event, in.Attempt)
	}
	return []route{
		{"GET " + endpointPath + "/attempts", service.OpListEndpointAttempts, "List an endpoint's attempts",
			withInput(h.EndpointAttempts).tenant("")},
		{"GET " + endpointPath + "/deliveries", service.OpListEndpointDeliveries, "List an endpoint's deliveries",
			withInput(h.EndpointDeliveries).tenant("")},
		{"GET " + endpointPath + "/stats", service.OpGetEndpointStats, "Get success rates and latencies",
			withInput(h.Stats).tenant("")},
		{"GET " + tenantPath + "/stats", service.OpGetTenantStats, "Get a tenant's counts of events and attempts",
			withInput(h.TenantStats).owned()},
		{"GET /v1/usage", service.OpListUsage, "List usage by day and tenant",
			usage(h).tenant("Without it, the usage of every tenant is listed.")},
		{"GET " + eventPath + "/attempts", service.OpListEventAttempts, "List an event's attempts",
			withInput(h.EventAttempts).tenant("")},
		{"GET " + eventPath + "/attempts/{attempt_id}/body", service.OpGetAttemptBody, "Get the bytes that an attempt sent",
			withInput(attemptBody).tenant("")},
		{"GET " + eventPath + "/deliveries", service.OpListEventDeliveries, "List an event's deliveries",
			withInput(h.EventDeliveries).tenant("")},
		{"GET /v1/deliveries/{id}", service.OpGetDelivery, "Get a delivery", withID(h.Delivery).owned()},
	}
}

func replayRoutes(r service.Replays) []route {
	return []route{
		{"POST " + eventPath + "/resend", service.OpResendEvent, "Send an event to an endpoint again",
			withIDAndBody(r.ResendEvent).status(accepted).owned()},
		{"POST /v1/deliveries/{id}/retry", service.OpRetryDelivery, "Send a delivery again now",
			action(r.RetryDelivery).status(accepted).owned()},
		{"POST " + endpointPath + "/replay", service.OpReplayEndpoint, "Send a window of events again",
			withIDAndBody(r.Start).status(accepted).owned()},
		{"POST /v1/replays", service.OpReplayAll, "Replay a window across tenants",
			withBody(r.StartAll).status(accepted).tenant("Without it, every tenant's endpoints are covered.")},
		{"GET /v1/replays", service.OpListReplays, "List replays, newest first", withInput(r.List).owned()},
		{"GET /v1/replays/{id}", service.OpGetReplay, "Get a replay's progress", withID(r.Get).owned()},
		{"DELETE /v1/replays/{id}", service.OpCancelReplay, "Cancel a replay", withID(r.Cancel).owned()},
	}
}

// linkRequest asks for a link to the portal.
type linkRequest struct {
	ID   string `path:"id"`
	Body *service.LinkOptions

	origin string // where the request was sent
}

// Resolve implements huma.Resolver.
func (in *linkRequest) Resolve(ctx huma.Context) []error {
	in.origin = "http://" + ctx.Host()
	if ctx.TLS() != nil {
		in.origin = "https://" + ctx.Host()
	}
	return nil
}

func tenantRoutes(svc *service.Service) []route {
	t, k := svc.Tenants, svc.Keys
	type keyPath struct {
		Tenant string `path:"id"`
		Key    string `path:"key_id"`
	}
	revoke := func(ctx context.Context, by auth.Caller, in *keyPath) (*struct{}, error) {
		return nil, k.Revoke(ctx, by, in.Tenant, in.Key)
	}
	link := func(ctx context.Context, by auth.Caller, in linkRequest) (service.PortalLink, error) {
		return k.CreatePortalLink(ctx, by, in.ID, in.origin, *cmp.Or(in.Body, new(service.LinkOptions)))
	}
	endSessions := func(ctx context.Context, by auth.Caller, q *service.SessionQuery) (*struct{}, error) {
		return nil, k.EndPortalSessions(ctx, by, *q)
	}
	endAllSessions := func(ctx context.Context, by auth.Caller, _ *struct{}) (*struct{}, error) {
		return nil, k.EndAllPortalSessions(ctx, by)
	}
	return []route{
		{"GET /v1/tenants", service.OpListTenants, "List tenants by id, with counts of their endpoints", withInput(t.List)},
		{"GET " + tenantPath, service.OpGetTenant, "Get a tenant's settings", withID(t.Get).owned()},
		{"PATCH " + tenantPath, service.OpUpdateTenant, "Change a tenant's settings; null resets a field",
			withIDAndBody(t.Update).owned()},
		{"PUT " + tenantPath, service.OpPutTenant, "The same as PATCH", withIDAndBody(t.Put).owned()},
		{"DELETE " + tenantPath, service.OpDeleteTenant, "Delete a tenant, and destroy the key to its payloads",
			deletion(t.Delete).owned()},
		{"POST " + tenantPath + "/keys", service.OpCreateKey, "Make an API key",
			withIDAndBody(k.Create).status(created).owned()},
		{"GET " + tenantPath + "/keys", service.OpListKeys, "List a tenant's API keys", withID(k.List).owned()},
		{"DELETE " + tenantPath + "/keys/{key_id}", service.OpRevokeKey, "Revoke an API key",
			handle(revoke).status(http.StatusNoContent).tenant("")},
		{"GET /v1/audit_log", service.OpListAuditLog, "List changes, and reads of payloads",
			withInput(svc.AuditLog.List).tenant("Without it, the entries of every tenant are listed.")},
		{"POST " + tenantPath + "/portal_link", service.OpCreatePortalLink, "Make a link to the portal",
			withInput(link).status(created).tenant("")},
		{"DELETE " + tenantPath + "/portal_sessions", service.OpEndPortalSessions, "End a tenant's portal links and sessions",
			handle(endSessions).status(http.StatusNoContent).tenant("")},
		{"DELETE /v1/portal_sessions", service.OpEndAllPortalSessions, "End all portal links and sessions",
			handle(endAllSessions).status(http.StatusNoContent).tenant("Without it, those of every tenant end.")},
	}
}
