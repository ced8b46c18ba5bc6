package event

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

type placeKind uint8

const (
	inOwnHeader placeKind = iota // the header that is named as the field is
	inHeader
	inKey
	inValue
	inSchemaName
	constant
	composed
)

// Place says where in a record a field is. The zero Place is the header of the
// field's own name.
type Place struct {
	kind    placeKind
	name    string   // a header's name, a constant, or a path as gjson reads it
	steps   []string // of a path, as they are written
	inner   string   // a path after its first step, as gjson reads it
	parts   []Place  // of a composed text
	integer bool     // the key or the header is a binary number
	text    string   // as String returns it
}

var (
	// One step of a JSON path: .name, [0], ['name'] or ["name"].
	pathStep = regexp.MustCompile(`^(?:\.([^.\[\]*'"\s{}]+)|\[(\d+)\]|\['([^']+)'\]|\["([^"]+)"\])`)
	// One part of a composed text: a place in braces, or the text up to the next brace.
	composedPart = regexp.MustCompile(`^(?:\{([^{}]+)\}|[^{}]+)`)
)

// ParsePlace reads "key", "header:NAME", either of those after "int:", "schema_name", "const:TEXT", a JSON path
// such as "$.a.b" or "json:a.b", or a text with any of those in braces.
func ParsePlace(text string) (Place, error) {
	text = strings.TrimSpace(text)
	kind, rest, _ := strings.Cut(text, ":")
	kind, rest = strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(rest)
	switch {
	case strings.EqualFold(text, "key"):
		return Place{kind: inKey, text: "key"}, nil
	case strings.EqualFold(withoutSeparators.Replace(text), "schemaname"):
		return Place{kind: inSchemaName, text: "schema_name"}, nil
	case kind == "json" && strings.HasPrefix(rest, "$"):
		return parsePath(rest)
	case kind == "json":
		return parsePath("$." + rest)
	case strings.HasPrefix(text, "$"):
		return parsePath(text)
	case kind == "const" && strings.Contains(rest, "{$"):
		return Place{}, fmt.Errorf("would be the very text %q: leave const: out to fill in its braces", rest)
	case kind == "const" && rest != "":
		return Place{kind: constant, name: rest, text: "const:" + rest}, nil
	case strings.ContainsAny(text, "{}"):
		return parseComposed(text)
	case kind == "header" && rest != "":
		return Place{kind: inHeader, name: rest, text: "header:" + rest}, nil
	case kind == "int":
		if p, err := ParsePlace(rest); err == nil && (p.kind == inKey || p.kind == inHeader) && !p.integer {
			p.integer, p.text = true, "int:"+p.text
			return p, nil
		}
	}
	return Place{}, fmt.Errorf("must be key, header:NAME, const:TEXT, a JSON path such as $.order.id, "+
		"or a text such as {$.mode}:{key}, not %q", text)
}

func parsePath(text string) (Place, error) {
	p := Place{kind: inValue, text: text}
	var escaped []string
	for rest := text[1:]; rest != ""; {
		m := pathStep.FindStringSubmatch(rest)
		if m == nil || strings.Contains(m[1], ":$") {
			return Place{}, fmt.Errorf("must be a path to one value, made of .name, ['name'] and [0], "+
				"but %s goes wrong at %q; to join values, put each in braces", text, rest)
		}
		step := strings.Join(m[1:], "")
		p.steps, escaped, rest = append(p.steps, step), append(escaped, gjson.Escape(step)), rest[len(m[0]):]
	}
	p.name, p.inner = strings.Join(escaped, "."), strings.Join(escaped[min(1, len(escaped)):], ".")
	return p, nil
}

func parseComposed(text string) (Place, error) {
	p := Place{kind: composed, text: text}
	for rest := text; rest != ""; {
		m := composedPart.FindStringSubmatch(rest)
		switch {
		case m == nil:
			return Place{}, fmt.Errorf("must have one place between each { and }, but %s goes wrong at %q", text, rest)
		case m[1] == "" && strings.Contains(m[0], "$"):
			return Place{}, fmt.Errorf("has %q outside braces: write {$.mode}:{$.id}, or {const:$} for the sign itself", m[0])
		case m[1] == "":
			p.parts = append(p.parts, Place{kind: constant, name: m[0]})
		default:
			part, err := ParsePlace(m[1])
			if err == nil && part.isWholeValue() {
				err = errWholeValue
			}
			if err != nil {
				return Place{}, fmt.Errorf("has a part that %w", err)
			}
			p.parts = append(p.parts, part)
		}
		rest = rest[len(m[0]):]
	}
	return p, nil
}

var errWholeValue = errors.New("must name a field after the $")

func (p *Place) isWholeValue() bool { return p.kind == inValue && len(p.steps) == 0 }

// String returns what ParsePlace reads, or "" for the zero Place.
func (p Place) String() string { return p.text }

func (p *Place) isSet() bool { return p.kind != inOwnHeader }

// has reports whether the place, or any of its parts, passes a test.
func (p *Place) has(test func(*Place) bool) bool {
	for i := range p.parts {
		if test(&p.parts[i]) {
			return true
		}
	}
	return test(p)
}

func (p *Place) readsValue() bool {
	return p.has(func(p *Place) bool { return p.kind == inValue || p.kind == inSchemaName })
}

func (p *Place) readsKeyAsText() bool {
	return p.has(func(p *Place) bool { return p.kind == inKey && !p.integer })
}

// topFields returns the top-level fields of the value that a place reads. It is never nil.
func (p *Place) topFields() []string {
	fields := []string{}
	for _, part := range append([]Place{*p}, p.parts...) {
		fields = append(fields, part.steps[:min(1, len(part.steps))]...)
	}
	return fields
}

// describe names the place of a field in a message.
func (p *Place) describe(f field) string {
	switch p.kind {
	case inHeader:
		return "the header " + p.name
	case inKey:
		return "the record's key"
	case inOwnHeader:
		return "the header " + fieldNames[f]
	default:
		return p.text
	}
}
