package event

import (
	"errors"
	"strings"
	"testing"

	"hooklane/internal/stream"
)

func record(key, value string, headers ...string) *stream.Record {
	r := &stream.Record{Key: []byte(key), Value: []byte(value)}
	for _, h := range headers {
		name, text, _ := strings.Cut(h, "=")
		r.Headers = append(r.Headers, stream.Header{Key: name, Value: []byte(text)})
	}
	return r
}

func wrapped(kind, payload string) string {
	return `{"schema":{"type":"` + kind + `","optional":false},"payload":` + payload + `}`
}

func mappingOf(t testing.TB, fields ...string) (m Mapping) {
	t.Helper()
	for _, field := range fields {
		name, place, _ := strings.Cut(field, "=")
		if err := m.Set(name, place); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

func TestRawRecords(t *testing.T) {
	const body = "\ufeff{ \"n\": 1.10, \"a.b\": [{\"id\": 90071992547409931}], \"kind\": \"o\\u002ep\", \"shop\": \" m \", \"none\": null }\r\n"
	mapped := mappingOf(t, "id=$['a.b'][0].id", "type=JSON: kind", "tenant=$.shop", "orderingkey= Key ")
	for name, c := range map[string]struct {
		mapping Mapping
		record  *stream.Record
		want    string // tenant, id, type, ordering key, content type
	}{
		"headers in any case":  {record: record("k", body, "ID=e1", "Type= o.p ", "TENANT=m", "Ordering_Key=A-17"), want: "m|e1|o.p|A-17|"},
		"the key is a tenant":  {record: record("m", body, "type=o.p", "tenant="), want: "m||o.p||"},
		"the last header wins": {record: record("m", body, "type=old", "type=new"), want: "m||new||"},
		"quoted":               {record: record(`"m"`, body, `id="e1"`, `type="o.p"`, `content-type="a/b"`), want: "m|e1|o.p||a/b"},
		"nulls are absent":     {record: record("m", body, "id=null", "type=t", "tenant="+wrapped("string", "null")), want: "m||t||"},
		"wrapped": {
			record: record(wrapped("int64", "90071992547409931"), body, "id="+wrapped("string", `"e1"`), `type={"payload":"t","schema":null}`),
			want:   "90071992547409931|e1|t||",
		},
		"any bytes":            {record: record("m", "\x00\x00\xff\xfe<a/>", "type=t", "Content-Type=text/xml; charset=utf-16"), want: "m||t||text/xml; charset=utf-16"},
		"not quite a wrapper":  {record: record("m", `{"schema":"v2","payload":{}}`, "type=t"), want: "m||t||"},
		"mapped":               {mapped, record(`{"order":17}`, body, "id=ignored"), `m|90071992547409931|o.p|{"order":17}|`},
		"mapped to other ones": {mappingOf(t, "id=$.none", "type=header:ce_type"), record("m", body, "CE_Type=t"), "m||t||"},
	} {
		e, err := c.mapping.Parse(c.record, limit)
		if got := strings.Join([]string{e.Tenant, e.ID, e.Type, e.OrderingKey, e.ContentType}, "|"); err != nil || got != c.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
		if got := e.AppendBody(nil, recorded); string(got) != string(c.record.Value) {
			t.Errorf("%s: the body became %q", name, got)
		}
	}
}

func TestRawRefusalsNameTheCause(t *testing.T) {
	const badContentType = "content-type must be a media type"
	byPath := mappingOf(t, "tenant=$.shop")
	for _, c := range []struct {
		mapping Mapping
		record  *stream.Record
		want    string
	}{
		{record: record("m", "{}"), want: "type is required, but the header type is missing"},
		{record: record("", "{}", "type=t"), want: "tenant is required, but the header tenant is missing"},
		{record: record("m", "", "type=t"), want: "is empty"},
		{record: record("m", strings.Repeat("x", limit+1), "type=t"), want: "the limit is"},
		{record: record("m", "{}", "type=t", "id=a.b"), want: `id from the header id must not hold "."`},
		{record: record("m", "{}", "type=t", "ordering_key="+strings.Repeat("k", 257)), want: "at most 256 bytes"},
		{record: record("m", "{}", "type=t", "content-type=a/b; c=d\r\nX-Extra: 1"), want: badContentType},
		{record: record("m", "{}", "type=t", `content-type="a/b; c=\r\nX-Extra: 1"`), want: badContentType},
		{record: record("m", "{}", "type=t", "content-type=json"), want: badContentType},
		{record: record("m", "{}", "type=t", "content-type=a/"+strings.Repeat("b", 255)), want: badContentType},
		{record: record("m", wrapped("string", `"{}"`), "type=t"), want: "value.converter.schemas.enable=false"},
		{record: record("m", `"{\"a\":1}"`, "type=t", "content-type=application/cloudevents+JSON"), want: "value.converter=" + stringConverter},
		{record: record("\x00\x00\x00\x00\x07\x02m", "{}", "type=t"), want: setFormat},
		{record: record("Struct{id=7}", "{}", "type=t"), want: "ExtractField"},
		{record: record(wrapped("struct", `{"id":7}`), "{}", "type=t"), want: "ExtractField"},
		{record: record("m", "{}", `type={"a":1}`), want: "header.converter="},
		{byPath, record("m", "{}", "type=t"), "tenant is required, but $.shop is missing"},
		{byPath, record("m", `{"shop":[]}`, "type=t"), "tenant from $.shop must be a string or a number, not an array"},
		{byPath, record("m", `{"shop":"m",`, "type=t"), "not valid JSON"},
	} {
		_, err := c.mapping.Parse(c.record, limit)
		if refusal, ok := errors.AsType[*Error](err); !ok || !strings.Contains(refusal.Message, c.want) {
			t.Errorf("%.40q with key %q and %q: got %v, want %q", c.record.Value, c.record.Key, c.record.Headers, err, c.want)
		}
	}
}

func TestBadPlacesAreRefused(t *testing.T) {
	for _, text := range []string{"", "id", "header:", "json:", "$.", "$..id", "$.items[*].id", "$.a[-1]", "$.a[", "$id", "value:id",
		"const:", "const:a:{$.b}", "int:$.a", "int:int:key", "{$.a", "a}", "{}", "{{$.a}}", "{$}", "{nope}", "$.a:{$.b}", "$.a:$.b", "{$.a}:$.b",
	} {
		if p, err := ParsePlace(text); err == nil {
			t.Errorf("%q was read as %+v", text, p)
		}
	}
}

func FuzzRawRecord(f *testing.F) {
	f.Add("m_42", `{"id":7,"meta":{"type":"a.b"}}`, "application/json")
	f.Add(`"m_42"`, "\ufeff"+wrapped("string", `"{}"`), "text/plain; charset=utf-8\r\n")
	f.Fuzz(func(t *testing.T, key, value, contentType string) {
		m := mappingOf(t, "id=$.id", "type=$.meta.type")
		e, err := m.Parse(record(key, value, "content-type="+contentType), limit)
		if err != nil {
			return
		}
		if body := e.AppendBody(nil, recorded); string(body) != value || strings.ContainsAny(e.ID+e.Type+e.ContentType, "\r\n\x00") {
			t.Errorf("%q gave %+v, with the body %q", value, e, body)
		}
	})
}
