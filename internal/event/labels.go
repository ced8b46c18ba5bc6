package event

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// An event's resource_id and its tags are the labels that the history can be searched by.
const (
	MaxTags       = 5
	MaxLabelBytes = 255
)

// ParseLabel drops the space around a resource id or a tag, and reports whether the history can be searched by it.
func ParseLabel(text string) (label string, usable bool) {
	label = strings.TrimSpace(text)
	usable = label != "" && len(label) <= MaxLabelBytes && utf8.ValidString(label) &&
		!strings.ContainsFunc(label, unicode.IsControl)
	return label, usable
}

// ResourceID returns the event's resource_id, or nothing if that is absent or cannot be searched by.
func (e *Event) ResourceID() string {
	if id, usable := ParseLabel(textOf(gjson.Parse(e.raw[fieldResourceID]))); usable {
		return id
	}
	return ""
}

// Tags returns the first MaxTags different tags that are usable. A single value counts as a list of one.
//
// The error is an *Error that says why any were left out. The API refuses such an event. A producer
// that writes to a topic cannot be told, and its event is sent anyway, since tags are only for searching.
func (e *Event) Tags() (tags []string, err error) {
	for _, item := range gjson.Parse(e.raw[fieldTags]).Array() {
		switch tag, usable := ParseLabel(textOf(item)); {
		case !usable:
			err = invalidField(fieldTags,
				fmt.Sprintf("must be strings of 1 to %d bytes, with no control characters", MaxLabelBytes))
		case slices.Contains(tags, tag):
		case len(tags) == MaxTags:
			return tags, invalidField(fieldTags, fmt.Sprintf("may hold at most %d", MaxTags))
		default:
			tags = append(tags, tag)
		}
	}
	return tags, err
}
