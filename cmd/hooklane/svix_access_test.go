package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestWhoMayCallSvixsAPI(t *testing.T) {
	s := briskSite(t).start()
	c, r := s.svix(), s.newReceiver()
	app := c.addApp(testTenant)
	endpoint := c.addEndpoint(app, r, `"uid":"main"`)
	message := app + "/msg/" + c.send(app)
	c.await(message+"/attempt", "data.#", "1")

	callers := map[string]svixCaller{}
	for _, role := range []string{"backend", "publisher", "support", "viewer"} {
		_, key := s.operatorKey(role, role)
		callers[role] = c.as(key)
	}
	link := func(app, body string) svixCaller {
		return c.as(c.expect(http.StatusOK, "POST /auth/app-portal-access/"+app, body).Get("token").Str)
	}
	callers["link"], callers["reader"] = link(testTenant, "{}"), link(testTenant, `{"readOnly":true}`)
	c.addApp("other")
	callers["stranger"] = link("other", "{}")
	callers["elsewhere"] = c.as(s.actingAs(s.adminKey, "").post(http.StatusCreated, "/v1/operator_keys",
		`{"name":"eu","role":"backend","tenant_prefix":"eu_"}`).Get("key").Str)

	for _, row := range []struct{ call, body, allowed string }{
		{"GET " + app, "", "backend support link reader"},
		{"PATCH " + app, `{"name":"Shop"}`, "backend"},
		{"GET " + endpoint, "", "backend support link reader"},
		{"PATCH " + endpoint, `{"description":"a"}`, "backend link"},
		{"GET " + endpoint + "/secret", "", ""},
		{"GET " + endpoint + "/headers", "", "backend support link reader"},
		{"PUT " + endpoint + "/headers", `{"headers":{}}`, "backend link"},
		{"POST " + endpoint + "/send-example", `{"eventType":"svix.ping"}`, "backend link"},
		{"POST " + app + "/msg", svixMessage(), "backend publisher"},
		{"GET " + message, "", "backend support link reader"},
		{"GET " + message + "/attempt", "", "backend support link reader"},
		{"GET " + app + "/poller/main", "", "backend support link reader"},
		{"POST " + message + "/endpoint/main/resend", "", "backend support link"},
		{"POST /auth/app-portal-access/" + testTenant, "{}", "backend"},
		{"PUT /event-type/a", `{"description":""}`, ""},
		{"DELETE " + message + "/content", "", "backend"},
	} {
		for name, caller := range callers {
			got, want := caller.try(row.call, row.body), slices.Contains(strings.Fields(row.allowed), name)
			if refused := got.status == http.StatusForbidden || got.status == http.StatusNotFound; refused == want || want && got.status/100 != 2 {
				t.Errorf("%s, by %s: %d %s", row.call, name, got.status, got.Raw)
			}
		}
	}

	eu := callers["elsewhere"]
	eu.expect(http.StatusForbidden, "POST /app?get_if_exists=true", `{"name":"a","uid":"other"}`)
	eu.addApp("eu_shop")
	eu.expect(http.StatusCreated, "POST /app", `{"name":"No uid"}`)
	eu.get("/app").has("data.#.name", `["Shop","No uid"]`)

	callers["link"].expect(http.StatusNoContent, "POST /auth/logout", "")
	callers["link"].expect(http.StatusUnauthorized, "GET "+endpoint, "")
	callers["reader"].get(endpoint)
	c.expect(http.StatusNoContent, "POST /auth/app/"+testTenant+"/expire-all", "{}")
	callers["reader"].expect(http.StatusUnauthorized, "GET "+endpoint, "")
}

func TestASecretIsReadBackByFewAndAudited(t *testing.T) {
	s := briskSite(t).start()
	c, r := s.svix(), s.newReceiver()
	_, key := s.operatorKey("shop", "backend")
	_, otherKey := s.operatorKey("billing", "backend")
	own, other := c.as(key), c.as(otherKey)
	endpoint := own.addEndpoint(own.addApp(testTenant), r, `"headers":{"X-Token":"hush"}`)

	own.get(endpoint+"/secret").has("key", r.secret)
	c.get(endpoint+"/secret").has("key", r.secret)
	other.expect(http.StatusForbidden, "GET "+endpoint+"/secret", "")
	other.expect(http.StatusNoContent, "POST "+endpoint+"/secret/rotate", "{}")
	other.get(endpoint + "/secret")
	own.expect(http.StatusForbidden, "GET "+endpoint+"/secret", "")
	expectMatch(t, gjson.Get(s.get(s.api+"/v1/audit_log"), `data.#(action=="getSecret")#.actor`).Raw, `^\["billing \(\w+\)","admin","shop \(\w+\)"\]$`)

	own.get(endpoint+"/headers").has("headers", "{}", "sensitive", `["X-Token"]`)
	c.get(endpoint+"/headers").has("headers.X-Token", "hush")
	s.awaitAnswer("/v1/audit_log", `data.#(action=="getHeaders")#.actor`, `["admin"]`)

	// Whoever cannot read a header cannot have it sent to a server of their choice either.
	moved := `{"url":"https://elsewhere.hooks.example/in"}`
	own.expect(http.StatusUnprocessableEntity, "PATCH "+endpoint, moved)
	c.expect(http.StatusOK, "PATCH "+endpoint, moved)

	// Anyone who makes links can choose their users' names.
	link := func() svixCaller {
		return c.as(own.expect(http.StatusOK, "POST /auth/app-portal-access/"+testTenant, `{"sessionId":"ada"}`).Get("token").Str)
	}
	ada := link()
	ada.expect(http.StatusNoContent, "POST "+endpoint+"/secret/rotate", "{}")
	ada.get(endpoint + "/secret")
	link().expect(http.StatusForbidden, "GET "+endpoint+"/secret", "")
}

func TestALoginInAURLDoesNotFollowTheEndpoint(t *testing.T) {
	s := briskSite(t).start()
	c := s.svix()
	app := c.addApp(testTenant)
	c.expect(http.StatusCreated, "POST "+app+"/endpoint", `{"uid":"main","url":"https://ada:hush@old.hooks.example/"}`)
	for _, move := range [][2]string{{"https://old.hooks.example/in", "ada"}, {"https://new.hooks.example/", ""}} {
		c.expect(http.StatusOK, "PATCH "+app+"/endpoint/main", fmt.Sprintf(`{"url":%q}`, move[0]))
		if got := gjson.Get(s.get(s.api+"/v1/webhook_endpoints"), "data.0.auth.username").Str; got != move[1] {
			t.Errorf("at %s the login is %q", move[0], got)
		}
	}
}

func TestANewApplicationCannotTakeOverAName(t *testing.T) {
	s := briskSite(t).start()
	const name = "app_2aaaaaaaaaaaaaaaaaaaaaaaaaa"
	key := s.post(http.StatusCreated, "/v1/operator_keys", `{"name":"eu","role":"backend","tenant_prefix":"eu_"}`).Get("key").Str
	s.svix().as(key).expect(http.StatusForbidden, "PUT /app/"+name, `{"name":"Other"}`)
}

func TestATenantsOwnEndpointMustStillAnswerAPing(t *testing.T) {
	s := briskSite(t).start()
	c, r := s.svix(), s.newReceiver()
	app := c.addApp("shop")
	link := c.as(c.expect(http.StatusOK, "POST /auth/app-portal-access/shop", "{}").Get("token").Str)
	r.answerAll(http.StatusNotFound)
	c.get(c.addEndpoint(app, r)).has("disabled", "false")
	if r.gotBody("") {
		t.Error("the operator's endpoint was pinged")
	}
	endpoint := link.addEndpoint(app, r)
	link.get(endpoint).has("disabled", "true")
	link.expect(http.StatusUnprocessableEntity, "PATCH "+endpoint, `{"disabled":false}`)
	r.answerAll(http.StatusOK)
	link.expect(http.StatusOK, "PATCH "+endpoint, `{"disabled":false}`).has("disabled", "false")
}

func TestATenantSeesOnlyTheTypesOfItsFeatureFlags(t *testing.T) {
	s := briskSite(t).start()
	c := s.svix()
	c.addApp(testTenant)
	for name, field := range map[string]string{"open": `"archived":false`, "beta": `"featureFlag":"early"`, "gone": `"archived":true`} {
		c.expect(http.StatusCreated, "POST /event-type", fmt.Sprintf(`{"name":"%s.thing","description":"",%s}`, name, field))
	}
	for body, want := range map[string]string{"{}": `["open.thing"]`, `{"featureFlags":["early"]}`: `["beta.thing","open.thing"]`} {
		access := c.expect(http.StatusOK, "POST /auth/app-portal-access/"+testTenant, body)
		c.as(access.Get("token").Str).get("/event-type?include_archived=true").has("data.#.name", want)
		page := s.enterPortal(access.Get("url").Str).expect(http.StatusOK, "/event-types")
		for _, name := range []string{"open.thing", "beta.thing", "gone.thing"} {
			if strings.Contains(page, name) != strings.Contains(want, name) {
				t.Errorf("with %s, the portal is wrong about %s", body, name)
			}
		}
	}
}
