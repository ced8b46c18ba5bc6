package event

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"hooklane/internal/jsonscan"
	"hooklane/internal/model"
	"hooklane/internal/schema"
	"hooklane/internal/stream"
)

// Format says how the values of a topic are encoded.
type Format string

// The formats. The zero Format is JSON, or any bytes that are only passed on.
const (
	FormatCloudEvents Format = "cloudevents"
	FormatAvro        Format = "avro"
	FormatProtobuf    Format = "protobuf"
)

// Mapping says where the records of a platform's topic hold an event's fields. The zero Mapping reads the headers id,
// type, tenant and ordering_key, and sends the whole value. A nil Mapping is that of a topic whose records are envelopes.
type Mapping struct {
	Format Format
	// Schemas is the process's registry. While it is nil, no record that needs a schema is Ready.
	Schemas *schema.Registry

	places     [fieldCount][]Place // only tags and channels have several
	readsValue bool
	topFields  []string // of the value, that any place reads
}

// mappable lists the fields that a Mapping can find.
var mappable = []field{
	fieldID, fieldType, fieldTenant, fieldOrderingKey, fieldCreatedAt, fieldResourceID, fieldTags, fieldChannels,
	fieldData, fieldAPIVersion, fieldVersion, fieldPreviousAttributes, fieldMetadata,
}

// ErrNotMappable is Set's error for a name that is no field.
var ErrNotMappable = func() error {
	names := make([]string, len(mappable))
	for i, f := range mappable {
		names[i] = fieldNames[f]
	}
	return errors.New(strings.Join(names, ", "))
}()

// Set maps a field, whose name may be in any style. The places of a list are separated by "|".
func (m *Mapping) Set(name, text string) error {
	f, found := fieldLike(name)
	if !found || !slices.Contains(mappable, f) {
		return ErrNotMappable
	}
	items := []string{text}
	if f == fieldTags || f == fieldChannels {
		items = strings.Split(text, "|")
	}
	for _, item := range items {
		p, err := ParsePlace(item)
		switch {
		case err != nil:
			return err
		case f != fieldData && p.isWholeValue():
			return errWholeValue
		case (f == fieldData || f == fieldPreviousAttributes || f == fieldMetadata) && p.kind != inValue:
			return fmt.Errorf("must be a JSON path such as $.body, not %q", item)
		case f == fieldID && p.kind == constant:
			return errors.New("cannot be a constant, since receivers drop an event whose id they have seen")
		}
		m.places[f] = append(m.places[f], p)
		m.readsValue = m.readsValue || p.readsValue()
		m.topFields = slices.Compact(slices.Sorted(slices.Values(append(m.topFields, p.topFields()...))))
	}
	return nil
}

// Check refuses a mapping that no record could satisfy.
func (m *Mapping) Check() error {
	isSchemaName := func(p *Place) bool { return p.kind == inSchemaName }
	for _, f := range mappable {
		if !m.NeedsRegistry() && slices.ContainsFunc(m.places[f], func(p Place) bool { return p.has(isSchemaName) }) {
			return errors.New(fieldNames[f] + " is read from schema_name, which needs format: avro or protobuf")
		}
	}
	return nil
}

// Fields returns each mapped field as NAME=PLACE, where PLACE is what Set reads.
func (m *Mapping) Fields() (fields []string) {
	for _, f := range mappable {
		var texts []string
		for _, p := range m.places[f] {
			texts = append(texts, p.text)
		}
		if texts != nil {
			fields = append(fields, fieldNames[f]+"="+strings.Join(texts, "|"))
		}
	}
	return fields
}

var ownHeader, recordKey = Place{}, Place{kind: inKey}

func (m *Mapping) place(f field) *Place {
	if len(m.places[f]) == 0 {
		return &ownHeader
	}
	return &m.places[f][0]
}

// NeedsRegistry reports whether the records name their schemas.
func (m *Mapping) NeedsRegistry() bool {
	return m != nil && (m.Format == FormatAvro || m.Format == FormatProtobuf)
}

// Frames returns the parts of a record that Parse decodes with a schema.
func (m *Mapping) Frames(r *stream.Record, room []schema.Frame) []schema.Frame {
	frames := room[:0]
	if value, err := schema.ValueOf(r); err == nil {
		frames = append(frames, value)
	}
	if key, err := schema.KeyOf(r); err == nil && m.readsKeyAsText(r) {
		frames = append(frames, key)
	}
	return frames
}

// readsKeyAsText leaves out the ordering key, for which the key's bytes will do.
func (m *Mapping) readsKeyAsText(r *stream.Record) bool {
	for _, f := range mappable {
		for i := range m.places[f] {
			if p := &m.places[f][i]; p.readsKeyAsText() && (f != fieldOrderingKey || p.kind == composed) {
				return true
			}
		}
	}
	return m.tenantPlace(r) == &recordKey
}

// Parse reads a record's event. The error is schema.ErrNotLoaded, or else an *Error. With an error, the event
// may still have its Type.
func (m *Mapping) Parse(r *stream.Record, maxBytes int) (e Event, err error) {
	if m == nil || m.Format == FormatCloudEvents {
		return m.parseEnvelope(r, maxBytes)
	}
	in := mappedRecord{Record: r, mapping: m}
	if m.NeedsRegistry() {
		err = in.decode(schema.Options{MaxBytes: maxBytes, Fields: m.fieldsToDecode(), Locate: m.fieldsToLocate()})
		e.raw[fieldPayload] = in.root.Raw
	} else {
		e.raw[fieldPayload], e.ContentType, err = in.takeValue(maxBytes)
	}
	if err != nil {
		return Event{}, err
	}
	if e.Type, err = in.require(fieldType, m.place(fieldType), model.ParseEventType); err != nil {
		return Event{}, err
	}
	if e.Tenant, err = in.require(fieldTenant, m.tenantPlace(r), model.ParseTenant); err != nil {
		return e, err
	}
	if e.ID, err = in.find(fieldID, m.place(fieldID), parseID); err != nil {
		return e, err
	}
	if e.OrderingKey, err = in.find(fieldOrderingKey, m.place(fieldOrderingKey), parseOrderingKey); err != nil {
		return e, err
	}
	err = in.fillOptional(&e)
	return e, err
}

// fieldsToDecode returns nil for all. An internal field that is never sent must not fail a Protobuf record, as an Any
// of an unknown type would. Avro has no such values, and must be read through in any case.
func (m *Mapping) fieldsToDecode() []string {
	if data := m.place(fieldData); m.Format != FormatProtobuf || !data.isSet() || data.isWholeValue() {
		return nil
	}
	return m.topFields
}

func (m *Mapping) fieldsToLocate() []string {
	return m.topFields[:min(len(m.topFields), schema.MaxLocated)]
}

// parseEnvelope reads an envelope or a CloudEvent. What is mapped replaces what the CloudEvent says.
func (m *Mapping) parseEnvelope(r *stream.Record, maxBytes int) (Event, error) {
	value, err := m.envelopeOf(r)
	if err != nil {
		return Event{}, err
	}
	e, err := Parse(value, maxBytes)
	switch {
	case m == nil:
		return e, err
	case lenientRoot(value).IsArray():
		return Event{}, invalid("the record is a batch: write one CloudEvent in each record")
	case !e.IsCloudEvent() && !lenientRoot(value).Get(specVersion).Exists():
		return Event{}, invalid("the record is no CloudEvent: it has no header ce_specversion, and no specversion in its value")
	case !e.IsCloudEvent() && err == nil:
		return Event{}, invalid("the record is no CloudEvent: it needs an id and a source, and data in place of payload")
	case err != nil:
		return Event{}, err
	}
	in := mappedRecord{Record: r, mapping: m, root: lenientRoot(value)}
	return in.override(e)
}

// override replaces the fields of a CloudEvent that are mapped.
func (r *mappedRecord) override(e Event) (_ Event, err error) {
	for _, name := range []struct {
		field
		into  *string
		parse func(string) (string, error)
		find  func(field, *Place, func(string) (string, error)) (string, error)
	}{
		{fieldType, &e.Type, model.ParseEventType, r.require},
		{fieldTenant, &e.Tenant, model.ParseTenant, r.require},
		{fieldID, &e.ID, parseID, r.require},
		{fieldOrderingKey, &e.OrderingKey, parseOrderingKey, r.find},
	} {
		if p := r.mapping.place(name.field); p.isSet() {
			if *name.into, err = name.find(name.field, p, name.parse); err != nil {
				return e, err
			}
		}
	}
	err = r.fillOptional(&e)
	return e, err
}

// tenantPlace lets only the default fall back to the key: beside a mapped tenant, the key may be any other id.
func (m *Mapping) tenantPlace(r *stream.Record) *Place {
	p := m.place(fieldTenant)
	if !p.isSet() && plain(header(r, fieldNames[fieldTenant])) == "" && len(r.Key) > 0 {
		return &recordKey
	}
	return p
}

// fillOptional gives an event the mapped fields beyond its four names.
func (r *mappedRecord) fillOptional(e *Event) (err error) {
	m := r.mapping
	for _, f := range mappable[slices.Index(mappable, fieldCreatedAt):] {
		switch {
		case m.places[f] == nil:
		case f == fieldTags || f == fieldChannels:
			e.raw[f], err = r.list(f)
		default:
			e.raw[f], err = r.json(f, m.place(f))
		}
		if err != nil {
			return err
		}
	}
	if data := m.place(fieldData); data.isSet() {
		// The whole record must not go out in its place, and neither must an empty event that hides a wrong path.
		if e.raw[fieldData] == "" {
			return invalidField(fieldData, "is required, but "+data.text+" is missing")
		}
		e.raw[fieldPayload], e.ContentType = "", ""
	}
	if created := m.place(fieldCreatedAt); created.isSet() {
		if e.createdAt, err = parseCreatedAt(e.raw[fieldCreatedAt]); err != nil {
			return invalidField(fieldCreatedAt, "from "+created.describe(fieldCreatedAt)+" "+err.Error())
		}
	}
	if e.Channels, err = parseChannels(e.raw[fieldChannels]); err != nil {
		return invalidField(fieldChannels, err.Error())
	}
	return nil
}

// json returns a place's value as JSON, or nothing if it is absent. As in an envelope, only data can be null.
func (r *mappedRecord) json(f field, p *Place) (string, error) {
	if p.kind == inValue {
		if v := r.get(p); v.Type != gjson.Null || f == fieldData {
			return v.Raw, nil
		}
		return "", nil
	}
	text, err := r.find(f, p, asItIs)
	if text == "" {
		return "", err
	}
	return view(jsonscan.AppendQuoted(nil, text)), nil
}

// list joins the values of a field's places in one JSON array. A place may hold an array itself.
func (r *mappedRecord) list(f field) (string, error) {
	var items []string
	for i := range r.mapping.places[f] {
		value, err := r.json(f, &r.mapping.places[f][i])
		if err != nil && f != fieldTags { // a tag is only for searching, and fails no event
			return "", err
		}
		for _, item := range gjson.Parse(value).Array() {
			if item.Type != gjson.Null && item.Raw != `""` {
				items = append(items, item.Raw)
			}
		}
	}
	return "[" + strings.Join(items, ",") + "]", nil
}

func asItIs(text string) (string, error) { return text, nil }
