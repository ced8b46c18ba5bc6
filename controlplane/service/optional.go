package service

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// optional is a field of a change: absent keeps what is there, null resets it.
type optional[T any] struct {
	given bool // as a value, or as null
	null  bool
	value T // zero unless there is one
}

// holds reports whether the field has a value.
func (o optional[T]) holds() bool { return o.given && !o.null }

// or returns the value, if there is one.
func (o optional[T]) or(otherwise T) T {
	if o.holds() {
		return o.value
	}
	return otherwise
}

// IsZero reports whether the field is absent.
func (o optional[T]) IsZero() bool { return !o.given }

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
func (o optional[T]) assignTo(dst *T) {
	if o.given {
		*dst = o.value
	}
}

// UnmarshalJSON implements json.Unmarshaler.
func (o *optional[T]) UnmarshalJSON(text []byte) error {
	*o = optional[T]{given: true, null: string(text) == "null"}
	if whole, ok := any(&o.value).(*int); ok && !o.null {
		// 10.0 is an integer to the schema, and to languages with one kind of number.
		var n float64
		err := json.Unmarshal(text, &n)
		*whole = int(n)
		return err
	}
	return json.Unmarshal(text, &o.value)
}

// Schema implements huma.SchemaProvider.
func (optional[T]) Schema(r huma.Registry) *huma.Schema {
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
