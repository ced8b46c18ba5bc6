package event

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"

	"hooklane/internal/jsonscan"
)

const maxDepth = 256

const setFormat = "read its topic with format: avro or format: protobuf"

var byteOrderMark = []byte("\ufeff")

// checkJSON checks that value is one JSON value. what names it in errors, and member is as in jsonscan.Walk.
func checkJSON(value []byte, what string, depth int, member func(name, value string)) error {
	switch {
	case len(bytes.TrimSpace(value)) == 0:
		return invalid("the %s is empty", what)
	case len(withoutPrefix(value)) < len(value): // on a topic, it has been taken off by now
		return invalid("the %s starts with a schema-registry prefix: send plain JSON", what)
	case hasRegistryPrefix(view(value)):
		return invalid("the %s starts with a schema-registry prefix, and is not JSON after it: %s", what, setFormat)
	case bytes.HasPrefix(value, []byte("\x1f\x8b")):
		return invalid("the %s is compressed with gzip: over HTTP, send Content-Encoding: gzip", what)
	case !utf8.Valid(value):
		return invalid("the %s is not UTF-8", what)
	case jsonscan.Walk(view(value), depth, member):
		return nil
	case jsonscan.NestsDeeper(value, depth):
		return invalid("an event may nest at most %d levels deep", maxDepth)
	default:
		return syntaxError(value, what)
	}
}

// object is checkJSON for an object, which it returns without copying.
func object(value []byte, what string, depth int, member func(name, value string)) (gjson.Result, error) {
	value = bytes.TrimPrefix(value, byteOrderMark)
	if err := checkJSON(value, what, depth, member); err != nil {
		return gjson.Result{}, err
	}
	root := gjson.Parse(view(value))
	if root.Type == gjson.String && gjson.Parse(root.Str).IsObject() {
		return root, invalid("the %s is JSON encoded as a string: encode it once, "+
			"or in Kafka Connect set value.converter=org.apache.kafka.connect.storage.StringConverter", what)
	}
	if !root.IsObject() {
		return root, invalid("the %s must be a JSON object, not %s", what, kindOf(root))
	}
	return root, nil
}

// syntaxError asks the slower validator, which knows where the fault is.
func syntaxError(value []byte, what string) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(value, new(json.RawMessage))); ok {
		return invalid("the %s is not valid JSON: %v at byte %d", what, syntax, syntax.Offset)
	}
	return invalid("the %s is not valid JSON", what)
}

// isValidJSON takes any value, and not only an object.
func isValidJSON(value []byte) bool {
	return jsonscan.Valid(view(bytes.TrimPrefix(value, byteOrderMark))) && utf8.Valid(value)
}

const registryPrefixBytes = 5 // a zero, and a schema's id

func hasRegistryPrefix(s string) bool { return len(s) > registryPrefixBytes && s[0] == 0 && s[1] == 0 }

// withoutPrefix returns the JSON that a JSON Schema serializer has framed, or else the value as it is.
func withoutPrefix(value []byte) []byte {
	if len(value) > registryPrefixBytes && value[0] == 0 {
		// A short Avro record may happen to spell a number, but not an object.
		rest := value[registryPrefixBytes:]
		if start := bytes.TrimLeft(rest, " \t\r\n"); len(start) > 0 && bytes.ContainsAny(start[:1], `{["`) && isValidJSON(rest) {
			return rest
		}
	}
	return value
}

// view returns b as a string, without copying.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// unview undoes view.
func unview(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
