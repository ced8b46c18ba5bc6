package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hooklane/controlplane/replay"
	"hooklane/controlplane/service"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
)

// addDeadLetter writes to the dead topic as a node does, and returns the id.
func (f *fixture) addDeadLetter(key string, d model.Dead) string {
	f.t.Helper()
	d.Time = cmp.Or(d.Time, model.MillisOf(time.Now()))
	must(f.t, f.Stream.Produce(f.t.Context(), []stream.Record{{Topic: f.Names.Dead, Key: []byte(key), Value: d.Append(nil)}}))
	return f.call("GET", deadPath+"?limit=1", "").is(200).get("data.0.id")
}

func (f *fixture) buryDelivery(endpoint, eventID, body string) (path string) {
	f.t.Helper()
	d := model.Dead{Reason: model.ReasonExhausted, Tenant: "acme", Endpoint: endpoint, EventID: eventID, EventType: "order.paid", Value: []byte(body)}
	return deadPath + "/" + f.addDeadLetter(endpoint, d)
}

func (f *fixture) buryRecord(topic, key, value string) (path string) {
	f.t.Helper()
	return deadPath + "/" + f.addDeadLetter(key, model.Dead{Reason: event.CodeInvalid, Message: "why", Topic: topic, Partition: 3, Value: []byte(value)})
}

func corrected(value string) string {
	body, _ := json.Marshal(service.Correction{Value: &value})
	return string(body)
}

func TestDeadLettersAreShown(t *testing.T) {
	f := newFixture(t)
	f.call("GET", deadPath, "").is(200, "data", "[]", "next_cursor", "null")
	endpoint, _ := f.create("")
	long := "x" + strings.Repeat("é", 2000)
	delivery, record := f.buryDelivery(endpoint, "evt_1", long), f.buryRecord(f.Names.Events, "other", "a\xff\nb")
	must(t, f.Stream.Produce(t.Context(), []stream.Record{{Topic: f.Names.Dead, Value: []byte("{\"v\":9}\nx")}}))

	f.call("GET", deadPath, "").is(200, "data.#", "3", "data.0.reason", "unreadable", "data.0.preview", "",
		"data.1.kind", "record", "data.1.tenant", "other", "data.1.topic", f.Names.Events, "data.1.partition", "3", "data.1.offset", "0",
		"data.1.message", "why", "data.1.event_id", "null", "data.1.preview", "a\uFFFD\nb", "data.1.value_base64", "",
		"data.2.kind", "delivery", "data.2.reason", "retries_exhausted", "data.2.endpoint_id", endpoint, "data.2.event_type", "order.paid",
		"data.2.offset", "null", "data.2.bytes", "4001", "data.2.cut_bytes", "0", "data.2.preview", long[:1023], "data.2.value", "")
	f.call("GET", record, "").is(200, "value_base64", base64.StdEncoding.EncodeToString([]byte("a\xff\nb")), "value", "")
	id := f.call("GET", delivery, "").is(200, "value", long).get("id")
	f.call("GET", deadPath+"/"+strings.ToUpper(id), "").is(200, "id", id)
	f.call("GET", "/v1/audit_log", "").is(200, "data.0.action", "getDeadLetter", "data.0.object", id)
	if read := f.call("GET", "/v1/audit_log", "", tenantHeader, "-").get(`data.#(action=="listDeadLetters").detail`); !strings.Contains(read, id) {
		t.Errorf("the list was audited as %q", read)
	}
	for _, id := range []string{"x", "dl_0_0_1", "dl_7_0_1", "dl_-1_-1_1", "dl_0_9223372036854775807_1", id + "0"} {
		f.call("GET", deadPath+"/"+id, "").fails(404, "not_found", "", "no such dead letter")
	}
	f.call("GET", deadPath+"?cursor=e30", "").fails(400, "request_invalid", "cursor", "next_cursor")
}

// gappy hides most offsets, as aborted transactions would, and counts the rest.
type gappy struct {
	stream.Stream
	visited *atomic.Int64
}

func (g gappy) Scan(ctx context.Context, p stream.Partition, from, to int64, visit func(*stream.Record) bool) error {
	return g.Stream.Scan(ctx, p, from, to, func(r *stream.Record) bool {
		if r.Offset%100 >= 30 {
			return true
		}
		g.visited.Add(1)
		return visit(r)
	})
}

func TestDeadLettersArePagedOverGapsAndPartitions(t *testing.T) {
	var visited atomic.Int64
	f := newFixture(t, func(c *config) { c.Stream, c.Names.Dead = gappy{c.Stream, &visited}, c.Names.Outcomes })
	var records []stream.Record
	for n := range 1000 {
		d := model.Dead{Time: model.Millis(n + 1), Tenant: "acme", EventID: fmt.Sprintf("%04d", n)}
		records = append(records, stream.Record{Topic: f.Names.Dead, Key: []byte(d.EventID), Value: d.Append(nil)})
	}
	must(t, f.Stream.Produce(t.Context(), records))
	var want, got []string
	for _, r := range f.records(f.Names.Dead) {
		if r.Offset%100 < 30 {
			want = append(want, string(r.Key))
		}
	}
	slices.Sort(want)
	slices.Reverse(want)
	f.call("GET", deadPath+"?limit=1", "").is(200) // which has them indexed
	for cursor := ""; len(got) == 0 || cursor != ""; {
		visited.Store(0)
		r := f.call("GET", deadPath+"?limit=7&cursor="+cursor, "").is(200)
		var ids []string
		must(t, json.Unmarshal([]byte(r.get("data.#.event_id")), &ids))
		if got, cursor = append(got, ids...), r.get("next_cursor"); int(visited.Load()) > len(want)/3 {
			t.Fatalf("a page of 7 read %d of %d records", visited.Load(), len(want))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("listed %v, want %v", got, want)
	}
}

func TestADeadDeliveryIsSentAgain(t *testing.T) {
	f := newFixture(t)
	endpoint, path := f.create("")
	at := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	xml, err := new(event.Mapping).Parse(&stream.Record{Key: []byte("acme"), Value: []byte("<a> </a>"), Headers: []stream.Header{
		{Key: "id", Value: []byte("evt_1")}, {Key: "type", Value: []byte("order.paid")}, {Key: "content-type", Value: []byte("text/xml")},
	}}, 1<<10)
	must(t, err)
	f.recordEvent(xml, at)
	letter := f.buryDelivery(endpoint, "evt_1", "<a> </a>")
	f.call("POST", letter+"/resend", "").is(202, "event_id", "evt_1", "endpoint_id", endpoint)
	f.call("POST", f.buryDelivery(endpoint, "evt_2", `{ "a":1.0}`)+"/resend", "{}").is(202)
	var got []string
	for _, r := range f.records(f.Names.Deliveries) {
		var d model.Delivery
		must(t, d.Decode(r.Value))
		got = append(got, fmt.Sprint(d.Origin == model.OriginResend, d.EventTime == model.MillisOf(at), d.Deadline > d.Made, []string{d.EventID, d.ContentType, string(d.Body)}))
	}
	if want := []string{"true true true [evt_1 text/xml <a> </a>]", `true false true [evt_2  { "a":1.0}]`}; !slices.Equal(got, want) {
		t.Errorf("sent %q, want %q", got, want)
	}

	f.call("POST", f.buryDelivery(endpoint, "evt_3", "<a/>")+"/resend", "").fails(409, "cannot_resend", "", "content type")
	cut := f.addDeadLetter(endpoint, model.Dead{Tenant: "acme", Endpoint: endpoint, EventID: "evt_1", Value: []byte("1"), Cut: 5})
	f.call("POST", deadPath+"/"+cut+"/resend", "").fails(409, "cannot_resend", "", "last 5 bytes")
	f.call("POST", letter+"/resend", corrected("{}")).fails(400, "request_invalid", "value", "keeps its bytes")
	f.call("POST", path+"/disable", "").is(200)
	f.call("POST", letter+"/resend", "").fails(409, "status_conflict", "", "/enable")
	f.call("DELETE", path, "").is(204)
	f.call("POST", letter+"/resend", "").fails(409, "cannot_resend", "", "deleted")
	f.call("GET", letter, "").is(200, "value", "<a> </a>")
}

func TestADeadRecordIsPublishedAgain(t *testing.T) {
	f := newFixture(t, func(c *config) {
		c.MaxEventBytes = 1 << 20
		c.Replays = replay.New(replay.Config{Nodes: nodesReading(source.Set{"plain": {}, "raw": {Topic: source.Topic{Raw: &event.Mapping{}}}})})
	})
	const good = `{"type":"a", "data":1.0}`
	bad := f.buryRecord(f.Names.Events, "acme", `{"data":1}`) + "/resend"
	f.call("POST", bad, "").fails(400, event.CodeInvalid, "type", "is required")
	f.call("POST", bad, corrected("")).fails(400, event.CodeInvalid, "", "empty")
	f.call("POST", bad, corrected(`{"type":"a","data":1,"endpoint":"we_gone"}`)).fails(400, event.CodeInvalid, "endpoint", "not one of")
	f.call("POST", bad, corrected(strings.Repeat(" ", 1<<20)+good)).fails(400, event.CodeTooLarge, "", "limit")
	raw := f.buryRecord("raw", "order-1", good) + "/resend"
	f.call("POST", raw, "").fails(409, "cannot_resend", "", "headers")
	f.call("POST", raw, corrected(good)).fails(400, event.CodeInvalid, "", "no tenant")
	f.call("POST", f.buryRecord("unread", "acme", good)+"/resend", "").fails(409, "cannot_resend", "", "format is unknown")
	f.call("POST", f.buryRecord(f.Names.Deliveries, "we_1", good)+"/resend", "").fails(409, "cannot_resend", "", "damaged")
	f.call("POST", deadPath+"/"+f.addDeadLetter("acme", model.Dead{Topic: "plain", Value: []byte(good), Cut: 2})+"/resend", "").fails(409, "cannot_resend", "", "last 2 bytes")
	if n := len(f.records(f.Names.Events)); n != 0 {
		t.Fatalf("refusals published %d events", n)
	}

	large := `{"type":"a","data":"` + strings.Repeat("<", 1<<19) + `"}`
	id := f.call("POST", bad, corrected(good)).is(202, "tenant", "acme", "endpoint_id", "null").get("event_id")
	f.call("POST", bad, corrected(large), idempotencyHeader, "once").is(202, "event_id", id)
	f.call("POST", bad, corrected(large), idempotencyHeader, "once").is(202, "event_id", id)
	f.call("POST", f.buryRecord("plain", `"acme"`, good)+"/resend", "").is(202, "tenant", "acme")
	records := f.records(f.Names.Events)
	for i, want := range []string{good, large, good} {
		e, err := (*source.Topic)(nil).Read(t.Context(), &records[i], 1<<20)
		if err != nil || len(records) != 3 || string(records[i].Value) != want || e.Tenant != "acme" || (e.ID == id) != (i < 2) {
			t.Errorf("record %d of %d is event %s of %s: %v", i, len(records), e.ID, e.Tenant, err)
		}
	}
}

func TestADeletedTenantsDeadLettersAreWithheld(t *testing.T) {
	f := newFixture(t)
	endpoint, _ := f.create("")
	letters := []string{
		f.buryDelivery(endpoint, "evt_1", `"private"`), f.buryRecord(f.Names.Events, "acme", "private"),
		f.buryRecord("orders", "7", `{"Tenant":"acme","private`), f.buryRecord(f.Names.Deliveries, endpoint, "private"),
	}
	others := f.buryRecord(f.Names.Events, "other", "kept")
	f.call("DELETE", "/v1/tenants/acme", "").is(204)
	later := model.MillisOf(time.Now().Add(time.Minute))
	waited := f.addDeadLetter(endpoint, model.Dead{Time: later, Tenant: "acme", Endpoint: endpoint, EventID: "evt_2", Value: []byte(`"private"`)})
	for _, letter := range append(letters, deadPath+"/"+waited) {
		f.call("GET", letter, "").is(200, "preview", "null", "value", "", "message", "its tenant was deleted, so its bytes are neither shown nor sent")
		f.call("POST", letter+"/resend", "").fails(410, "payload_erased", "", "deleted")
	}
	if list := f.call("GET", deadPath, "").is(200, "data.#", "6").body; strings.Contains(list, "private") {
		t.Error(list)
	}
	f.call("GET", others, "").is(200, "value", "kept")
	f.call("GET", deadPath+"/"+f.addDeadLetter("acme", model.Dead{Time: later, Topic: f.Names.Events, Value: []byte("new")}), "").is(200, "value", "new")
}
