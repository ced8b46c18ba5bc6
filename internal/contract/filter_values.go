package contract

import (
	"reflect"
	"unicode/utf8"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"hooklane/internal/jsonscan"
)

// lazyLevels is how many levels of an event are decoded one at a time. Each is another pass over the bytes.
const lazyLevels = 4

// lazyValue is valid JSON that is decoded when a filter first reads it. Most filters read a few values of many.
type lazyValue struct {
	text    string
	level   int
	decoded ref.Val
}

func (v *lazyValue) decode() any {
	part := func(text string) *lazyValue { return &lazyValue{text: text, level: v.level + 1} }
	switch {
	case v.level < lazyLevels && isObject(v.text):
		members := map[string]any{}
		eachPart(v.text, func(quoted, text string) { members[jsonscan.Unquote(quoted)] = part(text) })
		return members
	case v.level < lazyLevels && isArray(v.text):
		items := []any{}
		eachPart(v.text, func(_, text string) { items = append(items, part(text)) })
		return items
	case v.text[0] == '"' && utf8.ValidString(v.text):
		return jsonscan.Unquote(v.text)
	case v.text[0] == '-' || '0' <= v.text[0] && v.text[0] <= '9':
		return number(v.text)
	}
	value, _ := decode(v.text) // it is valid
	return value
}

// adapter gives CEL objects whose names come one at a time. Its own list them all when a loop starts, at no charge.
type adapter struct{}

func (a adapter) NativeToValue(value any) ref.Val {
	switch v := value.(type) {
	case *lazyValue:
		if v.decoded == nil {
			v.decoded = a.NativeToValue(v.decode())
			switch container := v.decoded.(type) {
			case lazyMap:
				v.decoded = lazyMap{container.Mapper, v.text}
			case traits.Lister:
				v.decoded = lazyList{container, v.text}
			}
		}
		return v.decoded
	case map[string]any:
		return lazyMap{Mapper: types.NewStringInterfaceMap(a, v)}
	case []any:
		return types.NewDynamicList(a, v)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

// lazyList is a list of the event, with its JSON as the event has it.
type lazyList struct {
	traits.Lister
	text string
}

// IsZeroValue implements traits.Zeroer.
func (l lazyList) IsZeroValue() bool { return l.Size() == types.IntZero }

type lazyMap struct {
	traits.Mapper
	text string // its JSON as the event has it, if that is at hand
}

func (m lazyMap) Iterator() traits.Iterator {
	each := reflect.ValueOf(m.Value()).MapRange()
	return &keyIterator{Val: m, each: each, more: each.Next()}
}

type keyIterator struct {
	ref.Val
	each *reflect.MapIter
	more bool
}

func (n *keyIterator) HasNext() ref.Val { return types.Bool(n.more) }

func (n *keyIterator) Next() ref.Val {
	name := types.String(n.each.Key().String())
	n.more = n.each.Next()
	return name
}
