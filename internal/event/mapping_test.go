package event

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"hooklane/internal/schema"
	"hooklane/internal/stream"
	"hooklane/internal/testutil/registrytest"
)

// summary returns an event's tenant, labels and body, or else the error's text.
func summary(m *Mapping, r *stream.Record) string {
	e, err := m.Parse(r, 4<<10)
	if err != nil {
		return err.Error()
	}
	tags, _ := e.Tags()
	return strings.Join([]string{e.Tenant, strings.Join(tags, ","), strings.Join(e.Channels, ","), string(e.AppendBody(nil, recorded))}, " | ")
}

func expectSummary(t *testing.T, m *Mapping, r *stream.Record, want string) {
	t.Helper()
	if got := summary(m, r); !strings.Contains(got, want) {
		t.Errorf("%q with key %q and %q:\ngot  %s\nwant %s", r.Value, r.Key, r.Headers, got, want)
	}
}

func TestAMappingSendsOnlyItsSubtree(t *testing.T) {
	const value = `{"meta":{"id":7,"kind":"paid","mode":"test","live":false,"shop":{"id":42},"ts":1772600767123,"labels":["a",null,""]},` +
		`"body":{"order": "A-17", "n": 1.10},"risk":0.9}`
	m := mappingOf(t, "id=$.meta.id", "type=order.{$.meta.kind}", "tenant={$.meta.mode}:{$.meta.shop.id}", "createdAt=$.meta.ts",
		"resource-id=$.body.order", "data=$.body", "tags=$.meta.labels|key|header:none|const:x", "channels=header:region|$.meta.none", "api_version=const:2026-01-01")
	const want = `test:42 | a,k,x | eu | {"id":"7","type":"order.paid","created_at":"2026-03-04T05:06:07.123Z",` +
		`"data":{"order": "A-17", "n": 1.10},"api_version":"2026-01-01","resource_id":"A-17"}`
	expectSummary(t, &m, record("k", value, "region=eu"), want)
	expectSummary(t, &m, record("k", "\x00\x00\x00\x00\x0c"+value, "region=eu", "content-type=application/json"), want)
	for was, c := range map[string]struct{ now, says string }{
		`"body"`:        {`"other"`, "data is required, but $.body is missing"},
		`{"id":42}`:     {`{}`, "tenant is required, but $.meta.shop.id is missing"},
		`"test"`:        {`""`, "tenant is required, but $.meta.mode is missing"},
		`42`:            {`[42]`, "has a part, $.meta.shop.id, that must be a string or a number"},
		`1772600767123`: {`"soon"`, "created_at from $.meta.ts must be a time"},
	} {
		expectSummary(t, &m, record("k", strings.Replace(value, was, c.now, 1)), c.says)
	}
	expectSummary(t, &m, record("k", value, "region=two words"), "channels has a name that must be printable")

	m = mappingOf(t, "type=const:t", "tenant={$.meta.live}-{key}", "id={header:a}_{const:$}", "data=$")
	expectSummary(t, &m, record("k", value, "a=1"), `false-k |  |  | {"id":"1_$","type":"t","created_at":`)
	expectSummary(t, &m, record("k", value, "a=1"), `"data":`+value+`}`)
}

func TestFramedJSONNeedsNoRegistry(t *testing.T) {
	const prefix, envelope = "\x00\x00\x00\x00\x0c", `{"tenant":"m","id":"1","type":"t","created_at":"2026-01-01T00:00:00Z","data":1.10}`
	expectSummary(t, nil, record("", prefix+envelope), `m |  |  | {"id":"1","type":"t","created_at":"2026-01-01T00:00:00Z","data":1.10}`)
	expectSummary(t, nil, record("", "\x00\x01\x02\x03\x04"+envelope), `m | `)
	expectSummary(t, new(Mapping), record(prefix+`"m"`, prefix+`[1]`, "type=t"), `m |  |  | [1]`)
	if tenant, _ := (*Mapping)(nil).PeekTenant(record("", prefix+envelope)); tenant != "m" {
		t.Errorf("peeked %q", tenant)
	}
}

func TestAFramedRecordGetsAMessageThatFitsIt(t *testing.T) {
	const avro = "\x00\x00\x00\x00\x0c\x02m"
	byPath := mappingOf(t, "tenant=$.shop")
	for _, contentType := range []string{"", "application/json", "application/vnd.kafka.avro.v2+json"} {
		for _, m := range []*Mapping{nil, {}, &byPath} {
			got := summary(m, record("m", avro, "type=t", "content-type="+contentType))
			if !strings.Contains(got, setFormat) || strings.Contains(got, "content-type") || strings.Contains(got, "converter") {
				t.Errorf("with %q: %s", contentType, got)
			}
		}
	}
	expectSummary(t, &byPath, record("m", avro, "type=t", "content-type=application/avro"), setFormat)
	expectSummary(t, new(Mapping), record("m", avro, "type=t", "content-type=application/avro"), "m |  |  | "+avro)
}

func TestWhatJavasSerializersWriteIsReadOrNamed(t *testing.T) {
	asNumber, inHeader := mappingOf(t, "tenant=int:key", "id=int:header:n"), mappingOf(t, "tenant=header:shop")
	for key, says := range map[string]string{
		"\x00\x2a":                         "ShortSerializer writes a number: map it as int:key",
		"\x00\x00\x00\x2a":                 "IntegerSerializer writes a number: map it as int:key",
		"\x00\x00\x00\x0a":                 "IntegerSerializer",
		"\x00\x00\x00\x00\x00\x00\x00\x2a": "LongSerializer writes a number: map it as int:key",
		"\x00\x00\x00\x00\x07\x04ab":       "if Java's LongSerializer wrote them, map it as int:key, and if they start with a schema-registry prefix",
		"\xac\xed\x00\x05t\x00\x01m":       "is a serialized Java object",
		strings.Repeat("\x01", 16):         "is 16 binary bytes",
	} {
		expectSummary(t, new(Mapping), record(key, "{}", "type=t"), says)
	}
	expectSummary(t, &inHeader, record("", "{}", "type=t", "shop=\x00\x00\x00\x2a"), "map it as int:header:shop")
	expectSummary(t, &asNumber, record("\x00\x00\x00\x00\x07\x04ab", "{}", "type=t"), "117727586 | ")
	expectSummary(t, &asNumber, record("\xff\xff\xff\xfe", "{}", "type=t"), "-2 | ")
	expectSummary(t, &asNumber, record("m_42x", "{}", "type=t"), "must be a binary number of 2, 4 or 8 bytes")
	if e, _ := asNumber.Parse(record("\x00\x01", "{}", "type=t", "n=\x00\x00\x00\x20"), limit); e.ID != "32" {
		t.Errorf("the id is %q", e.ID)
	}
}

func TestOnlyJSONIsLabelledAsJSON(t *testing.T) {
	for value, want := range map[string]string{
		"\x0a\x04A-17\x10\x0c": octetStream, "\x0a\x02hi": octetStream, "<a/>": octetStream, `{"a":`: octetStream, "\"\xff\"": octetStream,
		`{"a":1}`: "", "\ufeff[1]\r\n": "", "12": "",
	} {
		if e, err := new(Mapping).Parse(record("m", value, "type=t"), limit); err != nil || e.ContentType != want {
			t.Errorf("%q: got %q, %v", value, e.ContentType, err)
		}
	}
}

func TestRecordsWithSchemas(t *testing.T) {
	server := registrytest.Start(t)
	registry, err := schema.New(schema.Config{URLs: []string{server.URL}})
	if err != nil {
		t.Fatal(err)
	}
	defer registry.Close()
	ready := func(m *Mapping, r *stream.Record) *stream.Record {
		m.Schemas = registry
		for _, f := range m.Frames(r, nil) {
			for !registry.Ready(f, time.Time{}) && t.Context().Err() == nil {
				time.Sleep(time.Millisecond)
			}
		}
		return r
	}
	payment := string(server.Add(sr.TypeAvro, registrytest.PaymentSchema).Frame(registrytest.Payment("m", "1", 0)))
	m := mappingOf(t, "id=$.meta.event_id", "type=schema_name", "created_at=$.meta.ts", "data=$.body")
	m.Format = FormatAvro
	const body = `{"id":"1","type":"shop.Payment","created_at":"2026-03-04T05:06:07.123Z","data":{"order_id":"A-1","email":"ada@shop.example","status":"PAID","lines":[]}}`
	for _, key := range [][]byte{
		[]byte("k7"),
		server.Add(sr.TypeAvro, `"string"`).Frame([]byte("\x04k7")),
		server.Add(sr.TypeAvro, `{"type":"record","name":"Key","fields":[{"name":"id","type":"string"}]}`).Frame([]byte("\x04k7")),
	} {
		r := ready(&m, record(string(key), payment, "content-type=application/avro"))
		expectSummary(t, &m, r, "k7 |  |  | "+body)
		if tenant, _ := m.PeekTenant(r); tenant != "k7" || m.PeekType(r) != "shop.Payment" {
			t.Errorf("peeked %q and %q", tenant, m.PeekType(r))
		}
	}
	expectSummary(t, &m, record("k", `{"a":1}`), "the record has no schema-registry prefix")
	expectSummary(t, &m, record("k", string(registrytest.ID(1).Frame(registrytest.Payment("m", "1", 3000)))), "as JSON, the event is over the limit of 4096 bytes")

	proto := server.Add(sr.TypeProtobuf, `syntax = "proto3"; message M { map<string, string> event_meta = 1; string order_id = 2; }`)
	m = mappingOf(t, "type=const:t", "tenant=$.event_meta.shop_id", "id=$.orderId")
	m.Format = FormatProtobuf
	r := ready(&m, record("", string(proto.Frame([]byte("\x00\x0a\x0c\x0a\x07shop_id\x12\x01m\x12\x01A")))))
	expectSummary(t, &m, r, `m |  |  | {"eventMeta":{"shop_id":"m"},"orderId":"A"}`)
	if tenant, _ := m.PeekTenant(r); tenant != "m" {
		t.Errorf("peeked %q", tenant)
	}

	// Its JSON has neither the bool nor the enum, and the Any holds a type that the schema does not know.
	proto = server.Add(sr.TypeProtobuf, `syntax = "proto3"; import "google/protobuf/any.proto";
		message M { Meta meta = 1; string shopId = 2; google.protobuf.Any audit = 3; }
		message Meta { bool livemode = 1; Kind kind = 2; int32 number = 3; } enum Kind { PAID = 0; }`)
	m = mappingOf(t, "type=$.meta.kind", "tenant={$.meta.livemode}:{$.shop_id}", "id=$.meta.number", "data=$.meta")
	m.Format = FormatProtobuf
	r = ready(&m, record("", string(proto.Frame([]byte("\x00\x0a\x00\x12\x01m\x1a\x05\x0a\x03a/b")))))
	expectSummary(t, &m, r, `false:m |  |  | {"id":"","type":"PAID",`)
	if tenant, _ := m.PeekTenant(r); tenant != "false:m" {
		t.Errorf("peeked %q", tenant)
	}
	m = mappingOf(t, "type=const:t", "data=$.meta")
	m.Format = FormatProtobuf
	r.Key = proto.Frame([]byte("\x00\x12\x01m"))
	expectSummary(t, &m, ready(&m, r), "must be a string or a number, not an object")
}
