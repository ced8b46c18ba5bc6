package event

import (
	"fmt"
	"strings"
)

// These keep the warnings about an event short, whatever it holds.
const maxIgnored, maxQuotedChars = 10, 64

func (e *Event) ignore(name string) {
	if len(e.ignored) < maxIgnored {
		e.ignored = append(e.ignored, name)
	}
}

// HasWarnings reports whether the event has a top-level field that does nothing.
func (e *Event) HasWarnings() bool { return len(e.ignored) > 0 }

// Warnings tells the producer of each such field. They do not alias the event.
func (e *Event) Warnings() (warnings []string) {
	for _, name := range e.ignored {
		warning := fmt.Sprintf("%.*q is not a field of an event, and was ignored", maxQuotedChars, name)
		switch meant, found := fieldLike(name); {
		case name == fieldNames[fieldPayloadText] || name == fieldNames[fieldContentType]:
			warning = name + " was ignored, since it is only for an event whose body is payload_text"
		case found:
			warning += "; did you mean " + fieldNames[meant] + "?"
		case name == timestampField:
			warning = "timestamp was ignored, since it is not a time, or the event has a created_at"
		case name == specVersion:
			warning = "specversion was ignored, since a CloudEvent needs an id and a source, and data in place of payload"
		case name == "time" && e.IsCloudEvent():
			warning = "time was ignored, since it is not a time"
		}
		warnings = append(warnings, warning)
	}
	return warnings
}

var withoutSeparators = strings.NewReplacer("_", "", "-", "", " ", "")

// fieldLike finds a field by a name in any style, such as orderingKey or ordering-key.
func fieldLike(name string) (_ field, found bool) {
	name = withoutSeparators.Replace(name)
	for f := range fieldCloudEvent {
		if strings.EqualFold(name, withoutSeparators.Replace(fieldNames[f])) {
			return f, true
		}
	}
	return 0, false
}
