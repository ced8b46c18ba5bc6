package api

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
)

// routeCall is a call to a route that works for whoever may make it.
type routeCall struct {
	*fixture
	name, method, template, url, body string
	spec                              gjson.Result
	tenant                            string // that an operator acts for; "-" is none
}

var succeeds = []int{200, 201, 202, 204}

func (c routeCall) expect(who string, headers []string, statuses ...int) string {
	if (c.name == "growPartitions" || c.name == "moveEndpoint") && slices.Equal(statuses, succeeds) {
		statuses = []int{409} // the call is allowed, but the fixture is one machine
	}
	r := c.call(c.method, c.url, c.body, headers...)
	if !slices.Contains(statuses, r.status) {
		c.t.Errorf("%s %s gave %s %d, not %v: %s", c.method, c.template, who, r.status, statuses, r.body)
	}
	return r.body
}

// walkRoutes visits each route in the spec. prepare makes new objects for a call to it, for the tenant acme.
func (f *fixture) walkRoutes(visit func(prepare func() routeCall)) {
	f.call("PATCH", "/v1/tenants/acme", `{"max_endpoints":10000}`).is(200)
	walked := 0
	paths := gjson.Get(f.call("GET", specPath, "").is(200).body, "paths")
	for _, deletesTheOwner := range []bool{false, true} {
		for path, item := range paths.ForEach {
			for method, op := range item.ForEach {
				if name := op.Get("operationId").Str; deletesTheOwner == (name == "deleteTenant") {
					visit(func() routeCall {
						return f.prepare(routeCall{fixture: f, name: name, method: strings.ToUpper(method.Str), template: path.Str, spec: op})
					})
					walked++
				}
			}
		}
	}
	if walked != len(f.server.routes) {
		f.t.Errorf("walked only %d routes", walked)
	}
}

func (f *fixture) prepare(c routeCall) routeCall {
	const window, event = `{"from":"2020-01-01"}`, `{"type":"a","data":1}`
	endpoint, path := f.create("")
	eventID, kind := "evt_"+endpoint, strings.Split(c.template, "/")[2]
	made := func(path, body string, headers ...string) string {
		r := f.call("POST", path, body, headers...)
		if !slices.Contains(succeeds, r.status) {
			f.t.Fatalf("POST %s gave %s", path, r.body)
		}
		return r.get("id")
	}
	if kind == "events" || kind == "deliveries" {
		f.record(eventID, time.Now(), `{}`)
		f.recordAttempt(endpoint, eventID, 1, 500, time.Now())
	}
	var id, key string
	switch kind {
	case "webhook_endpoints":
		id = endpoint
		if c.name == "getScheduledSecret" {
			f.awaitScheduledSecret(path)
		}
	case "events":
		id = eventID
	case "deliveries":
		id = model.DeliveryID("acme", eventID, endpoint)
	case "tenants":
		id = "acme"
		if c.name == "revokeKey" {
			key = made("/v1/tenants/acme/keys", `{"scopes":["event:write"]}`)
		}
	case "event_types":
		f.call("PUT", typesPath+"/a", `{}`).is(200)
	case "dead_letters":
		id = f.addDeadLetter("acme", model.Dead{Topic: f.Names.Events, Value: []byte(event)})
	case "replays":
		id = made(path+"/replay", window)
	case "cancellations":
		id = made("/v1/cancellations", `{"endpoint":"`+endpoint+`"}`)
	case "broadcasts":
		id = made("/v1/broadcasts", `{"type":"a","data":1,"tenant_prefix":"ac"}`, tenantHeader, "-")
		f.call("DELETE", "/v1/broadcasts/"+id, "").is(200)
	case "operator_keys":
		id = made("/v1/operator_keys", `{"name":"a","role":"viewer"}`)
	}
	c.url = strings.NewReplacer(
		"{id}", id, "{name}", "a", "{attempt_id}", "att_"+eventID+"_1", "{api_version}", "2026-01-01", "{key_id}", key,
		"event_search", "event_search?id=a",
	).Replace(c.template)
	c.body = map[string]string{
		"createEndpoint": `{"url":"https://a.example"}`, "publishEvent": event, "publishEvents": "[" + event + "]", "createBroadcast": event,
		"resendEvent": `{"endpoint":"` + endpoint + `"}`, "replayEndpoint": window, "replayAll": window,
		"createKey": `{"scopes":["event:write"]}`, "importEndpoints": `{"rows":["{}"]}`, "putEgressIPs": `{"data":[]}`,
		"createEventType": `{"name":"` + endpoint + `"}`, "dryRun": `{"event":` + event + `}`,
		"createCancellation": `{"endpoint":"` + endpoint + `"}`, "createOperatorKey": `{"name":"a","role":"viewer"}`,
		"resendDeadLetters": `{"all":true}`, "dismissDeadLetters": `{"all":true}`, "growPartitions": `{"partitions":8}`,
	}[c.name]
	if c.body == "" && c.spec.Get("requestBody").Exists() {
		c.body = "{}"
	}
	c.tenant = "acme"
	if kind == "broadcasts" {
		c.tenant = "-"
	}
	return c
}

func (c routeCall) isPublic() bool {
	return c.method == "GET" && strings.HasPrefix(c.template, "/v1/egress_ips")
}

// Each call that is refused is one that works for the owner.
func TestEveryRouteIsGuarded(t *testing.T) {
	f := newFixture(t)
	stranger, owner := f.key("other", tenantScopes()...), f.key("acme", tenantScopes()...)
	lacking := map[string][]string{scopeAdmin: owner}
	for _, scope := range tenantScopes() {
		lacking[scope] = f.key("acme", slices.DeleteFunc(tenantScopes(), func(s string) bool { return s == scope })...)
	}
	f.walkRoutes(func(prepare func() routeCall) {
		c := prepare()
		if c.isPublic() {
			c.expect("nobody", []string{"Authorization", "-"}, 200)
			return
		}
		scope := c.spec.Get("security.0.key.0").Str
		c.expect("nobody", []string{"Authorization", "-"}, 401)
		c.expect("a key without "+scope, lacking[scope], 403)
		switch {
		case scope == scopeAdmin:
			c.expect("another tenant", stranger, 403)
			c.expect("the admin", []string{tenantHeader, c.tenant}, succeeds...)
		case c.url != c.template && !strings.HasPrefix(c.url, typesPath): // all tenants share the catalog
			c.expect("another tenant", stranger, 404)
			c.expect("its owner", owner, succeeds...)
		default:
			if seen := c.expect("another tenant", stranger, succeeds...); strings.Contains(seen, "acme") {
				t.Errorf("%s %s showed another tenant %s", c.method, c.template, seen)
			}
		}
	})
}

// These are written out apart from the service's table, so that a change there has to be made twice.
const (
	forPublisher = `publishEvent publishEvents createBroadcast cancelBroadcast listBroadcasts getBroadcast `
	forStats     = `getEndpointStats getTenantStats listUsage listTenants getPlacement `
	forViewer    = forStats + `getCluster getSending getPartitions `
	forSupport   = forStats + `listEndpoints getEndpoint listEvents getEvent searchEvents dryRun
		listEventTypes getEventType getAsyncAPI listEndpointAttempts listEndpointDeliveries listEventAttempts
		listEventDeliveries getAttemptBody getDelivery resendEvent retryDelivery replayEndpoint replayAll listReplays getReplay
		cancelReplay listCancellations getCancellation listBroadcasts getBroadcast listDeadLetters getDeadLetter
		resendDeadLetter dismissDeadLetter resendDeadLetters dismissDeadLetters getTenant listAuditLog `
	forBackend = forPublisher + forSupport + `createEndpoint updateEndpoint deleteEndpoint testEndpoint enableEndpoint
		disableEndpoint pauseEndpoint resumeEndpoint rotateSecret expirePreviousSecret getScheduledSecret importEndpoints apply
		erasePayload eraseDeadLetter createCancellation undoCancellation updateTenant putTenant deleteTenant
		createKey listKeys revokeKey createPortalLink endPortalSessions `
	clusterWide = `createEventType putEventType updateEventType updateEventTypeVersion deleteEventType endAllPortalSessions
		createOperatorKey listOperatorKeys revokeOperatorKey getCluster getSending pauseSending resumeSending rotateMasterKey
		putEgressIPs getPartitions growPartitions moveEndpoint`
)

func (f *fixture) operatorKey(role, more string) []string {
	f.t.Helper()
	return bearer(f.call("POST", "/v1/operator_keys", `{"name":"Ada","role":"`+role+`"`+more+`}`).is(201).get("key"))
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	for role, allowed := range map[string]string{
		"admin": "", "backend": forBackend, "publisher": forPublisher, "support": forSupport, "viewer": forViewer,
	} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			key := f.operatorKey(role, "")
			f.walkRoutes(func(prepare func() routeCall) {
				c, want := prepare(), []int{403}
				if role == "admin" || c.isPublic() || slices.Contains(strings.Fields(allowed), c.name) {
					want = succeeds
				}
				answer := c.expect(role, append(key, tenantHeader, c.tenant), want...)
				if (role == "support" || role == "viewer") && strings.Contains(answer, "whsec_") {
					t.Errorf("%s shows a secret: %s", c.name, answer)
				}
			})
		})
	}
}

func TestEveryRouteKeepsToATenantPrefix(t *testing.T) {
	f := newFixture(t)
	inside, outside := f.operatorKey("admin", `,"tenant_prefix":"ac"`), f.operatorKey("admin", `,"tenant_prefix":"acme2"`)
	f.walkRoutes(func(prepare func() routeCall) {
		c := prepare()
		switch {
		case c.isPublic():
			return
		case slices.Contains(strings.Fields(clusterWide), c.name):
			c.expect("a key with a prefix", inside, 403)
			return
		}
		c.expect("a key that names another's tenant", append(outside, tenantHeader, "acme"), 403)
		if c.url != c.template && !strings.HasPrefix(c.url, typesPath) && c.name != "searchEvents" {
			c.expect("a key for other tenants", outside, 400, 404)
		} else if seen := f.call(c.method, c.url, c.body, outside...); seen.status < 300 && strings.Contains(seen.body, `"acme"`) {
			t.Errorf("%s %s showed another's tenant: %s", c.method, c.template, seen.body)
		}
		c.expect("a key for this tenant", append(inside, tenantHeader, c.tenant), succeeds...)
	})
}

func TestOnlyTheAdminActsOnManyTenantsAtOnce(t *testing.T) {
	f := newFixture(t)
	backend := f.operatorKey("backend", "")
	for path, body := range map[string]string{
		"/v1/cancellations": `{"types":["a"]}`, "/v1/replays": `{"from":"2020-01-01"}`,
		deadPath + "/resend": `{"all":true}`, deadPath + "/dismiss": `{"all":true}`,
	} {
		f.call("POST", path, body, backend...).fails(403, "forbidden", tenantHeader, "name one")
	}
	f.call("POST", "/v1/apply", `{"event_types":[{"name":"a"}]}`, backend...).fails(403, "forbidden", "", "admin")
	replay := f.call("POST", "/v1/replays", `{"from":"2020-01-01"}`, tenantHeader, "-").is(202).get("id")
	f.call("DELETE", "/v1/replays/"+replay, "", backend...).is(403)
	id := f.call("POST", "/v1/cancellations", `{"types":["a"]}`, tenantHeader, "-").is(201).get("id")
	f.call("DELETE", "/v1/cancellations/"+id, "", append(backend, tenantHeader, "acme")...).is(404)
}

func TestOperatorKeys(t *testing.T) {
	f := newFixture(t)
	for body, field := range map[string]string{
		`{"name":" ","role":"viewer"}`: "name", `{"name":"a","role":"root"}`: "role", `{"name":"a","role":""}`: "role",
		`{"name":"a","role":"viewer","tenant_prefix":""}`: "tenant_prefix", `{"name":"a","role":"viewer","tenant_prefix":"live*"}`: "tenant_prefix",
		`{"name":"a","role":"viewer","expires_at":"2020-01-01"}`: "expires_at",
	} {
		f.call("POST", "/v1/operator_keys", body).fails(400, "request_invalid", field, "")
	}
	brief := f.operatorKey(" Viewer", fmt.Sprintf(`,"expires_at":%q`, time.Now().Add(2*time.Second).Format(time.RFC3339Nano)))
	expires, err := time.Parse(time.RFC3339, f.call("GET", "/v1/operator_keys", "").is(200, "data.0.role", "viewer", "data.0.key", "").get("data.0.expires_at"))
	must(t, err)
	time.Sleep(time.Until(expires) + time.Millisecond)
	f.call("GET", "/v1/sending", "", brief...).fails(401, "unauthorized", "", "expired")
	for _, r := range f.records(f.Names.Config) {
		if strings.Contains(string(r.Value), strings.TrimPrefix(brief[1], "Bearer ")) {
			t.Error("the key is on the config topic")
		}
	}
}

func TestACancellationIsCheckedBeforeItIsMade(t *testing.T) {
	f := newFixture(t)
	for body, field := range map[string]string{
		`{}`: "from", `{"types":[]}`: "types", `{"event_ids":[]}`: "event_ids", `{"types":["a,b"]}`: "types[0]",
		`{"event_ids":[" "]}`: "event_ids[0]", `{"from":"2999-01-01"}`: "from", `{"from":"2020-01-01","to":"2999-01-01"}`: "to",
	} {
		f.call("POST", "/v1/cancellations", body, tenantHeader, "-").fails(400, "request_invalid", field, "")
	}
	f.call("POST", "/v1/cancellations", `{"endpoint":""}`).is(404)
	f.call("POST", "/v1/cancellations", `{"dry_run":true}`).is(200, "id", "null", "counts.events", "0")
	f.call("GET", "/v1/cancellations", "").is(200, "data", "[]")
}
