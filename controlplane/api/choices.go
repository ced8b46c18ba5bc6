package api

// The service takes a keyword in any letter case, and says what is wrong with one in its own words. So a field lists its
// keywords in the tag "choices", which this file shows as an enum. huma would enforce its own tag "enum" to the letter.

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// inputKey is where an operation's metadata holds the type of its input.
const inputKey = "input"

func describeParameterChoices(_ *huma.OpenAPI, op *huma.Operation) {
	input, ok := op.Metadata[inputKey].(reflect.Type)
	if !ok {
		return
	}
	for _, field := range reflect.VisibleFields(input) {
		for _, p := range op.Parameters {
			if p.In == "query" && p.Name == field.Tag.Get("query") {
				addChoices(p.Schema, field)
			}
		}
	}
}

func describeFieldChoices(schemas huma.Registry) {
	for name, schema := range schemas.Map() {
		describeChoicesIn(schema, schemas.TypeFromRef(schemaPrefix+name))
	}
}

// describeChoicesIn goes through a schema as far as that is written out, and does not follow references.
func describeChoicesIn(schema *huma.Schema, t reflect.Type) {
	switch {
	case schema == nil:
	case t.Kind() == reflect.Pointer:
		describeChoicesIn(schema, t.Elem())
	case t.Kind() == reflect.Slice:
		describeChoicesIn(schema.Items, t.Elem())
	case strings.HasPrefix(t.Name(), "Optional["):
		value, _ := t.FieldByName("Value")
		describeChoicesIn(schema, value.Type)
	case t.Kind() == reflect.Struct:
		for _, field := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if property := schema.Properties[name]; property != nil {
				addChoices(cmp.Or(property.Items, property), field)
				describeChoicesIn(property, field.Type)
			}
		}
	}
}

func addChoices(schema *huma.Schema, field reflect.StructField) {
	choices, has := field.Tag.Lookup("choices")
	if !has {
		return
	}
	var enum []*string
	for choice := range strings.SplitSeq(choices, ",") {
		enum = append(enum, &choice)
	}
	if schema.Nullable {
		enum = append(enum, nil)
	}
	schema.Extensions = map[string]any{"enum": enum}
}
