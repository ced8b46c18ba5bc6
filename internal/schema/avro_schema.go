package schema

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/twmb/avro"
	"github.com/twmb/avro/atype"

	"hooklane/internal/jsonscan"
)

// avroKind is how a value is encoded.
type avroKind uint8

const (
	avroNull avroKind = iota
	avroBoolean
	avroLong // an int is encoded alike
	avroFloat
	avroDouble
	avroString
	avroBytes
	avroFixed
	avroEnum
	avroArray
	avroMap
	avroUnion
	avroRecord
)

var avroKinds = map[string]avroKind{
	"null": avroNull, "boolean": avroBoolean, "int": avroLong, "long": avroLong, "float": avroFloat, "double": avroDouble,
	"string": avroString, "bytes": avroBytes, "fixed": avroFixed, "enum": avroEnum, "array": avroArray, "map": avroMap,
	"union": avroUnion, "record": avroRecord, "error": avroRecord,
}

// avroType is one type of a schema, made ready to write JSON.
type avroType struct {
	kind avroKind
	name string // the full name, if it has one

	// parts are a record's fields, a union's branches, or the one type of an array's items or a map's values.
	parts []*avroType
	// labels are JSON: what comes before each field of a record, or each symbol of an enum.
	labels []string
	fields []string // the names of a record's
	size   int      // of a fixed

	// A logical type has one of these.
	appendLong  func(dst []byte, n int64) []byte
	appendBytes func(dst, value []byte) ([]byte, error)
}

// compileAvro takes references in which each comes after those that it needs.
func compileAvro(text string, references []reference) (decoder, error) {
	var known avro.SchemaCache
	var parsed *avro.Schema
	defined := avroDefinitions{}
	for _, schema := range append(references, reference{"the schema", text}) {
		var err error
		// Debezium makes namespaces from the names of servers and tables, which may have any character.
		if parsed, err = known.Parse(defined.tidy(schema.text), avro.WithLaxNames(nil)); err != nil {
			return nil, fmt.Errorf("%s: %w", schema.name, err)
		}
	}
	root := parsed.Root()
	return avroNames{}.compile(root, "")
}

// avroNames holds the named types that have been defined so far.
type avroNames map[string]*avroType

func (names avroNames) compile(node *avro.SchemaNode, namespace string) (*avroType, error) {
	kind, defines := avroKinds[node.Type]
	if !defines {
		if t := cmp.Or(names[fullName(namespace, node.Type)], names[node.Type]); t != nil {
			return t, nil
		}
		return nil, fmt.Errorf("the type %s is not defined", node.Type)
	}
	t := &avroType{kind: kind, size: node.Size}
	if kind == avroRecord || kind == avroEnum || kind == avroFixed {
		t.name = fullName(node.Namespace, node.Name)
		namespace = namespaceOf(t.name)
		names[t.name] = t // before its fields, which may refer to it
	}
	if node.OkLogicalType() {
		t.setLogicalType(node)
	}
	var parts []*avro.SchemaNode
	switch kind {
	case avroRecord:
		for i := range node.Fields {
			before := ","
			if i == 0 {
				before = ""
			}
			t.labels = append(t.labels, before+jsonscan.Quote(node.Fields[i].Name)+":")
			t.fields = append(t.fields, node.Fields[i].Name)
			parts = append(parts, &node.Fields[i].Type)
		}
	case avroUnion:
		for i := range node.Branches {
			parts = append(parts, &node.Branches[i])
		}
	case avroEnum:
		for _, symbol := range node.Symbols {
			t.labels = append(t.labels, jsonscan.Quote(symbol))
		}
	case avroArray:
		parts = append(parts, node.Items)
	case avroMap:
		parts = append(parts, node.Values)
	}
	for _, node := range parts {
		part, err := names.compile(node, namespace)
		if err != nil {
			return nil, err
		}
		t.parts = append(t.parts, part)
	}
	return t, nil
}

func (t *avroType) setLogicalType(node *avro.SchemaNode) {
	switch node.LogicalType {
	case atype.Decimal:
		scale := node.Scale
		t.appendBytes = func(dst, value []byte) ([]byte, error) { return appendDecimal(dst, value, int64(scale)) }
	case atype.BigDecimal:
		t.appendBytes = appendBigDecimal
	case atype.Duration:
		t.appendBytes = appendDuration
	case atype.UUID: // as a string, it needs nothing
		t.appendBytes = appendUUID
	default:
		if format, isTime := timeFormats[node.LogicalType]; isTime {
			t.appendLong = format.append
		}
	}
}

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func namespaceOf(fullName string) string { return fullName[:max(0, strings.LastIndex(fullName, "."))] }
