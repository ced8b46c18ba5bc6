package api

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
)

func TestEndpointLifecycle(t *testing.T) {
	f := newFixture(t)
	created := f.call("POST", endpointsPath, "\ufeff{\r\n"+`"URL":"https://hooks.example/in","events":[" order.* ","Order.*","user.created"],
		"description":"R&D <b>é</b>","external_id":"007"}`).
		is(201, "tenant", "acme", "status", "enabled", "health", "healthy", "disabled_reason", "null", "external_id", `"007"`,
			"events", `["order.*","user.created"]`, "description", "R&D <b>é</b>", "ping.status", "succeeded", "pending_reason", "")
	id, ping := created.get("id"), <-f.pings
	want := model.Target{URL: "https://hooks.example/in", Signing: model.Signing{Secret: created.get("secret")}}
	if !ping.target.Equal(want) || !f.publishedTarget(id).Equal(want) || !strings.HasPrefix(id, "we_") {
		t.Fatalf("%s: pinged %v and published %v, want %v", id, ping.target, f.publishedTarget(id), want)
	}
	if body := gjson.ParseBytes(ping.Body); body.Get("id").Str != ping.EventID || body.Get("type").Str != "webhook.ping" {
		t.Errorf("the ping's body is %s", ping.Body)
	}

	path := endpointsPath + "/" + id
	f.call("GET", path, "").is(200, "secret", "", "created_at", created.get("created_at"))
	f.call("GET", endpointsPath, "").is(200, "data.0.id", id, "data.0.secret", "")
	f.call("PATCH", path, `{"url":"HTTPS://hooks.example:443/in","events":null,"external_id":null}`).
		is(200, "secret", "", "ping", "", "events", `["*"]`, "external_id", "null", "description", "R&D <b>é</b>")
	if got := f.published(id).Endpoint.Events; !slices.Equal(got, []string{"*"}) || !f.publishedTarget(id).Equal(want) {
		t.Errorf("published %v, %v", got, f.publishedTarget(id))
	}

	notFound := func(headers ...string) {
		for _, route := range []string{"GET ", "PATCH ", "DELETE ", "POST /test", "POST /enable", "POST /disable", "POST /pause", "POST /resume"} {
			method, suffix, _ := strings.Cut(route, " ")
			f.call(method, path+suffix, "{}", headers...).fails(404, "not_found", "", "no such endpoint")
		}
		f.call("GET", endpointsPath, "", headers...).is(200, "data", "[]", "next_cursor", "null")
	}
	notFound(tenantHeader, "other")
	f.call("DELETE", path, "", tenantHeader, "-").is(204)
	notFound()
	if got := f.published(id).Endpoint.Status; got != model.StatusDeleted {
		t.Errorf("published %s", got)
	}
}

func TestCreateNeedsOneTenant(t *testing.T) {
	f := newFixture(t)
	const rest = `"url":"https://hooks.example","verify":false}`
	f.call("POST", endpointsPath, `{`+rest, tenantHeader, "-").fails(400, "tenant_required", "tenant", tenantHeader)
	f.call("POST", endpointsPath, `{"tenant":"b",`+rest).fails(400, "tenant_mismatch", "tenant", `"acme"`)
	f.call("POST", endpointsPath, `{"tenant":"b c",`+rest, tenantHeader, "-").fails(400, "tenant_invalid", "tenant", "spaces")
	f.call("POST", endpointsPath, `{"tenant":" b ",`+rest, tenantHeader, "-").is(201, "tenant", "b")
	f.call("POST", endpointsPath, `{}`).fails(400, "url_invalid", "url", "required")
}

func TestFailedPings(t *testing.T) {
	f := newFixture(t)
	f.answer.Store(401)
	created := f.call("POST", endpointsPath, `{"url":"https://hooks.example/old"}`).is(201, "status", "pending", "ping.status_code", "401")
	id := created.get("id")
	path := endpointsPath + "/" + id
	if !strings.Contains(created.get("pending_reason"), "401") || created.get("secret") == "" || f.published(id).Endpoint.Status != model.StatusPending {
		t.Errorf("created %s", created.body)
	}
	f.call("POST", path+"/enable", "").fails(400, "ping_failed", "url", "stays pending")

	f.answer.Store(0)
	f.call("PATCH", path, `{"url":"https://hooks.example/new","description":"x"}`).
		fails(400, "ping_failed", "url", "connection was refused").is(400, "error.details.ping.error", "refused")
	f.call("GET", path, "").is(200, "url", "https://hooks.example/old", "description", `""`)

	f.brokerDown.Store(true)
	f.call("PATCH", path, `{"url":"https://hooks.example/new"}`).fails(503, "unavailable", "", "broker")
	if r := f.call("POST", endpointsPath, `{"url":"https://hooks.example"}`).is(201, "status", "pending", "ping", ""); r.get("pending_reason") == "" {
		t.Errorf("created %s", r.body)
	}
	f.brokerDown.Store(false)

	f.answer.Store(204)
	f.call("PATCH", path, `{"url":"https://hooks.example/new"}`).is(200, "status", "enabled", "ping.status_code", "204")
	var pinged []string
	for len(f.pings) > 0 {
		pinged = append(pinged, filepath.Base((<-f.pings).target.URL))
	}
	if !slices.Equal(pinged, []string{"old", "old", "new", "new"}) || f.publishedTarget(id).URL != "https://hooks.example/new" {
		t.Errorf("pinged %v, published %v", pinged, f.publishedTarget(id))
	}
}

func TestTestReturnsTheAttempt(t *testing.T) {
	f := newFixture(t)
	id, path := f.create("")
	f.call("POST", path+"/test", "").is(200, "status", "succeeded", "endpoint_id", id, "trigger", "ping", "error", "null", "number", "1")
	f.answer.Store(500)
	f.call("POST", path+"/test", `{"type":"order.paid"}`).is(200, "status", "failed", "status_code", "500")
	f.call("POST", path+"/test", `{"type":"order.*"}`).fails(400, "request_invalid", "type", "*")
	f.call("GET", path, "").is(200, "status", "enabled", "health", "healthy")
	for _, want := range []string{"webhook.test", "order.paid"} {
		if p := <-f.pings; p.EventType != want || gjson.GetBytes(p.Body, "type").Str != want {
			t.Errorf("sent %s as %s, want %s", p.Body, p.EventType, want)
		}
	}
}

func TestOwnSecrets(t *testing.T) {
	f := newFixture(t)
	key := bytes.Repeat([]byte{0xfb, 0xff}, 16)
	standard := "whsec_" + base64.StdEncoding.EncodeToString(key)
	create := func(secret string) response {
		return f.call("POST", endpointsPath, fmt.Sprintf(`{"url":"https://hooks.example","secret":%q}`, secret))
	}
	for _, given := range []string{standard, standard[6:], strings.TrimRight(standard, "="), base64.RawURLEncoding.EncodeToString(key), standard + "\r\n"} {
		if id := create(given).is(201, "secret", standard).get("id"); f.publishedTarget(id).Secret != standard {
			t.Errorf("%q was published as %q", given, f.publishedTarget(id).Secret)
		}
	}
	for given, cause := range map[string]string{
		"v1," + standard: "v1,", "whsec_": "not 0", "whsec_%%%%": "base64", "": "not 0",
		base64.StdEncoding.EncodeToString(key[:23]):             "not 23",
		base64.StdEncoding.EncodeToString(bytes.Repeat(key, 3)): "not 96",
	} {
		if r := create(given).fails(400, "secret_invalid", "secret", cause); strings.Contains(r.body, standard[6:20]) {
			t.Errorf("the error quotes the secret: %s", r.body)
		}
	}
	id, path := f.create("")
	f.call("PATCH", path, fmt.Sprintf(`{"secret":%q}`, standard[6:])).is(200, "secret", standard)
	if got := f.publishedTarget(id).Secret; got != standard {
		t.Errorf("published %q", got)
	}
}

func TestURLs(t *testing.T) {
	f := newFixture(t)
	create := func(url string) response { return f.call("POST", endpointsPath, fmt.Sprintf(`{"url":%q}`, url)) }
	const pasted = " HTTPS://Bücher.Example/In?Token=AbC "
	for given, want := range map[string]string{
		"https://flow.example:443/a%2Fb//Run!?v=1&sp=%2Fx&sig=Ab-_%2B%3D&v=2": "https://flow.example/a%2Fb//Run!?v=1&sp=%2Fx&sig=Ab-_%2B%3D&v=2",
		"https://hooks.example:8443?x=1#part":                                 "https://hooks.example:8443/?x=1",
		pasted:                                                                "https://xn--bcher-kva.example/In?Token=AbC",
		"https://shop_eu.hooks.example/in":                                    "https://shop_eu.hooks.example/in",
	} {
		if id := create(given).is(201, "url", want).get("id"); f.publishedTarget(id).URL != want || (<-f.pings).target.URL != want {
			t.Errorf("%q was published as %q", given, f.publishedTarget(id).URL)
		}
	}
	for given, cause := range map[string]string{
		"https://svc:pw@hooks.example/": "auth", `https://hooks.example\in`: "backslash", "https://hooks.example/a b": "space",
		"https://hooks.example/a\nb": "control", "http://hooks.example/": "--allow-http", "hooks.example/": "https://",
		"https://2130706433/": "", "https://0177.0.0.1/": "", "https://0x7f000001/": "", "https://127.1/": "", "https://[::1%25lo]/": "",
	} {
		if r := create(given+"?t=TOKEN").fails(400, "url_invalid", "url", cause); strings.Contains(r.body, "TOKEN") {
			t.Errorf("the error quotes the URL: %s", r.body)
		}
	}
	_, path := f.create("")
	for _, host := range []string{"127.0.0.2", "[::1]", "[::ffff:127.0.0.2]"} {
		body := `{"url":"https://` + host + `/","verify":false}`
		f.call("POST", endpointsPath, body).fails(400, "url_blocked", "url", "not allowed")
		f.call("PATCH", path, body).fails(400, "url_blocked", "url", "not allowed")
	}
	if len(f.pings) > 0 {
		t.Error("a refused URL was pinged")
	}
}

func TestSecretsAndURLsAreOnlyStoredSealed(t *testing.T) {
	f := newFixture(t)
	created := f.call("POST", endpointsPath, `{"url":"https://first.example/PATHTOKEN?t=QUERYTOKEN","description":"in plain sight"}`).is(201)
	f.call("PATCH", endpointsPath+"/"+created.get("id"), `{"url":"https://second.example/PATHTOKEN"}`).is(200)
	secret, err := model.ParseSecret(created.get("secret"))
	must(t, err)

	var stored []byte
	files, err := filepath.Glob(filepath.Join(f.dir, "*"))
	must(t, err)
	for _, name := range files {
		content, err := os.ReadFile(name)
		must(t, err)
		stored = append(stored, content...)
	}
	for _, topic := range f.Names.Topics(4, 0) {
		for _, r := range f.records(topic.Name) {
			c, _ := model.DecodeConfig(r.Value)
			if stored = append(append(stored, r.Key...), r.Value...); c.Endpoint != nil {
				stored = append(stored, c.Endpoint.Target...) // out of its base64
			}
		}
	}
	for text, want := range map[string]bool{
		"in plain sight": true, "webhook.ping": true,
		".example": false, "PATHTOKEN": false, "QUERYTOKEN": false, secret.String()[6:]: false, string(secret): false,
	} {
		if bytes.Contains(stored, []byte(text)) != want {
			t.Errorf("%q stored: %v", text, !want)
		}
	}
}

func TestListPagesAndFilters(t *testing.T) {
	f := newFixture(t)
	var want, got []string
	for i := range 6 {
		id, _ := f.create(fmt.Sprintf(`,"external_id":"x%d"`, i))
		want = slices.Insert(want, 0, id)
	}
	f.call("POST", endpointsPath, `{"url":"https://hooks.example","external_id":"x1"}`, tenantHeader, "other").is(201)
	for query := "?limit=2"; query != "?limit=2&cursor="; {
		page := f.call("GET", endpointsPath+query, "").is(200, "data.#", "2")
		got = append(got, page.get("data.0.id"), page.get("data.1.id"))
		query = "?limit=2&cursor=" + page.get("next_cursor")
		f.create("")
	}
	if !slices.Equal(got, want) {
		t.Errorf("listed %v, want %v", got, want)
	}
	f.call("POST", endpointsPath+"/"+want[2]+"/pause", "").is(200)
	f.call("GET", endpointsPath+"?status=Paused&health=healthy", "").is(200, "data.#", "1", "data.0.id", want[2])
	f.call("GET", endpointsPath+"?health=failing", "").is(200, "data", "[]")
	f.call("GET", endpointsPath+"?external_id=x1", "").is(200, "data.#", "1", "data.0.id", want[4])
	f.call("GET", endpointsPath+"?external_id=x1", "", tenantHeader, "-").is(200, "data.#.tenant", `["other","acme"]`)
}

func TestExternalIDIsUniqueAmongLiveEndpoints(t *testing.T) {
	f := newFixture(t)
	id, first := f.create(`,"external_id":"shop"`)
	_, second := f.create("")
	f.call("POST", endpointsPath, `{"url":"https://hooks.example","external_id":"shop"}`).fails(409, "external_id_taken", "external_id", id)
	f.call("PATCH", second, `{"external_id":"shop"}`).fails(409, "external_id_taken", "external_id", id)
	f.call("DELETE", first, "").is(204)
	f.call("PATCH", second, `{"external_id":"shop"}`).is(200, "external_id", "shop")
}

func TestRepeatedCreate(t *testing.T) {
	f := newFixture(t)
	const body = `{"url":"https://hooks.example/in","retry":{"schedule":[]}}`
	first := f.call("POST", endpointsPath, body, "Idempotency-Key", "k").is(201)
	f.call("POST", endpointsPath, body, "X-Idempotency-Key", "k").is(201, "id", first.get("id"), "secret", first.get("secret"))
	f.call("POST", endpointsPath, `{"url":"https://hooks.example/2"}`, "Idempotency-Key", "k").
		fails(409, "idempotency_key_reused", "Idempotency-Key", "another request")
	if len(f.pings) != 1 {
		t.Errorf("%d pings", len(f.pings))
	}
	f.call("POST", endpointsPath, body, "Idempotency-Key", "k", tenantHeader, "other").is(201, "tenant", "other")

	// With no stored answer, as after a crash, the key still names the endpoint.
	f.call("POST", endpointsPath, body, append(f.key("acme", scopeWrite), "Idempotency-Key", "k")...).is(201, "id", first.get("id"), "secret", first.get("secret"))
	f.call("DELETE", endpointsPath+"/"+first.get("id"), "").is(204)
	f.call("POST", endpointsPath, `{"tenant":"acme",`+body[1:], "Idempotency-Key", "k", tenantHeader, "-").
		fails(409, "idempotency_key_reused", "Idempotency-Key", "deleted")
}
