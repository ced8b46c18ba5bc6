package contract

import (
	"errors"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"hooklane/internal/jsonscan"
)

// maxLevels bounds how often a body is scanned, however deep its arrays nest.
const maxLevels = 2 * maxPathNames

var (
	errTooDeep  = errors.New("its arrays nest too deep")
	errTooLarge = errors.New("it would be larger than an event may be")
)

// object is one level of a JSON object. Its values stay text.
type object []member

type member struct {
	name   string
	quoted string // the name as it was written
	value  string
}

func isObject(value string) bool { return strings.HasPrefix(value, "{") }
func isArray(value string) bool  { return strings.HasPrefix(value, "[") }

// split returns nothing of a value that is not an object.
func split(value string) object {
	const usualMembers = 8
	o := make(object, 0, usualMembers)
	eachPart(value, func(quoted, v string) {
		if quoted != "" {
			o = append(o, member{jsonscan.Unquote(quoted), quoted, v})
		}
	})
	return o
}

// eachPart visits an object's members, or an array's items.
func eachPart(value string, visit func(quotedName, value string)) {
	jsonscan.Walk(value, jsonscan.MaxDepth, visit)
}

func named(name, value string) member {
	return member{name, string(gjson.AppendJSONString(nil, name)), value}
}

// get returns "" if there is no such member. Of two with one name it returns the last, as most readers do.
func (o object) get(name string) string {
	for _, m := range slices.Backward(o) {
		if m.name == name {
			return m.value
		}
	}
	return ""
}

func (o object) without(name string) object {
	return slices.DeleteFunc(slices.Clone(o), func(m member) bool { return m.name == name })
}

// with puts a value where the name stands, or else at the end.
func (o object) with(name, value string) object {
	at := slices.IndexFunc(o, func(m member) bool { return m.name == name })
	if at < 0 {
		return append(slices.Clip(o), named(name, value))
	}
	return slices.Insert(o.without(name), at, member{name, o[at].quoted, value})
}

func (o object) String() string {
	text := o.bytes()
	return unsafe.String(unsafe.SliceData(text), len(text)) // nothing else has these bytes
}

func (o object) bytes() []byte {
	size := len("{}")
	for _, m := range o {
		size += len(m.quoted) + len(m.value) + len(":,")
	}
	text := append(make([]byte, 0, size), '{')
	for i, m := range o {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(append(text, m.quoted...), ':'), m.value...)
	}
	return append(text, '}')
}

// mapItems changes each item of an array. If none changes, the array keeps its bytes.
func mapItems(array string, maxBytes int, change func(item string) (string, error)) (_ string, err error) {
	var text strings.Builder
	text.Grow(len(array))
	changed, before := false, byte('[')
	eachPart(array, func(_, item string) {
		if err != nil {
			return
		}
		var next string
		next, err = change(item)
		maxBytes -= len(next)
		if err == nil && maxBytes < 0 {
			err = errTooLarge
		}
		changed = changed || next != item
		text.WriteByte(before)
		text.WriteString(next)
		before = ','
	})
	if err != nil || !changed {
		return array, err
	}
	text.WriteByte(']')
	return text.String(), nil
}
