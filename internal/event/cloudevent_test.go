package event

import (
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/internal/model"
)

const sampleCloudEvent = `{"specversion":"1.0","id":"ce-1","source":"/shop/orders","type":"com.example.order.paid",` +
	`"subject":"A-17","time":"2026-03-04T05:06:07Z","data":{"total":12}}`

func TestACloudEventKeepsItsAttributes(t *testing.T) {
	head := ` | ce-1 |  | {"id":"` + model.DeriveID("evt_", "/shop/orders", "ce-1") + `","type":"com.example.order.paid","created_at":"2026-03-04T05:06:07Z",`
	expectSummary(t, nil, record("", sampleCloudEvent),
		head+`"data":{"total":12},"resource_id":"A-17","cloudevent":{"specversion":"1.0","id":"ce-1","source":"/shop/orders","subject":"A-17"}}`)

	headers := []string{"ce_specversion=1.0", "ce_id=ce-1", "CE_Source=/shop/orders", "ce_type=com.example.order.paid", "ce_time=2026-03-04T05:06:07Z"}
	binary := func(value, contentType string, more ...string) string {
		return summary(nil, record("", value, slices.Concat(headers, more, []string{"content-type=" + contentType})...))
	}
	for got, want := range map[string]string{
		binary(`{"n": 1.10}`, "application/json", "ce_tenant=m", "ce_endpoint=/pay", "ce_payload=p"): `m` + head + `"data":{"n": 1.10},"cloudevent":` +
			`{"datacontenttype":"application/json","endpoint":"/pay","id":"ce-1","payload":"p","source":"/shop/orders","specversion":"1.0","tenant":"m"}}`,
		binary("<a>\n</a>", "text/xml"):            `"data":"<a>\n</a>","cloudevent":{"datacontenttype":"text/xml",`,
		binary("\x00\xff", "application/protobuf"): `"data":"AP8=","cloudevent":{"datacontenttype":"application/protobuf","id":"ce-1","source":"/shop/orders","specversion":"1.0","data_encoding":"base64"}}`,
		binary("", ""): `"data":null,"cloudevent":{"id"`,
		binary(`1,"tenant":"other"`, "application/json"):                        "data is not valid JSON",
		binary("1", "", "ce_data=2"):                                            "cannot have an attribute that is named data",
		binary(sampleCloudEvent, "application/cloudevents+json; charset=UTF-8"): `"data":{"total":12},"resource_id":"A-17"`,
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	expectSummary(t, nil, record("", strings.Replace(sampleCloudEvent, `"type"`, `"x"`, 1)), "type is required")
	expectSummary(t, nil, record("", "1", "ce_specversion=1.0", "ce_id=1", "ce_type=t"), "source is required in a CloudEvent")
}

func TestAnEnvelopeThatLooksLikeACloudEventStaysAnEnvelope(t *testing.T) {
	passedOn := []string{"ce_specversion=1.0", "ce_id=1", "ce_source=/s", "ce_type=upstream"}
	r := record("1001", `{"tenant":"acme","id":"e1","type":"order.paid","data":1,"internal":"secret"}`, passedOn...)
	if got := summary(nil, r); !strings.HasPrefix(got, "acme") || strings.Contains(got, "secret") || (*Mapping)(nil).PeekType(r) != "order.paid" {
		t.Errorf("got %s", got)
	}
	if new(Mapping).IsBinaryCloudEvent(r) {
		t.Error("a raw topic reads the headers of a CloudEvent")
	}
	for fields, want := range map[string][2]string{
		`"id":"1","source":"/s","payload":{"a":1}`:              {`{"a":1}`, "specversion was ignored"},
		`"id":"1","data":1`:                                     {`{"id":"1",`, "specversion was ignored"},
		`"id":"1","source":"/s","data":1,"time":""`:             {`"cloudevent":{`, "time was ignored"},
		`"id":"1","source":"/s","data":1,"internal":{"cost":3}`: {`"source":"/s"}}`, `"internal" is not a field`},
	} {
		e, err := Parse([]byte(`{"specversion":"1.0","type":"t",`+fields+`}`), limit)
		body, warnings := string(e.AppendBody(nil, recorded)), strings.Join(e.Warnings(), " ")
		if err != nil || !strings.Contains(body, want[0]) || !strings.Contains(warnings, want[1]) {
			t.Errorf("%s gave %s, %q, %v", fields, body, warnings, err)
		}
	}
}

func TestACloudEventsIdentityIsItsSourceAndItsID(t *testing.T) {
	ids := map[string]bool{}
	for _, pair := range [][2]string{{"/a", "1"}, {"/b", "1"}, {"/a", "1"}, {"/a1", "1"}, {"/a", "11"}, {"/a", "with.dots and é " + strings.Repeat("x", 300)}} {
		e, err := Parse([]byte(`{"specversion":"1.0","type":"t","source":"`+pair[0]+`","id":"`+pair[1]+`","partitionkey":"k"}`), 1<<10)
		if _, badTags := e.Tags(); err != nil || badTags != nil || e.OrderingKey != "k" || e.HasWarnings() {
			t.Fatalf("%q: %+v, %v", pair, e, err)
		}
		ids[e.ID] = true
	}
	if len(ids) != 5 {
		t.Errorf("got %v", ids)
	}
}

func TestAMappingOfCloudEventsSeesTheirStructuredForm(t *testing.T) {
	m := mappingOf(t, "tenant=$.data.shop", "type=shop.{$.subject}", "data=$.data.public")
	m.Format = FormatCloudEvents
	r := record("k", `{"shop":"m","public":{"a":1},"secret":2}`, "ce_specversion=1.0", "ce_id=1", "ce_source=/s", "ce_type=t", "ce_subject=paid")
	expectSummary(t, &m, r, `"data":{"a":1},"resource_id":"paid","cloudevent":{"id":"1",`)
	if tenant, _ := m.PeekTenant(r); tenant != "m" || m.PeekType(r) != "shop.paid" {
		t.Errorf("peeked %q and %q", tenant, m.PeekType(r))
	}
	expectSummary(t, &m, record("k", `{"type":"t","data":1}`), "the record is no CloudEvent")
}

func TestWarningsAndStandardWebhooksTimestamp(t *testing.T) {
	for fields, want := range map[string]string{
		`"timestamp":"2026-03-04T05:06:07Z"`:      "2026-03-04T05:06:07Z",
		`"Timestamp":1772600767,"unset":null`:     "2026-03-04T05:06:07Z",
		`"timestamp":"x","created_at":1772600767`: "2026-03-04T05:06:07Z timestamp was ignored, since it is not a time, or the event has a created_at",
		`"created_at":1772600767,"orderingKey":"k","deliver_at":1`: `2026-03-04T05:06:07Z "orderingKey" is not a field of an event, and was ignored; ` +
			`did you mean ordering_key? "deliver_at" is not a field of an event, and was ignored`,
	} {
		e, err := Parse([]byte(`{"type":"t","data":1,`+fields+`}`), limit)
		if got := strings.Join(append([]string{e.Created(recorded).Format(time.RFC3339)}, e.Warnings()...), " "); err != nil || got != want {
			t.Errorf("%s: got %s, %v", fields, got, err)
		}
	}
}

func TestABatchInAnyForm(t *testing.T) {
	const a, b = `{"type":"a","data":1}`, `{"type":"b","data":[2]}`
	for body, want := range map[string]string{
		"[" + a + ",\n" + b + "]":                     a + b,
		"\ufeff [\r\n" + a + "\r\n]\r\n":              a,
		a + "\n" + b:                                  a + b,
		"\ufeff" + a + "\r\n\r\n\ufeff" + b + " \r\n": a + b,
		a + "\n":                          a,
		a + "\n{oops\n":                   a + "{oops",
		"{\n\"events\": [" + a + "]\n}\n": a,
	} {
		events, err := SplitBatch([]byte(body))
		if got := string(slices.Concat(events...)); err != nil || got != want {
			t.Errorf("%q: got %s, %v", body, got, err)
		}
	}
	if _, err := SplitBatch([]byte(strings.Repeat(a+"\n", MaxBatchEvents+1))); err == nil || !strings.Contains(err.Error(), "at most 1000") {
		t.Errorf("got %v", err)
	}
}
