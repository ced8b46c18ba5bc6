package contract

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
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

func split(value string) (o object) {
	for name, v := range gjson.Parse(value).ForEach {
		o = append(o, member{name.Str, name.Raw, v.Raw})
	}
	return o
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
	var text strings.Builder
	text.WriteByte('{')
	for i, m := range o {
		if i > 0 {
			text.WriteByte(',')
		}
		text.WriteString(m.quoted)
		text.WriteByte(':')
		text.WriteString(m.value)
	}
	text.WriteByte('}')
	return text.String()
}

// mapItems changes each item of an array, and drops those that become "". If none changes, the array keeps its bytes.
func mapItems(array string, maxBytes int, change func(item string) (string, error)) (string, error) {
	var items []string
	var changed bool
	for _, item := range gjson.Parse(array).ForEach {
		next, err := change(item.Raw)
		maxBytes -= len(next)
		if err == nil && maxBytes < 0 {
			err = errTooLarge
		}
		if err != nil {
			return "", err
		}
		changed = changed || next != item.Raw
		if next != "" {
			items = append(items, next)
		}
	}
	if !changed {
		return array, nil
	}
	return "[" + strings.Join(items, ",") + "]", nil
}
