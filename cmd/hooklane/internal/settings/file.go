package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"
)

const maxFileBytes = 1 << 20

// listFields are the fields of an item that may be lists.
var listFields = []string{"types", "tags", "channels"}

// readFile returns the settings in a YAML file whose keys are the flags' names.
// Of flags that share a name, the last gets the setting.
func readFile(path string, flags []*kong.Flag) (map[*kong.Flag]setting, error) {
	pairs, err := readMapping(path)
	if err != nil {
		return nil, err
	}
	byKey := map[string]*kong.Flag{}
	for _, flag := range flags {
		byKey[fold(flag.Name)] = flag
	}
	found := map[*kong.Flag]setting{}
	lines := map[*kong.Flag]int{}
	for pair := range slices.Chunk(pairs, 2) {
		key, value := pair[0], unalias(pair[1])
		origin := fmt.Sprintf("%s:%d", path, key.Line)
		flag := byKey[fold(key.Value)]
		if flag == nil {
			return nil, fmt.Errorf("%s: unknown key %q; the keys are the flags that --help lists", origin, key.Value)
		}
		if first := lines[flag]; first != 0 {
			return nil, fmt.Errorf("%s: %s is already set on line %d", origin, key.Value, first)
		}
		lines[flag] = key.Line
		if value.ShortTag() == "!!null" {
			continue
		}
		text, err := flatten(value, flag)
		if err != nil {
			return nil, fmt.Errorf("%s: %s %w", origin, key.Value, err)
		}
		found[flag] = setting{text, origin}
	}
	return found, nil
}

// readMapping returns the file's keys and values, in turn. They stay nodes so
// that a value keeps its spelling: YAML would read 1.10 as 1.1.
func readMapping(path string) ([]*yaml.Node, error) {
	f, err := os.Open(kong.ExpandPath(path))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is over %s", path, Size(maxFileBytes))
	}
	var pairs []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return pairs, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		switch root := document.Content[0]; {
		case root.Kind == yaml.MappingNode:
			pairs = append(pairs, root.Content...)
		case root.ShortTag() != "!!null":
			return nil, fmt.Errorf(`%s:%d: expected lines of "key: value", with a space after the colon`, path, root.Line)
		}
	}
}

// flatten writes a value as it would stand on the command line.
func flatten(value *yaml.Node, flag *kong.Flag) (string, error) {
	switch {
	case value.Kind == yaml.ScalarNode:
		return value.Value, nil
	case !flag.IsSlice():
		return "", errors.New("takes a single value")
	case value.Kind == yaml.MappingNode && flag.Tag.Has(fieldsTag):
		return flattenFields(value)
	case value.Kind != yaml.SequenceNode:
		return "", errors.New("takes a list")
	}
	items := make([]string, len(value.Content))
	for i, item := range value.Content {
		var err error
		item = unalias(item)
		switch {
		case item.Kind == yaml.ScalarNode:
			items[i] = item.Value
		case item.Kind == yaml.MappingNode && flag.Tag.Has(fieldsTag):
			items[i], err = flattenFields(item)
		default:
			err = errors.New("takes a list of plain values")
		}
		if err != nil {
			return "", err
		}
	}
	return strings.Join(items, ","), nil
}

// flattenFields writes {a: b, c: {d: e}} as "a=b;c=d:e". A list is joined by "|".
func flattenFields(item *yaml.Node) (string, error) {
	var fields []string
	for pair := range slices.Chunk(withMerged(item), 2) {
		key, value := pair[0], unalias(pair[1])
		text, plain := fieldText(value)
		if value.Kind == yaml.SequenceNode && slices.Contains(listFields, fold(key.Value)) {
			text, plain = joinList(value)
		}
		field := key.Value + "=" + text
		if !plain || strings.ContainsAny(field, ",;\n") {
			return "", fmt.Errorf("takes one value for %s on line %d, with no comma or semicolon", key.Value, key.Line)
		}
		fields = append(fields, field)
	}
	return strings.Join(fields, ";"), nil
}

// withMerged returns a mapping's keys and values, with those of each "<<: *anchor" that it does not set itself.
// An anchor's own "<<" is not followed, so no file can make this recurse.
func withMerged(mapping *yaml.Node) (pairs []*yaml.Node) {
	var merged []*yaml.Node
	own := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if value := unalias(pair[1]); pair[0].ShortTag() == "!!merge" && value.Kind == yaml.MappingNode {
			merged = append(merged, value.Content...)
			continue
		}
		pairs = append(pairs, pair...)
		own[fold(pair[0].Value)] = true
	}
	for pair := range slices.Chunk(merged, 2) {
		if !own[fold(pair[0].Value)] {
			pairs = append(pairs, pair...)
		}
	}
	return pairs
}

// fieldText undoes YAML's reading of "header: type" and of "{$.id}", both of which it takes for mappings.
func fieldText(value *yaml.Node) (text string, plain bool) {
	if value.Kind != yaml.MappingNode || len(value.Content) != 2 {
		return value.Value, value.Kind == yaml.ScalarNode
	}
	kind, rest := value.Content[0].Value, unalias(value.Content[1])
	if value.Style == yaml.FlowStyle && rest.Value == "" && rest.Kind == yaml.ScalarNode {
		return "{" + kind + "}", true
	}
	return kind + ":" + rest.Value, rest.Kind == yaml.ScalarNode
}

// joinList reports whether the list holds only plain values.
func joinList(list *yaml.Node) (text string, plain bool) {
	items := make([]string, len(list.Content))
	for i, item := range list.Content {
		if items[i], plain = fieldText(unalias(item)); !plain {
			return "", false
		}
	}
	return strings.Join(items, "|"), true
}

func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// fold makes data-dir, data_dir, DATA_DIR and dataDir one key.
func fold(key string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(key))
}
