package service

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
)

// Optional is a field of a change. If it is absent, what is stored stays. If it is null, that is reset to the default.
type Optional[T any] struct {
	Given bool // as a value, or as null
	Null  bool
	Value T // zero unless there is a value
}

// Set returns a field that has a value.
func Set[T any](value T) Optional[T] { return Optional[T]{Given: true, Value: value} }

// Null returns a field that resets what is stored.
func Null[T any]() Optional[T] { return Optional[T]{Given: true, Null: true} }

// HasValue reports whether the field is neither absent nor null.
func (o Optional[T]) HasValue() bool { return o.Given && !o.Null }

// Or returns the field's value if it has one.
func (o Optional[T]) Or(otherwise T) T {
	if o.HasValue() {
		return o.Value
	}
	return otherwise
}

// IsZero reports whether the field is absent.
func (o Optional[T]) IsZero() bool { return !o.Given }

// assignTo stores the value, or zero for null, unless the field is absent.
func (o Optional[T]) assignTo(dst *T) {
	if o.Given {
		*dst = o.Value
	}
}

// MarshalJSON implements json.Marshaler.
func (o Optional[T]) MarshalJSON() ([]byte, error) {
	if !o.HasValue() {
		return []byte("null"), nil
	}
	return json.Marshal(o.Value)
}

// UnmarshalJSON implements json.Unmarshaler.
func (o *Optional[T]) UnmarshalJSON(text []byte) error {
	*o = Optional[T]{Given: true, Null: string(text) == "null"}
	if whole, ok := any(&o.Value).(*int); ok && !o.Null {
		// 10.0 is an integer to JSON Schema, and to languages with one kind of number.
		var n float64
		err := json.Unmarshal(text, &n)
		*whole = int(n)
		return err
	}
	return json.Unmarshal(text, &o.Value)
}

// anyOptional is an Optional of any type.
type anyOptional interface {
	HasValue() bool
	IsZero() bool
}

// givenFields returns the names of the Optional fields that a change has, separated by spaces.
// A field that has no name in JSON has one in the tag audit.
func givenFields[Change any](change *Change) string {
	var names []string
	for field, value := range reflect.ValueOf(change).Elem().Fields() {
		if o, ok := reflect.TypeAssert[anyOptional](value); ok && !o.IsZero() {
			names = append(names, cmp.Or(field.Tag.Get("audit"), fieldName(field)))
		}
	}
	return strings.Join(names, " ")
}

// orNull returns nil for a zero value, which is shown as null.
func orNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
