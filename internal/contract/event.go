package contract

import (
	"fmt"

	"github.com/tidwall/gjson"

	"hooklane/internal/event"
	"hooklane/internal/model"
)

// Event makes the payload formats of one event, and each of its versions at most once. It is not safe for concurrent use.
type Event struct {
	typ      *Type
	content  event.Content
	maxBytes int
	versions []*versioned // as it was written, and then each version before that
	thin     object       // made when it is first needed
}

// NewEvent takes the event's type, or nil if the catalog lacks it. No payload format is larger than maxBytes, unless
// the content is.
func NewEvent(t *Type, c event.Content, maxBytes int) *Event {
	if t == nil {
		t = new(Type)
	}
	return &Event{typ: t, content: c, maxBytes: max(maxBytes, len(c.Body()))}
}

// writtenVersion returns the index of the version that the event is in: the one that it names, or else the
// newest when it was recorded, so that a later version does not change what a replay makes of it.
func (e *Event) writtenVersion() (int, error) {
	newest := max(0, len(e.typ.Versions)-1)
	if newest == 0 {
		return 0, nil
	}
	label := gjson.GetBytes(e.content.Envelope, "api_version")
	if !label.Exists() {
		for newest > 0 && e.typ.Versions[newest].Since > max(0, model.MillisOf(e.content.Recorded)) {
			newest--
		}
		return newest, nil
	}
	date, err := model.ParseDate(label.String())
	if err != nil {
		return newest, fmt.Errorf("the event's api_version %w", err)
	}
	return e.typ.asOf(date), nil
}

// inVersion returns the event as it is some versions before the one that it was written in.
func (e *Event) inVersion(written, back int) *versioned {
	if e.versions == nil {
		e.versions = []*versioned{asWritten(e.content)}
	}
	for n := len(e.versions); n <= back; n++ {
		newer, date := e.typ.versions[written-n+1], e.typ.Versions[written-n].Date
		e.versions = append(e.versions, e.versions[n-1].downgrade(newer, date, e.maxBytes))
	}
	return e.versions[back]
}

// Validate checks the event against its version's schema, if its type asks for that. The error is an *event.Error.
func (e *Event) Validate() error {
	if !e.typ.Validate {
		return nil
	}
	written, err := e.writtenVersion()
	if err != nil {
		return &event.Error{Code: event.CodeInvalid, Field: "api_version", Message: err.Error()}
	}
	schema, err := e.typ.versions[written].schema()
	if data := e.inVersion(written, 0).envelope.get(rootData); data == "" {
		err = errNotJSON
	} else if err == nil {
		err = validate(schema, data)
	}
	if err != nil {
		date := e.typ.Versions[written].Date
		message := fmt.Sprintf("the event breaks the schema of %s, version %s: %v", e.typ.Name, date, err)
		return &event.Error{Code: event.CodeInvalid, Field: rootData, Message: message}
	}
	return nil
}

// Version returns the date of the version that an endpoint gets. It is empty if the type has none.
func (e *Event) Version(endpoint string, pin model.Date) model.Date {
	if written, _ := e.writtenVersion(); len(e.typ.Versions) > 0 { // Fill says what is wrong with its label
		return e.typ.Versions[min(written, e.typ.wantedBy(endpoint, pin))].Date
	}
	return ""
}

// Fill gives d the event in the payload format of its Endpoint, unless that one's filter does not take it.
// If the payload format cannot be made, d has no body, and says why. Nobody may change the body.
func (e *Event) Fill(d *model.Delivery, f *Format) (taken bool) {
	if f == nil {
		f = new(Format)
	}
	d.Body, d.ContentType, d.Fault, d.Message = nil, e.content.ContentType, "", ""
	d.Recipe, d.Envelope = f.selection, ""
	fail := func(fault model.Fault, err error) bool {
		d.Fault, d.Message = fault, shorten(err.Error())
		return true
	}
	written, err := e.writtenVersion()
	version := min(written, e.typ.wantedBy(d.Endpoint, f.Version))
	if f.Thin && f.Filter == "" { // it is the same in every version
		d.Notice, d.ContentType, d.Body = e.typ.deprecationNotice(version), "", e.thinEnvelope().bytes()
		return true
	}
	if !f.Thin {
		d.Envelope = e.spareEnvelope(version)
	}
	if !f.Thin && version < written {
		d.Recipe = steppedTo(e.typ.Versions[version].Date, f.selection)
	}
	d.Notice = e.typ.deprecationNotice(version)
	switch {
	case version == written && f.Filter == "" && f.Fields == nil:
		d.Body = e.content.Body()
		return true
	case version < written && err != nil:
		return fail(model.FaultRender, err)
	}
	inVersion := e.inVersion(written, written-version)
	if inVersion.err != nil {
		return fail(model.FaultRender, inVersion.err)
	}
	if taken, err := inVersion.matchesFilter(f); err != nil {
		return fail(model.FaultFilter, fmt.Errorf("the filter failed: %w", err))
	} else if !taken {
		return false
	}
	if d.Body, err = e.body(inVersion, f); err != nil {
		return fail(model.FaultRender, fmt.Errorf("the fields cannot be selected: %w", err))
	}
	if f.Thin {
		d.ContentType = ""
	} else if version < written && len(d.Body) > e.maxBytes { // a step weighs only the part that it changes
		d.Body = nil
		return fail(model.FaultRender, versionError(e.typ.Versions[version].Date, errTooLarge))
	}
	return true
}

func (e *Event) thinEnvelope() object {
	if e.thin == nil {
		e.thin = thin(split(string(e.content.Envelope)))
	}
	return e.thin
}

// spareEnvelope returns what Narrow needs beside a body of the platform's own: all that a thin body has, and the
// version. It is empty for any other body, and where it might not fit in a record.
func (e *Event) spareEnvelope(version int) string {
	const maxBytes = 4 << 10
	if e.content.Payload == nil {
		return ""
	}
	envelope := e.thinEnvelope()
	if len(e.typ.Versions) > 0 {
		envelope = withAPIVersion(envelope, e.typ.Versions[version].Date)
	}
	if text := envelope.String(); len(text) <= maxBytes {
		return text
	}
	return ""
}

func (e *Event) body(d *versioned, f *Format) ([]byte, error) {
	switch {
	case f.Thin:
		return thin(d.envelope).bytes(), nil
	case f.Fields == nil:
		if d.body == nil {
			d.body = e.join(d.envelope)
		}
		return d.body, nil
	case d.envelope.get(rootData) == "":
		return nil, errNotJSON
	}
	fields, err := f.fields()
	if err != nil {
		return nil, err
	}
	narrowed, err := fields.narrow(d.envelope)
	if err != nil {
		return nil, err
	}
	return e.join(narrowed), nil
}

// join returns the body that an envelope stands for.
func (e *Event) join(envelope object) []byte {
	switch data := envelope.get(rootData); {
	case e.content.Payload == nil:
		return envelope.bytes()
	case data == "": // not JSON, so no step has touched it
		return e.content.Payload
	default:
		return []byte(data)
	}
}

// Example returns the version and the data of the example to make an endpoint's test from:
// that of its own version, or else of the nearest newer one. A nil Type has none.
func (t *Type) Example(endpoint string, pin model.Date) (version model.Date, data string, found bool) {
	if t != nil {
		for _, v := range t.Versions[t.wantedBy(endpoint, pin):] {
			if v.Example != "" {
				return v.Date, v.Example, true
			}
		}
	}
	return "", "", false
}
