package main

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestSvixsAPIAndOursShowOneModel(t *testing.T) {
	s := briskSite(t).start()
	c, r := s.svix(), s.newReceiver()

	ours := s.register(r, `"external_id":"main","timeout":"7s","rate_limit":0.5`)
	app := "/app/" + testTenant
	c.get(app).has("uid", testTenant, "name", testTenant)
	c.get(app+"/endpoint/main").has("url", r.url, "throttleRate", "1", "rateLimit", "1", "eventTypes", "null")
	c.expect(http.StatusOK, "PUT "+app+"/endpoint/main", fmt.Sprintf(`{"url":%q,"uid":"main","description":"Orders"}`, r.url))
	s.awaitAnswer(ours, "[description,timeout,rate_limit]", `["Orders","7s",null]`)
	s.publish("evt_1")
	c.await(app+"/msg/evt_1", "payload.id", "evt_1")

	c.expect(http.StatusOK, "PATCH "+app, `{"name":"Corner Shop","uid":"shop","metadata":{"plan":"gold"},"rateLimit":500}`)
	c.expect(http.StatusNotFound, "GET "+app, "")
	s.awaitAnswer("/v1/tenants/"+testTenant, "[name,metadata,rate_limit]", `["Corner Shop",{"plan":"gold"},500]`)
	id := c.send("/app/shop", `"eventId":"order.17","tags":["vip"]`)
	r.awaitDelivered(id)
	s.awaitAnswer("/v1/events?resource_id=order.17&tag=vip", "data.0.id", id)

	portal := s.enterPortal(c.expect(http.StatusOK, "POST /auth/app-portal-access/shop", "{}").Get("url").Str)
	if !strings.Contains(portal.expect(http.StatusOK, "/events"), id) {
		t.Error("the portal lacks the message")
	}

	// The uid that it has given up leads to another tenant, which starts empty.
	c.addApp(testTenant)
	c.get(app+"/endpoint").has("data", "[]")
	c.expect(http.StatusNotFound, "GET "+app+"/msg/"+id, "")

	s.expect(http.StatusNoContent, http.MethodDelete, s.api+"/v1/tenants/"+testTenant, "")
	c.expect(http.StatusNotFound, "POST /app/shop/msg", svixMessage())
}

func TestSvixsAPIRefusesWhatItCannotHonour(t *testing.T) {
	s := briskSite(t).start()
	c, r := s.svix(), s.newReceiver()
	app := c.addApp("shop")
	endpoint := c.addEndpoint(app, r)
	for _, row := range []struct{ call, body, field string }{
		{"POST " + app + "/msg", svixMessage(`"deliverAt":"2100-01-01T00:00:00Z"`), "deliverAt"},
		{"POST " + app + "/msg", svixMessage(`"priority":1`), "priority"},
		{"POST " + app + "/msg", svixMessage(`"payloadRetentionHours":1`), "payloadRetentionPeriod"},
		{"POST " + app + "/msg", svixMessage(`"transformationsParams":{"a":1}`), "transformationsParams"},
		{"POST " + app + "/msg", svixMessage(`"channels":[]`), "channels"},
		{"POST " + app + "/msg", svixMessage(`"eventId":"msg_1"`), "eventId"},
		{"POST " + app + "/msg", `{"eventType":"a","payload":[]}`, "payload"},
		{"POST " + app + "/msg", `{"eventType":7,"payload":{}}`, "eventType"},
		{"POST /app", `{"name":" "}`, "name"},
		{"POST /app", `{"name":"a","uid":"a b"}`, "uid"},
		{"POST " + app + "/endpoint", `{"url":"https://127.0.0.2/in"}`, "url"},
		{"PATCH " + endpoint, `{"filterTypes":["not.there"]}`, "eventTypes"},
		{"PATCH " + endpoint, `{"rateLimit":0}`, "throttleRate"},
		{"PUT " + endpoint + "/headers", `{"headers":{"Svix-Id":"1"}}`, "headers"},
		{"POST " + endpoint + "/secret/rotate", `{"key":"whsec_` + strings.Repeat("A", 104) + `"}`, "key"},
		{"POST " + endpoint + "/bulk-replay", `{"since":"2020-01-01T00:00:00Z","statusCodeClass":500}`, "statusCodeClass"},
		{"POST /auth/app-portal-access/shop", `{"capabilities":["ViewBase","ManageEndpoint"]}`, "capabilities"},
		{"GET " + app + "/msg?iterator=nonsense", "", "iterator"},
		{"GET /app?limit=251", "", "limit"},
	} {
		c.expect(http.StatusUnprocessableEntity, row.call, row.body).has("detail.0.loc.1", row.field)
	}
	for call, advice := range map[string]string{
		"GET " + endpoint + "/transformation": "template", "POST /stream": "destination", "GET /operational-webhook/endpoint": "--operator-tenant",
	} {
		expectMatch(t, c.expect(http.StatusNotImplemented, call, "").has("code", "not_implemented").Get("detail").Str, advice)
	}
	c.expect(http.StatusNotFound, "GET /nothing", "").has("code", "not_found")
	c.expect(http.StatusMethodNotAllowed, "DELETE /app", "")
	c.expect(http.StatusRequestEntityTooLarge, "POST "+app+"/msg", svixMessage(`"x":"`+strings.Repeat("x", 1<<20)+`"`))
	c.get(app+"/msg/").has("data", "[]", "done", "true")
}

func TestSvixsListsGoBothWays(t *testing.T) {
	onBothSetups(t, func(t *testing.T, s *site) {
		c, r := s.start().svix(), s.newReceiver()
		const rows = 5
		for i := range rows {
			c.addApp(fmt.Sprint("shop", i))
			c.expect(http.StatusCreated, "POST /event-type", fmt.Sprintf(`{"name":"type%d","description":""}`, i))
			c.addEndpoint("/app/shop0", r, fmt.Sprintf(`"uid":"in%d"`, i))
		}
		var id string
		for range rows {
			id = c.send("/app/shop0")
		}
		for _, list := range []string{
			"/app?", "/app?order=descending", "/event-type?", "/event-type?order=descending", "/app/shop0/endpoint?",
			"/app/shop0/endpoint?order=ascending", "/app/shop0/msg?", "/app/shop0/attempt/endpoint/in0?",
			"/app/shop0/attempt/msg/" + id + "?", "/app/shop0/endpoint/in0/msg?", "/app/shop0/msg/" + id + "/endpoint?",
		} {
			names := func(page svixAnswer) []string {
				return strings.Fields(strings.NewReplacer("[", " ", "]", " ", ",", " ").Replace(page.Get("data.#.[id,name]|@flatten").Raw))
			}
			all := names(c.await(list, "data.#", fmt.Sprint(rows)))
			turn := func(iterator gjson.Result) svixAnswer {
				return c.get(list + "&limit=2&iterator=" + url.QueryEscape(iterator.Str))
			}
			first := c.get(list+"&limit=2").has("done", "false")
			second := turn(first.Get("iterator")).has("done", "false")
			third := turn(second.Get("iterator")).has("done", "true")
			if got := slices.Concat(names(first), names(second), names(third)); !slices.Equal(got, all) {
				t.Errorf("%s has %v in pages, and %v at once", list, got, all)
			}
			back := turn(third.Get("prevIterator")).has("done", "false")
			if got := slices.Concat(names(turn(back.Get("prevIterator")).has("done", "true")), names(back), names(third)); !slices.Equal(got, all) {
				t.Errorf("%s has %v backwards, and %v at once", list, got, all)
			}
		}
		c.get("/app?exclude_apps_with_no_endpoints=true").has("data.#.uid", `["shop0"]`)
	})
}

func TestSvixsReplaysAndPoller(t *testing.T) {
	s := briskSite(t).start()
	c, r := s.svix(), s.newReceiver()
	app := c.addApp("shop")
	earlier := c.send(app, `"channels":["north"]`)
	c.await(app+"/msg?channel=north", "data.0.id", earlier)
	s.awaitMetric(`hooklane_events_total{result="unmatched"}`, 1)
	endpoint := c.addEndpoint(app, r, `"uid":"main"`)
	tagged, plain := c.send(app, `"tags":["vip"]`), c.send(app)
	r.awaitDelivered(tagged, plain)
	c.await(endpoint+"/msg?status=0", "data.#", "2")
	c.get(endpoint+"/msg?tag=vip").has("data.#.id", `["`+tagged+`"]`)

	run := func(action, moreFields, task string) {
		t.Helper()
		started := c.expect(http.StatusAccepted, "POST "+endpoint+action, `{"since":"2020-01-01T00:00:00Z"`+moreFields+`}`).has("task", task)
		c.await("/background-task/"+started.id(), "status", "finished").has("task", task, "data.messagesSent", "1")
	}
	run("/replay-missing", "", "endpoint.replay")
	r.awaitDelivered(earlier)
	run("/bulk-replay", `,"tag":"vip"`, "endpoint.bulk-replay")
	r.awaitAttempts(tagged, 2)
	if got := len(r.attempts(plain)) + len(r.attempts(earlier)); got != 2 {
		t.Errorf("the other two were sent %d times", got)
	}

	polled := c.get(app+"/poller/main?limit=2").has("data.#.id", fmt.Sprintf("[%q,%q]", earlier, tagged), "done", "false")
	next := func() svixAnswer {
		return c.get(app + "/poller/main?iterator=" + url.QueryEscape(polled.Get("iterator").Str))
	}
	polled = next().has("data.#.id", `["`+plain+`"]`, "data.0.payload", `{"total":1}`, "done", "true")
	polled = next().has("data", "[]")
	later := c.send(app)
	next().has("data.#.id", `["`+later+`"]`)
}
