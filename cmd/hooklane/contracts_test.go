//go:build !race

package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hooklane/internal/testutil/awstest"
)

const sunsetNotice = "version 2026-01-01 of order.paid is deprecated; support ends on 2027-03-01"

// describeOrders runs the first steps of the manual, and returns what they print.
func (s *site) describeOrders() string {
	d := newDesk(s.t)
	d.write("hooklane-data/admin.key", s.adminKey)
	define, _, _ := strings.Cut(codeBlocks(s.t, "docs/reference/api.md", "API reference", "sh")[0], "\n")
	return d.run(strings.ReplaceAll(define, "http://127.0.0.1:8080", s.api) + "\n" + codeBlocks(s.t, "docs/guides/event-types.md", "Define an event type", "sh")[0])
}

// registerWith is register with further fields.
func (s *site) registerWith(r *receiver, fields string) string {
	s.t.Helper()
	path := s.register(r)
	s.expect(http.StatusOK, http.MethodPatch, s.api+path, "{"+fields+"}")
	return path
}

func TestOneEventReachesEachEndpointInItsFormAndAgainOnReplay(t *testing.T) {
	s := briskSite(t, "--allow-http")
	moto := awstest.Start(t)
	s.start()
	if printed := s.describeOrders(); !strings.Contains(printed, `"data":{"amount":120.50},"api_version":"2026-01-01"`) {
		t.Errorf("the manual's dry run printed %s", printed)
	}
	const (
		head  = `{"id":"evt_1","type":"order.paid","created_at":"2026-11-02T09:15:00Z"`
		odd   = `"odd":{"z":9007199254740993, "a":"R&D <b>","b":"\u00e9","d":"x\/y"}`
		tail  = `,"resource_id":"A-17","version":3}`
		whole = head + `,"data":{"total":1.10,"email":"ada@shop.example",` + odd + `}` + tail
	)
	forms := []struct {
		fields, body, notice string
		path                 string
		*receiver
	}{
		{body: whole},
		{fields: `"api_version":"2026-03-15"`, notice: sunsetNotice, body: head + `,"data":{"amount":1.10,"email":"ada@shop.example",` + odd + `},"api_version":"2026-01-01"` + tail},
		{fields: `"payload":"thin"`, body: head + tail},
		{fields: `"fields":["total","odd"]`, body: head + `,"data":{"total":1.10,` + odd + `}` + tail},
	}
	for i := range forms {
		f := &forms[i]
		f.receiver = s.newReceiver()
		f.path = s.registerWith(f.receiver, f.fields)
	}
	queue := s.registerSQS(moto, "orders", "")
	expectEach := func(times int) {
		if got := queue.next(); got.id != "evt_1" || got.body != whole {
			t.Errorf("in the queue, sending %d is %+v", times, got)
		}
		for _, f := range forms {
			if got := f.awaitAttempts("evt_1", times)[times-1]; got.body != f.body || got.notice != f.notice {
				t.Errorf("with %s, sending %d is\n%s %s; want\n%s", f.fields, times, got.body, got.notice, f.body)
			}
		}
	}
	s.post(http.StatusAccepted, "/v1/events", whole)
	expectEach(1)

	// The event is not in a version that came after it, so that one's steps are not for it.
	s.expect(http.StatusOK, http.MethodPatch, s.api+"/v1/event_types/order.paid/versions/2026-12-01", `{"steps":[{"op":"remove","path":"email"}]}`)
	s.post(http.StatusAccepted, "/v1/replays", `{"from":"2020-01-01","only_failed":false}`)
	expectEach(2)
}

func TestAFailedFormIsVisibleAndCanBeReplayed(t *testing.T) {
	s := briskSite(t).start()
	s.post(http.StatusCreated, "/v1/event_types", `{"name":"order.paid","versions":[{"api_version":"2026-01-01"},
		{"api_version":"2026-06-01","steps":[{"op":"move","path":"total","to":"sum.total"}]}]}`)
	picky, old := s.newReceiver(), s.newReceiver()
	pickyPath, oldPath := s.registerWith(picky, `"filter":"data.total > 100"`), s.registerWith(old, `"api_version":"2026-01-01"`)
	for id, data := range map[string]string{"large": `{"total":101}`, "small": `{"total":1}`, "free": `{}`, "summed": `{"total":2,"sum":2}`} {
		s.post(http.StatusAccepted, "/v1/events", envelope(id, "order.paid", data))
	}
	s.post(http.StatusAccepted, "/v1/events", `{"id":"own","type":"order.paid","payload":{"total":200}}`)
	picky.awaitDelivered("large", "own")
	s.awaitMetric("hooklane_deliveries_filtered_total", 2)
	s.awaitMetric(`hooklane_dead_letters_total{reason="filter_failed"}`, 1)
	s.awaitJSON(pickyPath+"/attempts?status=failed", "data.#.[event_id,error,message]", `[["free","filter","the filter failed: the event has no total there; ask with has() first"]]`)
	s.awaitJSON(oldPath+"/attempts?status=failed", "data.#.[event_id,error]", `[["summed","render"]]`)
	s.awaitJSON(oldPath+"/deliveries?status=failed", "data.#.failure_reason", `["render_failed"]`)
	picky.expectNone("small", "free", "summed")
	old.expectNone("summed")

	s.expect(http.StatusOK, http.MethodPatch, s.api+pickyPath, `{"filter":"data.?total.orValue(0) < 2"}`)
	s.expect(http.StatusOK, http.MethodPatch, s.api+"/v1/event_types/order.paid/versions/2026-06-01", `{"steps":[{"op":"remove","path":"sum"}]}`)
	replay := s.post(http.StatusAccepted, pickyPath+"/replay", `{"from":"2020-01-01"}`).Get("id").Str
	if sent := s.awaitJSON("/v1/replays/"+replay, "status", "completed").Get("sent").Int(); sent != 2 {
		t.Errorf("the replay sent %d", sent)
	}
	picky.awaitDelivered("small", "free")
	letter := gjson.Get(s.get(s.api+"/v1/dead_letters"), `data.#(reason=="render_failed").id`).Str
	s.post(http.StatusAccepted, "/v1/dead_letters/"+letter+"/resend", `{}`)
	if got := gjson.Get(old.await("summed", http.StatusOK).body, "data").Raw; got != `{"total":2}` {
		t.Errorf("the mended step gave %s", got)
	}
	s.post(http.StatusAccepted, "/v1/events/own/resend", `{"endpoint":"`+oldPath[strings.LastIndex(oldPath, "/")+1:]+`"}`)
	if got := old.awaitAttempts("own", 2); got[0].body != `{"sum":{"total":200}}` || got[1].body != `{"total":200}` {
		t.Errorf("a body of the platform's own came as %v", got)
	}
}

func TestAnEventFromATopicThatBreaksItsSchemaIsDead(t *testing.T) {
	c := newCluster(t)
	c.start()
	r := c.newReceiver()
	path := c.register(r)
	c.post(http.StatusCreated, "/v1/event_types", `{"name":"order.paid","validate":true,"versions":[{"api_version":"2026-01-01","schema":{"required":["total"]}}]}`)
	c.kcat(sampleEvent("bad")+"\n"+envelope("good", "order.paid", `{"total":1}`)+"\n", "events", "-P", "-k", testTenant)
	r.awaitDelivered("good")
	c.awaitJSON("/v1/dead_letters", "data.#.message", `["the event breaks the schema of order.paid, version 2026-01-01: data: missing property 'total'"]`)
	replay := c.post(http.StatusAccepted, path+"/replay", `{"from":"2020-01-01"}`).Get("id").Str
	if sent := c.awaitJSON("/v1/replays/"+replay, "status", "completed").Get("sent").Int(); sent != 0 {
		t.Errorf("a replay of what was missed sent %d", sent)
	}
	r.expectNone("bad")
}

func TestTheManualsFiltersAreValidAndAFormSurvivesAnExport(t *testing.T) {
	s := briskSite(t).start()
	path := s.register(s.newReceiver())
	d := newDesk(t, "HOOKLANE_API="+s.api, "HOOKLANE_ADMIN_KEY="+s.adminKey)
	id := path[strings.LastIndex(path, "/")+1:]
	_, filters, _ := strings.Cut(readText(t, root+"/docs/guides/event-types.md"), "### Filter events with CEL\n\n```\n")
	filters, _, _ = strings.Cut(filters, "```")
	for filter := range strings.Lines(filters) {
		d.write("filter", filter)
		d.run("hooklane endpoints update " + id + " filter@filter 'fields=id, first name' api-version=2026-1-1")
	}
	before := s.awaitJSON(path, "fields", `["data.id","data.first name"]`).Raw
	d.run("hooklane endpoints export rows\nhooklane endpoints update " + id + " filter= fields= api_version= payload=thin\nhooklane endpoints import rows")
	if after := s.get(s.api + path); strings.TrimSpace(after) != strings.TrimSpace(before) || !strings.Contains(after, "coupon") {
		t.Errorf("it went from %s to %s", before, after)
	}
}

func TestAMerchantReadsTheCatalogAndChoosesAForm(t *testing.T) {
	s := portalSite(t)
	b, r := newBrowser(t), s.newReceiver()
	b.open(s.portalLink(`{}`))
	b.follow("Event types")
	b.sees("No event types are listed")
	s.describeOrders()
	s.post(http.StatusCreated, "/v1/event_types", fmt.Sprintf(`{"name":"orders/old","description":%q,"sunset":"2027-01-31"}`, markup))
	page := s.api + "/portal/endpoints/" + strings.TrimPrefix(s.register(r), "/v1/webhook_endpoints/")

	b.open(page + "/settings")
	b.fill("events", "order.paid, order.payed")
	b.fill("api_version", "2026/01/01 ")
	b.fill("fields", "amount,\n")
	b.fill("filter", "amount > 5")
	b.follow("Save")
	b.sees("line 1, column 1")
	b.inspect("settings-form")
	if b.text("#problem + label:has([name=filter])") == "" {
		t.Error("what is wrong is not said at its field")
	}
	b.fill("filter", "data.amount > 5")
	b.follow("Save")
	b.sees("no event type that matches order.payed")

	b.follow("Event types")
	b.sees(markup, "Ends 2027-01-31")
	b.inspect("event-types")
	b.follow("orders/old")
	b.sees("This type is deprecated")
	b.follow("Event types")
	b.follow("order.paid")
	b.sees(`"total": 9.90`, "data.total is called amount")
	b.inspect("event-type")
	b.follow("Send a test")
	if b.sees("The test was delivered"); !r.gotBody(`"data":{"amount":9.90}`) {
		t.Error("the test was not the example in her form")
	}

	s.post(http.StatusAccepted, "/v1/events", envelope("evt_1", "order.paid", `{"total":null,"email":"ada@shop.example"}`))
	b.open(page)
	b.reloadUntil("#diagnosis", "a value is null")
	b.click(".attempts summary")
	if b.await("[open] .payload", `"amount": null`); strings.Contains(b.text("body"), "ada@") {
		t.Error("the attempt shows more than her form has")
	}
	b.inspect("endpoint-filter")
	if document := s.enterPortal(s.portalLink(`{}`)).expect(http.StatusOK, "/asyncapi.json"); gjson.Get(document, "info.title").Str != "Tallyho Pay webhooks" {
		t.Errorf("the download is %s", document)
	}
}
