package api

import (
	"encoding/json"
	"strings"
	"testing"

	"hooklane/internal/model"
)

func TestPolicyChanges(t *testing.T) {
	f := newFixture(t)
	id, path := f.create(`,"max_concurrency":50.0,"rate_limit":0.5,"timeout":" 2.5 S","ordering":"Key"`)
	f.call("GET", path, "").is(200, "max_concurrency", "50", "rate_limit", "0.5", "timeout", "2.5s", "ordering", "key")
	for _, step := range []struct{ change, retry, policy string }{
		{`{}`, `{"on_4xx":true}`, `{"max_concurrency":50,"rate_limit":0.5,"timeout":"2.5s","ordered":true}`},
		{`{"rate_limit":null,"ordering":null}`, `{"on_4xx":true}`, `{"max_concurrency":50,"timeout":"2.5s"}`},
		{`{"max_concurrency":null,"timeout":null}`, `{"on_4xx":true}`, `{}`},
		{`{"retry":{"schedule":["1s","3d"]}}`, `{"schedule":["1s","3d"],"on_4xx":true}`, `{"schedule":["1s","3d"]}`},
		{`{"retry":{"on_4xx":false}}`, `{"schedule":["1s","3d"],"on_4xx":false}`, `{"schedule":["1s","3d"],"final_4xx":true}`},
		{`{"retry":{"max_retries":3,"on_4xx":null}}`, `{"max_retries":3,"initial_delay":"15s","factor":2,"on_4xx":true}`, `{"schedule":["15s","30s","1m"]}`},
		{`{"retry":{"initial_delay":"1h","factor":10}}`, `{"max_retries":3,"initial_delay":"1h","factor":10,"on_4xx":true}`, `{"schedule":["1h","10h","24h"]}`},
		{`{"retry":{"max_retries":0,"factor":null}}`, `{"max_retries":0,"initial_delay":"1h","factor":2,"on_4xx":true}`, `{"schedule":[]}`},
		{`{"retry":{"max_retries":null}}`, `{"on_4xx":true}`, `{}`},
		{`{"retry":{"schedule":[],"on_4xx":false}}`, `{"schedule":[],"on_4xx":false}`, `{"schedule":[],"final_4xx":true}`},
		{`{"retry":{"schedule":null}}`, `{"on_4xx":false}`, `{"final_4xx":true}`},
		{`{"retry":{"max_retries":1}}`, `{"max_retries":1,"initial_delay":"15s","factor":2,"on_4xx":false}`, `{"schedule":["15s"],"final_4xx":true}`},
		{`{"retry":null}`, `{"on_4xx":true}`, `{}`},
	} {
		f.call("PATCH", path, step.change).is(200, "retry", step.retry)
		f.call("PATCH", path, `{"retry":`+step.retry+`}`).is(200, "retry", step.retry) // what is shown can be sent back
		if got, _ := json.Marshal(f.published(id).Endpoint.Policy); string(got) != step.policy {
			t.Errorf("%s published %s, want %s", step.change, got, step.policy)
		}
	}
	f.call("GET", path, "").is(200, "max_concurrency", "null", "rate_limit", "null", "timeout", "null", "ordering", "none")
}

func TestPolicyRefusals(t *testing.T) {
	f := newFixture(t)
	_, path := f.create("")
	for _, c := range []struct{ body, field, words string }{
		{`{"max_concurrency":0}`, "max_concurrency", ">= 1"},
		{`{"max_concurrency":1.5}`, "max_concurrency", "integer"},
		{`{"max_concurrency":51}`, "max_concurrency", "at most 50"},
		{`{"rate_limit":0}`, "rate_limit", "0.001"},
		{`{"timeout":"31s"}`, "timeout", "30s"},
		{`{"timeout":"0"}`, "timeout", "1ms"},
		{`{"timeout":"10"}`, "timeout", "unit"},
		{`{"timeout":10}`, "timeout", "unit"},
		{`{"ordering":"fifo"}`, "ordering", `"key"`},
		{`{"retry":{"schedule":["1s","soon"]}}`, "retry.schedule[1]", "duration"},
		{`{"retry":{"schedule":["4d"]}}`, "retry.schedule[0]", "3d"},
		{`{"retry":{"schedule":[` + strings.Repeat(`"1s",`, 50) + `"1s"]}}`, "retry.schedule", "50"},
		{`{"retry":{"schedule":[],"max_retries":1}}`, "retry.schedule", "together"},
		{`{"retry":{"max_retries":51}}`, "retry.max_retries", "50"},
		{`{"retry":{"factor":3}}`, "retry.max_retries", "required"},
		{`{"retry":{"max_retries":2,"factor":0.5}}`, "retry.factor", ">= 1"},
	} {
		f.call("PATCH", path, c.body).fails(400, "request_invalid", c.field, c.words)
	}
}

func TestTransitions(t *testing.T) {
	f := newFixture(t)
	f.answer.Store(500)
	id := f.call("POST", endpointsPath, `{"url":"https://hooks.example"}`).is(201).get("id")
	path, status := endpointsPath+"/"+id, model.StatusPending
	<-f.pings
	f.answer.Store(200)
	for i, step := range []struct {
		action, body string
		want         model.Status // empty for a refusal
		pings        int
	}{
		{"pause", "", "", 0}, {"resume", "", "", 0},
		{"enable", "", "enabled", 1}, {"enable", "", "enabled", 0}, {"resume", "{}", "enabled", 0},
		{"pause", "", "paused", 0}, {"pause", "", "paused", 0}, {"enable", "", "", 0},
		{"resume", "", "enabled", 0},
		{"disable", "", "disabled", 0}, {"disable", "", "disabled", 0}, {"pause", "", "", 0}, {"resume", "", "", 0},
		{"enable", `{"verify":false}`, "enabled", 0},
	} {
		r := f.call("POST", path+"/"+step.action, step.body)
		switch step.want {
		case "":
			r.fails(409, "status_conflict", "", "is "+string(status))
		case model.StatusDisabled:
			status = step.want
			r.is(200, "status", "disabled", "disabled_reason", "admin")
		default:
			status = step.want
			r.is(200, "status", string(status), "disabled_reason", "null")
		}
		if got := f.published(id).Endpoint.Status; got != status || len(f.pings) != step.pings {
			t.Fatalf("step %d, %s: published %s after %d pings", i, step.action, got, len(f.pings))
		}
		for range step.pings {
			<-f.pings
		}
	}
}

func TestNewURLUndoesOnlyANodesDisable(t *testing.T) {
	f := newFixture(t)
	id, path := f.create("")
	_, err := f.Registry.ApplyOutcomes(t.Context(), []model.Outcome{
		{Kind: model.OutcomeHealth, Endpoint: id, Health: model.Failing},
		{Kind: model.OutcomeDisable, Endpoint: id, Revision: f.published(id).Revision, Reason: model.ReasonGone},
	})
	must(t, err)
	f.call("GET", path, "").is(200, "status", "disabled", "disabled_reason", "gone", "health", "failing")
	f.call("PATCH", path, `{"url":"https://hooks.example/1"}`).is(200, "status", "enabled", "disabled_reason", "null", "health", "healthy")
	f.call("POST", path+"/pause", "").is(200)
	f.call("PATCH", path, `{"url":"https://hooks.example/2"}`).is(200, "status", "paused")
	f.call("POST", path+"/disable", "").is(200)
	f.call("PATCH", path, `{"url":"https://hooks.example/3"}`).is(200, "status", "disabled", "disabled_reason", "admin")
}

func TestTenantSettings(t *testing.T) {
	f := newFixture(t)
	const path = "/v1/tenants/acme"
	f.call("GET", path, "").is(200, "id", "acme", "weight", "1", "max_concurrency_ceiling", "50", "max_endpoints", "20")
	f.call("PUT", path, `{"weight":1000,"max_endpoints":1}`).is(200, "weight", "1000")
	f.call("PATCH", path, `{"max_concurrency_ceiling":2000}`).is(200, "weight", "1000", "max_concurrency_ceiling", "2000", "max_endpoints", "1")
	if got := *f.published("acme").Tenant; got != (model.Tenant{Weight: 1000, Ceiling: 2000}) {
		t.Errorf("published %+v", got)
	}

	_, only := f.create(`,"max_concurrency":2000`)
	f.call("POST", endpointsPath, `{"url":"https://hooks.example"}`).fails(409, "endpoint_limit_reached", "", "(1)")
	f.call("PATCH", path, `{"weight":null,"max_concurrency_ceiling":null}`).is(200, "weight", "1", "max_concurrency_ceiling", "50")
	f.call("PATCH", only, `{"description":"above the lowered ceiling"}`).is(200, "max_concurrency", "2000")
	f.call("DELETE", only, "").is(204)
	f.create("")
	if got := *f.published("acme").Tenant; got != (model.Tenant{}) || len(f.pings) > 0 {
		t.Errorf("published %+v; %d pings", got, len(f.pings))
	}

	f.call("PATCH", path, `{"weight":0}`).fails(400, "request_invalid", "weight", ">= 1")
	f.call("PATCH", path, `{"weight":1001}`).fails(400, "request_invalid", "weight", "1000")
	f.call("PATCH", path, `{"max_concurrency_ceiling":10001}`).fails(400, "request_invalid", "max_concurrency_ceiling", "10000")
	f.call("PATCH", path, `{"emails":["ops"]}`).fails(400, "request_invalid", "emails[0]", "address")
	f.call("GET", "/v1/tenants/other", "").fails(404, "not_found", "", "no such tenant")
	f.call("GET", "/v1/tenants/a%20b", "", tenantHeader, "-").fails(400, "tenant_invalid", "id", "spaces")
	f.call("GET", "/v1/tenants/org%2F7", "", tenantHeader, "-").is(200, "id", "org/7")
}
