package event

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"hooklane/internal/jsonscan"
)

const maxDepth = 256

// object checks that value is one JSON object, and returns it without copying.
// what names it in errors, and member is as in jsonscan.Walk.
func object(value []byte, what string, depth int, member func(name, value string)) (gjson.Result, error) {
	value = bytes.TrimPrefix(value, []byte("\ufeff"))
	switch {
	case len(bytes.TrimSpace(value)) == 0:
		return gjson.Result{}, invalid("the %s is empty", what)
	case hasRegistryPrefix(view(value)):
		return gjson.Result{}, invalid("the %s starts with a schema-registry prefix: write plain JSON, "+
			"with value.converter=org.apache.kafka.connect.json.JsonConverter", what)
	case !utf8.Valid(value):
		return gjson.Result{}, invalid("the %s is not UTF-8", what)
	case jsonscan.Walk(view(value), depth, member):
	case NestsDeeper(value, depth):
		return gjson.Result{}, invalid("an event may nest at most %d levels deep", maxDepth)
	default:
		return gjson.Result{}, syntaxError(value, what)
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

// NestsDeeper reports whether JSON has more than limit levels, without recursing.
func NestsDeeper(value []byte, limit int) bool {
	if bytes.Count(value, []byte{'{'})+bytes.Count(value, []byte{'['}) <= limit {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
			if depth > limit {
				return true
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return false
}
