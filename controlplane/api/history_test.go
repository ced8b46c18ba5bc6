package api

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/controlplane/history"
	"hooklane/controlplane/service"
	"hooklane/internal/contract"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

func (f *fixture) recordEvent(e event.Event, at time.Time) {
	f.offset++
	e.Tenant = "acme"
	f.writer.Clock = func() time.Time { return at }
	f.writer.Add(f.writer.ReadEvent(&e, &stream.Record{Time: at, Offset: f.offset}, 1))
	f.writer.Clock = time.Now
	must(f.t, f.writer.Flush(f.t.Context()))
}

func (f *fixture) recordText(text string, at time.Time) {
	e, err := event.Parse([]byte(text), 10<<20)
	must(f.t, err)
	f.recordEvent(e, at)
}

func (f *fixture) record(id string, at time.Time, data string) {
	f.recordText(fmt.Sprintf(`{"id":%q,"type":"order.paid","data":%s}`, id, data), at)
}

func (f *fixture) recordAttempt(endpoint, eventID string, number, statusCode int, at time.Time) {
	o := &model.Outcome{
		Kind: model.OutcomeAttempt, Time: model.MillisOf(at), Tenant: "acme", Endpoint: endpoint, EventID: eventID,
		EventTime: model.MillisOf(at.Truncate(day)), AttemptID: fmt.Sprint("att_", eventID, "_", number), Attempts: number,
		Trigger: model.TriggerEvent, Status: model.DeliveryPending, Result: model.Result{StartedAt: at, Duration: 64 * time.Millisecond, StatusCode: statusCode},
	}
	if t, err := f.History.Tenant(f.t.Context(), f.Store.DataKeys, "acme"); err == nil {
		if e, err := t.Event(f.t.Context(), eventID); err == nil {
			contents, err := t.Contents(f.t.Context(), []history.Event{e}, 1)
			must(f.t, err)
			o.EventTime, o.Result.Checksum = e.Timestamp(), contract.Checksum(contents[0].Body())
		}
	}
	if o.Result.Delivered() {
		o.Status = model.DeliveryDelivered
	}
	f.offset++
	f.writer.Add(f.writer.ReadOutcome(o, 0, f.offset))
	must(f.t, f.writer.Flush(f.t.Context()))
}

// walk returns the ids on every page, up to one with no cursor or, in a feed, no rows.
func (f *fixture) walk(path string, between func()) (ids []string) {
	f.t.Helper()
	for cursor := ""; ; between() {
		page := f.call("GET", path+"&cursor="+cursor, "").is(200)
		for _, id := range gjson.Get(page.body, "data.#.id").Array() {
			ids = append(ids, id.Str)
		}
		if cursor = page.get("next_cursor"); cursor == "" || page.get("data.#") == "0" {
			return ids
		}
	}
}

func TestEqualInstantsGiveEqualRows(t *testing.T) {
	f := newFixture(t)
	id, path := f.create("")
	midnight := time.Now().UTC().Truncate(day).Add(-day)
	f.recordAttempt(id, "before", 1, 200, midnight.Add(-time.Microsecond))
	f.recordAttempt(id, "at", 1, 200, midnight)
	east := midnight.In(time.FixedZone("", 19800)).Format(time.RFC3339)
	for _, text := range []string{
		midnight.Format(time.RFC3339), url.QueryEscape(east), east, midnight.In(time.FixedZone("", -3600)).Format("2006-01-02t15:04:05.000-0700"),
		midnight.Format(time.DateOnly), fmt.Sprint(midnight.Unix()), fmt.Sprint(midnight.UnixMilli()), midnight.Add(-999).Format(time.RFC3339Nano),
	} {
		f.call("GET", path+"/attempts?since="+text, "").is(200, "data.#.event_id", `["at"]`)
		f.call("GET", path+"/attempts?until="+text, "").is(200, "data.#.event_id", `["before"]`)
	}
	for _, text := range []string{"2026-11-02T09:15:00", "2026-11-02+09:15"} {
		f.call("GET", path+"/attempts?since="+text, "").fails(400, "request_invalid", "since", "no time zone")
	}
	f.call("GET", path+"/attempts?since=2026-11-03&until=2026-11-02", "").fails(400, "request_invalid", "since", "after until")
	f.call("GET", path+"/attempts?status=pending", "").fails(400, "request_invalid", "status", "succeeded")
	f.call("GET", path+"/deliveries?cursor=MSAA", "").fails(400, "request_invalid", "cursor", "earlier page")
}

func TestPagesOfAttemptsInOneMicrosecond(t *testing.T) {
	f := newFixture(t)
	id, path := f.create("")
	at := time.Now()
	f.record("e", at, "1")
	var want []string
	for n := 7; n > 0; n-- {
		f.recordAttempt(id, "e", n, 500, at)
		want = append(want, fmt.Sprint("att_e_", n))
	}
	f.call("DELETE", path, "").is(204) // which keeps its history
	for _, list := range []string{path, "/v1/events/e"} {
		if got := f.walk(list+"/attempts?limit=2&status=Failed&since="+at.Format(time.DateOnly)+"T00:00:00%2B14:00", func() {
			f.recordAttempt(id, "e", int(f.offset), 200, time.Now())
		}); !slices.Equal(got, want) {
			t.Errorf("%s: got %v", list, got)
		}
	}
}

func TestAnEventIsShownWithItsBytes(t *testing.T) {
	f := newFixture(t)
	const data = "{ \"z\":9007199254740993,\r\n\"p\":1.10," + `"a":"R&D <b>","b":"\u00e9","c":"é","d":"x\/y","s":"x\u0000y"}`
	now := time.Now()
	f.recordText(`{"id":"a/b?","type":"t","created_at":"2026-11-02T09:15:00.10+01:00","metadata":[ 1 ],"data":`+data+`}`, now)
	f.recordText(`{"id":"whole","type":"t","payload":`+data+`}`, now)
	f.record("old", now.Add(-8*day), data)
	f.call("GET", "/v1/events/a%2Fb%3F", "").is(200, "data", data, "metadata", "[ 1 ]", "created_at", "2026-11-02T09:15:00.10+01:00", "payload_expired", "false")
	f.call("GET", "/v1/events/whole", "").is(200, "payload", data, "data", "", "type", "t", "tenant", "acme")
	f.call("GET", "/v1/events/old", "").is(200, "id", "old", "data", "", "payload_expired", "true")
	f.call("GET", "/v1/events?type=T&created_before=2026-11-03", "").is(200, "data.#", "1", "data.0.data", data, "next_cursor", "null")
	f.call("GET", "/v1/events/whole", "", tenantHeader, "-").fails(400, "tenant_required", tenantHeader, "own event ids")

	raw := appendEvent(nil, service.StoredEvent{Body: []byte("\xff<xml/>")})
	if !gjson.ValidBytes(raw) || gjson.GetBytes(raw, "payload_base64").Str != "/zx4bWwvPg==" {
		t.Errorf("a body that is not JSON is shown as %s", raw)
	}
}

func TestLargePayloadsShortenAPageAndSkipNothing(t *testing.T) {
	f := newFixture(t)
	ids := []string{"a", "b", "c"}
	for _, id := range ids {
		f.record(id, time.Now(), `"`+strings.Repeat("x", 4<<20)+`"`) // half of the payloads that a page holds
	}
	f.call("GET", "/v1/events", "").is(200, "data.#", "2")
	if rising, falling := f.walk("/v1/events?order=ASC", func() {}), f.walk("/v1/events?order=desc", func() {}); !slices.Equal(rising, ids) ||
		!slices.Equal(falling, []string{"c", "b", "a"}) {
		t.Errorf("got %v and %v", rising, falling)
	}
}

func TestTheFeedAlwaysHasACursor(t *testing.T) {
	f := newFixture(t)
	cursor := f.call("GET", "/v1/events?order=asc", "").is(200, "data", "[]").get("next_cursor")
	for _, age := range []time.Duration{0, day} {
		f.record(age.String(), time.Now().Add(-age), "1")
		cursor = f.call("GET", "/v1/events?order=asc&cursor="+cursor, "").is(200, "data.#.id", fmt.Sprintf("[%q]", age)).get("next_cursor")
	}
	f.call("GET", "/v1/events?order=asc&cursor="+cursor, "").is(200, "data", "[]", "next_cursor", cursor)
	f.call("GET", "/v1/events?order=asc&delivered=false", "").fails(400, "request_invalid", "delivered", "feed")
	f.call("GET", "/v1/events?cursor="+cursor, "").fails(400, "request_invalid", "cursor", "this list")
}

func TestStats(t *testing.T) {
	f := newFixture(t)
	id, path := f.create("")
	start := time.Now().UTC().Truncate(day).Add(-day)
	for n, status := range []int{200, 200, 500, 200} {
		f.recordAttempt(id, "e", n+1, status, start.Add(time.Duration(n/3)*2*time.Hour+30*time.Minute))
	}
	f.call("GET", fmt.Sprintf("%s/stats?since=%d&until=%d", path, start.Unix()+3599, start.Unix()+3*3600), "").is(200,
		"data.#.attempts", "[1,0,3]", "data.1.success_rate", "null", "data.2.start", start.Format(time.RFC3339), "total.success_rate", "0.75", "total.p99_ms", "64")
	f.call("GET", path+"/stats?interval=Day", "").is(200, "data.#", "30", "total.failed", "1")
	f.call("GET", path+"/stats?interval=minute&since=2020-01-01", "").fails(400, "request_invalid", "since", "1500 periods")
	f.call("GET", path+"/stats?interval=week", "").fails(400, "request_invalid", "interval", "minute")
}

func TestResendAndRetry(t *testing.T) {
	f := newFixture(t)
	id, path := f.create(`,"events":["other"],"ordering":"key"`)
	f.record("e", time.Now(), `[ 1.10 ]`)
	f.record("old", time.Now().Add(-8*day), "1")
	f.recordAttempt(id, "e", 3, 500, time.Now())
	to := `{"endpoint":"` + id + `"}`
	delivery := f.call("POST", "/v1/events/e/resend", to).is(202).get("id")
	f.call("POST", "/v1/deliveries/"+delivery+"/retry", "").is(202, "event_id", "e")
	sent := f.records(f.Names.Deliveries)
	for _, record := range sent {
		var d model.Delivery
		if must(t, d.Decode(record.Value)); len(sent) != 2 || d.EventID != "e" || d.Prior != 3 || d.Sequence != "" || !strings.HasSuffix(string(d.Body), `[ 1.10 ]}`) {
			t.Errorf("sent %+v", d)
		}
	}
	f.call("POST", "/v1/events/old/resend", to).fails(410, "payload_expired", "", "expired")
	f.recordText(`{"id":"anothers","type":"t","endpoint":"we_01J0000000000000000000000A","data":1}`, time.Now())
	f.call("POST", "/v1/events/anothers/resend", to).fails(409, "cannot_resend", "", "meant for this endpoint")
	f.call("POST", "/v1/events/none/resend", to).fails(404, "not_found", "", "no such event")
	foreign := f.call("POST", endpointsPath, `{"url":"https://a.example","verify":false}`, tenantHeader, "other").get("id")
	f.call("POST", "/v1/events/e/resend", `{"endpoint":"`+foreign+`"}`).fails(404, "not_found", "", "no such endpoint")
	f.call("POST", path+"/disable", "").is(200)
	f.call("POST", "/v1/events/e/resend", to).fails(409, "status_conflict", "", "/enable")
}

func TestStartingAndCancellingReplays(t *testing.T) {
	f := newFixture(t)
	_, path := f.create("")
	for body, field := range map[string]string{
		`{"from":null}`: "from", `{"from":"2999-01-01"}`: "from", `{"from":"2026-01-02","to":"2026-01-01"}`: "from", `{"from":"2026-01-01T10:00"}`: "from",
		`{"from":"2020-01-01","error":"500"}`: "error", `{"from":"2020-01-01","error":"dns","only_failed":false}`: "error",
	} {
		f.call("POST", path+"/replay", body).fails(400, "request_invalid", field, field)
	}
	var job response
	for range 3 {
		job = f.call("POST", path+"/replay", `{"from":1577836800}`).is(202, "status", "running", "from", "2020-01-01T00:00:00Z", "only_failed", "true", "include_missing", "true")
	}
	f.call("POST", path+"/replay", `{"from":"2020-01-01"}`).fails(409, "replay_limit_reached", "", "cancel")
	f.call("DELETE", "/v1/replays/"+job.get("id"), "").is(200, "status", "cancelled")
	f.call("POST", path+"/replay", `{"from":"2020-01-01","error":"DNS"}`).is(202, "include_missing", "false", "error", "dns")
}

func TestWithoutAHistory(t *testing.T) {
	newFixture(t, func(c *config) { c.History, c.Replays = nil, nil }).call("GET", "/v1/events", "").fails(501, "history_off", "", "--history none")
}
