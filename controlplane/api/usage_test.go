package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hooklane/internal/event"
	"hooklane/internal/stream"
)

func (f *fixture) recordFor(tenant string, at time.Time) {
	const text = `{"id":"e","type":"t","data":1}`
	e, err := event.Parse([]byte(text), 1<<20)
	must(f.t, err)
	e.Tenant, f.writer.Clock = tenant, func() time.Time { return at }
	f.offset++
	f.writer.Add(f.writer.ReadEvent(&e, &stream.Record{Time: at, Offset: f.offset, Value: []byte(text)}, 1))
}

func TestUsageByDayAndTenant(t *testing.T) {
	f := newFixture(t)
	id, _ := f.create("")
	today := time.Now().UTC().Truncate(day)
	before, yesterday := today.Add(-2*day), today.Add(-day)
	for _, tenant := range []string{"acme", "acme", `=cmd|"x",1`} {
		f.recordFor(tenant, before.Add(time.Hour))
	}
	f.recordFor("acme", yesterday)
	f.writer.Clock = time.Now
	f.recordAttempt(id, "e", 1, 500, yesterday.Add(2*time.Hour))
	date := func(at time.Time) string { return at.Format(time.DateOnly) }

	first := f.call("GET", "/v1/usage?limit=2", "", tenantHeader, "-").is(200, "data.#.events", "[1,2]", "data.1.bytes", "60", "data.1.day", date(before))
	f.call("GET", "/v1/usage?limit=2&cursor="+first.get("next_cursor"), "", tenantHeader, "-").
		is(200, "data.#.[tenant,events,attempts,failed]", `[["acme",1,1,1]]`, "next_cursor", "null")
	f.call("GET", "/v1/usage", "").is(200, "data.#.tenant", `["acme","acme"]`)
	f.call("GET", "/v1/usage?since="+date(yesterday)+"T15:00:00Z", "").is(200, "data.#.day", `["`+date(yesterday)+`"]`)
	f.call("GET", "/v1/usage?until="+date(yesterday), "").is(200, "data.#.day", `["`+date(before)+`"]`)
	f.call("GET", "/v1/usage?format=xml", "").fails(400, "request_invalid", "format", "csv")

	want := fmt.Sprintf("day,tenant,events,bytes,attempts,succeeded,failed\n%s,\"'=cmd|\"\"x\"\",1\",1,30,0,0,0\n%[1]s,acme,2,60,0,0,0\n%s,acme,1,30,1,0,1\n",
		date(before), date(yesterday))
	for _, answer := range []response{
		f.call("GET", "/v1/usage?format=CSV&limit=1", "", tenantHeader, "-"), f.call("GET", "/v1/usage", "", tenantHeader, "-", "Accept", "text/csv"),
	} {
		if answer.is(200).body != want {
			t.Errorf("got %s; want %s", answer.body, want)
		}
	}

	f.call("GET", "/v1/tenants/acme/stats?interval=day&since="+date(before), "").
		is(200, "data.#.events", "[0,1,2]", "total.bytes", "90", "total.success_rate", "0", "data.0.success_rate", "null")
	f.call("GET", "/v1/tenants/acme/stats?interval=minute", "").fails(400, "request_invalid", "interval", "hour, day")
	f.call("GET", "/v1/tenants/other/stats", "").is(404)
}

func TestAllOfALongUsageComesAsCSV(t *testing.T) {
	f := newFixture(t)
	const tenants = 5100 // more than a page of the export
	for i := range tenants {
		f.recordFor(fmt.Sprint("m_", i), time.Now())
	}
	must(t, f.writer.Flush(t.Context()))
	if rows := strings.Count(f.call("GET", "/v1/usage?format=csv", "", tenantHeader, "-").is(200).body, ",m_"); rows != tenants {
		t.Errorf("%d rows", rows)
	}
}

func TestEventsAreSearchedAsPeopleType(t *testing.T) {
	f := newFixture(t)
	f.recordText(`{"id":"a","type":"t","resource_id":4711,"tags":["größe 7"],"data":1}`, time.Now())
	f.recordText(`{"id":"b","type":"t","resource_id":"4711","payload":{}}`, time.Now().Add(time.Millisecond))
	f.call("GET", "/v1/events?resource_id=+4711%0A", "").is(200, "data.#.resource_id", `["4711",4711]`, "data.0.tags", "[]")
	f.call("GET", "/v1/events?tag=gr%C3%B6%C3%9Fe+7", "").is(200, "data.#.id", `["a"]`)
	f.call("GET", "/v1/events/a", "").is(200, "routing", "pending")
	for _, text := range []string{"a%00", "%ff", strings.Repeat("a", 256)} {
		f.call("GET", "/v1/events?tag="+text, "").fails(400, "request_invalid", "tag", "255 bytes")
	}
	for tags, words := range map[string]string{`["1","2","3","4","5","6"]`: "at most 5", `[""]`: "1 to 255", `{"a":1}`: "strings"} {
		f.call("POST", "/v1/events", `{"type":"t","data":1,"tags":`+tags+`}`).fails(400, "event_invalid", "tags", words)
	}
	f.call("POST", "/v1/events", `{"type":"t","data":1,"tags":["1",1,"2","3","4"," 5 "]}`).is(202)
}
