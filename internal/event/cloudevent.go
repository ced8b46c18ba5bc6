package event

// A CloudEvent becomes an envelope. Its type, time and data have their places there, and its other attributes are
// kept together in one field, from which package contract can make the CloudEvent again.

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"hooklane/internal/jsonscan"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	// CloudEventField is the field of an envelope that holds a CloudEvent's attributes.
	CloudEventField = "cloudevent"
	// DataEncoding is "base64", among those attributes, if data is the base64 of bytes that are not text.
	// No real attribute has an underscore in its name.
	DataEncoding = "data_encoding"

	// CloudEventsType starts the content type of a structured CloudEvent, and of a batch of them.
	CloudEventsType = "application/cloudevents"

	specVersion     = "specversion"
	sourceAttribute = "source"
	dataBase64      = "data_base64"
	// kafkaAttribute starts the header of each attribute, in Kafka's binary mode.
	kafkaAttribute = "ce_"
)

// takeAttributes follows Parse's first pass over an event that has a specversion. An extension attribute that is named
// like a field of an envelope, such as tenant, has set that field.
//
// An event that lacks what a CloudEvent needs stays an envelope, with a warning.
func (e *Event) takeAttributes(structured string) error {
	var source, subject, partitionKey, encoded, created string
	var unfit []string
	attributes := []byte{'{'}
	jsonscan.Walk(structured, maxDepth, func(quoted, value string) {
		if value == "null" {
			return
		}
		name := jsonscan.Unquote(quoted)
		switch name {
		case sourceAttribute:
			source = value
		case "id":
			if value[0] != '"' && isScalar(value) { // the specification has a string
				value = `"` + value + `"`
			}
		case "subject":
			subject = value
		case "partitionkey":
			partitionKey = value
		case "time":
			created = value
			return
		case dataBase64:
			encoded, quoted, value = value, `"`+DataEncoding+`"`, `"base64"`
		case DataEncoding:
			return
		}
		switch f, isField := fieldNamed(name); {
		case !isField && !isScalar(value): // no attribute is an object or a list, so it was not meant to be sent
			unfit = append(unfit, name)
		case !isField, isAttribute(f, value):
			attributes = append(append(append(append(attributes, quoted...), ':'), value...), ',')
		}
	})
	attributes[len(attributes)-1] = '}'

	id, from := textOf(gjson.Parse(e.raw[fieldID])), gjson.Parse(source).Str
	hasData := e.raw[fieldData] != "" && e.raw[fieldData] != "null"
	switch payload := e.raw[fieldPayload]; {
	case id == "", from == "", len(attributes) == 1, payload != "" && !hasData && encoded == "":
		e.ignore(specVersion)
		return nil
	case encoded != "" && hasData:
		return invalidField(fieldData, "cannot be used together with "+dataBase64)
	}
	e.ignored = nil
	for _, name := range unfit {
		e.ignore(name)
	}
	if _, err := parseCreatedAt(created); err != nil {
		e.ignore("time")
	} else {
		e.raw[fieldCreatedAt] = cmp.Or(created, e.raw[fieldCreatedAt])
	}
	if _, usable := ParseLabel(id); usable { // so that the event can be found by its own id
		e.raw[fieldTags] = cmp.Or(e.raw[fieldTags], e.raw[fieldID])
	}
	if !strings.HasPrefix(e.raw[fieldEndpoint], `"`+model.EndpointPrefix) {
		e.raw[fieldEndpoint] = "" // the producer means something of its own
	}
	// An id is unique only within its source, but receivers drop a repeated webhook-id.
	e.raw[fieldID] = `"` + model.DeriveID(model.EventPrefix, from, id) + `"`
	e.raw[fieldResourceID] = cmp.Or(e.raw[fieldResourceID], subject)
	e.raw[fieldOrderingKey] = cmp.Or(e.raw[fieldOrderingKey], partitionKey)
	e.raw[fieldData], e.raw[fieldPayload] = cmp.Or(encoded, e.raw[fieldData], "null"), ""
	e.raw[fieldCloudEvent] = view(attributes)
	return nil
}

// isAttribute reports whether a field of an envelope is also one of the attributes to keep.
func isAttribute(f field, value string) bool {
	return f != fieldType && f != fieldData && isScalar(value) && !strings.Contains(fieldNames[f], "_")
}

func isScalar(value string) bool { return value[0] != '{' && value[0] != '[' }

// IsCloudEvent reports whether the event came as a CloudEvent.
func (e *Event) IsCloudEvent() bool { return e.raw[fieldCloudEvent] != "" }

// Structured returns the JSON form of a CloudEvent that came in binary mode. The error is an *Error.
func Structured(attributes map[string]string, contentType string, data []byte) ([]byte, error) {
	for _, name := range []string{"id", sourceAttribute} {
		if attributes[name] == "" {
			return nil, &Error{Code: CodeInvalid, Field: name, Message: name + " is required in a CloudEvent"}
		}
	}
	if contentType != "" {
		attributes["datacontenttype"] = contentType
	}
	structured := make([]byte, 0, len(data)+512)
	structured = append(structured, '{')
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if name == fieldNames[fieldData] || name == dataBase64 {
			return nil, invalid("a CloudEvent cannot have an attribute that is named %s", name)
		}
		structured = append(jsonscan.AppendQuoted(structured, name), ':')
		structured = append(jsonscan.AppendQuoted(structured, attributes[name]), ',')
	}
	switch {
	case len(data) == 0:
		structured = append(structured, `"data":null`...)
	case (contentType == "" || isJSON(contentType)) && isValidJSON(withoutPrefix(data)):
		structured = append(append(structured, `"data":`...), trimJSON(withoutPrefix(data))...)
	case isJSON(contentType):
		return nil, invalidField(fieldData, "is not valid JSON, though its content type says so")
	case isText(contentType) && utf8.Valid(data):
		structured = jsonscan.AppendQuoted(append(structured, `"data":`...), view(data))
	default:
		structured = append(base64.StdEncoding.AppendEncode(append(structured, `"`+dataBase64+`":"`...), data), '"')
	}
	return append(structured, '}'), nil
}

func trimJSON(value []byte) string { return strings.Trim(view(value), "\ufeff \t\r\n") }

func isText(contentType string) bool {
	name := strings.ToLower(mediaType(contentType))
	return strings.HasPrefix(name, "text/") || strings.HasSuffix(name, "xml")
}

// IsStructured reports whether a content type is that of a structured CloudEvent, whatever headers come with it.
func IsStructured(contentType string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(contentType)), CloudEventsType)
}

// IsBinaryCloudEvent reports whether a record's headers are the attributes of its event.
func (m *Mapping) IsBinaryCloudEvent(r *stream.Record) bool {
	if header(r, kafkaAttribute+specVersion) == "" || IsStructured(header(r, headerContentType)) {
		return false
	}
	if m != nil {
		return m.Format == FormatCloudEvents
	}
	// A service may pass on the headers of the record that it is answering. On a topic of envelopes, its own
	// envelope must not then go out whole, as the data of another type, to the tenant in the key.
	return !LooksLikeEnvelope(r.Value)
}

// LooksLikeEnvelope reports whether a value has a type, and data or a payload.
func LooksLikeEnvelope(value []byte) bool {
	var has [fieldCount]bool
	for name := range lenientRoot(value).ForEach {
		if f, known := fieldNamed(name.Str); known {
			has[f] = true
		}
	}
	return has[fieldType] && (has[fieldData] || has[fieldPayload])
}

// envelopeOf returns what Parse takes of a record that is not raw. The error is an *Error.
func (m *Mapping) envelopeOf(r *stream.Record) ([]byte, error) {
	if !m.IsBinaryCloudEvent(r) {
		return withoutPrefix(r.Value), nil
	}
	attributes := map[string]string{}
	for _, h := range r.Headers {
		if name, found := strings.CutPrefix(strings.ToLower(h.Key), kafkaAttribute); found && h.Value != nil {
			attributes[name] = view(h.Value)
		}
	}
	return Structured(attributes, plain(header(r, headerContentType)), r.Value)
}
