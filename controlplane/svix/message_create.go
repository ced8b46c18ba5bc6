package svix

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
	"hooklane/internal/event"
	"hooklane/internal/model"
)

const (
	maxEventIDBytes = event.MaxLabelBytes
	day             = 24 * time.Hour
)

type messageIn struct {
	EventID        optional[string]   `json:"eventId"`
	EventType      string             `json:"eventType"`
	Payload        jsontext.Value     `json:"payload"`
	Data           jsontext.Value     `json:"data"` // another name for it
	Channels       optional[[]string] `json:"channels"`
	Tags           []string           `json:"tags"`
	Application    *applicationIn     `json:"application"`
	RetentionDays  *uint16            `json:"payloadRetentionPeriod"`
	RetentionHours *uint16            `json:"payloadRetentionHours"`
	DeliverAt      *string            `json:"deliverAt"`
	Raw            rawPayloadIn       `json:"transformationsParams"`
	Rest           rest               `json:",embed"`
}

// rawPayloadIn is how the SDKs send a body that is not JSON, or whose bytes matter.
type rawPayloadIn struct {
	Text    *string           `json:"rawPayload"`
	Headers map[string]string `json:"headers"`
	Rest    rest              `json:",embed"`
}

func (in *messageIn) message() (service.NewMessage, error) {
	m := service.NewMessage{
		EventID: in.EventID.Value, Type: in.EventType, Payload: in.Payload, Channels: in.Channels.Value, Tags: in.Tags,
	}
	if m.Payload == nil {
		m.Payload = in.Data
	}
	switch {
	case m.Payload == nil:
		return m, required("payload", false)
	case jsontext.Value(m.Payload).Kind() != '{':
		return m, invalid("payload", "must be an object")
	case in.Payload != nil && in.Data != nil:
		return m, invalid("data", "is another name for payload: give only one of them")
	case in.DeliverAt != nil:
		return m, invalid("deliverAt", "is not supported: Hooklane sends each message at once, so create it when it is due")
	case len(m.EventID) > maxEventIDBytes:
		return m, invalid("eventId", fmt.Sprintf("must have at most %d characters", maxEventIDBytes))
	}
	err := cmp.Or(
		in.Rest.check(),
		plainName.check("eventType", in.EventType),
		checkUID("eventId", in.EventID, model.MessagePrefix),
		channelName.checkList("channels", in.Channels),
		tagName.check("tags", in.Tags...),
		in.applyRetention(&m),
		in.Raw.applyTo(&m),
	)
	return m, err
}

// applyRetention lets hours outrank days, which older SDKs always send.
func (in *messageIn) applyRetention(m *service.NewMessage) error {
	const svixDefault = 90 * day
	switch {
	case in.RetentionHours != nil:
		m.KeepFor = time.Duration(*in.RetentionHours) * time.Hour
	case in.RetentionDays != nil:
		m.KeepFor = time.Duration(*in.RetentionDays) * day
	default:
		return nil
	}
	if m.KeepFor == 0 || m.KeepFor > svixDefault {
		return invalid("payloadRetentionPeriod", "must be from an hour to 90 days")
	}
	if in.RetentionHours == nil && m.KeepFor == svixDefault { // an SDK has filled it in, and nobody has asked for it
		m.KeepFor = 0
	}
	return nil
}

func (in rawPayloadIn) applyTo(m *service.NewMessage) error {
	const field = "transformationsParams"
	if in.Rest.check() != nil || in.Text == nil && len(in.Headers) > 0 {
		return invalid(field, "may have only rawPayload and its content-type, since Hooklane runs no transformations")
	}
	if in.Text == nil {
		return nil
	}
	if *in.Text == "" {
		return invalid(field+".rawPayload", "must not be empty")
	}
	m.Text, m.ContentType = *in.Text, "application/json"
	for name, value := range in.Headers {
		if !strings.EqualFold(name, "content-type") {
			return invalid(field+".headers", "may have only content-type: set other headers on the endpoint")
		}
		m.ContentType = value
	}
	return nil
}

func createMessage(x *exchange) error {
	q := x.query()
	withContent := q.withContent()
	body := x.shared.NewBody(x.ctx, x.by)
	defer body.Release()
	in, err := readMessage(x, &body)
	if err := cmp.Or(q.err, err); err != nil {
		return err
	}
	m, err := in.message()
	if err != nil {
		return err
	}
	if err := x.ensureApp(in.Application); err != nil {
		return err
	}
	m.IdempotencyKey, m.Traceparent = frontend.IdempotencyKey(x.r.Header), x.r.Header.Get("Traceparent")
	accepted, err := x.service.Messages.Create(x.ctx, x.by, x.app, m)
	x.idempotency.Replayed = accepted.Replayed

	shown := service.Message{ID: accepted.ID, Time: accepted.Time, EventID: m.EventID, Type: m.Type, Channels: m.Channels, Tags: m.Tags}
	shown.Body = m.Payload
	if m.Text != "" {
		shown.Body = []byte(m.Text)
	}
	return answer(x, http.StatusAccepted, showMessage(shown, withContent), err)
}

func readMessage(x *exchange, body *frontend.Body) (in messageIn, _ error) {
	const copies = 2 // beside the body: the decoded payload, and the event
	err := body.Read(x.w, x.r, x.service.MaxEventBytes())
	if _, cutShort := errors.AsType[*frontend.ReadError](err); cutShort {
		return in, badRequest(err.Error())
	}
	if errors.Is(err, frontend.ErrBodyTimedOut) {
		return in, &problem{http.StatusRequestTimeout, "timeout", err.Error()}
	}
	if err == nil {
		err = body.Reserve(x.ctx, cap(body.Bytes)+copies*len(body.Bytes))
	}
	if err == nil {
		err = unmarshal(body.Bytes, &in)
	}
	return in, err
}

type exampleIn struct {
	EventType string `json:"eventType"`
	Index     int    `json:"exampleIndex"`
	Rest      rest   `json:",embed"`
}

func sendExample(x *exchange) error {
	in, err := decode[exampleIn](x)
	if err := cmp.Or(err, in.Rest.check(), plainName.check("eventType", in.EventType)); err != nil {
		return err
	}
	accepted, err := x.service.Messages.SendExample(x.once(), x.by, x.endpoint(), service.ExampleOptions{Type: in.EventType, Index: in.Index})
	shown := service.Message{ID: accepted.ID, Time: accepted.Time, Type: in.EventType}
	return answer(x, http.StatusAccepted, showMessage(shown, false), err)
}
