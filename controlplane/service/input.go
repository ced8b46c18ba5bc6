package service

// This file holds the checks and parsers that the inputs of all subjects share.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"hooklane/internal/model"
)

// limitTags are the struct tags that limit a field. They are JSON Schema's keywords, so the OpenAPI document
// shows the same limits. The REST API checks them too, as it decodes a request, and uses the same words.
var limitTags = []struct {
	tag      string
	upper    bool
	expected string // for the Message
	problem  string // the same in plain words
}{
	{"minimum", false, "number >= %v", "must be at least %v"},
	{"maximum", true, "number <= %v", "must be at most %v"},
	{"minLength", false, "length >= %v", "must have at least %v characters"},
	{"maxLength", true, "length <= %v", "must have at most %v characters"},
	{"minItems", false, "array length >= %v", "must have at least %v items"},
	{"maxItems", true, "array length <= %v", "must have at most %v items"},
	{"maxProperties", true, "object with at most %v properties", "must have at most %v items"},
}

// checkLimits holds the fields of a struct, at any depth, to the limits in their tags.
func checkLimits(input any) error { return checkValue(reflect.ValueOf(input), "", "") }

func checkValue(v reflect.Value, path string, tags reflect.StructTag) error {
	v = reflect.Indirect(v)
	if !v.IsValid() || (v.IsZero() && tags.Get("default") != "") {
		return nil
	}
	var size float64
	switch v.Kind() {
	case reflect.Struct:
		return checkStruct(v, path, tags)
	case reflect.String:
		size = float64(utf8.RuneCountInString(v.String()))
	case reflect.Slice, reflect.Map:
		size = float64(v.Len())
	case reflect.Int, reflect.Float64:
		size = v.Convert(reflect.TypeFor[float64]()).Float()
	}
	for _, l := range limitTags {
		limit, err := strconv.ParseFloat(tags.Get(l.tag), 64)
		within := (l.upper && size <= limit) || (!l.upper && size >= limit) // NaN is within no limit
		if err == nil && !within {
			problem := fmt.Sprintf(l.problem, strconv.FormatFloat(limit, 'f', -1, 64))
			return invalidf(path, "is not valid: expected "+l.expected, limit).plainly(problem)
		}
	}
	if v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct {
		for i := range v.Len() {
			if err := checkValue(v.Index(i), fmt.Sprintf("%s[%d]", path, i), ""); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkStruct(v reflect.Value, path string, tags reflect.StructTag) error {
	if o, ok := reflect.TypeAssert[anyOptional](v); ok {
		if !o.HasValue() {
			return nil
		}
		return checkValue(v.FieldByName("Value"), path, tags)
	}
	for field, value := range v.Fields() {
		name := fieldName(field)
		if name == "" && !field.Anonymous {
			continue
		}
		if err := checkValue(value, strings.Trim(path+"."+name, "."), field.Tag); err != nil {
			return err
		}
	}
	return nil
}

// fieldName returns the name by which callers know a field, or "" if it has none.
func fieldName(field reflect.StructField) string {
	name, _, _ := strings.Cut(cmp.Or(field.Tag.Get("json"), field.Tag.Get("query")), ",")
	return name
}

// keyword returns a word as it is compared: in any letter case, and with any space around it.
func keyword(s string) string { return strings.ToLower(strings.TrimSpace(s)) }

// choice returns the option that a field names, or zero if the field is empty.
func choice[T ~string](field, text string, options ...T) (T, error) {
	var names []string
	for _, option := range options {
		if string(option) == keyword(text) {
			return option, nil
		}
		names = append(names, string(option))
	}
	if text == "" {
		return "", nil
	}
	return "", invalidf(field, "must be one of %s", strings.Join(names, ", "))
}

func applyText(field string, text Optional[string], dst *string) error {
	if strings.ContainsRune(text.Value, 0) {
		return invalidf(field, "must not hold a NUL character")
	}
	text.Value = strings.TrimSpace(text.Value)
	text.assignTo(dst)
	return nil
}

func parseDuration(field, text string, limit time.Duration) (model.Duration, error) {
	d, err := model.ParseDuration(text)
	if err != nil {
		return 0, invalidf(field, "is not valid: %v", err)
	}
	if d < time.Millisecond || d > limit {
		return 0, invalidf(field, "must be from 1ms to %v", model.Duration(limit))
	}
	return model.Duration(d), nil
}

// Instant is a time as a caller wrote it: in RFC 3339, as a date, or as a Unix time.
type Instant string

// UnmarshalJSON takes a string or a number.
func (i *Instant) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*string)(i)) != nil {
		*i = Instant(text)
	}
	return nil
}

// parseMillis rounds up, so that a window keeps its meaning. A field with no value gives zero.
func parseMillis(field string, given Optional[Instant]) (model.Millis, error) {
	if !given.HasValue() {
		return 0, nil
	}
	t, err := model.ParseInstant(string(given.Value))
	if err != nil {
		return 0, Invalid(CodeInvalid, field, err.Error())
	}
	t = t.Add(time.Millisecond - 1)
	if t.Year() > 9999 {
		return 0, invalidf(field, "must be before the year 10000")
	}
	return max(model.MillisOf(t), 0), nil
}

// timeBound is a query parameter that holds a time, or is empty.
type timeBound struct{ name, text string }

// offsetWithoutSign finds a time zone whose + was not escaped in a URL, and so has arrived as a space.
var offsetWithoutSign = regexp.MustCompile(`(:\d\d(?:[.,]\d+)?) +(\d\d(?::?\d\d)?)$`)

// micros rounds up, so that a window keeps its meaning.
func (b timeBound) micros(ifEmpty int64) (int64, error) {
	if b.text == "" {
		return ifEmpty, nil
	}
	t, err := model.ParseInstant(offsetWithoutSign.ReplaceAllString(strings.TrimSpace(b.text), "$1+$2"))
	if err != nil {
		return 0, Invalid(CodeInvalid, b.name, err.Error())
	}
	return t.Add(time.Microsecond - 1).UnixMicro(), nil
}

func timeOf(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

func timeOrNull(m model.Millis) *time.Time {
	if m == 0 {
		return nil
	}
	return new(m.Time())
}
