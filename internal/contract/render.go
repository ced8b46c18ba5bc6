package contract

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"hooklane/internal/event"
	"hooklane/internal/jsonscan"
	"hooklane/internal/model"
)

const (
	cloudEventType = event.CloudEventsType + "+json"
	// contentTypeField is in the envelope that is made for a body of the platform's own, if that is not JSON.
	// data is then its base64.
	contentTypeField = "content_type"
)

var asCloudEvent = NewFormat(&model.PayloadFormat{CloudEvents: true})

// Renders reports whether Render changes the body of an event that is sent by itself.
func (f *Format) Renders() bool { return f != nil && (f.CloudEvents || f.Template != "") }

// Render gives d its final body: a CloudEvent, a template's value, or for a batch an envelope, since an event
// there needs its own id. If that fails, d has no body, and says why. The body's old bytes are not changed.
//
// This happens at each attempt, so a template that is mended also applies to the deliveries that wait.
func Render(d *model.Delivery, f *Format, batched bool) { render(d, f, batched, false) }

// RenderPing is Render for a ping, which has none of a real event's data. Where
// a template reads what the ping lacks, it gives the ping's type in that place.
func RenderPing(d *model.Delivery, f *Format, batched bool) { render(d, f, batched, true) }

func render(d *model.Delivery, f *Format, batched, ping bool) {
	switch {
	case d.Fault != "":
	case f != nil && f.CloudEvents:
		d.Body, d.ContentType = cloudEventOf(envelopeOf(d), d.Tenant).bytes(), cloudEventType
	case f != nil && f.Template != "":
		t, err := f.template()
		if err == nil && ping {
			t, err = t.withPlaceholder(d.EventType)
		}
		if err == nil {
			d.Body, err = t.render(envelopeOf(d), 2*len(d.Body)+templateRoomBytes)
		}
		d.ContentType = ""
		if err != nil {
			d.Body, d.Fault, d.Message = nil, model.FaultRender, shorten("the template failed: "+err.Error())
		}
	case batched && (d.Envelope != "" || !isEnvelope(d)):
		d.Body, d.ContentType = envelopeOf(d).bytes(), ""
	}
}

// JoinBatch returns the body of a request to an endpoint that takes batches.
func JoinBatch(events ...[]byte) []byte {
	const opening, closing = `{"events":[`, `]}`
	size := len(opening) + len(closing)
	for _, e := range events {
		size += len(e) + len(",")
	}
	body := append(make([]byte, 0, size), opening...)
	for i, e := range events {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(body, e...)
	}
	return append(body, closing...)
}

// envelopeOf returns a delivery's event as an envelope, in which a body of the platform's own is the data.
func envelopeOf(d *model.Delivery) object {
	if d.Envelope == "" && isEnvelope(d) {
		return split(string(d.Body))
	}
	envelope := split(d.Envelope)
	if d.Envelope == "" { // a dead letter keeps none
		created := d.EventTime.Time().UTC().Format(time.RFC3339Nano)
		envelope = object{
			named("id", jsonscan.Quote(d.EventID)),
			named("type", jsonscan.Quote(d.EventType)),
			named("created_at", jsonscan.Quote(created)),
		}
	}
	if own := ownJSON(d.Body); own != "" {
		return envelope.with(rootData, own)
	}
	return append(envelope.with(rootData, jsonscan.Quote(base64.StdEncoding.EncodeToString(d.Body))),
		named(contentTypeField, jsonscan.Quote(cmp.Or(d.ContentType, "application/octet-stream"))))
}

// ownJSON returns a body of the platform's own without the space around it, or nothing if it is not JSON.
func ownJSON(body []byte) string {
	own := string(bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))))
	if !jsonscan.Valid(own) || !utf8.ValidString(own) {
		return ""
	}
	return own
}

// cloudEventOf returns the structured form of CloudEvents 1.0. An event that came as a CloudEvent gets its own
// attributes back. Any other gets them from its envelope.
func cloudEventOf(envelope object, tenant string) object {
	attributes := split(envelope.get(event.CloudEventField))
	isBase64 := attributes.get(event.DataEncoding) != "" || envelope.get(contentTypeField) != ""
	cameAsOne := len(attributes) > 0
	if !cameAsOne {
		attributes = object{
			named("id", envelope.get("id")),
			named("source", jsonscan.Quote("/tenants/"+url.PathEscape(tenant))),
			named("datacontenttype", cmp.Or(envelope.get(contentTypeField), `"application/json"`)),
		}
	}
	ce := append(object{named("specversion", `"1.0"`)}, attributes.without("specversion").without(event.DataEncoding)...)
	ce = append(ce, named("type", envelope.get("type")), named("time", strings.ToUpper(envelope.get("created_at"))))
	for _, e := range extensions {
		// An attribute cannot be an object, nor a number beyond 32 bits, so any other value goes as its JSON text.
		if value := envelope.get(e.field); value != "" && ce.get(e.attribute) == "" && value != `""` {
			if value[0] != '"' {
				value = jsonscan.Quote(value)
			}
			ce = append(ce, named(e.attribute, value))
		}
	}
	switch data := envelope.get(rootData); {
	case isBase64 && strings.HasPrefix(data, `"`):
		return append(ce, named("data_base64", data))
	case data == "" || data == "null" && cameAsOne:
		return ce
	default:
		return append(ce, named(rootData, data))
	}
}

// extensions are the attributes that hold an envelope's other fields. Their names may have only letters and digits.
var extensions = []struct{ field, attribute string }{
	{"resource_id", "subject"},
	{"api_version", "apiversion"},
	{"version", "version"},
	{rootPrevious, "previousattributes"},
	{rootMetadata, "metadata"},
}
