package contract

import (
	"cmp"
	"slices"

	"hooklane/internal/jsonscan"
)

// selection holds the names to keep. An empty one keeps all that is below it.
type selection map[string]selection

func (s selection) add(p path) {
	below, known := s[p[0]]
	switch {
	case len(p) == 1:
		s[p[0]] = nil
	case !known:
		s[p[0]] = selection{}
		s[p[0]].add(p[1:])
	case below != nil:
		below.add(p[1:])
	}
}

// keeps reports whether anything of a value is kept. A text or a number where the
// paths expect an object is not, since it may hold just what they leave out.
func (s selection) keeps(value string) bool {
	return s == nil || value == "null" || isObject(value) || isArray(value)
}

// appendKept appends what is kept of a value that the selection keeps.
func (s selection) appendKept(dst []byte, value string, level int) (_ []byte, err error) {
	switch {
	case s == nil || value == "null":
		return append(dst, value...), nil
	case level > maxLevels:
		return nil, errTooDeep
	}
	start, whole := len(dst), isArray(value)
	dst = append(dst, value[0])
	eachPart(value, func(quoted, part string) {
		below, wanted := s, true // a path passes through an array
		if quoted != "" {
			below, wanted = s[jsonscan.Unquote(quoted)]
		}
		if err != nil || !wanted || !below.keeps(part) {
			whole = false
			return
		}
		if len(dst) > start+1 {
			dst = append(dst, ',')
		}
		if quoted != "" {
			dst = append(append(dst, quoted...), ':')
		}
		at := len(dst)
		dst, err = below.appendKept(dst, part, level+1)
		whole = whole && err == nil && string(dst[at:]) == part
	})
	switch {
	case err != nil:
		return nil, err
	case whole: // an array of which nothing changes keeps its bytes
		return append(dst[:start], value...), nil
	}
	return append(dst, value[len(value)-1]), nil
}

// thinFields are all that a thin body has.
var thinFields = []string{"id", "type", "created_at", "resource_id", "version"}

func thin(envelope object) object {
	return slices.DeleteFunc(slices.Clone(envelope), func(m member) bool { return !slices.Contains(thinFields, m.name) })
}

// narrow keeps of an envelope what says nothing of its content, and what is
// selected. The paths in data hold for previous_attributes too.
func (s selection) narrow(envelope object) (kept object, err error) {
	for _, m := range envelope {
		root := m.name
		if root == rootPrevious {
			root = rootData
		}
		if below, wanted := s[root]; wanted && below.keeps(m.value) {
			var value []byte
			value, err = below.appendKept(make([]byte, 0, len(m.value)/2), m.value, 0)
			m.value = string(value)
		} else if root == rootData || root == rootMetadata {
			m.value = ""
		}
		if err != nil {
			return nil, err
		}
		if m.name == rootData {
			m.value = cmp.Or(m.value, "{}")
		}
		if m.value != "" {
			kept = append(kept, m)
		}
	}
	return kept, nil
}
