package event

import (
	"fmt"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	headerContentType   = "content-type"
	maxContentTypeBytes = 256
)

// Mapping says where the records of a raw topic hold an event's fields. The zero Mapping reads the headers id,
// type, tenant and ordering_key. A nil Mapping is that of a topic whose records are envelopes.
type Mapping struct{ ID, Type, Tenant, OrderingKey Place }

// Parse reads a record's event. On a raw topic the value is the whole body. The error is an *Error.
func (m *Mapping) Parse(r *stream.Record, maxBytes int) (e Event, err error) {
	switch {
	case m == nil:
		return Parse(r.Value, maxBytes)
	case len(r.Value) > maxBytes:
		return Event{}, tooLarge("event", len(r.Value), maxBytes)
	case len(r.Value) == 0:
		return Event{}, invalid("the event is empty")
	}
	e.raw[fieldPayload] = view(r.Value)
	if e.ContentType, err = contentTypeOf(r); err != nil {
		return Event{}, err
	}
	if e.ContentType == "" || isJSON(e.ContentType) {
		if err := checkUnconverted(e.raw[fieldPayload]); err != nil {
			return Event{}, err
		}
	}
	in := rawRecord{Record: r}
	if m.ID.kind == inValue || m.Type.kind == inValue || m.Tenant.kind == inValue || m.OrderingKey.kind == inValue {
		if in.root, err = object(r.Value, "event", maxDepth, nil); err != nil {
			return Event{}, err
		}
	}
	if e.Type, err = in.require(fieldType, m.Type, model.ParseEventType); err != nil {
		return Event{}, err
	}
	if e.Tenant, err = in.require(fieldTenant, m.tenantPlace(r), model.ParseTenant); err != nil {
		return Event{}, err
	}
	if e.ID, err = in.find(fieldID, m.ID, parseID); err != nil {
		return Event{}, err
	}
	if e.OrderingKey, err = in.find(fieldOrderingKey, m.OrderingKey, parseOrderingKey); err != nil {
		return Event{}, err
	}
	return e, nil
}

// tenantPlace lets only the default fall back to the key: beside a mapped tenant, the key may be any other id.
func (m *Mapping) tenantPlace(r *stream.Record) Place {
	if m.Tenant.kind == inOwnHeader && plain(header(r, fieldNames[fieldTenant])) == "" && len(r.Key) > 0 {
		return Place{kind: inKey}
	}
	return m.Tenant
}

// NeedsHeadersForTenant reports whether a record's key and value do not settle whose it is.
func (m *Mapping) NeedsHeadersForTenant() bool {
	return m.Tenant.kind == inOwnHeader || m.Tenant.kind == inHeader
}

// TenantOfKey reads the tenant from a key that a Kafka Connect converter may
// have written. The error is an *Error.
func TenantOfKey(r *stream.Record) (string, error) {
	return rawRecord{Record: r}.require(fieldTenant, Place{kind: inKey}, model.ParseTenant)
}

type rawRecord struct {
	*stream.Record
	root gjson.Result // of the value, if a Place is in it
}

func (r rawRecord) require(f field, p Place, parse func(string) (string, error)) (string, error) {
	text, err := r.find(f, p, parse)
	if err == nil && text == "" {
		err = invalidField(f, "is required, but "+p.describe(f)+" is missing or empty")
	}
	return text, err
}

// find returns nothing for a field that is absent, null or empty.
func (r rawRecord) find(f field, p Place, parse func(string) (string, error)) (string, error) {
	text, converter := "", "header"
	switch p.kind {
	case inOwnHeader:
		text = plain(header(r.Record, fieldNames[f]))
	case inHeader:
		text = plain(header(r.Record, p.name))
	case inKey:
		text, converter = plain(view(r.Key)), "key"
	case inValue:
		switch v := r.root.Get(p.name); v.Type {
		case gjson.String, gjson.Null:
			text = strings.TrimSpace(v.Str)
		case gjson.Number:
			text = v.Raw
		default:
			return "", invalidField(f, "from "+p.text+" must be a string or a number, not "+kindOf(v))
		}
	}
	if text == "" {
		return "", nil
	}
	var err error
	if p.kind != inValue && f != fieldOrderingKey { // which may be any bytes
		err = checkPlain(text, converter)
	}
	if err == nil {
		text, err = parse(text)
	}
	if err != nil {
		return "", invalidField(f, "from "+p.describe(f)+" "+err.Error())
	}
	return text, nil
}

// header returns the last header of a name, as Kafka's own clients do.
func header(r *stream.Record, name string) (value string) {
	for _, h := range r.Headers {
		if len(h.Key) == len(name) && strings.EqualFold(h.Key, name) {
			value = view(h.Value)
		}
	}
	return value
}

// contentTypeOf returns only what is safe to send as a header.
func contentTypeOf(r *stream.Record) (string, error) {
	text := plain(header(r, headerContentType))
	if text == "" {
		return "", nil
	}
	kind, subtype, _ := strings.Cut(mediaType(text), "/")
	if len(text) > maxContentTypeBytes || !httpguts.ValidHeaderFieldName(kind) || !httpguts.ValidHeaderFieldName(subtype) ||
		strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", &Error{Code: CodeInvalid, Field: headerContentType, Message: fmt.Sprintf(
			"the header %s must be a media type such as application/xml, in at most %d printable ASCII characters",
			headerContentType, maxContentTypeBytes)}
	}
	return text, nil
}

func mediaType(contentType string) string {
	name, _, _ := strings.Cut(contentType, ";")
	return strings.TrimSpace(name)
}

func isJSON(contentType string) bool {
	name := mediaType(contentType)
	return strings.EqualFold(name[max(0, len(name)-len("json")):], "json")
}

// view returns b as a string, without copying.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
