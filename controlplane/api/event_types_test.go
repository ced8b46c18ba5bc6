package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
)

const (
	paidPath  = typesPath + "/order.paid"
	paidEvent = `{"id":"e","type":"order.paid","created_at":"2026-11-02T09:15:00Z","data":{"total":1.10,"mail":"R&D <b>"}}`
	paidType  = `{"name":" order.paid ","description":"Paid.","versions":[
		{"api_version":"2026/1/1","sunset":"2027-03-01"},
		{"api_version":"2026-06-01","steps":[{"op":"Rename","path":"total","to":"amount"}],"example":{"total": 9.90, "mail": "a@b.example"},
		 "schema":{"$schema":"https://json-schema.org/draft/2020-12/schema","required":["total"],"properties":{"total":{"$ref":"#/$defs/sum"}},"$defs":{"sum":{"type":"number"}}}}]}`
)

func withCatalog(t *testing.T) *fixture {
	f := newFixture(t)
	f.call("POST", typesPath, paidType).is(201)
	return f
}

func TestKeepingTheCatalog(t *testing.T) {
	f := withCatalog(t)
	shown := f.call("GET", typesPath+"/Order.PAID", "").is(200, "name", "order.paid", "versions.#.api_version", `["2026-06-01","2026-01-01"]`,
		"versions.0.steps", `[{"op":"rename","path":"data.total","to":"amount"}]`, "versions.0.example.total", "9.90", "versions.0.rollout", "100")
	if again := f.call("PUT", paidPath, shown.body).is(200); again.body != shown.body {
		t.Errorf("sent back, it became %s", again.body)
	}
	f.call("POST", typesPath, `{"name":"ORDER.paid"}`).fails(409, "event_type_exists", "name", "PUT")
	f.call("PATCH", paidPath+"/versions/2026-11-01", `{"rollout":5}`).is(200, "versions.#.rollout", "[5,100,100]")
	f.call("PATCH", paidPath, `{"sunset":"2028-01-01","description":null}`).is(200, "sunset", "2028-01-01", "description", `""`, "versions.#", "3")
	if v := f.published("order.paid").Type.Versions; v[1].Since != 0 || v[2].Since == 0 || v[2].Withheld != 95 {
		t.Errorf("nodes have %+v", v)
	}

	f.call("PATCH", paidPath, `{"name":"other"}`).fails(400, "request_invalid", "name", "cannot be changed")
	f.call("PATCH", paidPath, `{"validate":true}`).fails(400, "request_invalid", "versions[0].schema", "required while validate is on (version 2026-01-01)")
	f.call("PATCH", paidPath+"/versions/02.11.2026", `{}`).fails(400, "request_invalid", "api_version", "starts with the year")
	f.call("PATCH", paidPath+"/versions/2026-06-01", `{"example":{}}`).fails(400, "request_invalid", "versions[1].example", "missing property 'total'")
	f.call("PUT", paidPath, `{"versions":[{"api_version":"2026-01-01","example":"`+strings.Repeat("x", 200<<10)+`"}]}`).fails(413, "body_too_large", "", "192 KiB")
	f.call("POST", typesPath, `{"name":"order.*"}`).is(400, "error.details.field", "name")

	for i := range 3 {
		f.call("PUT", fmt.Sprint(typesPath, "/t", i), `{}`).is(200)
	}
	next := f.call("GET", typesPath+"?limit=3", "").is(200, "data.#.name", `["t2","t1","t0"]`).get("next_cursor")
	f.call("GET", typesPath+"?limit=3&cursor="+next, "").is(200, "data.#.name", `["order.paid"]`, "next_cursor", "null")
	f.call("DELETE", paidPath, "").is(204)
	for _, method := range []string{"GET", "PATCH", "DELETE"} {
		f.call(method, paidPath, `{}`).fails(404, "not_found", "", "event type")
	}
	if c := f.published("order.paid"); c.Type != nil {
		t.Errorf("nodes still have %+v", c.Type)
	}
}

func TestAnEndpointsForm(t *testing.T) {
	f := newFixture(t)
	id, path := f.create(`,"events":["order.piad","order.*","webhook.test"],"api_version":" 2026.2.1","fields":["total"," $.data.total"],"filter":" data.total > 1\r\n"`)
	f.call("GET", path, "").is(200, "warnings", "", "api_version", "2026-02-01", "payload", "full", "fields", `["data.total"]`, "filter", "data.total > 1")
	f.call("POST", typesPath, paidType).is(201)
	if warnings := f.call("PATCH", path, `{"description":"d"}`).is(200, "warnings.#", "2").get("warnings"); !strings.Contains(warnings, "order.piad") || !strings.Contains(warnings, "2026-02-01") {
		t.Errorf("the warnings are %s", warnings)
	}
	f.call("PATCH", path, `{"payload":"thin"}`).fails(400, "request_invalid", "fields", "thin")
	f.call("PATCH", path, `{"fields":[]}`).fails(400, "request_invalid", "fields", "at least one")
	f.call("PATCH", path, `{"fields":["a","b,c"]}`).fails(400, "request_invalid", "fields[1]", "comma")
	f.call("PATCH", path, `{"filter":"total > 1"}`).fails(400, "request_invalid", "filter", "column 1")
	f.call("PATCH", path, `{"headers":{"x-webhook-deprecation-notice":"no"}}`).is(400)
	f.call("PATCH", path, `{"payload":" THIN","fields":null}`).is(200, "payload", "thin", "fields", "null", "api_version", "2026-02-01")
	if form := f.published(id).Endpoint.Format; !form.Thin || form.Fields != nil || form.Filter == "" {
		t.Errorf("nodes have %+v", form)
	}
	f.call("PATCH", path, `{"payload":null,"filter":null,"api_version":null,"events":["*"]}`).is(200, "warnings", "")
	if form := f.published(id).Endpoint.Format; form != nil {
		t.Errorf("an endpoint that asks for nothing has %+v", form)
	}
}

func TestDryRuns(t *testing.T) {
	f := withCatalog(t)
	try := func(fields string) response { return f.call("POST", "/v1/dry_run", "{"+fields+"}") }
	old, _ := f.create(`,"api_version":"2026-01-01"`)
	f.recordText(paidEvent, time.Now())
	try(`"event":`+paidEvent).is(200, "result", "sent", "body", paidEvent, "api_version", "2026-06-01", "deprecation_notice", "null")
	for _, subject := range []string{`"api_version":"2026-01-01","event":` + paidEvent, `"event_id":"e","endpoint":"` + old + `"`} {
		try(subject).is(200, "body.data", `{"amount":1.10,"mail":"R&D <b>"}`, "api_version", "2026-01-01",
			"deprecation_notice", "version 2026-01-01 of order.paid is deprecated; support ends on 2027-03-01")
	}
	try(`"event_id":"e","fields":["amount"],"endpoint":"`+old+`"`).is(200, "body.data", `{"amount":1.10}`)
	try(`"event_id":"e","filter":"data.total > 2"`).is(200, "result", "filtered", "body", "")
	try(`"event_id":"e","filter":"data.sum > 2"`).is(200, "result", "filter_failed")
	try(``).fails(400, "request_invalid", "event", "event_id")
	stranger := f.key("other", scopeRead)
	for _, theirs := range []string{`{"event_id":"e"}`, `{"endpoint":"` + old + `","event":` + paidEvent + `}`} {
		f.call("POST", "/v1/dry_run", theirs, stranger...).is(404)
	}
	if sent := len(f.records(f.Names.Events)) + len(f.records(f.Names.Deliveries)); sent != 0 {
		t.Errorf("%d records were written", sent)
	}
}

func TestValidationIsOptIn(t *testing.T) {
	f := withCatalog(t)
	const bad = `{"type":"Order.Paid","data":{"total":"secret"}}`
	f.call("POST", eventsPath, bad).is(202)
	f.call("PATCH", paidPath+"/versions/2026-01-01", `{"schema":{}}`).is(200)
	f.call("PATCH", paidPath, `{"validate":true}`).is(200)
	f.call("POST", eventsPath, bad).fails(400, "event_invalid", "data", "data.total: got string, want number")
	f.call("POST", batchPath, `{"events":[`+paidEvent+`,`+bad+`]}`).is(400, "error.details.events.#.index", "[1]")
	f.call("POST", "/v1/dry_run", `{"event":`+bad+`}`).is(200, "result", "invalid")
	f.call("POST", eventsPath, paidEvent).is(202)
	if got := len(f.records(f.Names.Events)); got != 2 {
		t.Errorf("%d events were accepted", got)
	}
}

func TestATestSendsTheExampleInTheEndpointsForm(t *testing.T) {
	f := withCatalog(t)
	_, path := f.create(`,"api_version":"2026-01-01","fields":["amount"],"filter":"false"`)
	f.call("POST", path+"/test", `{"type":"order.paid"}`).is(200, "status", "succeeded")
	if p := <-f.pings; gjson.GetBytes(p.Body, "data").Raw != `{"amount":9.90}` || !strings.Contains(p.Notice, "2027-03-01") {
		t.Errorf("sent %s with the notice %q", p.Body, p.Notice)
	}
}

func TestResendsTakeTheEndpointsFormOfNow(t *testing.T) {
	f := withCatalog(t)
	id, path := f.create("")
	f.recordText(paidEvent, time.Now())
	letter := f.addDeadLetter("acme", model.Dead{Reason: model.ReasonDisabled, Tenant: "acme", Endpoint: id, EventID: "e", EventType: "order.paid", Value: []byte(paidEvent)})
	f.call("PATCH", path, `{"fields":["total"]}`).is(200)
	f.call("POST", "/v1/events/e/resend", `{"endpoint":"`+id+`"}`).is(202)
	f.call("POST", "/v1/dead_letters/"+letter+"/resend", `{}`).is(202)
	f.call("PATCH", path, `{"filter":"data.total > 2"}`).is(200)
	f.call("POST", "/v1/events/e/resend", `{"endpoint":"`+id+`"}`).fails(409, "event_filtered", "", "filter")
	var bodies []string
	for _, record := range f.records(f.Names.Deliveries) {
		var d model.Delivery
		must(t, d.Decode(record.Value))
		bodies = append(bodies, gjson.GetBytes(d.Body, "data").Raw)
	}
	if got := strings.Join(bodies, " "); got != `{"total":1.10} {"total":1.10}` {
		t.Errorf("sent %s", got)
	}
}

func TestAsyncAPIReferencesResolve(t *testing.T) {
	f := withCatalog(t)
	f.call("POST", typesPath, `{"name":"orders/create"}`).is(201)
	const message = `channels.order\.paid.messages.`
	doc := f.call("GET", "/v1/asyncapi.json", "").is(200, "info.version", "2026-06-01", message+"2026-01-01.payload.deprecated", "true",
		message+"2026-06-01.examples.0.payload.data.total", "9.90", message+"2026-06-01.payload.properties.data.$schema", "")
	references := gjson.Get(doc.body, "@dig:$ref").Array()
	for _, to := range references {
		if !gjson.Get(doc.body, strings.NewReplacer("#/", "", ".", `\.`, "/", ".").Replace(to.Str)).IsObject() {
			t.Errorf("%s leads nowhere", to.Str)
		}
	}
	if len(references) != 3 {
		t.Errorf("the references are %v", references)
	}
}

func TestNoSchemaSpoilsTheAsyncAPIDocument(t *testing.T) {
	f := newFixture(t)
	const left = `{"description":"AsyncAPI cannot hold this schema: get it from /v1/event_types."}`
	for schema, want := range map[string]string{
		`{"items":{"$ref":"#sum"},"$defs":{"s":{"$anchor":"sum"}}}`:                                 left,
		`{"$id":"https://shop.example/o","items":{"$ref":"sum"},"$defs":{"s":{"$id":"sum"}}}`:       left,
		`{"$schema":"http://json-schema.org/draft-04/schema#","minimum":0,"exclusiveMinimum":true}`: left,
		`{"discriminator":{"propertyName":"k"},"properties":{"discriminator":{"type":"string"}}}`:   `{"x-discriminator":{"propertyName":"k"},"properties":{"discriminator":{"type":"string"}}}`,
		`{"items":{"$ref":"#\/not"},"not":{}}`:                                                      `{"items":{"$ref":"#/channels/t/messages/2026-01-01/payload/properties/data\/not"},"not":{}}`,
	} {
		f.call("PUT", typesPath+"/t", `{"versions":[{"api_version":"2026-01-01","schema":`+schema+`}]}`).is(200)
		f.call("GET", "/v1/asyncapi.json", "").is(200, "channels.t.messages.2026-01-01.payload.properties.data", want)
	}
}

func TestADeadLetterIsResentInTheFormOfNow(t *testing.T) {
	f := withCatalog(t)
	id, _ := f.create("")
	f.recordText(paidEvent, time.Now())
	f.call("PATCH", paidPath, `{"sunset":"2028-01-01"}`).is(200)
	f.call("POST", f.buryDelivery(id, "e", `{"id":"e"}`)+"/resend", "").is(202) // it was thin then
	var d model.Delivery
	if must(t, d.Decode(f.records(f.Names.Deliveries)[0].Value)); string(d.Body) != paidEvent || d.Notice == "" {
		t.Errorf("sent %s with the notice %q", d.Body, d.Notice)
	}
}

func TestARepeatedChangeOfATypeGetsTheSameBytes(t *testing.T) {
	f := newFixture(t)
	const body = `{"name":"page.saved","versions":[{"api_version":"2026-01-01","example":{"html":"<b>&</b>"}}]}`
	first := f.call("POST", typesPath, body, "Idempotency-Key", "k").is(201)
	if again := f.call("POST", typesPath, body, "Idempotency-Key", "k").is(201); again.body != first.body {
		t.Errorf("the first answer was %s, and the second %s", first.body, again.body)
	}
}
