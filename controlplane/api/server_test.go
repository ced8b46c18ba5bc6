package api

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hooklane/controlplane/service"
)

func TestCredentials(t *testing.T) {
	f := newFixture(t)
	for _, path := range []string{endpointsPath, "/v1/events", "/nowhere", "/openapi.json/../v1/tenants/acme"} {
		for _, value := range []string{"-", "Bearer", "Bearer wrong", "Bearer " + adminKey + "x", adminKey, "Basic " + adminKey} {
			r := f.call("POST", path, "{}", "Authorization", value).fails(401, "unauthorized", "", "key")
			if r.header.Get("WWW-Authenticate") != "Bearer" {
				t.Errorf("no challenge for %q", value)
			}
		}
	}
	f.call("GET", endpointsPath, "", "Authorization", "bearer   "+adminKey).is(200)
}

func TestEveryErrorHasTheShape(t *testing.T) {
	f := newFixture(t)
	_, path := f.create("")
	f.call("GET", "/v1/nothing", "").fails(404, "not_found", "", "no such route")
	f.call("GET", "/docs", "").fails(404, "not_found", "", "no such route")
	f.call("GET", endpointsPath+"/", "").fails(404, "not_found", "", "slash")
	f.call("GET", endpointsPath+"/we_none", "").fails(404, "not_found", "", "no such endpoint")
	if r := f.call("PUT", path, "{}").fails(405, "method_not_allowed", "", "PATCH"); r.header.Get("Allow") != "GET, PATCH, DELETE" {
		t.Errorf("Allow is %q", r.header.Get("Allow"))
	}
	f.call("GET", path, "", tenantHeader, "").fails(400, "tenant_invalid", tenantHeader, "empty")
	f.call("GET", path, "", tenantHeader, "a b").fails(400, "tenant_invalid", tenantHeader, "spaces")
	f.call("GET", path, "", "X-Idempotency-Key", strings.Repeat("k", 256)).fails(400, "request_invalid", "Idempotency-Key", "255")
	f.call("PATCH", path, "{}", "Content-Encoding", "br").fails(415, "encoding_unsupported", "", "gzip or deflate")
	f.call("PATCH", path, strings.Repeat(" ", service.MaxRequestBytes)+"{}").fails(413, "body_too_large", "", "65536")

	for _, c := range []struct{ body, code, field, words string }{
		{``, "request_invalid", "", "body is required"},
		{`{"url":`, "json_invalid", "", "at byte 7"},
		{`url=https://hooks.example`, "json_invalid", "", "not valid JSON"},
		{"{\"description\":\"caf\xe9\"}", "json_invalid", "", "UTF-8"},
		{strings.Repeat("[", 20_000), "json_invalid", "", "depth"},
		{`{"retry":{"max_retries":5,"MAX_RETRIES":-1}}`, "json_invalid", "", "twice"},
		{`[]`, "request_invalid", "", "object"},
		{`null`, "request_invalid", "", "object"},
		{`{"urll":"x"}`, "field_unknown", "urll", "not a field"},
		{`{"status":"paused"}`, "request_invalid", "status", "/pause"},
		{`{"retry":{"tries":3}}`, "field_unknown", "retry.tries", "not a field"},
		{`{"signature":"md5"}`, "request_invalid", "signature", "standard"},
		{`{"url":7}`, "request_invalid", "url", "string"},
		{`{"events":"order.*"}`, "request_invalid", "events", "array"},
		{`{"events":[null]}`, "request_invalid", "events[0]", "string"},
		{`{"events":[]}`, "events_invalid", "events", "at least one"},
		{`{"events":["a","*a*b*c*d*"]}`, "events_invalid", "events[1]", "at most 4"},
		{`{"events":["a.b,c.d"]}`, "events_invalid", "events[0]", "comma"},
		{`{"description":"a\u0000"}`, "request_invalid", "description", "NUL"},
		{`{"description":"` + strings.Repeat("é", 1025) + `"}`, "request_invalid", "description", "1024"},
		{`{"url":null}`, "url_invalid", "url", "required"},
		{`{"secret":null}`, "secret_invalid", "secret", "removed"},
		{`{"tenant":"other"}`, "tenant_mismatch", "tenant", "cannot be changed"},
	} {
		f.call("PATCH", path, c.body).fails(400, c.code, c.field, c.words)
	}
	f.call("POST", path+"/pause", `{"until":"noon"}`).fails(400, "field_unknown", "until", "not a field")

	for _, c := range []struct{ query, code, field string }{
		{"colour=red", "field_unknown", "colour"},
		{"limit=0", "request_invalid", "limit"},
		{"limit=251", "request_invalid", "limit"},
		{"limit=ten", "request_invalid", "limit"},
		{"cursor=abc", "request_invalid", "cursor"},
		{"status=deleted", "request_invalid", "status"},
		{"health=fine", "request_invalid", "health"},
		{"status=paused&status=enabled", "request_invalid", "status"},
		{"external_id=", "request_invalid", "external_id"},
		{"status=paused;limit=1", "request_invalid", ""},
	} {
		f.call("GET", endpointsPath+"?"+c.query, "").fails(400, c.code, c.field, c.field)
	}
	f.call("POST", "/v1/events?tenant=other", `{"type":"a","data":1}`).fails(400, "request_invalid", "", "query")
}

func TestDatabaseFaultIsNotShown(t *testing.T) {
	f := newFixture(t)
	must(t, f.Registry.Close())
	if r := f.call("GET", endpointsPath, "").fails(500, "internal", "", "log"); strings.Contains(r.body, "sql") {
		t.Error(r.body)
	}
	f.call("POST", "/v1/events", `{"type":"a","data":1}`).is(202)
}

func TestSpecIsPublicAndTrue(t *testing.T) {
	f := newFixture(t)
	spec := f.call("GET", specPath, "", "Authorization", "-").is(200, "openapi", "3.1.0").body
	for _, ref := range regexp.MustCompile(`"#/components/schemas/([^"]+)"`).FindAllStringSubmatch(spec, -1) {
		if !gjson.Get(spec, "components.schemas."+ref[1]).Exists() {
			t.Errorf("%s is not defined", ref[0])
		}
	}
	operations := 0
	for path, item := range gjson.Get(spec, "paths").ForEach {
		for method, op := range item.ForEach {
			operations++
			r := f.call(strings.ToUpper(method.Str), strings.Replace(path.Str, "{id}", "acme", 1), "")
			if r.status == 405 || strings.Contains(r.body, "no such route") {
				t.Errorf("%s %s is not served", method, path)
			}
			if !strings.Contains(op.Get("responses.default").Raw, `"application/json":{"schema":{"$ref":"#/components/schemas/Problem"`) {
				t.Errorf("%s %s has errors %s", method, path, op.Get("responses.default"))
			}
		}
	}
	if operations != len(f.server.routes) {
		t.Errorf("%d operations", operations)
	}
}
