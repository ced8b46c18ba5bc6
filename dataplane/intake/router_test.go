package intake

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
)

var sampledParent = stream.Header{Key: "traceparent", Value: []byte("00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")}

func TestWhoGetsAnEvent(t *testing.T) {
	r := newRig(t)
	r.subscribe("we_all", "*")
	r.subscribe("we_orders", "order.*")
	r.subscribe("we_paid", "order.paid")
	r.subscribe("we_overlap", "order.paid", "order.*", "user.created")
	r.subscribe("we_named", "other")
	r.PutEndpoint("we_foreign", model.Endpoint{Tenant: "n", Status: model.StatusEnabled, Events: []string{"*"}})
	for _, s := range []model.Status{model.StatusPaused, model.StatusPending, model.StatusDisabled, model.StatusDeleted} {
		r.PutEndpoint("we_"+string(s), model.Endpoint{Tenant: "m", Status: s, Events: []string{"*"}})
	}
	r.publish(eventOf("a", "order.paid"), eventOf("b", "order.item.added"), eventOf("c", "order"), eventOf("d", "Order.Paid"),
		`{"id":"e","type":"order.paid","data":1,"endpoint":" we_NAMED "}`,
		`{"id":"f","type":"order.paid","data":1,"endpoint":"we_foreign"}`,
		`{"id":"g","type":"order.paid","data":1,"endpoint":"we_disabled"}`,
		`{"id":"h","type":"order.paid","data":1,"tenant":"n"}`,
		`{"id":"i","type":"order.paid","data":1,"tenant":"nobody"}`)
	r.drain(9)

	want := map[string]string{
		"we_all": "abcd", "we_paused": "abcd", "we_orders": "abd", "we_overlap": "abd", "we_paid": "ad", "we_named": "e", "we_foreign": "h",
	}
	if got := r.routes(); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if r.counted("routed") != 6 || r.counted("unmatched") != 2 {
		t.Errorf("counted %d routed and %d unmatched", r.counted("routed"), r.counted("unmatched"))
	}
	dead := r.All(r.Names.Dead)
	if head, value := splitDead(dead[0]); len(dead) != 1 || head.Get("message").Str != errNoSuchEndpoint.Error() || !strings.Contains(string(value), "we_foreign") {
		t.Errorf("buried %d, the first as %s", len(dead), dead[0].Value)
	}
}

func TestDeliveryContent(t *testing.T) {
	const data = `{"z":9007199254740993,"p":1.10,"a":"R&D <b>","b":"\u00e9","c":"é","d":"x\/y"}`
	r, before := newRig(t), model.MillisOf(time.Now())
	at := time.Date(2026, 11, 2, 9, 15, 0, 0, time.UTC)
	revision := r.subscribe("we_a", "*")
	r.Produce(stream.Record{
		Topic: r.Names.Events, Key: []byte(" m\n"), Time: at, Value: []byte(`{"type":"order.paid","data":` + data + `}`),
		Headers: []stream.Header{{Key: strings.ToUpper(event.HeaderID), Value: []byte("evt_1 ")}, sampledParent},
	})
	r.drain(1)

	got := r.deliveries()[0]
	want := model.Delivery{
		Origin: model.OriginEvent, Revision: revision, EventTime: model.MillisOf(at), Made: got.Made, Deadline: got.Made.Add(retryWindow),
		Endpoint: "we_a", Tenant: "m", EventID: "evt_1", EventType: "order.paid",
		Body: []byte(`{"id":"evt_1","type":"order.paid","created_at":"2026-11-02T09:15:00Z","data":` + data + `}`),
	}
	if !reflect.DeepEqual(got, want) || got.Made < before {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestOnlyOrderedEndpointsGetASequence(t *testing.T) {
	r := newRig(t)
	r.PutEndpoint("we_ordered", model.Endpoint{Tenant: "m", Status: model.StatusEnabled, Events: []string{"*"}, Policy: model.Policy{Ordered: true}})
	r.subscribe("we_plain", "*")
	r.publish(`{"id":"a","type":"t","data":1,"ordering_key":"k"}`, eventOf("b", "t"))
	r.drain(2)

	got := map[string]string{}
	for _, d := range r.deliveries() {
		got[d.Endpoint+" "+d.EventID] = d.Sequence
	}
	want := map[string]string{"we_ordered a": model.SequenceOf("k"), "we_ordered b": model.SequenceOf(""), "we_plain a": "", "we_plain b": ""}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWideFanOutOfLargeEventsIsFlushedInParts(t *testing.T) {
	const endpoints = 20
	r := newRig(t)
	for i := range endpoints {
		r.subscribe(fmt.Sprint("we_", i), "*")
	}
	payloads := map[string]string{}
	for _, id := range []string{"a", "b"} {
		head := `{"id":"` + id + `","type":"t","payload":`
		payloads[id] = `"` + strings.Repeat(id, catalogtest.MaxEventBytes-len(head)-3) + `"`
		r.publish(head + payloads[id] + "}")
	}
	r.Stream.BeforeProduce(func(_ context.Context, records []stream.Record) error {
		if len(records) > 2*(flushBytes/catalogtest.MaxEventBytes+1) { // a router has two batches
			t.Errorf("%d large deliveries were held at once", len(records))
		}
		return nil
	})
	r.drain(2)

	got := r.deliveries()
	if len(got) != 2*endpoints || slices.ContainsFunc(got, func(d model.Delivery) bool { return string(d.Body) != payloads[d.EventID] }) {
		t.Errorf("got %d deliveries, want %d with their bodies whole", len(got), 2*endpoints)
	}
}

func TestUnusableRecordsAreBuriedWithTheReason(t *testing.T) {
	long := strings.Repeat("\u00a0x", catalogtest.MaxEventBytes/4)
	cases := []struct {
		want, value string
		key         []byte
		headers     []stream.Header
	}{
		{want: "value.converter.schemas.enable=false", value: `{"schema":{"type":"struct"},"payload":{"type":"t","data":1}}`},
		{want: "StringConverter", value: `"{\"type\":\"t\",\"data\":1}"`},
		{want: "format", value: "\x00\x00\x00\x00\x07\x02a\x04bc"},
		{want: "no tenant, and the record's key", value: eventOf("a", "t")},
		{want: "at most 128 characters", value: eventOf("a", "t"), key: []byte(long)},
		{want: "the header hooklane-id", value: `{"tenant":"m","type":"t","data":1}`, headers: []stream.Header{{Key: event.HeaderID, Value: []byte("a.b")}}},
		{want: "created_at", value: `{"tenant":"m","type":"t","data":1,"created_at":"` + long + `"}`},
	}
	for _, c := range cases {
		t.Run(c.want, func(t *testing.T) {
			r := newRig(t)
			r.subscribe("we_a", "*")
			r.Produce(stream.Record{Topic: r.Names.Events, Key: c.key, Value: []byte(c.value), Headers: c.headers})
			r.drain(1)

			source := r.All(r.Names.Events)[0]
			head, value := splitDead(r.All(r.Names.Dead)[0])
			if head.Get("reason").Str != event.CodeInvalid || !strings.Contains(head.Get("message").Str, c.want) || len(head.Raw) > 1<<10 ||
				head.Get("topic").Str != source.Topic || head.Get("partition").Int() != int64(source.Partition) {
				t.Errorf("got %.1000s", head.Raw)
			}
			if string(value) != c.value || r.Count(r.Names.Deliveries) != 0 {
				t.Error("the record was changed, or delivered")
			}
		})
	}
}

// The platform's topic may allow larger records than ours do.
func TestOversizeRecordIsCutToFitTheDeadTopic(t *testing.T) {
	r := newRig(t)
	r.Names.Events = "roomy"
	catalogtest.Must(t, r.Stream.Ensure(t.Context(), stream.Topic{Name: "roomy", Partitions: 1, Retention: time.Hour, MaxRecordBytes: 4 << 20}))
	r.subscribe("we_a", "*")
	huge := `{"type":"t","data":"` + strings.Repeat("x", 3<<20) + `"}`
	r.publish(huge, eventOf("a", "t"))
	r.drain(2)

	head, value := splitDead(r.All(r.Names.Dead)[0])
	if head.Get("reason").Str != event.CodeTooLarge || int(head.Get("cut_bytes").Int())+len(value) != len(huge) || !strings.HasPrefix(huge, string(value)) {
		t.Errorf("got %s and %d bytes", head.Raw, len(value))
	}
	if got := r.routes()["we_a"]; got != "a" {
		t.Errorf("the event behind it gave %q", got)
	}
}

func TestRoutingAllocations(t *testing.T) {
	const events, runs, budget = 500, 10, 0.1
	data := `{"kind":"order.paid","note":"` + strings.Repeat("x", 2000) + `"}`
	var mapped event.Mapping
	if err := mapped.Set("type", "$.kind"); err != nil {
		t.Fatal(err)
	}
	raw := func(topic, id string) stream.Record {
		return stream.Record{Topic: topic, Key: []byte(`"m"`), Value: []byte(data), Headers: []stream.Header{
			{Key: "id", Value: []byte(id)}, {Key: "type", Value: []byte("order.paid")}, {Key: "Content-Type", Value: []byte("application/json; charset=utf-8")},
		}}
	}
	for name, recordOf := range map[string]func(id string) stream.Record{
		"envelope": func(id string) stream.Record {
			return stream.Record{Value: []byte(`{"tenant":"m","id":"` + id + `","type":"order.paid","data":` + data + `}`), Time: time.Now()}
		},
		"raw":    func(id string) stream.Record { return raw("raw", id) },
		"mapped": func(id string) stream.Record { return raw("mapped", id) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.subscribe("we_a", "order.*")
			r.subscribe("we_b", "*")
			r.sources = source.Set{
				"raw":    {Topic: source.Topic{Raw: &event.Mapping{}}},
				"mapped": {Topic: source.Topic{Raw: &mapped}},
			}
			rt := r.router()
			rt.cfg.Stream = dryRunStream{window: rt.cfg.Window}
			var records []stream.Record
			for i := range (runs + 1) * events {
				record := recordOf(fmt.Sprint("evt_", i))
				record.Headers = append(record.Headers, sampledParent) // which costs nothing, with tracing off
				records = append(records, record)
			}

			perEvent := testing.AllocsPerRun(runs, func() {
				catalogtest.Must(t, rt.route(t.Context(), records[:events]))
				records = records[events:]
			}) / events
			if perEvent > budget || rt.deliveries.Get() != (runs+1)*2*events {
				t.Errorf("%.2f allocations an event, for %d deliveries; the budget is %v", perEvent, rt.deliveries.Get(), budget)
			}
		})
	}
}

func TestOnlyRecordsFromATenantsDeliverFromAreRouted(t *testing.T) {
	r, from := newRig(t), time.Date(2026, 11, 2, 9, 15, 0, 0, time.UTC)
	r.subscribe("we_a", "*")
	r.PutEndpoint("we_other", model.Endpoint{Tenant: "n", Status: model.StatusEnabled, Events: []string{"*"}})
	r.Put(model.Config{Kind: model.ConfigTenant, ID: "m", Tenant: &model.Tenant{DeliverFrom: model.MillisOf(from)}})
	at := func(offset time.Duration, tenant, id string) stream.Record {
		return stream.Record{Key: []byte(tenant), Time: from.Add(offset), Value: []byte(eventOf(id, "t"))}
	}
	catalogtest.Must(t, r.router().route(t.Context(), []stream.Record{
		at(-time.Millisecond, "m", "a"), at(0, "m", "b"), at(-time.Hour, "m", "c"), at(time.Hour, "m", "a"), at(-time.Hour, "n", "d"),
	}))

	if got, want := r.routes(), map[string]string{"we_a": "ba", "we_other": "d"}; !maps.Equal(got, want) || r.counted("early") != 2 {
		t.Errorf("got %v and %d early, want %v and 2", got, r.counted("early"), want)
	}
}
