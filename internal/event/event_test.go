package event

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

const limit = 1 << 20

var recorded = time.Date(2026, 11, 2, 9, 15, 0, 250e6, time.FixedZone("", 3600))

func render(t *testing.T, value string) string {
	t.Helper()
	e, err := Parse([]byte(value), limit)
	if err != nil {
		t.Fatalf("Parse(%q): %v", value, err)
	}
	return string(e.AppendBody(nil, recorded))
}

func TestBody(t *testing.T) {
	const data = `{"z":9007199254740993,"p":1.10,"a":"R&D <b>","b":"\u00e9","c":"é","d":"x\/y","s":"x\u0000y"}`
	const head = `{"id":"e1","type":"a.b","created_at":"2026-11-02T08:15:00.25Z","data":`
	for name, c := range map[string]struct{ in, want string }{
		"data keeps its bytes": {`{"data":` + data + `,"type":"a.b","id":"e1"}`, head + data + `}`},
		"pretty, CRLF and BOM": {"\ufeff{\r\n  \"id\": \"e1\",\r\n  \"type\": \"a.b\",\r\n  \"data\": {\r\n \"k\": 1 }\r\n}\r\n", head + "{\r\n \"k\": 1 }}"},
		"names in any case":    {`{"ID":"e1","Type":" a.b ","DATA":1.50 }`, head + `1.50}`},
		"null data":            {`{"id":"e1","type":"a.b","data":null,"metadata":null,"payload":null}`, head + `null}`},
		"unknown fields":       {`{"id":"e1","type":"a.b","data":true,"source":{"type":1}}`, head + `true}`},
		"optional fields in order": {
			`{"metadata":{"m":1},"version":7,"ordering_key":"k","previous_attributes":{},"resource_id":"r","api_version":"v","id":"e1","type":"a.b","data":[]}`,
			head + `[],"api_version":"v","resource_id":"r","version":7,"previous_attributes":{},"metadata":{"m":1}}`,
		},
		"payload is the body": {`{"type":"a.b","payload": [1, "é"] }`, `[1, "é"]`},
		"a numeric id":        {`{"id":90071992547409931,"type":"a.b","data":0}`, strings.Replace(head, "e1", "90071992547409931", 1) + `0}`},
		"an id with markup":   {`{"id":"a\"<&\\","type":"a.b","data":0}`, strings.Replace(head, "e1", `a\"<&\\`, 1) + `0}`},
	} {
		t.Run(name, func(t *testing.T) {
			if got := render(t, c.in); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestCreatedAt(t *testing.T) {
	for in, want := range map[string]string{
		`"2026-11-02T10:15:00.100+01:00"`: `"2026-11-02T10:15:00.100+01:00"`,
		`"2026-11-02t09:15:00z"`:          `"2026-11-02t09:15:00z"`,
		`"2016-12-31T23:59:60Z"`:          `"2016-12-31T23:59:60Z"`,
		`"2026-11-02 10:15:00+01"`:        `"2026-11-02T09:15:00Z"`,
		`"2026-11-02T09:15:00,5Z"`:        `"2026-11-02T09:15:00.5Z"`,
		`1793610900`:                      `"2026-11-02T09:15:00Z"`,
		`"1793610900250"`:                 `"2026-11-02T09:15:00.25Z"`,
	} {
		got := render(t, `{"id":"e","type":"t","data":0,"created_at":`+in+`}`)
		if !strings.Contains(got, `"created_at":`+want+`,`) {
			t.Errorf("created_at %s gave %s, want %s", in, got, want)
		}
	}
}

func nested(levels int) string {
	return `{"type":"t","data":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + `}`
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ in, field, says string }{
		{``, "", "empty"},
		{`{"a":`, "", "not valid JSON"},
		{`{"type":"t","data":1}{}`, "", "at byte 22"},
		{`[]`, "", "not an array"},
		{"{\"type\":\"t\",\"data\":\"\xe9\"}", "", "not UTF-8"},
		{`"{\"type\":\"t\",\"data\":1}"`, "", "StringConverter"},
		{`{"schema":{"type":"struct"},"payload":{"type":"t","data":1}}`, "", "value.converter.schemas.enable=false"},
		{"\x00\x00\x00\x00\x07" + `{"type":"t","data":1}`, "", "schema-registry"},
		{nested(257), "", "256 levels"},
		{strings.Repeat("[", limit), "", "256 levels"},
		{`{"data":1}`, "type", "required"},
		{`{"type":"t"}`, "data", "required"},
		{`{"type":"t","data":1,"payload":1}`, "payload", "together with data"},
		{`{"type":"t","Type":"u","data":1}`, "type", "twice"},
		{`{"type":7,"data":1}`, "type", "not a number"},
		{`{"type":"a.*","data":1}`, "type", `"*"`},
		{`{"type":"t","data":1,"id":"a.b"}`, "id", `"."`},
		{`{"type":"t","data":1,"id":"a\r\nb"}`, "id", "printable ASCII"},
		{`{"type":"t","data":1,"id":""}`, "id", "empty"},
		{`{"type":"t","data":1,"id":"` + strings.Repeat("x", 129) + `"}`, "id", "128"},
		{`{"type":"t","data":1,"tenant":{}}`, "tenant", "not an object"},
		{`{"type":"t","data":1,"endpoint":"https://x"}`, "endpoint", "we_"},
		{`{"type":"t","data":1,"ordering_key":"` + strings.Repeat("x", 257) + `"}`, "ordering_key", "256"},
		{`{"type":"t","data":1,"created_at":"2026-11-02T09:15:00"}`, "created_at", "no time zone"},
		{`{"type":"t","data":1,"created_at":"2026-02-30T09:15:00Z"}`, "created_at", "must be a time"},
		{`{"type":"t","data":1,"created_at":"01/02/2026"}`, "created_at", "must be a time"},
	} {
		_, err := Parse([]byte(c.in), limit)
		e, ok := errors.AsType[*Error](err)
		if !ok || e.Code != CodeInvalid || e.Field != c.field || !strings.Contains(e.Message, c.says) {
			t.Errorf("Parse(%.60q) = %#v, want field %q and %q", c.in, err, c.field, c.says)
		}
	}
}

func TestLimits(t *testing.T) {
	render(t, nested(256))
	render(t, `{"type":"t","data":"\"`+strings.Repeat("[", 1000)+`"}`)

	value := []byte(`{"type":"t","data":1}`)
	if _, err := Parse(value, len(value)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	_, err := Parse(value, len(value)-1)
	if e, ok := errors.AsType[*Error](err); !ok || e.Code != CodeTooLarge {
		t.Errorf("past the limit: %v", err)
	}
}

func TestSplitBatch(t *testing.T) {
	got, err := SplitBatch([]byte("\ufeff \r\n{ \"Events\" : [ {\"a\": \"é\"} ,\r\n7,\"x\"]}\n"))
	if want := `["{\"a\": \"é\"}" "7" "\"x\""]`; err != nil || fmt.Sprintf("%q", got) != want {
		t.Errorf("got %q, %v; want %s", got, err, want)
	}
	list := func(n int) string { return `{"events":[` + strings.Repeat("{},", n-1) + `{}]}` }
	if got, err := SplitBatch([]byte(list(MaxBatchEvents))); len(got) != MaxBatchEvents {
		t.Errorf("a full batch gave %d events, %v", len(got), err)
	}
	for _, bad := range []string{list(MaxBatchEvents + 1), `{}`, `[]`, `"a"`, "\n", `{"events":[]}`, `{"events":{}}`, `{"events":[1],"x":1}`, `{"events":[1],"events":[2]}`} {
		if _, err := SplitBatch([]byte(bad)); err == nil {
			t.Errorf("SplitBatch(%.40q) succeeded", bad)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"id":"a\"","type":"t","created_at":1793610900,"data":{"k":[1.0,"\u00e9"]},"metadata":{}}`)
	f.Add(`{"type":"t","payload":"x"}`)
	f.Fuzz(func(t *testing.T, value string) {
		e, err := Parse([]byte(value), limit)
		if err != nil {
			return
		}
		if body := e.AppendBody(nil, recorded); !json.Valid(body) {
			t.Errorf("%q rendered as %q, which is not JSON", value, body)
		}
	})
}

func FuzzSplitBatch(f *testing.F) {
	f.Add(`{"events":[{"type":"a","data":"]"} , 1]}`)
	f.Fuzz(func(t *testing.T, body string) {
		events, err := SplitBatch([]byte(body))
		for _, e := range events {
			if err == nil && (!json.Valid(e) || !strings.Contains(body, string(e))) {
				t.Errorf("%q gave %q", body, e)
			}
		}
	})
}

func BenchmarkParseAndRender(b *testing.B) {
	item := `{"sku":"A-1729","title":"A cotton shirt, blue, size M","quantity":2,"price":19.90},`
	value := []byte(`{"tenant":"m_42","id":"evt_01","type":"order.paid","created_at":"2026-11-02T09:15:00Z","data":[` + strings.Repeat(item, 23) + `0]}`)
	var body []byte
	b.ReportAllocs()
	b.SetBytes(int64(len(value)))
	for b.Loop() {
		e, err := Parse(value, limit)
		if err != nil {
			b.Fatal(err)
		}
		body = e.AppendBody(body[:0], recorded)
	}
}
