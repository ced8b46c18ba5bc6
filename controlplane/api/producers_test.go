package api

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	cloudevent "github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/tidwall/gjson"

	"hooklane/internal/event"
)

func gzipped(t *testing.T, text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, text)
	must(t, err)
	must(t, w.Close())
	return out.String()
}

func TestABatchInEachShapeAndCompressed(t *testing.T) {
	f := newFixture(t)
	const a, b = `{"id":"a","type":"t","data":1}`, `{"id":"b","type":"t","data":2}`
	for _, body := range []string{
		`{"events":[` + a + `,` + b + `]}`, ` [` + a + `,` + b + `]`, a + "\n" + b, "\ufeff" + a + "\r\n\r\n" + b + "\r\n",
	} {
		f.call("POST", batchPath, body).is(202, "ids", `["a","b"]`)
		f.call("POST", batchPath, gzipped(t, body), "Content-Encoding", "GZIP").is(202, "ids", `["a","b"]`)
	}
	f.call("POST", batchPath, a+"\n").is(202, "ids", `["a"]`)
	f.call("POST", eventsPath, gzipped(t, a), "Content-Encoding", "gzip").is(202, "id", "a")
	stored := len(f.records(f.Names.Events))

	f.call("POST", eventsPath, a, "Content-Encoding", "gzip").fails(400, "request_invalid", "", "Content-Encoding")
	f.call("POST", eventsPath, gzipped(t, a+strings.Repeat(" ", f.MaxEventBytes)), "Content-Encoding", "gzip").fails(413, "event_too_large", "", "4096")
	f.call("POST", batchPath, gzipped(t, a+strings.Repeat(" ", 4*event.MaxBatchBytes)), "Content-Encoding", "gzip").is(413)
	f.call("POST", batchPath, a+"\n"+`{"id":`).is(400)
	if now := len(f.records(f.Names.Events)); now != stored || stored != 18 {
		t.Errorf("%d records, and then %d", stored, now)
	}
}

func TestAFieldThatDoesNothingIsReported(t *testing.T) {
	f := newFixture(t)
	const odd = `{"type":"t","data":1,"orderingKey":"a","deliver_at":"2030-01-01"}`
	got := f.call("POST", eventsPath, odd).is(202, "warnings.#", "2")
	if !strings.Contains(got.get("warnings.0"), "did you mean ordering_key?") || !strings.Contains(got.get("warnings.1"), "deliver_at") {
		t.Error(got.body)
	}
	got = f.call("POST", batchPath, "["+plainEvent+","+odd+","+odd+"]").is(202, "warnings.#", "2")
	if !strings.HasPrefix(got.get("warnings.0"), "events[1]: ") {
		t.Error(got.body)
	}
	f.call("POST", eventsPath, `{"type":"t","timestamp":"2026-03-04T05:06:07Z","data":1}`).is(202, "warnings", "")
}

func TestCloudEventsFromTheOfficialSDK(t *testing.T) {
	f := newFixture(t)
	publish := func(source string, structured bool) string {
		e := cloudevent.New()
		e.SetID("1")
		e.SetSource(source)
		e.SetType("com.example.order.paid")
		e.SetSubject("A-17")
		e.SetDataSchema("https://shop.example/order.json")
		e.SetTime(time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC))
		e.SetExtension("region", "eu")
		must(t, e.SetData("application/json", map[string]int{"total": 12}))
		ctx := binding.WithForceBinary(t.Context())
		if structured {
			ctx = binding.WithForceStructured(t.Context())
		}
		req := &http.Request{Header: http.Header{}}
		must(t, cehttp.WriteRequest(ctx, binding.ToMessage(&e), req))
		var headers []string
		for name := range req.Header {
			headers = append(headers, name, req.Header.Get(name))
		}
		return f.send("POST", eventsPath, req.Body, headers...).is(202, "warnings", "").get("id")
	}
	if structured, binary, other := publish("/shop", true), publish("/shop", false), publish("/bank", false); structured != binary || binary == other {
		t.Errorf("the ids are %s, %s and %s", structured, binary, other)
	}
	for _, record := range f.records(f.Names.Events) {
		e, err := event.Parse(record.Value, f.MaxEventBytes)
		must(t, err)
		body := gjson.ParseBytes(e.AppendBody(nil, time.Time{}))
		const want = `["2026-03-04T05:06:07Z",{"total":12},"1","A-17","eu","https://shop.example/order.json"]`
		if got := body.Get("[created_at,data,cloudevent.id,cloudevent.subject,cloudevent.region,cloudevent.dataschema]").Raw; got != want {
			t.Errorf("the body is %s", body)
		}
	}
}

func TestPassedOnCloudEventHeadersDoNotWrapAnEnvelope(t *testing.T) {
	f := newFixture(t)
	headers := []string{"Ce-Specversion", "1.0", "Ce-Id", "1", "Ce-Source", "/up", "Ce-Type", "internal.step"}
	refused := f.send("POST", eventsPath, strings.NewReader(`{"type":"order.paid","data":{}}`), headers...).is(400)
	if !strings.Contains(refused.get("error.message"), "Ce- headers") || len(f.records(f.Names.Events)) != 0 {
		t.Errorf("got %s", refused.get("error"))
	}
	f.send("POST", eventsPath, strings.NewReader(`{"type":"card"}`), headers...).is(202)
	batch := strings.NewReader(`[{"id":"a","type":"order.paid","data":{}},{"id":"b","type":"order.paid","data":{}}]`)
	f.send("POST", eventsPath+"/batch", batch, headers...).is(202, "ids.1", "b")
}
