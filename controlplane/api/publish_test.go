package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"hooklane/internal/event"
	"hooklane/internal/stream"
)

const (
	batchPath  = "/v1/events/batch"
	plainEvent = `{"type":"a","data":1}`
)

func describe(r stream.Record) string { return fmt.Sprintf("%s %s %s", r.Key, r.Headers, r.Value) }

func TestEventsAreStoredUnchanged(t *testing.T) {
	f := newFixture(t)
	const data = `{"z":9007199254740993,"p":1.10,"a":"R&D <b>","b":"\u00e9","c":"é","d":"x\/y","s":"x\u0000y"}`
	bare, named := "\ufeff{\r\n \"type\": \"order.paid\",\r\n \"data\": "+data+"\r\n}\r\n", `{"tenant":42,"id":"a\"<7>","type":"a","data":`+data+`}`
	made := f.call("POST", eventsPath, bare).is(202).get("id")
	f.send("POST", eventsPath, io.MultiReader(strings.NewReader(named)), tenantHeader, "-", "Content-Type", "-").is(202, "id", `a"<7>`)
	ids := f.call("POST", batchPath, `{"events":[ `+bare[3:]+`,`+named+`]}`, tenantHeader, "42").is(202, "ids.#", "2", "ids.1", `a"<7>`)

	want := map[string]int{
		"acme [{" + event.HeaderID + " " + made + "}] " + bare: 1,
		"42 [] " + named: 2,
		"42 [{" + event.HeaderID + " " + ids.get("ids.0") + "}] " + strings.TrimSpace(bare[3:]): 1,
	}
	for _, r := range f.records(f.Names.Events) {
		want[describe(r)]--
	}
	for record, missing := range want {
		if missing != 0 {
			t.Errorf("%d missing of %q", missing, record)
		}
	}
}

func TestConcurrentEventsKeepTheirBytes(t *testing.T) {
	f := newFixture(t)
	body := func(id string) string {
		return fmt.Sprintf(`{"id":%q,"type":"a","data":%q}`, id, strings.Repeat(id, 50))
	}
	var senders sync.WaitGroup
	for sender := range 8 {
		senders.Go(func() {
			for i := range 25 {
				id := fmt.Sprint(sender, "-", i)
				f.call("POST", eventsPath, body(id), tenantHeader, id).is(202, "id", id)
			}
		})
	}
	senders.Wait()
	records := f.records(f.Names.Events)
	for _, r := range records {
		if string(r.Value) != body(string(r.Key)) {
			t.Errorf("stored %s", describe(r))
		}
	}
	if len(records) != 200 {
		t.Errorf("stored %d", len(records))
	}
}

func TestIdempotencyKeyFixesIDs(t *testing.T) {
	f := newFixture(t)
	const two = `{"events":[` + plainEvent + `,` + plainEvent + `]}`
	id := func(headers ...string) string {
		return f.call("POST", eventsPath, plainEvent, headers...).is(202).get("id")
	}
	first, batch := id("Idempotency-Key", "k"), f.call("POST", batchPath, two, "Idempotency-Key", "k").is(202)
	f.call("POST", eventsPath, plainEvent, "X-Idempotency-Key", "k").is(202, "id", first)
	f.call("POST", batchPath, two, "Idempotency-Key", "k").is(202, "ids", batch.get("ids"))
	f.call("POST", eventsPath, `{"id":"own","type":"a","data":1}`, "Idempotency-Key", "k").is(202, "id", "own")
	seen := map[string]bool{}
	for _, id := range []string{first, batch.get("ids.0"), batch.get("ids.1"), id(), id(), id("Idempotency-Key", "l"), id("Idempotency-Key", "k", tenantHeader, "b")} {
		if seen[id] || !strings.HasPrefix(id, "evt_") {
			t.Errorf("id %q, seen before: %v", id, seen[id])
		}
		seen[id] = true
	}
}

func TestBadEventsStoreNothing(t *testing.T) {
	f := newFixture(t)
	atLimit := plainEvent + strings.Repeat(" ", f.MaxEventBytes-len(plainEvent))
	f.call("POST", eventsPath, ``).fails(400, "event_invalid", "", "empty")
	f.call("POST", eventsPath, `{"a":`).fails(400, "event_invalid", "", "not valid JSON")
	f.call("POST", eventsPath, `{"data":1}`).fails(400, "event_invalid", "type", "required")
	f.call("POST", eventsPath, plainEvent, tenantHeader, "-").fails(400, "tenant_required", "tenant", tenantHeader)
	f.call("POST", eventsPath, `{"tenant":"b","type":"a","data":1}`).fails(400, "tenant_mismatch", "tenant", `"acme"`)
	f.call("POST", eventsPath, atLimit+" ").fails(413, "event_too_large", "", "4096")
	f.send("POST", eventsPath, io.MultiReader(strings.NewReader(atLimit+" "))).fails(413, "event_too_large", "", "4096")

	f.call("POST", batchPath, `"a"`).fails(400, "event_invalid", "events", "an array of events")
	f.call("POST", batchPath, `{"events":[]}`).fails(400, "event_invalid", "events", "at least one")
	f.call("POST", batchPath, `{"events":[`+strings.Repeat(plainEvent+",", 1000)+plainEvent+`]}`).fails(413, "event_too_large", "events", "1000")
	f.call("POST", batchPath, `{"events":[`+plainEvent+`,{"type":"a"},`+plainEvent+`,{"type":"a","data":"`+strings.Repeat("x", 4096)+`"}]}`).
		fails(400, "event_invalid", "events[1]", "2 of 4").
		is(400, "error.details.events.#.index", "[1,3]", "error.details.events.0.field", "data", "error.details.events.1.code", "event_too_large")

	f.brokerDown.Store(true)
	for path, body := range map[string]string{eventsPath: plainEvent, batchPath: `{"events":[` + plainEvent + `]}`} {
		if r := f.call("POST", path, body).fails(503, "unavailable", "", "again"); r.header.Get("Retry-After") == "" {
			t.Error("no Retry-After")
		}
	}
	f.brokerDown.Store(false)
	if stored, held := len(f.records(f.Names.Events)), f.shared.Bodies.Usage().Bytes; stored != 0 || held != 0 {
		t.Errorf("%d events stored, %d bytes still in hand", stored, held)
	}
	f.call("POST", eventsPath, atLimit).is(202)
}

type discard struct{ stream.Stream }

func (discard) Produce(context.Context, []stream.Record) error { return nil }

type smallTopic struct{ stream.Stream }

func (smallTopic) Produce(context.Context, []stream.Record) error { return stream.ErrTooLarge }

func TestAnEventOverTheTopicsLimitIsNotWorthRepeating(t *testing.T) {
	f := newFixture(t, func(c *config) { c.Stream = smallTopic{c.Stream} })
	f.call("POST", "/v1/events", `{"type":"a","data":1}`).fails(413, "event_too_large", "", "max.message.bytes")
}

// BenchmarkEvent is the handler's own cost for 2 KB, without sockets or a stream.
func BenchmarkEvent(b *testing.B) {
	f := newFixture(b, func(c *config) { c.Stream = discard{c.Stream} })
	text := `{"type":"order.paid","data":"` + strings.Repeat("x", 2000) + `"}`
	body := strings.NewReader(text)
	r := httptest.NewRequest(http.MethodPost, eventsPath, body)
	r.Header = http.Header{"Authorization": {"Bearer " + adminKey}, tenantHeader: {"acme"}}
	w := httptest.NewRecorder()
	w.Body = nil
	b.ReportAllocs()
	for b.Loop() {
		body.Reset(text)
		f.server.ServeHTTP(w, r)
	}
	if w.Code != http.StatusAccepted {
		b.Fatal(w.Code)
	}
}
