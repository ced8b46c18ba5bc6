package event

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/reflect/protoreflect"

	"hooklane/internal/jsonscan"
	"hooklane/internal/model"
	"hooklane/internal/schema"
	"hooklane/internal/stream"
)

const headerContentType = "content-type"

// octetStream is the content type of a value that states none, and is not JSON.
const octetStream = "application/octet-stream"

// mappedRecord finds places in one record.
type mappedRecord struct {
	*stream.Record
	mapping *Mapping // nil if the record is an envelope

	root gjson.Result // the value as JSON, if a Place is in it or it has a schema
	// located has the values of the mapping's fieldsToLocate, as the one pass over the value found them.
	// Otherwise each path would be another pass over all that comes before its field.
	located    [schema.MaxLocated]string
	schemaName string
	message    protoreflect.MessageDescriptor // if the value is Protobuf
}

// decode reads a value that has a schema.
func (r *mappedRecord) decode(o schema.Options) error {
	frame, err := schema.ValueOf(r.Record)
	var decoded schema.Decoded
	if err == nil {
		decoded, err = r.mapping.Schemas.Decode(frame, o)
	}
	switch {
	case errors.Is(err, schema.ErrNotLoaded):
		return err
	case errors.Is(err, schema.ErrTooLarge):
		return &Error{Code: CodeTooLarge, Message: fmt.Sprintf("as JSON, the event is over the limit of %d bytes", o.MaxBytes)}
	case err != nil:
		return invalid("the record %v", err)
	}
	r.root, r.schemaName, r.message = gjson.Parse(view(decoded.JSON)), decoded.Name, decoded.Message
	for i, span := range decoded.Located {
		r.located[i] = view(decoded.JSON[span.Start:span.End])
	}
	return nil
}

// takeValue checks a value that has no schema, and returns it as a body.
func (r *mappedRecord) takeValue(maxBytes int) (body, contentType string, err error) {
	if contentType, err = contentTypeOf(r.Record); err != nil {
		return "", "", err
	}
	value, meantAsJSON := r.Value, contentType == "" || isJSON(contentType)
	if meantAsJSON || r.mapping.readsValue {
		value = withoutPrefix(value)
	}
	switch {
	case len(value) > maxBytes:
		err = tooLarge("event", len(value), maxBytes)
	case len(value) == 0:
		err = invalid("the event is empty")
	case meantAsJSON:
		err = checkUnconverted(view(value))
	}
	switch {
	case err != nil:
	case r.mapping.readsValue:
		r.root, err = object(value, "event", maxDepth, func(quoted, member string) {
			if quoted == "" { // an item of an array
				return
			}
			if at := slices.Index(r.mapping.fieldsToLocate(), jsonscan.Unquote(quoted)); at >= 0 && r.located[at] == "" {
				r.located[at] = member
			}
		})
	case contentType == "" && !isValidJSON(value):
		contentType = octetStream
	}
	return view(value), contentType, err
}

// get follows a path in the value.
func (r *mappedRecord) get(p *Place) gjson.Result {
	if r.message == nil && !p.isWholeValue() {
		switch at := slices.Index(r.mapping.fieldsToLocate(), p.steps[0]); {
		case at < 0 || r.located[at] == "":
			return r.root.Get(p.name)
		case p.inner == "":
			return gjson.Parse(r.located[at])
		case r.located[at][0] == '"': // gjson would look inside the string
			return gjson.Result{}
		default:
			return gjson.Get(r.located[at], p.inner)
		}
	}
	// People write a Protobuf field's name as its schema has it. A map's keys are never renamed.
	v, message := r.root, r.message
	for _, step := range p.steps {
		next := v.Get(gjson.Escape(step))
		if !next.Exists() {
			next = v.Get(gjson.Escape(schema.JSONName(step)))
		}
		if message != nil && v.IsObject() { // an index into a list leaves the message as it is
			f := schema.FieldOf(message, step)
			message = nil
			if f != nil && !f.IsMap() {
				message = f.Message()
			}
			if f != nil && !next.Exists() {
				next = gjson.Parse(cmp.Or(v.Get(gjson.Escape(f.JSONName())).Raw, schema.ImpliedJSON(f)))
			}
		}
		v = next
	}
	return v
}

// TenantOfKey reads the tenant from a key that a Kafka Connect converter may
// have written. The error is an *Error.
func TenantOfKey(r *stream.Record) (string, error) {
	return (&mappedRecord{Record: r}).require(fieldTenant, &recordKey, model.ParseTenant)
}

func (r *mappedRecord) require(f field, p *Place, parse func(string) (string, error)) (string, error) {
	text, err := r.find(f, p, parse)
	if err != nil || text != "" {
		return text, err
	}
	for i := range p.parts {
		if text, _ := r.text(f, &p.parts[i]); text == "" {
			p = &p.parts[i]
			break
		}
	}
	return "", invalidField(f, "is required, but "+p.describe(f)+" is missing or empty")
}

// find returns nothing for a field that is absent, null or empty.
func (r *mappedRecord) find(f field, p *Place, parse func(string) (string, error)) (text string, err error) {
	if f == fieldOrderingKey && !p.integer && (p.kind == inKey || p.kind == inHeader || !p.isSet()) {
		text = plain(r.bytesAt(f, p)) // any bytes will do
	} else {
		text, err = r.text(f, p)
	}
	if err == nil && text != "" {
		text, err = parse(text)
	}
	switch {
	case errors.Is(err, schema.ErrNotLoaded):
		return "", err
	case err != nil:
		return "", invalidField(f, "from "+p.describe(f)+" "+err.Error())
	}
	return text, nil
}

// text returns what a place holds. An error continues a sentence about the place.
func (r *mappedRecord) text(f field, p *Place) (string, error) {
	switch p.kind {
	case constant:
		return p.name, nil
	case inSchemaName:
		return r.schemaName, nil
	case composed:
		return r.compose(f, p)
	case inValue:
		return scalarText(r.get(p))
	}
	if p.kind == inKey && !p.integer && r.mapping.NeedsRegistry() {
		if frame, err := schema.KeyOf(r.Record); err == nil {
			return r.decodeKey(frame)
		}
	}
	return serializedText(r.bytesAt(f, p), p)
}

// bytesAt returns the key or a header.
func (r *mappedRecord) bytesAt(f field, p *Place) string {
	switch p.kind {
	case inKey:
		return view(r.Key)
	case inHeader:
		return header(r.Record, p.name)
	default:
		return header(r.Record, fieldNames[f])
	}
}

func scalarText(v gjson.Result) (string, error) {
	if v.IsBool() || v.Type == gjson.JSON {
		return "", errors.New("must be a string or a number, not " + kindOf(v))
	}
	return strings.TrimSpace(textOf(v)), nil
}

// compose returns nothing if any part is missing. "test:" must not become the tenant of all who have no id.
func (r *mappedRecord) compose(f field, p *Place) (string, error) {
	var joined strings.Builder
	for i := range p.parts {
		part := &p.parts[i]
		text, err := r.text(f, part)
		if err != nil && part.kind == inValue && r.get(part).IsBool() { // such as livemode
			text, err = r.get(part).Raw, nil
		}
		if err != nil {
			return "", fmt.Errorf("has a part, %s, that %w", part.text, err)
		}
		if text == "" {
			return "", nil
		}
		joined.WriteString(text)
	}
	return joined.String(), nil
}

// decodeKey takes a key whose schema is one value, or a record with one field, as Protobuf's and Debezium's are.
func (r *mappedRecord) decodeKey(frame schema.Frame) (string, error) {
	const maxKeyBytes = 4 << 10
	decoded, err := r.mapping.Schemas.Decode(frame, schema.Options{MaxBytes: maxKeyBytes})
	if err != nil {
		return "", err
	}
	key := gjson.Parse(view(decoded.JSON))
	hasOthers := decoded.Message != nil && decoded.Message.Fields().Len() > 1 // which may have their defaults
	if fields := key.Map(); len(fields) == 1 && !hasOthers {
		for _, only := range fields {
			key = only
		}
	}
	return scalarText(key)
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
	if !isContentType(text) {
		return "", &Error{Code: CodeInvalid, Field: headerContentType, Message: "the header " + headerContentType + " " + contentTypeRule}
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
