package svix

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// alternatives says what to use in place of the operations that only Svix's hosted service has.
// The first whose expression is found in the path counts.
var alternatives = []struct {
	path   *regexp.Regexp
	advice string
}{
	{in(`^/ingest/|/inbound/`), "Hooklane only sends webhooks; publish what you receive as messages"},
	{in(`^/connector|/connector(/|$)`), `set the endpoint's template, such as "slack", with PATCH /v1/webhook_endpoints/{id}`},
	{in(`^/stream|/stream/sink|/destination|^/auth/stream`), "give an endpoint a destination with POST /v1/webhook_endpoints"},
	{in(`/transformation`), "set the endpoint's template or filter with PATCH /v1/webhook_endpoints/{id}"},
	{in(`/(oauth|mtls|ca)(-config)?$`), "set the endpoint's auth or ca_certificate with PATCH /v1/webhook_endpoints/{id}"},
	{in(`/consumer/|/poller/.*/token`), "keep the iterator yourself, and poll GET /api/v1/app/{app_id}/poller/{endpoint_id}"},
	{in(`/cancel-msgs$`), "use POST /v1/cancellations"},
	{in(`/rate-limit-status$`), "see the endpoint's pending deliveries with GET /v1/webhook_endpoints/{id}/deliveries"},
	{in(`/auto-?config`), "create the endpoint with POST /api/v1/app/{app_id}/endpoint"},
	{in(`/test-attempt$`), "use POST /v1/webhook_endpoints/{id}/test"},
	{in(`/alert-email$`), "set the tenant's emails with PATCH /v1/tenants/{id}"},
	{in(`/msg/precheck/`), "just create the message: one that no endpoint wants is not sent"},
	{in(`/msg/search$`), "use GET /v1/events with resource_id or tag"},
	{in(`/msg/(bulk-expunge|expunge-all-contents)$`), "expunge each message, or delete the application"},
	{in(`/attempt/[^/]+/headers$`), "use GET /v1/events/{id}/attempts/{attempt_id}/body"},
	{in(`^/stats/|/stats/|/count$`), "use GET /v1/usage, or GET /v1/tenants/{id}/stats"},
	{in(`/integration|/create-message-token$`), "make a key for the tenant with POST /v1/tenants/{id}/keys"},
	{in(`^/event-type/import/`), "use `hooklane apply`"},
	{in(`^/event-type/export/`), "use GET /v1/asyncapi.json"},
	{in(`/retry-schedule$`), "set an endpoint's retry with PATCH /v1/webhook_endpoints/{id}"},
	{in(`^/background-task$`), "use GET /v1/replays"},
	{in(`^/msg/broadcast$`), "use POST /v1/broadcasts"},
	{in(`^/operational-webhook/|^/events$`), "add an endpoint to the tenant that --operator-tenant names"},
	{in(`^/admin/redrive-dlq$`), "use `hooklane dead resend`"},
	{in(`^/auth/.*(token|whoami)|^/management/authentication/`), "make keys with POST /v1/operator_keys"},
	{in(`^/(management|environment)/`), "use the flags of `hooklane serve`, and `hooklane apply`"},
}

var in = regexp.MustCompile

// serveUnrouted tells what Hooklane lacks from an unknown path and from a wrong method.
func serveUnrouted(x *exchange) error {
	var allowed []string
	for _, method := range methods {
		if _, pattern := x.mux.Handler(&http.Request{Method: method, URL: x.r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	isMethod := slices.Contains(methods, x.r.Method)
	for _, a := range alternatives {
		if isMethod && a.path.MatchString(strings.TrimPrefix(x.r.URL.Path, prefix)) {
			return &problem{http.StatusNotImplemented, "not_implemented", "Hooklane does not have this operation: " + a.advice}
		}
	}
	if len(allowed) > 0 {
		x.w.Header().Set("Allow", strings.Join(allowed, ", "))
		return &problem{http.StatusMethodNotAllowed, "method_not_allowed", "this route takes " + strings.Join(allowed, ", ")}
	}
	return &problem{http.StatusNotFound, "not_found", "no such route"}
}
