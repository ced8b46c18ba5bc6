package schema

// Registries hold many Avro schemas that Java lets pass and a strict parser refuses. This file takes out what such a
// parser objects to, none of which bears on how a record is encoded.

import (
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/avro/atype"
)

// avroDefinitions holds the named types of a schema and its references, as they were first written.
type avroDefinitions map[string]map[string]any

func (defined avroDefinitions) tidy(text string) string {
	var tree any
	if json.Unmarshal([]byte(text), &tree, jsontext.AllowDuplicateNames(true)) != nil {
		return text // the parser says what is wrong
	}
	tidy, _ := json.Marshal(defined.tidyType(tree, "")) // it has just been JSON
	return string(tidy)
}

// tidyType returns a copy, so that a definition can still be compared with a later one.
func (defined avroDefinitions) tidyType(tree any, namespace string) any {
	if branches, isUnion := tree.([]any); isUnion {
		return tidyEach(branches, func(branch any) any { return defined.tidyType(branch, namespace) })
	}
	node, isObject := tree.(map[string]any)
	if !isObject {
		return tree
	}
	if name, isNamed := node["name"].(string); isNamed && isNamedKind(node["type"]) {
		if own, has := node["namespace"].(string); has {
			namespace = own
		}
		name = fullName(namespace, name)
		if reflect.DeepEqual(defined[name], node) { // two references have each inlined it
			return name
		}
		defined[name], namespace = node, namespaceOf(name)
	}
	tidy := map[string]any{}
	for key, value := range node {
		switch fields, _ := value.([]any); key {
		case "default", "order": // such as "" for ["null","string"]
		case "type", "items", "values":
			tidy[key] = defined.tidyType(value, namespace)
		case "fields":
			tidy[key] = tidyEach(fields, func(field any) any { return defined.tidyField(field, namespace) })
		default:
			tidy[key] = value
		}
	}
	if tidy["logicalType"] == atype.Decimal && !isValidDecimal(tidy) { // the specification says to ignore it
		delete(tidy, "logicalType")
		delete(tidy, "precision")
		delete(tidy, "scale")
	}
	return tidy
}

func (defined avroDefinitions) tidyField(field any, namespace string) any {
	node, _ := field.(map[string]any)
	if _, inPlace := node["type"].(string); inPlace { // some writers put the attributes of its type beside it
		return defined.tidyType(node, namespace)
	}
	return map[string]any{"name": node["name"], "type": defined.tidyType(node["type"], namespace)}
}

func tidyEach(items []any, tidy func(any) any) []any {
	tidied := make([]any, len(items))
	for i, item := range items {
		tidied[i] = tidy(item)
	}
	return tidied
}

func isNamedKind(kind any) bool {
	return kind == "record" || kind == "error" || kind == "enum" || kind == "fixed"
}

func isValidDecimal(node map[string]any) bool {
	precision, _ := node["precision"].(float64)
	scale, isNumber := node["scale"].(float64)
	return precision >= 1 && 0 <= scale && scale <= precision && (isNumber || node["scale"] == nil)
}
