package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const fieldsHelp = `Fields are those of the API:

	events='order.*,refund.*' description='Main shop' timeout=5s retry.on_4xx=false
	headers.X-Api-Key=abc   a dot goes into an object; headers, metadata, auth and destination are replaced whole
	secret@FILE             the text of a file; - is standard input
	auth:='{"type":…}'      any JSON
	destination:@FILE       the JSON in a file
	rate_limit=             resets the field`

// The fields whose values are not strings: lists, and numbers or booleans.
var (
	listFields    = []string{"events", "channels", "retry.schedule", "destination.brokers", "fields", "emails"}
	literalFields = []string{
		"verify", "max_concurrency", "rate_limit", "retry.max_retries", "retry.factor", "retry.on_4xx", "destination.tls",
		"batch.max_events", "weight", "max_endpoints", "max_concurrency_ceiling", "validate", "versions.rollout",
		"region_only",
	}
)

// object is a JSON object under construction. Each field has a value, or fields of its own.
type object map[string]*field

type field struct {
	value  json.RawMessage
	fields object
}

func (f *field) MarshalJSON() ([]byte, error) {
	if f.fields != nil {
		return json.Marshal(f.fields)
	}
	return f.value, nil
}

// bodyOf turns FIELD=VALUE arguments into a request's body. Its errors quote no value, which may be a secret.
func bodyOf(c *Console, arguments []rawArgument) ([]byte, error) {
	body := object{}
	for _, argument := range arguments {
		name, value, err := parseField(c, string(argument))
		if err != nil {
			return nil, err
		}
		if !body.add(pathOf(name), value) {
			return nil, fmt.Errorf("%q is given twice", name)
		}
	}
	return json.Marshal(body)
}

// add reports false if the path has a value already, or leads through one.
func (o object) add(path []string, value json.RawMessage) bool {
	key := path[0]
	switch {
	case o[key] == nil && len(path) == 1:
		o[key] = &field{value: value}
		return true
	case o[key] == nil:
		o[key] = &field{fields: object{}}
	}
	return len(path) > 1 && o[key].fields != nil && o[key].fields.add(path[1:], value)
}

// namedByUser are the objects in which the user chooses the names, so those stay as they were typed.
var namedByUser = []string{"headers", "metadata", "auth.params"}

// pathOf splits a field's name at its dots.
func pathOf(name string) (path []string) {
	for more := true; more; {
		if slices.Contains(namedByUser, strings.Join(path, ".")) {
			return append(path, name)
		}
		var first string
		first, name, more = strings.Cut(name, ".")
		path = append(path, fieldName(first))
	}
	return path
}

func fieldName(typed string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(typed)), "-", "_")
}

func parseField(c *Console, argument string) (name string, value json.RawMessage, err error) {
	at := strings.IndexAny(argument, "=@")
	if at <= 0 || strings.ContainsAny(argument[:at], "/?") {
		return "", nil, errors.New("write each field as FIELD=VALUE, such as events=order.paid or url=https://…, " +
			"in quotes if it has a space")
	}
	name, text := argument[:at], argument[at+1:]
	if argument[at] == '@' {
		contents, err := c.read(text)
		text = strings.TrimRight(string(contents), "\r\n")
		if err != nil {
			return "", nil, err
		} else if text == "" {
			return "", nil, fmt.Errorf("the file for %q is empty", name)
		}
	}
	name, isJSON := strings.CutSuffix(name, ":")
	switch {
	case !utf8.ValidString(text):
		return "", nil, fmt.Errorf("the value of %q is not UTF-8", name)
	case isJSON && !json.Valid([]byte(text)):
		return "", nil, fmt.Errorf("the value of %q is not JSON; for text, write = in place of :=", name)
	case isJSON:
		return name, json.RawMessage(text), nil
	case text == "":
		return name, json.RawMessage("null"), nil
	}
	return name, fieldValue(fieldName(name), text), nil
}

// fieldValue gives a text the type that a field takes.
func fieldValue(name, text string) (value json.RawMessage) {
	switch {
	case name == "fields" || name == "emails": // an item may hold a space
		value, _ = json.Marshal(strings.FieldsFunc(text, func(c rune) bool { return c == ',' || c == '\n' }))
	case slices.Contains(listFields, name):
		value, _ = json.Marshal(strings.Fields(strings.ReplaceAll(text, ",", " ")))
	case slices.Contains(literalFields, name) && json.Valid([]byte(strings.ToLower(text))):
		// Any other text is sent as a string, and the API then says what the field takes.
		value = json.RawMessage(strings.ToLower(text))
	default:
		value, _ = json.Marshal(text) // here and above: strings cannot fail
	}
	return value
}
