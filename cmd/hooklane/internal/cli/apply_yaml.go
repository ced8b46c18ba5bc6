package cli

// This file turns YAML into the API's JSON. It goes by what each field takes, and not by what YAML
// makes of a value, so that the id 007, the header value 1.10 and a date keep their spelling.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"hooklane/internal/jsonscan"
)

// These bound what aliases can make of a small file.
const (
	maxObjectBytes = 1 << 20
	maxYAMLDepth   = 200
)

// anyJSONFields hold the user's own JSON, in which YAML's types count.
var anyJSONFields = []string{"versions.schema", "versions.example", "versions.steps.value"}

// anyJSON stands for the path of all that is inside one of anyJSONFields.
const anyJSON = "*"

func faultAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", node.Line, fmt.Sprintf(format, args...))
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func unalias(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

type member struct {
	name  string
	value *yaml.Node
}

// membersOf returns the members of a mapping in the order of the file, with those that it merges in.
func membersOf(node *yaml.Node) (members []member, _ error) {
	if unalias(node).Kind != yaml.MappingNode {
		return nil, faultAt(node, `expected lines of "key: value", with a space after the colon`)
	}
	var byName map[string]yaml.Node
	if err := node.Decode(&byName); err != nil {
		return nil, err
	}
	for name, value := range byName {
		if strings.HasPrefix(name, "\u00a0") {
			return nil, faultAt(&value, "the line is indented with no-break spaces, as after copying from a page: use plain ones")
		}
		members = append(members, member{name, &value})
	}
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(cmp.Compare(a.value.Line, b.value.Line), cmp.Compare(a.value.Column, b.value.Column))
	})
	for i := range members {
		members[i].value = unalias(members[i].value)
	}
	return members, nil
}

type jsonWriter struct {
	strings.Builder
	depth int
}

// value writes the node of a field. A path has no part for an index in a list.
func (w *jsonWriter) value(node *yaml.Node, path string) error {
	w.depth++
	defer func() { w.depth-- }()
	if slices.Contains(anyJSONFields, path) {
		path = anyJSON
	}
	switch node = unalias(node); {
	case w.Len() > maxObjectBytes || w.depth > maxYAMLDepth:
		return faultAt(node, "the object is over %d MiB, or is nested too deeply", maxObjectBytes>>20)
	case node.Kind == yaml.MappingNode:
		members, err := membersOf(node)
		if err != nil {
			return err
		}
		return w.object(members, path)
	case node.Kind == yaml.SequenceNode:
		return w.list(node.Content, path)
	}
	text, err := scalarJSON(node, path)
	w.WriteString(text)
	return err
}

func (w *jsonWriter) object(members []member, path string) error {
	w.WriteString("{")
	for i, m := range members {
		if i > 0 {
			w.WriteString(",")
		}
		inner := anyJSON
		if path != anyJSON {
			if !slices.Contains(namedByUser, path) {
				m.name = fieldName(m.name)
			}
			inner = strings.TrimPrefix(path+"."+m.name, ".")
		}
		w.WriteString(jsonscan.Quote(m.name) + ":")
		if err := w.value(m.value, inner); err != nil {
			return err
		}
	}
	w.WriteString("}")
	return nil
}

func (w *jsonWriter) list(items []*yaml.Node, path string) error {
	if slices.Contains(listFields, path) {
		path += ".item" // which is not split again
	}
	w.WriteString("[")
	for i, item := range items {
		if i > 0 {
			w.WriteString(",")
		}
		if err := w.value(item, path); err != nil {
			return err
		}
	}
	w.WriteString("]")
	return nil
}

func scalarJSON(node *yaml.Node, path string) (string, error) {
	switch tag := node.ShortTag(); {
	case tag == "!!null" && node.Value == "" && path != anyJSON: // as when the items of a list are commented out
		return "", faultAt(node, "%s has no value: leave it out to keep the one it has, or write null to reset it", path)
	case tag == "!!null":
		return "null", nil
	case !strings.HasPrefix(tag, "!!"):
		return "", faultAt(node, "a value that starts with ! needs quotes")
	case path != anyJSON:
		text, err := expandVariables(node)
		return string(fieldValue(path, text)), err
	case tag != "!!int" && tag != "!!float" && tag != "!!bool":
		return jsonscan.Quote(node.Value), nil
	case !json.Valid([]byte(strings.ToLower(node.Value))):
		return "", faultAt(node, "JSON has no number %s: write it as JSON does, or in quotes", node.Value)
	}
	return strings.ToLower(node.Value), nil
}

var variablePattern = regexp.MustCompile(`\$?\$\{[^}]*\}?`)

// expandVariables replaces ${NAME} with a variable of the environment. $${NAME} stands for the text ${NAME}.
func expandVariables(node *yaml.Node) (text string, err error) {
	text = variablePattern.ReplaceAllStringFunc(node.Value, func(found string) string {
		if strings.HasPrefix(found, "$$") {
			return found[1:]
		}
		value := os.Getenv(strings.Trim(found, "${}"))
		if !strings.HasSuffix(found, "}") || strings.ContainsAny(found, ":- ") {
			err = faultAt(node, "a variable is written ${NAME}, with no default or space; for the text ${, write $${")
		} else if value == "" {
			err = faultAt(node, "the variable in %s is empty, or is not set; for that very text, write $%[1]s", found)
		}
		return value
	})
	return text, err
}
