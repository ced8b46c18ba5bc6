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
)

// Place says where in a record a field is. The zero Place is the header of the
// field's own name.
type Place struct {
	kind placeKind
	name string // of the header, or a path as gjson reads it
	text string // as String returns it
}

// One step of a JSON path: .name, [0], ['name'] or ["name"].
var pathStep = regexp.MustCompile(`^(?:\.([^.\[\]*'"\s]+)|\[(\d+)\]|\['([^']+)'\]|\["([^"]+)"\])`)

// ParsePlace reads "key", "header:NAME", or a JSON path: "$.a.b" or "json:a.b".
func ParsePlace(text string) (Place, error) {
	text = strings.TrimSpace(text)
	kind, rest, _ := strings.Cut(text, ":")
	kind, rest = strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(rest)
	switch {
	case strings.EqualFold(text, "key"):
		return Place{kind: inKey, text: "key"}, nil
	case kind == "header" && rest != "":
		return Place{kind: inHeader, name: rest, text: "header:" + rest}, nil
	case kind == "json" && strings.HasPrefix(rest, "$"):
		return parsePath(rest)
	case kind == "json":
		return parsePath("$." + rest)
	case strings.HasPrefix(text, "$"):
		return parsePath(text)
	}
	return Place{}, fmt.Errorf("must be key, header:NAME or a JSON path such as $.order.id, not %q", text)
}

func parsePath(text string) (Place, error) {
	var steps []string
	for rest := text[1:]; rest != ""; {
		m := pathStep.FindStringSubmatch(rest)
		if m == nil {
			return Place{}, fmt.Errorf("must be a path to one value, made of .name, ['name'] and [0], "+
				"but %s goes wrong at %q", text, rest)
		}
		steps, rest = append(steps, gjson.Escape(strings.Join(m[1:], ""))), rest[len(m[0]):]
	}
	if len(steps) == 0 {
		return Place{}, errors.New("must name a field after the $")
	}
	return Place{kind: inValue, name: strings.Join(steps, "."), text: text}, nil
}

// String returns what ParsePlace reads, or "" for the zero Place.
func (p Place) String() string { return p.text }

// describe names the place of a field in a message.
func (p Place) describe(f field) string {
	switch p.kind {
	case inHeader:
		return "the header " + p.name
	case inKey:
		return "the record's key"
	case inValue:
		return p.text
	default:
		return "the header " + fieldNames[f]
	}
}
