package schema

import (
	"errors"
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/sr"

	"hooklane/internal/stream"
)

// Confluent's serializers put the schema's id before the bytes, or else in one of these headers.
const (
	valueHeader = "__value_schema_id"
	keyHeader   = "__key_schema_id"
)

// ErrUnframed is the error of bytes that name no schema.
var ErrUnframed = errors.New("has no schema-registry prefix, and no header that names its schema")

// id names a schema by its number or by its GUID.
type id struct {
	number int
	guid   string
}

func (i id) String() string {
	if i.guid != "" {
		return i.guid
	}
	return strconv.Itoa(i.number)
}

// Frame is a record's key or value, and the id of its schema.
type Frame struct {
	schema  id
	Payload []byte

	// headerRest is what follows the id in a header. Protobuf has its message's index there, and not in the payload.
	headerRest []byte
	inHeader   bool
}

// ValueOf returns the frame of a record's value.
func ValueOf(r *stream.Record) (Frame, error) { return frameOf(r, r.Value, valueHeader) }

// KeyOf returns the frame of a record's key.
func KeyOf(r *stream.Record) (Frame, error) {
	f, err := frameOf(r, r.Key, keyHeader)
	// A binary number also starts with zeros. No registry gives out the id 0, nor yet 16 million ids.
	if err == nil && !f.inHeader && (f.schema.number == 0 || f.schema.number >= 1<<24 || len(f.Payload) == 0) {
		return Frame{}, ErrUnframed
	}
	return f, err
}

func frameOf(r *stream.Record, encoded []byte, header string) (f Frame, err error) {
	var format sr.ConfluentHeader
	for _, h := range r.Headers {
		if h.Key == header {
			f = Frame{Payload: encoded, inHeader: true}
			f.schema.number, f.schema.guid, f.headerRest, err = format.DecodeIDOrGUID(h.Value)
		}
	}
	if !f.inHeader {
		f.schema.number, f.Payload, err = format.DecodeID(encoded)
	}
	// An id is a positive int of Java. Some registries answer a larger one as they do a wrong URL, which is an outage.
	if err != nil || f.schema.number > math.MaxInt32 {
		return Frame{}, ErrUnframed
	}
	return f, nil
}
