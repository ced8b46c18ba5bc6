package service

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// Optional is a field of a change: absent keeps what is there, null resets it.
type Optional[T any] struct {
	Given bool // as a value, or as null
	Null  bool
	Value T // zero unless there is one
}

// HasValue reports whether the field has a value.
func (o Optional[T]) HasValue() bool { return o.Given && !o.Null }

// Or returns the value, if there is one.
func (o Optional[T]) Or(otherwise T) T {
	if o.HasValue() {
		return o.Value
	}
	return otherwise
}

// IsZero reports whether the field is absent.
func (o Optional[T]) IsZero() bool { return !o.Given }

// givenFields returns the names of the optional fields that a change has.
func givenFields[Change any](c *Change) string {
	var names []string
	for field, value := range reflect.ValueOf(c).Elem().Fields() {
		if o, ok := reflect.TypeAssert[interface{ IsZero() bool }](value); ok && !o.IsZero() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

// assignTo stores the value, or zero for null, unless the field is absent.
func (o Optional[T]) assignTo(dst *T) {
	if o.Given {
		*dst = o.Value
	}
}

// UnmarshalJSON implements json.Unmarshaler.
func (o *Optional[T]) UnmarshalJSON(text []byte) error {
	*o = Optional[T]{Given: true, Null: string(text) == "null"}
	if whole, ok := any(&o.Value).(*int); ok && !o.Null {
		// 10.0 is an integer to the schema, and to languages with one kind of number.
		var n float64
		err := json.Unmarshal(text, &n)
		*whole = int(n)
		return err
	}
	return json.Unmarshal(text, &o.Value)
}

// Schema implements huma.SchemaProvider.
func (Optional[T]) Schema(r huma.Registry) *huma.Schema {
	s := huma.SchemaFromType(r, reflect.TypeFor[T]())
	s.Nullable = true
	return s
}

// orNull returns nil for a zero value, which is shown as null.
func orNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
