package schema

// The library parses the schemas, but this file reads the records. It goes from Avro's bytes straight to JSON's, in
// one pass. The library's way leads through Go maps and back, which is several times the work of routing the event,
// and loses the order of a map's entries. BenchmarkAvro compares the two, and a test holds them to the same values.

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strconv"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"

	"hooklane/internal/jsonscan"
)

// maxDepth leaves room for an envelope, within the levels that an event may have.
const maxDepth = 250

var (
	errCutShort = errors.New("it ends too soon")
	errLeftOver = errors.New("bytes are left over after it")
	errNoChoice = errors.New("it chooses a branch or a symbol that the schema does not have")
	errTooDeep  = errors.New("it nests too deep")
)

func (t *avroType) decode(dst []byte, f Frame, o Options) (Decoded, error) {
	r := avroReader{in: f.Payload, out: dst, maxBytes: o.MaxBytes}
	if t.kind == avroBytes && t.appendBytes == nil { // Confluent's serializers write such a value with no length
		r.in = append(binary.AppendVarint(nil, int64(len(f.Payload))), f.Payload...)
	}
	if t.kind == avroUnion { // of a topic's event types; the branch has the name
		t = r.branch(t)
	}
	decoded := Decoded{Name: t.name}
	if t.kind == avroRecord {
		r.topRecord(t, o, &decoded.Located)
	} else {
		r.value(t, maxDepth)
	}
	if len(r.in) > 0 && (o.Fields == nil || t.kind != avroRecord) {
		r.fail(errLeftOver)
	}
	decoded.JSON = r.out
	return decoded, r.err
}

// avroReader copies Avro to JSON. After its first error it has no input left, and reads only zeros.
type avroReader struct {
	in, out  []byte
	maxBytes int
	err      error
}

func (r *avroReader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.in = nil
}

// mayGoOn guards each loop. A few bytes can stand for billions of nulls, so the input alone bounds nothing.
func (r *avroReader) mayGoOn(depth int) bool {
	if len(r.out) > r.maxBytes {
		r.fail(ErrTooLarge)
	} else if depth <= 0 {
		r.fail(errTooDeep)
	}
	return r.err == nil
}

func (r *avroReader) long() int64 {
	n, size := binary.Varint(r.in)
	if size <= 0 {
		r.fail(errCutShort)
		return 0
	}
	r.in = r.in[size:]
	return n
}

// take returns nil if the input has fewer than n bytes.
func (r *avroReader) take(n int64) []byte {
	if n < 0 || n > int64(len(r.in)) {
		r.fail(errCutShort)
		return nil
	}
	taken := r.in[:n]
	r.in = r.in[n:]
	return taken
}

// choice reads an index below n.
func (r *avroReader) choice(n int) (index int64, valid bool) {
	index = r.long()
	if index < 0 || index >= int64(n) {
		r.fail(errNoChoice)
	}
	return index, r.err == nil
}

var nullType = &avroType{kind: avroNull}

func (r *avroReader) branch(union *avroType) *avroType {
	if index, valid := r.choice(len(union.parts)); valid {
		return union.parts[index]
	}
	return nullType
}

func (r *avroReader) value(t *avroType, depth int) {
	if t.kind == avroUnion { // no branch is a union itself
		t = r.branch(t)
	}
	switch t.kind {
	case avroNull:
		r.out = append(r.out, "null"...)
	case avroBoolean:
		if b := r.take(1); r.err == nil {
			r.out = strconv.AppendBool(r.out, b[0] != 0)
		}
	case avroLong:
		if t.appendLong != nil {
			r.out = t.appendLong(r.out, r.long())
		} else {
			r.out = strconv.AppendInt(r.out, r.long(), 10)
		}
	case avroFloat:
		if b := r.take(4); r.err == nil {
			r.out = appendFloat(r.out, float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), 32)
		}
	case avroDouble:
		if b := r.take(8); r.err == nil {
			r.out = appendFloat(r.out, math.Float64frombits(binary.LittleEndian.Uint64(b)), 64)
		}
	case avroString:
		r.text()
	case avroBytes:
		r.binary(t, r.take(r.long()))
	case avroFixed:
		r.binary(t, r.take(int64(t.size)))
	case avroEnum:
		if index, valid := r.choice(len(t.labels)); valid {
			r.out = append(r.out, t.labels[index]...)
		}
	case avroArray:
		r.collection(t, '[', ']', depth)
	case avroMap:
		r.collection(t, '{', '}', depth)
	case avroRecord:
		r.record(t, depth)
	}
}

func (r *avroReader) text() {
	b := r.take(r.long())
	r.out = jsonscan.AppendQuoted(r.out, unsafe.String(unsafe.SliceData(b), len(b)))
}

func (r *avroReader) binary(t *avroType, value []byte) {
	switch {
	case r.err != nil:
	case t.appendBytes != nil:
		var err error
		if r.out, err = t.appendBytes(r.out, value); err != nil {
			r.fail(err)
		}
	default:
		r.out = append(base64.StdEncoding.AppendEncode(append(r.out, '"'), value), '"')
	}
}

func (r *avroReader) record(t *avroType, depth int) {
	if !r.mayGoOn(depth) {
		return
	}
	r.out = append(r.out, '{')
	for i, field := range t.parts {
		r.out = append(r.out, t.labels[i]...)
		r.value(field, depth-1)
	}
	r.out = append(r.out, '}')
}

// topRecord reads a record as far as the last field that is wanted, and notes where the fields are.
func (r *avroReader) topRecord(t *avroType, o Options, located *[MaxLocated]Span) {
	needed := len(t.fields)
	for o.Fields != nil && needed > 0 && !slices.Contains(o.Fields, t.fields[needed-1]) {
		needed--
	}
	r.out = append(r.out, '{')
	for i, field := range t.parts[:needed] {
		r.out = append(r.out, t.labels[i]...)
		start := len(r.out)
		r.value(field, maxDepth-1)
		if at := slices.Index(o.Locate, t.fields[i]); at >= 0 {
			located[at] = Span{int32(start), int32(len(r.out))}
		}
	}
	r.out = append(r.out, '}')
}

// collection reads an array or a map, which come in blocks. An empty block ends them.
func (r *avroReader) collection(t *avroType, opening, closing byte, depth int) {
	r.out = append(r.out, opening)
	empty := len(r.out)
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 { // the block's size follows, for readers that skip it
			count = -count
			r.long()
		}
		for ; count > 0 && r.mayGoOn(depth); count-- {
			if len(r.out) > empty {
				r.out = append(r.out, ',')
			}
			if t.kind == avroMap {
				r.text()
				r.out = append(r.out, ':')
			}
			r.value(t.parts[0], depth-1)
		}
	}
	r.out = append(r.out, closing)
}

// appendFloat writes what JSON has no number for as Avro's and Protobuf's own JSON do.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	default:
		return jsontext.AppendFloat(dst, f, bits)
	}
}
