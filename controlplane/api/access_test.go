package api

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// key returns the headers of a tenant's own credentials.
func (f *fixture) key(tenant string, scopes ...string) []string {
	f.t.Helper()
	list, err := json.Marshal(scopes)
	must(f.t, err)
	return bearer(f.call("POST", "/v1/tenants/"+tenant+"/keys", fmt.Sprintf(`{"scopes":%s}`, list), tenantHeader, "-").is(201).get("key"))
}

func bearer(token string) []string {
	return []string{"Authorization", "Bearer " + token, tenantHeader, "-"}
}

func TestWhatIsTheAdminsStaysSo(t *testing.T) {
	f := newFixture(t)
	_, path := f.create("")
	own := f.key("acme", tenantScopes()...)
	f.call("GET", endpointsPath, "", append(own, tenantHeader, "other")...).fails(403, "forbidden", tenantHeader, "another tenant")
	f.call("POST", "/v1/events", `{"tenant":"other","type":"a","data":1}`, own...).fails(400, "tenant_mismatch", "tenant", "acme")
	f.call("POST", endpointsPath, `{"tenant":"other","url":"https://a.example"}`, own...).fails(400, "tenant_mismatch", "tenant", "acme")
	f.call("POST", endpointsPath, `{"url":"https://a.example","verify":false}`, own...).fails(403, "forbidden", "verify", "admin")
	f.call("PATCH", path, `{"url":"https://b.example","verify":false}`, own...).fails(403, "forbidden", "verify", "admin")
	for _, field := range []string{"weight", "max_concurrency_ceiling", "max_endpoints", "deliver_from"} {
		f.call("PATCH", "/v1/tenants/acme", `{"`+field+`":null}`, own...).fails(403, "forbidden", field, "admin")
	}
	f.call("PATCH", "/v1/tenants/acme", `{"emails":[" Ada <ada@shop.example>","ADA@shop.example"]}`, own...).is(200, "emails", `["ada@shop.example"]`)
	f.call("PATCH", "/v1/tenants/acme", `{"emails":["a@shop.example\r\nBcc: b@shop.example"]}`, own...).fails(400, "request_invalid", "emails[0]", "one address")

	f.call("POST", path+"/disable", "", own...).is(200, "disabled_reason", "owner")
	f.call("POST", path+"/enable", `{"verify":false}`, own...).fails(403, "forbidden", "verify", "admin")
	f.call("POST", path+"/enable", "", own...).is(200, "status", "enabled")
	f.call("POST", path+"/disable", "").is(200, "disabled_reason", "admin")
	f.call("POST", path+"/disable", "", own...).is(200, "disabled_reason", "admin")
	f.call("PATCH", path, `{"url":"https://b.example"}`, own...).is(200, "status", "disabled")
	f.call("POST", path+"/enable", "", own...).fails(403, "forbidden", "", "only the admin")
}

func TestKeys(t *testing.T) {
	f := newFixture(t)
	const keys = "/v1/tenants/acme/keys"
	made := f.call("POST", keys, `{"name":" CI ","scopes":[" Webhook:Read","webhook:read"]}`).is(201, "scopes", `["webhook:read"]`, "name", "CI")
	f.call("GET", keys, "").is(200, "data.#", "1", "data.0.id", made.get("id"), "data.0.key", "")
	f.call("GET", endpointsPath, "", bearer(made.get("key"))...).is(200)
	f.call("DELETE", "/v1/tenants/other/keys/"+made.get("id"), "", tenantHeader, "-").fails(404, "not_found", "", "no such key")
	f.call("DELETE", keys+"/"+made.get("id"), "").is(204)
	f.call("GET", endpointsPath, "", bearer(made.get("key"))...).fails(401, "unauthorized", "", "not valid")
	for _, scope := range []string{"admin", ""} {
		f.call("POST", keys, `{"scopes":["`+scope+`"]}`).fails(400, "request_invalid", "scopes[0]", "webhook:read")
	}
}

func TestDeletingATenant(t *testing.T) {
	f := newFixture(t)
	id, path := f.create("")
	own := f.key("acme", scopeRead)
	f.record("evt_1", time.Now(), `{}`)
	f.recordAttempt(id, "evt_1", 1, 200, time.Now())
	f.call("DELETE", "/v1/tenants/acme", "").is(204)
	f.call("GET", endpointsPath, "", own...).is(401)
	for _, gone := range []string{path, path + "/attempts", "/v1/events/evt_1", "/v1/deliveries/" + model.DeliveryID("acme", "evt_1", id)} {
		f.call("GET", gone, "").is(404)
	}
	f.call("GET", "/v1/audit_log", "", f.key("acme", scopeRead)...).is(200, `data.#(action=="createEndpoint")`, "")
	if key, err := f.Store.DataKeys.Get(t.Context(), "acme"); err != nil || key.DataKey != nil || f.published(id).Endpoint.Status != model.StatusDeleted {
		t.Errorf("its key or its endpoint is left: %v", err)
	}
}

func TestAuditLog(t *testing.T) {
	f := newFixture(t)
	id, path := f.create("")
	own := f.key("acme", tenantScopes()...)
	key := f.call("GET", "/v1/tenants/acme/keys", "").get("data.0.id")
	f.record("evt_1", time.Now(), `{}`)
	f.call("PATCH", path, `{"description":"hunter2","timeout":null}`, own...).is(200)
	f.call("PATCH", path, `{"timeout":"1h"}`, own...).is(400)
	f.call("GET", "/v1/events/evt_1", "", own...).is(200)
	f.call("GET", "/v1/events", "").is(200)
	f.call("POST", "/v1/sending/pause", "").is(200)

	var got []string
	for cursor := ""; len(got) == 0 || cursor != ""; {
		page := f.call("GET", "/v1/audit_log?limit=2&cursor="+cursor, "", own...).is(200)
		for _, e := range gjson.Get(page.body, "data").Array() {
			got = append(got, fmt.Sprintf("%s %s %s: %s", e.Get("actor"), e.Get("action"), e.Get("object"), e.Get("detail")))
		}
		cursor = page.get("next_cursor")
	}
	if want := []string{
		"admin listEvents : evt_1", key + " getEvent evt_1: ", key + " updateEndpoint " + id + ": description timeout",
		"admin createKey " + key + ": ", "admin createEndpoint " + id + ": ",
	}; !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	f.call("GET", "/v1/audit_log", "", tenantHeader, "-").is(200, "data.0.action", "pauseSending", "data.0.tenant", "null")
}

func TestARepeatedCallGetsItsFirstAnswer(t *testing.T) {
	f := newFixture(t)
	id, path := f.create("")
	rotate := func(body string, headers ...string) response {
		return f.call("POST", path+"/rotate_secret", body, append(headers, "X-Idempotency-Key", "k")...)
	}
	rotate(`{"keep_old_for":"9d"}`).is(400)
	first, again := rotate("").is(200), rotate("").is(200)
	if again.body != first.body || again.header.Get("Idempotent-Replayed") != "true" || len(f.publishedTarget(id).Previous) != 1 {
		t.Errorf("first %s, then %s", first.body, again.body)
	}
	rotate("{}").fails(409, "idempotency_key_reused", idempotencyHeader, "another request")
	rotate("", f.key("other", scopeWrite)...).is(404)
	if own := rotate("", f.key("acme", scopeWrite)...).is(200); own.body == first.body {
		t.Error("the tenant got the admin's answer")
	}
	for range 2 {
		f.call("DELETE", path, "", idempotencyHeader, "delete").is(204)
	}
}

func TestRateLimits(t *testing.T) {
	f := newFixture(t, func(c *config) { c.Limits = service.Limits{Calls: 1, Publishes: 2, Pings: 1, Burst: 100} })
	own, other := f.key("acme", tenantScopes()...), f.key("other", scopeRead)
	f.call("GET", endpointsPath, "", own...).is(200)
	refused := f.call("GET", endpointsPath, "", own...).fails(429, "rate_limited", "", "1 calls a minute")
	if wait, _ := strconv.Atoi(refused.header.Get("Retry-After")); wait < 1 || wait > 60 {
		t.Errorf("Retry-After is %d", wait)
	}
	f.call("GET", endpointsPath, "", other...).is(200)
	f.call("GET", endpointsPath, "").is(200)

	const event = `{"type":"a","data":1}`
	f.call("POST", "/v1/events/batch", `{"events":[`+strings.Repeat(event+",", 9)+event+`]}`, own...).is(202)
	f.call("POST", "/v1/events", event, own...).fails(429, "rate_limited", "", "2 events")

	f = newFixture(t, func(c *config) { c.Limits = service.Limits{Pings: 1, Burst: 100} })
	own = f.key("acme", scopeWrite)
	path := endpointsPath + "/" + f.call("POST", endpointsPath, `{"url":"https://a.example"}`, own...).is(201).get("id")
	f.call("POST", endpointsPath, `{"url":"https://b.example"}`, own...).fails(429, "rate_limited", "", "pings")
	f.call("POST", path+"/test", "", own...).is(429)
	f.call("POST", path+"/test", "").is(200)
}
