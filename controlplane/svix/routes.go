package svix

import (
	"net/http"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
)

type route struct {
	pattern string // a method, and a path under the prefix
	op      service.Operation
	serve   func(*exchange) error
	// createsApp has the route served even if the application in its path does not exist.
	createsApp bool
}

var methods = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

func routes() []route {
	const (
		app       = "/app/{app}"
		endpoint  = app + "/endpoint/{endpoint}"
		message   = app + "/msg/{message}"
		eventType = "/event-type/{name}"

		existing, anyApp = false, true
	)
	public := service.Operation{Permission: auth.Public}
	return []route{
		{"GET /health", public, serveHealth, existing},
		{"GET /health/ping", public, serveHealth, existing},

		{"GET /app", service.OpListApplications, listApplications, existing},
		{"POST /app", service.OpCreateApplication, createApplication, existing},
		{"GET " + app, service.OpGetTenant, getApplication, existing},
		{"PUT " + app, service.OpUpdateApplication, putApplication, anyApp},
		{"PATCH " + app, service.OpUpdateApplication, patchApplication, existing},
		{"DELETE " + app, service.OpDeleteTenant, deleteApplication, existing},

		{"GET " + app + "/endpoint", service.OpListEndpoints, listEndpoints, existing},
		{"POST " + app + "/endpoint", service.OpCreateEndpoint, createEndpoint, existing},
		{"GET " + endpoint, service.OpGetEndpoint, getEndpoint, existing},
		{"PUT " + endpoint, service.OpUpdateEndpoint, putEndpoint, existing},
		{"PATCH " + endpoint, service.OpUpdateEndpoint, patchEndpoint, existing},
		{"DELETE " + endpoint, service.OpDeleteEndpoint, deleteEndpoint, existing},
		{"GET " + endpoint + "/secret", service.OpGetSecret, getSecret, existing},
		{"POST " + endpoint + "/secret/rotate", service.OpRotateSecret, rotateSecret, existing},
		{"GET " + endpoint + "/headers", service.OpGetHeaders, getHeaders, existing},
		{"PUT " + endpoint + "/headers", service.OpUpdateEndpoint, putHeaders, existing},
		{"PATCH " + endpoint + "/headers", service.OpUpdateEndpoint, patchHeaders, existing},
		{"GET " + endpoint + "/stats", service.OpGetEndpointStats, getStats, existing},
		{"GET " + endpoint + "/attempt-stats", service.OpGetEndpointStats, getStats, existing},
		{"POST " + endpoint + "/send-example", service.OpSendExample, sendExample, existing},

		{"POST " + endpoint + "/recover", service.OpReplayEndpoint, recoverFailed, existing},
		{"POST " + endpoint + "/replay-missing", service.OpReplayEndpoint, replayMissing, existing},
		{"POST " + endpoint + "/bulk-replay", service.OpReplayEndpoint, replayInBulk, existing},
		{"GET /background-task/{task}", service.OpGetReplay, getTask, existing},

		{"GET /event-type", service.OpListEventTypes, listEventTypes, existing},
		{"POST /event-type", service.OpCreateEventType, createEventType, existing},
		{"GET " + eventType, service.OpGetEventType, getEventType, existing},
		{"PUT " + eventType, service.OpPutEventType, putEventType, existing},
		{"PATCH " + eventType, service.OpUpdateEventType, patchEventType, existing},
		{"DELETE " + eventType, service.OpDeleteEventType, deleteEventType, existing},

		{"POST " + app + "/msg", service.OpPublishEvent, createMessage, anyApp},
		{"GET " + app + "/msg", service.OpListEvents, listMessages, existing},
		{"GET " + message, service.OpGetEvent, getMessage, existing},
		{"GET " + message + "/raw", service.OpGetEvent, getRawPayload, existing},
		{"DELETE " + message + "/content", service.OpErasePayload, expungeMessage, existing},
		{"GET " + app + "/events", service.OpListEvents, poll, existing},
		{"GET " + app + "/poller/{endpoint}", service.OpListEvents, poll, existing},

		{"GET " + app + "/attempt/endpoint/{endpoint}", service.OpListEndpointAttempts, listAttempts, existing},
		{"GET " + app + "/attempt/msg/{message}", service.OpListEventAttempts, listAttempts, existing},
		{"GET " + message + "/attempt", service.OpListEventAttempts, listAttempts, existing},
		{"GET " + message + "/endpoint/{endpoint}/attempt", service.OpListEventAttempts, listAttempts, existing},
		{"GET " + message + "/attempt/{attempt}", service.OpListEventAttempts, getAttempt, existing},
		{"DELETE " + message + "/attempt/{attempt}/content", service.OpEraseResponse, expungeAttempt, existing},
		{"GET " + endpoint + "/msg", service.OpListEndpointDeliveries, listAttemptedMessages, existing},
		{"GET " + message + "/endpoint", service.OpListEventDeliveries, listDestinations, existing},
		{"POST " + message + "/endpoint/{endpoint}/resend", service.OpResendEvent, resend, existing},

		{"POST /auth/app-portal-access/{app}", service.OpCreatePortalLink, createPortalAccess, anyApp},
		{"POST /auth/dashboard-access/{app}", service.OpCreatePortalLink, createPortalAccess, existing},
		{"POST /auth/app/{app}/expire-all", service.OpEndPortalSessions, expirePortalAccess, existing},
		{"POST /auth/logout", service.OpAny, logOut, existing},
	}
}

// serveHealth says only that the API answers. /ready, on the port for operations, says more.
func serveHealth(x *exchange) error { return x.noContent(nil) }
