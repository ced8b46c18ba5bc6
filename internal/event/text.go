package event

import (
	"cmp"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const plainText = "text/plain; charset=utf-8"

// takeText makes payload_text the body, which lets an envelope carry a body that is not JSON.
func (e *Event) takeText() error {
	hasOtherBody := e.raw[fieldPayload] != "" || e.raw[fieldData] != "" && e.raw[fieldData] != "null"
	if hasOtherBody || e.raw[fieldPayloadText] == "" { // a platform may well have its own fields of these names
		for _, f := range [...]field{fieldPayloadText, fieldContentType} {
			if e.raw[f] != "" {
				e.ignore(fieldNames[f])
			}
		}
		return nil
	}
	asGiven := func(text string) (string, error) { return text, nil }
	text, badText := e.name(fieldPayloadText, asGiven)
	contentType, badType := e.name(fieldContentType, asGiven)
	e.raw[fieldPayload], e.ContentType = text, cmp.Or(strings.TrimSpace(contentType), plainText)
	switch {
	case badText != nil || badType != nil:
		return cmp.Or(badText, badType)
	case text == "":
		return invalidField(fieldPayloadText, "must not be empty")
	case !isContentType(e.ContentType):
		return invalidField(fieldContentType, contentTypeRule)
	}
	return nil
}

const (
	maxContentTypeBytes = 256
	contentTypeRule     = "must be a media type such as application/xml, in at most 256 printable ASCII characters"
)

// isContentType reports whether a text is a media type that is safe to send as a header.
func isContentType(text string) bool {
	kind, subtype, _ := strings.Cut(mediaType(text), "/")
	return len(text) <= maxContentTypeBytes && httpguts.ValidHeaderFieldName(kind) && httpguts.ValidHeaderFieldName(subtype) &&
		!strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}
