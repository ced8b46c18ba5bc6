package contract

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"
	"github.com/tidwall/gjson"

	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// rendered returns the final body of an event, or else its fault.
func rendered(t testing.TB, e event.Event, given model.PayloadFormat, batched bool) string {
	t.Helper()
	f, whole := formOf(t, given), NewEvent(nil, e.Content(nil, time.Unix(1772600767, 0)), 2<<20)
	d := model.Delivery{Tenant: "a/b", EventID: e.ID, EventType: e.Type}
	whole.Fill(&d, f)
	recipe := d.Recipe
	Render(&d, f, batched)
	if d.Fault != "" {
		return string(d.Fault) + ": " + d.Message
	}
	if again, _ := whole.Rebuild(model.Delivery{Tenant: d.Tenant, EventID: e.ID, EventType: e.Type}, recipe, Checksum(d.Body), f); string(again) != string(d.Body) {
		t.Errorf("the history would show %.200s for %.200s", again, d.Body)
	}
	return string(d.Body)
}

func parsed(t testing.TB, text string) event.Event {
	t.Helper()
	e, err := event.Parse([]byte(text), 2<<20)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func withData(t testing.TB, data string) event.Event {
	return parsed(t, `{"id":"e","type":"order.paid","data":`+data+`}`)
}

func rawEvent(t *testing.T, value, contentType string) event.Event {
	e, err := new(event.Mapping).Parse(&stream.Record{Key: []byte("m"), Value: []byte(value), Headers: []stream.Header{
		{Key: "id", Value: []byte("e")}, {Key: "type", Value: []byte("t")}, {Key: "content-type", Value: []byte(contentType)},
	}}, 1<<10)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestCloudEventsThatTheOfficialSDKAccepts(t *testing.T) {
	const head, at = `{"specversion":"1.0","id":"e","source":"/tenants/a%2Fb","datacontenttype":`, `"time":"2026-03-04T05:06:07Z"`
	const came = `{"specversion":"1.0","id":"ce.1","source":"/shop","subject":"A-17","region":"eu","count":3,"ok":true,"dataschema":"https://s.example/1","type":"t",` + at
	for want, e := range map[string]event.Event{
		head + `"application/json","type":"t",` + at + `,"subject":"17","apiversion":"2026-01-01","version":"9007199254740993","metadata":"{\"a\":1}","data":{"n": 1.10}}`: parsed(t,
			`{"id":"e","type":"t","data":{"n": 1.10},"resource_id":17,"api_version":"2026-01-01","version":9007199254740993,"metadata":{"a":1}}`),
		head + `"application/json","type":"t",` + at + `,"data":[1]}`:       rawEvent(t, " [1]\n", ""),
		head + `"text/xml","type":"t",` + at + `,"data_base64":"PGEvPg=="}`: rawEvent(t, "<a/>", "text/xml"),

		came + `,"data":{"n": 1.10}}`:   parsed(t, came+`,"data":{"n": 1.10}}`),
		came + `,"data_base64":"AP8="}`: parsed(t, came+`,"data_base64":"AP8="}`),
		came + `}`:                      parsed(t, came+`}`),
	} {
		got := rendered(t, e, model.PayloadFormat{CloudEvents: true}, false)
		var official cloudevents.Event
		if err := json.Unmarshal([]byte(got), &official); err != nil || official.Validate() != nil || got != want {
			t.Errorf("%v %v\ngot  %s\nwant %s", err, official.Validate(), got, want)
		}
	}
	narrowed := rendered(t, withData(t, `{"a":1,"b":2}`), model.PayloadFormat{CloudEvents: true, Fields: []string{"a"}}, false)
	if !strings.HasSuffix(narrowed, `"data":{"a":1}}`) {
		t.Errorf("got %s", narrowed)
	}
}

func TestEachEventOfABatchHasItsOwnID(t *testing.T) {
	const head = `{"id":"e","type":"t","created_at":"2026-03-04T05:06:07Z","data":`
	for want, e := range map[string]event.Event{
		head + `1.10}`:          parsed(t, `{"id":"e","type":"t","data":1.10}`),
		head + `{"own": true}}`: parsed(t, `{"id":"e","type":"t","payload":{"own": true}}`),
		head + `"PGEvPg==","content_type":"text/xml"}`: rawEvent(t, "<a/>", "text/xml"),
	} {
		if got := rendered(t, e, model.PayloadFormat{}, true); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestTemplates(t *testing.T) {
	e := withData(t, `{"order":"A-17 \"é\"","total":12.50,"big":9007199254740993,"items":[{"sku":"a","n":1.10},{"sku":"b","n":2}],"none":null}`)
	for template, want := range map[string]string{
		`{"text": "Paid " + data.order}`:                                `{"text":"Paid A-17 \"é\""}`,
		`{"b": data.big, "a": data.total * 2.0, "c": [true, null, 1u]}`: `{"a":25,"b":9007199254740993,"c":[true,null,1]}`,
		`data.items`: `[{"sku":"a","n":1.10},{"sku":"b","n":2}]`,
		`{"f": data.items.map(i, {"name": i.sku, "value": text(i.n)})}`:              `{"f":[{"name":"a","value":"1.1"},{"name":"b","value":"2"}]}`,
		`{?"x": data.?gone, "y": data.?gone, "t": text(data.items, 8)}`:              `{"t":"[{\"sku\"…","y":null}`,
		`data.total > 100 ? {} : {"id": event.id, "type": event.type}`:               `{"id":"e","type":"order.paid"}`,
		`{"at": timestamp(event.created_at) + duration("1h"), "n": text(data.none)}`: `{"at":"2026-03-04T06:06:07Z","n":"null"}`,

		`{"text": data.gone}`: "render: the template failed: the event has no gone there; ask with has() first",
		`{"text": "a" + data.total}`: "render: the template failed: a value is null, or of another type than it expects: " +
			"+ and * need one type on both sides, which string() and double() give",
		`{"n": 0.0 / 0.0}`: "render: the template failed: " + errNotAValue.Error(),
		`{1: 2}`:           "render: the template failed: " + errNotAValue.Error(),
	} {
		if got := rendered(t, e, model.PayloadFormat{Template: template}, false); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", template, got, want)
		}
	}
	if got := rendered(t, e, model.PayloadFormat{Template: `event`, Fields: []string{"big"}}, false); gjson.Get(got, "data").Raw != `{"big":9007199254740993}` {
		t.Errorf("a template saw more than the fields: %s", got)
	}
}

func TestATemplateIsBounded(t *testing.T) {
	var wide strings.Builder
	for n := range 50_000 {
		fmt.Fprintf(&wide, `"%d":0,`, n)
	}
	e := withData(t, `{"list":[`+strings.Repeat("0,", 20_000)+`0],"a":{"b":{"c":{"d":{"e":{`+wide.String()+`"z":0}}}}}}`)
	for template, says := range map[string]string{
		`[data, data, data]`:                              "over twice the size",
		`[0,0,0,0].map(a, [0,0,0,0].map(b, [data,data]))`: errTooCostly.Error(),
		`data.list.map(n, {"a": n, "b": n})`:              errTooCostly.Error(),
		`data.list.map(n, text(data.a.b.c.d.e, 1))`:       errTooCostly.Error(),
		`data.list.map(n, text(data))`:                    errTooCostly.Error(),
	} {
		if got := rendered(t, e, model.PayloadFormat{Template: template}, false); !strings.Contains(got, says) {
			t.Errorf("%s gave %.100s", template, got)
		}
	}
	for template, says := range map[string]string{
		`"Paid " + event.id`:                                       "must give the whole JSON body",
		`{"text": "a" +}`:                                          "line 1, column 15",
		`{"text": order}`:                                          "order is not known",
		`{"n": [data, data] == [data, data]}`:                      "all but one of the items",
		`{"n": [data].map(a, [a, a]).map(a, [a, a])}`:              "all but one of the items",
		`[data].map(a, {a: a})`:                                    "all but one of the items",
		strings.Repeat("[", 40) + "data" + strings.Repeat("]", 40): "at most 16 lists",
		`{"a": "` + strings.Repeat("x", maxTemplateBytes) + `"}`:   "at most 8192 bytes",
	} {
		if _, err := CheckFormat(model.PayloadFormat{Template: template}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%.50s: got %v, want %q", template, err, says)
		}
	}
}

func TestATemplateDoesNotCopyASumOfLists(t *testing.T) {
	e := withData(t, `{"e":[0],"s":[`+strings.Repeat("0,", 99)+`0],"l":[`+strings.Repeat("0,", 20_000)+`0]}`)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := rendered(t, e, model.PayloadFormat{Template: `data.s.map(x, text(data.l + data.e, 2))`}, false)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; !strings.HasPrefix(got, `["[…",`) || used > 15<<20 {
		t.Errorf("it allocated %d bytes for %.50s", used, got)
	}
}

func TestAPingPassesThroughATemplate(t *testing.T) {
	for template, want := range map[string]string{
		`{"text": "Paid " + data.order}`: `{"text":"webhook.ping"}`,
		`{"id": event.id, "rows": [{"n": data.a.b[0] * 2, "m": data.total > 1 ? "x" : "y", "o": data.o}], "l": data.items.map(i, i.sku)}`: `{"id":"e",` +
			`"l":"webhook.ping","rows":[{"m":"webhook.ping","n":"webhook.ping","o":"webhook.ping"}]}`,
		`data.total > 1 ? {"text": "a" + data.x} : {"text": "b" + data.y}`: `{"text":"webhook.ping"}`,
	} {
		d := model.Delivery{EventID: "e", EventType: "webhook.ping", Body: []byte(`{"id":"e","type":"webhook.ping","created_at":"x","data":{}}`)}
		if RenderPing(&d, formOf(t, model.PayloadFormat{Template: template}), false); string(d.Body) != want {
			t.Errorf("%s gave %s%s", template, d.Body, d.Message)
		}
	}
}

func TestTheReadyTemplatesKeepWithinTheirServicesLimits(t *testing.T) {
	for name, c := range map[string]struct {
		path  string
		chars int
	}{
		"Slack": {"blocks.1.text.text", 3000}, "discord": {"content", 2000}, "teams": {"attachments.0.content.body.1.inlines.0.text", 3000},
	} {
		for _, data := range []string{`null`, `{"note":"@everyone"}`, `{"note":"` + strings.Repeat("é", 500_000) + `"}`} {
			for _, thin := range []bool{false, true} {
				got := rendered(t, withData(t, data), model.PayloadFormat{Template: name, Thin: thin}, false)
				text := gjson.Get(got, c.path).Str
				if !json.Valid([]byte(got)) || len([]rune(text)) > c.chars || !thin && !strings.Contains(text, data[:min(len(data), 21)]) {
					t.Errorf("%s gave %.300s", name, got)
				}
			}
		}
	}
}

func TestAnyKindOfSpaceAroundAnOwnBodyIsDropped(t *testing.T) {
	for _, body := range []string{`{"a":1}`, "\ufeff {\"a\":1}\r\n", "{\"a\":1}\f", "\u00a0{\"a\":1}"} {
		if got := ownJSON([]byte(body)); got != `{"a":1}` {
			t.Errorf("%q gave %q", body, got)
		}
	}
}
