package schema

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/dynamicpb"

	"hooklane/internal/stream"
	"hooklane/internal/testutil/registrytest"
)

const (
	moneyProto = `syntax = "proto3"; package shop; message Money { int64 minor_units = 1; }`
	orderProto = `syntax = "proto3"; package shop;
		import "money.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/any.proto";
		import "google/type/date.proto"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";
		message First { bool yes = 1; }
		message Order {
			message Line { string sku = 1; }
			enum Status { OPEN = 0; PAID = 1; }
			string order_id = 1; Money total = 2; google.protobuf.Timestamp paid_at = 3; Status status = 4;
			map<string, uint64> counts = 5; oneof payer { string card = 6; string bank = 7; }
			google.protobuf.Any extra = 8; google.type.Date due = 9; bytes raw = 10; optional int32 zero = 11;
			confluent.type.Decimal fee = 12 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}]}];
			Order parent = 13;
		}`
	orderJSON = `{"orderId":"A-17","total":{"minorUnits":"9007199254740993"},"paidAt":"2026-03-04T05:06:07.123Z","status":"PAID",` +
		`"counts":{"a":"1","b":"18446744073709551615"},"bank":"x","extra":{"@type":"type.googleapis.com/shop.Money","minorUnits":"5"},` +
		`"due":{"year":2026,"month":3,"day":4},"raw":"AP8=","zero":0,"fee":{"value":"BNI=","scale":2}}`
)

func encodedOrder(text string) []byte {
	file := must(compileProtobuf(orderProto, []reference{{"money.proto", moneyProto}})).(*protobufFile)
	message := dynamicpb.NewMessage(file.file.Messages().ByName("Order"))
	if err := (protojson.UnmarshalOptions{Resolver: file.types}).Unmarshal([]byte(text), message); err != nil {
		panic(err)
	}
	return must(proto.Marshal(message))
}

func TestProtobufBecomesItsStandardJSON(t *testing.T) {
	r := newRig(t)
	id := r.Add(sr.TypeProtobuf, orderProto, r.Add(sr.TypeProtobuf, moneyProto).As("money.proto"))
	order := append(long(1, 1), encodedOrder(orderJSON)...)
	expect(t, r.decode(id.Frame(order)), orderJSON)
	expect(t, r.decode(order[2:], stream.Header{Key: valueHeader, Value: append(id.Header(), order[:2]...)}), orderJSON)
	expect(t, r.decodeWith(Options{MaxBytes: limit, Fields: []string{"order_id"}}, id.Frame(order)), `{"orderId":"A-17","bank":"x","zero":0}`)
	expect(t, r.decode(id.Frame([]byte{0, 8, 1})), `{"yes":true}`)
	expect(t, r.decode(id.Frame([]byte{0})), `{}`)
	expect(t, r.decode(id.Frame(append(long(2, 1, 0), 10, 1, 'k'))), `{"sku":"k"}`)

	expectSays(t, r.decode(id.Frame(nil)), "no message index")
	expectSays(t, r.decode(id.Frame(long(1, 2))), "names no message")
	expectSays(t, r.decode(id.Frame(long(1, -1))), "names no message")
	expectSays(t, r.decode(id.Frame(order[:len(order)-1])), "cannot be read with its schema")
	expectSays(t, r.decodeWith(Options{MaxBytes: 200}, id.Frame(order)), "too large")
	var deep []byte
	for range 2 * maxMessageDepth {
		deep = append(binary.AppendUvarint([]byte{13<<3 | 2}, uint64(len(deep))), deep...)
	}
	expectSays(t, r.decode(id.Frame(append(long(1, 1), deep...))), "recursion depth")
}

func TestALargeProtobufRecordIsSizedBeforeItIsDecoded(t *testing.T) {
	file := must(compileProtobuf(`syntax = "proto3"; import "google/protobuf/any.proto";
		message M { google.protobuf.Any any = 1; repeated M more = 2; repeated E e = 3; } enum E { A_RATHER_LONG_NAME = 0; }`, nil))
	field := func(number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
	}
	var nested []byte
	for range 2000 {
		nested = append(field(1, []byte("/google.protobuf.Any")), field(2, nested)...)
	}
	for payload, want := range map[string]error{
		string(field(1, nested)): errTooDeep, strings.Repeat("\x12\x00", 50_000): nil, string(field(3, make([]byte, 50_000))): ErrTooLarge,
		strings.Repeat("\x12\x00", 99_000) + string(field(3, make([]byte, 1000))): ErrTooLarge,
	} {
		var err error
		frame := Frame{Payload: []byte("\x00" + payload)}
		allocations := testing.AllocsPerRun(1, func() { _, err = file.decode(nil, frame, Options{MaxBytes: 200_000}) })
		if !errors.Is(err, want) || want != nil && allocations > 1000 {
			t.Errorf("got %v after %v allocations, want %v", err, allocations, want)
		}
	}
}

func TestAProtobufSchemaMayBeADescriptorInBase64(t *testing.T) {
	file := must(compileProtobuf(moneyProto, nil)).(*protobufFile).file
	descriptor := protodesc.ToFileDescriptorProto(file)
	for _, field := range descriptor.MessageType[0].Field {
		field.JsonName = nil // as Python's generated code has it
	}
	text := base64.StdEncoding.EncodeToString(must(proto.Marshal(descriptor)))
	r := newRig(t)
	expect(t, r.decode(r.Add(sr.TypeProtobuf, text).Frame([]byte{0, 8, 7})), `{"minorUnits":"7"}`)
}

func TestAMessageIndexThatSerializersCountDifferently(t *testing.T) {
	r := newRig(t)
	id := r.Add(sr.TypeProtobuf, `syntax = "proto3";
		message M { map<string, string> m = 1; message A { bool a = 1; } message B { bool b = 1; } }`)
	expect(t, r.decode(id.Frame(append(long(2, 0, 0), 8, 1))), `{"a":true}`)
	expect(t, r.decode(id.Frame(append(long(2, 0, 2), 8, 1))), `{"b":true}`)
	expectSays(t, r.decode(id.Frame(append(long(2, 0, 1), 8, 1))), "may mean M.A or M.B")
}

// BenchmarkProtobuf decodes the payment of BenchmarkAvro.
func BenchmarkProtobuf(b *testing.B) {
	file := must(compileProtobuf(`syntax = "proto3";
		message Payment { Meta meta = 1; Body body = 2; }
		message Meta { string event_id = 1; string kind = 2; string merchant = 3; string ts = 4; double risk_score = 5; }
		message Body { string order_id = 1; string email = 2; string status = 3; repeated Line lines = 4; }
		message Line { string sku = 1; string description = 2; int32 quantity = 3; string price = 4; bool taxable = 5; string note = 6; }`,
		nil)).(*protobufFile)
	asAvro := Frame{Payload: registrytest.Payment("m", "1", 2048)}
	text := must(must(compileAvro(registrytest.PaymentSchema, nil)).decode(nil, asAvro, Options{MaxBytes: limit})).JSON
	message := dynamicpb.NewMessage(file.file.Messages().Get(0))
	if err := protojson.Unmarshal(text, message); err != nil {
		b.Fatal(err)
	}
	encoded := append([]byte{0}, must(proto.Marshal(message))...)
	b.ReportAllocs()
	for b.Loop() {
		text = must(file.decode(text[:0], Frame{Payload: encoded}, Options{MaxBytes: limit})).JSON
	}
	b.ReportMetric(float64(len(encoded)), "protobuf-bytes")
	b.ReportMetric(float64(len(text)), "json-bytes")
}
