package schema

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"pgregory.net/rapid"

	"hooklane/internal/jsonscan"
	"hooklane/internal/testutil/registrytest"
)

func long(numbers ...int64) (encoded []byte) {
	for _, n := range numbers {
		encoded = binary.AppendVarint(encoded, n)
	}
	return encoded
}

func TestAvroValues(t *testing.T) {
	logical := func(base, name string) string { return `{"type":"` + base + `","logicalType":"` + name + `"}` }
	decimal := func(scale int) string {
		return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":40,"scale":%d}`, scale)
	}
	rat := func(text string) *big.Rat { r, _ := new(big.Rat).SetString(text); return r }
	r := newRig(t)
	for _, c := range []struct {
		schema string
		value  any
		want   string
	}{
		{`"null"`, nil, `null`},
		{`"boolean"`, true, `true`},
		{`"long"`, int64(math.MinInt64), `-9223372036854775808`},
		{`"long"`, int64(9007199254740993), `9007199254740993`},
		{`"float"`, float32(0.1), `0.1`},
		{`"double"`, 1e6, `1000000`},
		{`"double"`, 1e300, `1e+300`},
		{`"double"`, math.NaN(), `"NaN"`},
		{`"float"`, float32(math.Inf(-1)), `"-Infinity"`},
		{`"string"`, "a \"long\" <é> line\n", `"a \"long\" <é> line\n"`},
		{`"string"`, []byte("12345678\xff"), "\"12345678\ufffd\""},
		{`["bytes"]`, []byte{0, 255}, `"AP8="`},
		{`{"type":"fixed","name":"F","size":2}`, []byte{0, 255}, `"AP8="`},
		{`{"type":"enum","name":"E","symbols":["A","B"]}`, "B", `"B"`},
		{`["null","string"]`, nil, `null`},
		{`["null","string"]`, "a", `"a"`},
		{`{"type":"array","items":["int","string"]}`, []any{int32(1), "b"}, `[1,"b"]`},
		{`{"type":"array","items":"int"}`, []int{}, `[]`},
		{`{"type":"map","values":"int"}`, map[string]int{"a\"": 1}, `{"a\"":1}`},
		{`{"type":"record","name":"R","fields":[]}`, map[string]any{}, `{}`},

		{decimal(2), rat("12.30"), `"12.30"`},
		{decimal(2), rat("-0.05"), `"-0.05"`},
		{decimal(2), rat("0"), `"0.00"`},
		{decimal(0), rat("-128"), `"-128"`},
		{decimal(4), rat("-123456789012345678901234567890.0001"), `"-123456789012345678901234567890.0001"`},
		{`{"type":"fixed","name":"D","size":16,"logicalType":"decimal","precision":20,"scale":3}`, rat("-1.5"), `"-1.500"`},
		{logical("bytes", "big-decimal"), rat("3.125"), `"3.125"`},
		{logical("int", "date"), -1, `"1969-12-31"`},
		{logical("int", "time-millis"), 13*time.Hour + 1500*time.Millisecond, `"13:00:01.5"`},
		{logical("long", "time-micros"), time.Microsecond, `"00:00:00.000001"`},
		{logical("long", "timestamp-millis"), int64(1772600767123), `"2026-03-04T05:06:07.123Z"`},
		{logical("long", "timestamp-millis"), int64(-1), `"1969-12-31T23:59:59.999Z"`},
		{logical("long", "timestamp-millis"), int64(math.MaxInt64), `9223372036854775807`},
		{logical("long", "timestamp-micros"), int64(1772600767000001), `"2026-03-04T05:06:07.000001Z"`},
		{logical("long", "timestamp-nanos"), int64(1772600767000000001), `"2026-03-04T05:06:07.000000001Z"`},
		{logical("long", "local-timestamp-millis"), int64(1772600767000), `"2026-03-04T05:06:07"`},
		{logical("string", "uuid"), "00112233-4455-6677-8899-aabbccddeeff", `"00112233-4455-6677-8899-aabbccddeeff"`},
		{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, "00112233-4455-6677-8899-aabbccddeeff", `"00112233-4455-6677-8899-aabbccddeeff"`},
		{`{"type":"fixed","name":"P","size":12,"logicalType":"duration"}`, avro.Duration{Months: 1, Days: 2, Milliseconds: 3004}, `"P1M2DT3.004S"`},
		// A logical type that is unknown, or on the wrong type, is ignored.
		{logical("long", "money"), int64(5), `5`},
		{logical("string", "timestamp-millis"), "x", `"x"`},
		{`{"type":"fixed","name":"U","size":1,"logicalType":"uuid"}`, []byte{0}, `"AA=="`},
	} {
		encoded := must(avro.MustParse(c.schema).Encode(c.value))
		if got := r.decode(r.Add(sr.TypeAvro, c.schema).Frame(encoded)); got != c.want {
			t.Errorf("%s of %v: got %s, want %s", c.schema, c.value, got, c.want)
		}
	}
}

func TestAvroReferencesAndSchemasThatOnlyJavaLetsPass(t *testing.T) {
	r := newRig(t)
	money := r.Add(sr.TypeAvro, `{"type":"record","name":"Money","namespace":"shop","fields":[{"name":"cents","type":"long"}]}`)
	line := r.Add(sr.TypeAvro, `{"type":"record","name":"shop.Line","fields":[{"name":"price","type":"Money"}]}`, money.As("shop.Money"))
	order := r.Add(sr.TypeAvro, `{"type":"record","name":"Order","namespace":"pg-1.public","fields":[
		{"name":"total","type":"shop.Money"}, {"name":"line","type":"shop.Line"},
		{"name":"default","type":["null","string"],"default":7}, {"name":"next","type":["null","Order"]}]}`,
		line.As("shop.Line"), money.As("shop.Money"))
	expect(t, r.decode(order.Frame(long(1, 2, 0, 1, 3, 4, 0, 0))),
		`{"total":{"cents":1},"line":{"price":{"cents":2}},"default":null,"next":{"total":{"cents":3},"line":{"price":{"cents":4}},"default":null,"next":null}}`)
	expect(t, r.decodeWith(Options{MaxBytes: limit, Fields: []string{"total"}}, order.Frame(long(1))), `{"total":{"cents":1}}`)

	const meta = `{"name":"m","type":{"type":"record","name":"Meta","fields":[{"name":"n","type":"int","order":"ASCENDING"}]}}`
	a := r.Add(sr.TypeAvro, `{"type":"record","name":"n.A","fields":[`+meta+`,{"name":"again","type":"Meta"}]}`)
	b := r.Add(sr.TypeAvro, `{"type":"record","name":"n.B","fields":[`+meta+`,{"name":"d","type":{"type":"bytes","logicalType":"decimal"}}]}`)
	both := r.Add(sr.TypeAvro, `["n.A","n.B"]`, a.As("n.A"), b.As("n.B"))
	expect(t, r.decode(both.Frame(long(0, 1, 2))), `{"m":{"n":1},"again":{"n":2}}`)
	expect(t, r.decode(both.Frame(long(1, 1, 1, 0))), `{"m":{"n":1},"d":"AA=="}`)
	expect(t, r.decode(r.Add(sr.TypeAvro, `"bytes"`).Frame([]byte{255, 0})), `"/wA="`)

	either := frameOfValue(r.Add(sr.TypeAvro, `["shop.Money","shop.Line"]`, money.As("shop.Money"), line.As("shop.Line")).Frame(long(1, 5)))
	eventually(t, "the schema is fetched", func() bool { return r.registry.Ready(either, time.Time{}) })
	if got := must(r.registry.Decode(either, Options{MaxBytes: limit})); got.Name != "shop.Line" || string(got.JSON) != `{"price":{"cents":5}}` {
		t.Errorf("got %s %s", got.Name, got.JSON)
	}
}

func TestAvroThatIsDamagedOrEndless(t *testing.T) {
	doubling := `{"type":"record","name":"R0","fields":[]}`
	for n := 1; n < 60; n++ {
		doubling = fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s},{"name":"b","type":"R%d"}]}`, n, doubling, n-1)
	}
	const list = `{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]}]}`
	r := newRig(t)
	for _, c := range []struct {
		schema  string
		encoded []byte
		says    string
	}{
		{`{"type":"array","items":"int"}`, long(-2, 2, 1, 2, 1, 3, 0), `[1,2,3]`},
		{`{"type":"map","values":"int"}`, []byte{4, 2, 'z', 2, 2, 'a', 4, 0}, `{"z":1,"a":2}`},
		{`"string"`, long(5), "ends too soon"},
		{`"string"`, long(-1), "ends too soon"},
		{`"long"`, bytes.Repeat([]byte{0xff}, 11), "ends too soon"},
		{`"int"`, long(1, 2), "left over"},
		{`["null","int"]`, long(2), "a branch or a symbol"},
		{`{"type":"enum","name":"E","symbols":["A"]}`, long(-1), "a branch or a symbol"},
		{`{"type":"array","items":"null"}`, long(math.MaxInt64), "too large"},
		{doubling, nil, "too large"},
		{list, bytes.Repeat(long(1), 100_000), "nests too deep"},
		{`{"type":"bytes","logicalType":"big-decimal"}`, append(long(7, 1, 1), long(math.MinInt32)...), "decimal places"},
		{`{"type":"bytes","logicalType":"decimal","precision":4}`, append(long(2000), make([]byte, 2000)...), "decimal has over"},
	} {
		expectSays(t, r.decode(r.Add(sr.TypeAvro, c.schema).Frame(c.encoded)), c.says)
	}
}

// drawAvro returns a schema, and a generator of its values in the form that the library and JSON both take.
func drawAvro(t *rapid.T, depth int, names *int) (string, *rapid.Generator[any]) {
	kinds := []string{"boolean", "long", "double", "string", "array", "map", "union", "record"}
	if depth == 0 {
		kinds = kinds[:4]
	}
	switch kind := rapid.SampledFrom(kinds).Draw(t, "kind"); kind {
	case "boolean":
		return `"boolean"`, rapid.Bool().AsAny()
	case "long":
		return `"long"`, rapid.Int64().AsAny()
	case "double":
		return `"double"`, rapid.Float64().AsAny()
	case "string":
		return `"string"`, rapid.String().AsAny()
	case "array":
		items, values := drawAvro(t, depth-1, names)
		return `{"type":"array","items":` + items + `}`, rapid.SliceOfN(values, 1, 3).AsAny()
	case "map":
		items, values := drawAvro(t, depth-1, names)
		return `{"type":"map","values":` + items + `}`, rapid.MapOfN(rapid.String(), values, 1, 3).AsAny()
	case "union":
		branch, values := drawAvro(t, 0, names)
		return `["null",` + branch + `]`, rapid.OneOf(rapid.Just[any](nil), values)
	default:
		first, firsts := drawAvro(t, depth-1, names)
		second, seconds := drawAvro(t, depth-1, names)
		*names++
		return fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s},{"name":"b","type":%s}]}`, *names, first, second),
			rapid.Custom(func(t *rapid.T) any { return map[string]any{"a": firsts.Draw(t, "a"), "b": seconds.Draw(t, "b")} })
	}
}

func TestAvroAgreesWithTheLibrary(t *testing.T) {
	exactly := func(text []byte) (value any) {
		in := json.NewDecoder(bytes.NewReader(text))
		in.UseNumber()
		if err := in.Decode(&value); err != nil {
			t.Fatalf("%v: %s", err, text)
		}
		return value
	}
	rapid.Check(t, func(t *rapid.T) {
		text, values := drawAvro(t, 3, new(int))
		value := values.Draw(t, "value")
		encoded, compiled := must(avro.MustParse(text).Encode(value)), must(compileAvro(text, nil))
		got := must(compiled.decode(nil, Frame{Payload: encoded}, Options{MaxBytes: limit})).JSON
		if want := must(json.Marshal(value)); !reflect.DeepEqual(exactly(got), exactly(want)) {
			t.Fatalf("got %s, want %s", got, want)
		}
		if len(encoded) > 0 {
			encoded[rapid.IntRange(0, len(encoded)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "damage")
		}
		if got, err := compiled.decode(nil, Frame{Payload: encoded}, Options{MaxBytes: limit}); err == nil && !jsonscan.Valid(string(got.JSON)) {
			t.Fatalf("a damaged record gave %s", got.JSON)
		}
	})
}

// BenchmarkAvro compares the reader with the library's way from Avro to JSON.
func BenchmarkAvro(b *testing.B) {
	parsed, compiled := avro.MustParse(registrytest.PaymentSchema), must(compileAvro(registrytest.PaymentSchema, nil))
	encoded := registrytest.Payment("m", "1", 2048)
	b.Run("reader", func(b *testing.B) {
		var out []byte
		for b.Loop() {
			out = must(compiled.decode(out[:0], Frame{Payload: encoded}, Options{MaxBytes: limit})).JSON
		}
		b.ReportMetric(float64(len(encoded)), "avro-bytes")
		b.ReportMetric(float64(len(out)), "json-bytes")
	})
	b.Run("library", func(b *testing.B) {
		for b.Loop() {
			var value any
			must(parsed.Decode(encoded, &value))
			if !strings.HasPrefix(string(must(parsed.EncodeJSON(value))), "{") {
				b.Fatal("no object")
			}
		}
	})
}
