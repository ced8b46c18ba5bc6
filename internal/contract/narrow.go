package contract

import (
	"bytes"
	"errors"
	"slices"

	"github.com/tidwall/gjson"

	"hooklane/internal/event"
	"hooklane/internal/model"
)

var errNoEnvelope = errors.New("the endpoint turned thin while this delivery waited, and its body cannot be made so: replay it")

// Narrow cuts a delivery that has waited down to what its endpoint takes now. It treats the body as the event, so it
// can only take away: what an earlier payload format left out stays out. The filter is not asked again. If the
// payload format cannot be made, d has no body, and says why. The body's old bytes are not changed.
func Narrow(d *model.Delivery, t *Type, f *Format, maxBytes int) {
	if f == nil || d.Fault != "" {
		return
	}
	content := event.Content{Envelope: d.Body, Recorded: d.EventTime.Time()}
	switch {
	case d.Envelope != "":
		content.Envelope, content.Payload, content.ContentType = []byte(d.Envelope), d.Body, d.ContentType
	case isEnvelope(d):
		if !gjson.GetBytes(d.Body, rootData).Exists() { // it is thin already
			return
		}
	case f.Thin:
		d.Body, d.Fault, d.Message = nil, model.FaultRender, errNoEnvelope.Error()
		return
	default: // nothing says which version the body is in, and steps that ran twice would damage it
		t = nil
		content.Envelope, content.Payload, content.ContentType = []byte("{}"), d.Body, d.ContentType
	}
	before, notice := d.Recipe, d.Notice
	NewEvent(t, content, maxBytes).Fill(d, f.withoutFilter())
	if t == nil {
		d.Notice = notice
	}
	switch {
	case d.Recipe == "" || d.Recipe == before:
		d.Recipe = before
	case before != "":
		d.Recipe = before + recipeThen + d.Recipe
	}
}

// isEnvelope tells a body that Hooklane wrapped from one of the platform's own.
func isEnvelope(d *model.Delivery) bool {
	if d.ContentType != "" || !bytes.HasPrefix(d.Body, []byte(`{"id":`)) {
		return false
	}
	members := split(string(d.Body))
	foreign := slices.ContainsFunc(members, func(m member) bool { return !slices.Contains(envelopeFields, m.name) })
	return !foreign && members.get("created_at") != "" &&
		gjson.Parse(members.get("id")).Str == d.EventID && gjson.Parse(members.get("type")).Str == d.EventType
}
