package svix

import (
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"hooklane/controlplane/service"
)

type messageOut struct {
	ID        string         `json:"id"`
	EventID   *string        `json:"eventId"`
	EventType string         `json:"eventType"`
	Payload   jsontext.Value `json:"payload"`
	Channels  []string       `json:"channels"`
	Tags      []string       `json:"tags,omitempty"`
	Timestamp time.Time      `json:"timestamp"`
}

func showMessage(m service.Message, withContent bool) messageOut {
	out := messageOut{
		ID: m.ID, EventID: orNull(m.EventID), EventType: m.Type, Payload: jsontext.Value(`{}`),
		Channels: m.Channels, Tags: m.Tags, Timestamp: m.Time,
	}
	if withContent {
		out.Payload = payloadOf(m.Body)
	}
	return out
}

// payloadOf returns an object whatever the body is, since that is all that the SDKs can decode.
func payloadOf(body []byte) jsontext.Value {
	switch value := jsontext.Value(body); {
	case body == nil:
		return jsontext.Value(`{"expired":true}`)
	case value.Kind() == '{' && utf8.Valid(body) && value.IsValid(verbatim):
		return value
	}
	text, _ := jsontext.AppendQuote([]byte(`{"raw":`), strings.ToValidUTF8(string(body), "\ufffd")) // fails only on other bytes
	return append(text, '}')
}

// messageID returns the id of the path's message, which the path may name by its eventId.
func (x *exchange) messageID() (string, error) {
	m, err := x.service.Messages.Get(x.ctx, x.by, x.app, x.r.PathValue("message"), false)
	return m.ID, err
}

func getMessage(x *exchange) error {
	q := x.query()
	withContent := q.withContent()
	if q.err != nil {
		return q.err
	}
	m, err := x.service.Messages.Get(x.ctx, x.by, x.app, x.r.PathValue("message"), withContent)
	return answer(x, http.StatusOK, showMessage(m, withContent), err)
}

type rawPayloadOut struct {
	Payload string `json:"payload"`
}

func getRawPayload(x *exchange) error {
	m, err := x.service.Messages.Get(x.ctx, x.by, x.app, x.r.PathValue("message"), true)
	if err == nil && m.Body == nil {
		return &problem{http.StatusBadRequest, "missing_payload", "the payload has expired, or was expunged"}
	}
	return answer(x, http.StatusOK, rawPayloadOut{string(m.Body)}, err)
}

func listMessages(x *exchange) error {
	q := x.query()
	p, selected := q.history()
	if q.err != nil {
		return q.err
	}
	found, err := x.service.Messages.List(x.ctx, x.by, selected)
	show := func(m service.Message) messageOut { return showMessage(m, selected.WithBodies) }
	return answer(x, http.StatusOK, showList(p, found, show), err)
}

// poll serves the feed of an application, or of what one of its endpoints subscribes to.
func poll(x *exchange) error {
	q := x.query()
	selected := service.FeedQuery{Endpoint: x.endpoint(), MessageQuery: service.MessageQuery{
		Scan:          service.Scan{Limit: q.limit(), Past: q.values.Get("iterator")},
		Window:        service.Window{Since: q.time("after")},
		MessageFilter: q.filter(),
	}}
	if q.err != nil {
		return q.err
	}
	found, err := x.service.Messages.Feed(x.ctx, x.by, selected)
	show := func(m service.Message) messageOut { return showMessage(m, true) }
	return answer(x, http.StatusOK, listOut[messageOut]{Data: showAll(found.Rows, show), Iterator: &found.Last, Done: found.Done}, err)
}

func expungeMessage(x *exchange) error {
	id, err := x.messageID()
	if err != nil {
		return err
	}
	return x.noContent(x.service.Events.ErasePayload(x.ctx, x.by, id))
}

func resend(x *exchange) error {
	id, err := x.messageID()
	if err == nil {
		_, err = x.service.Replays.ResendEvent(x.once(), x.by, id, service.ResendOptions{Endpoint: x.endpoint()})
	}
	return answer(x, http.StatusAccepted, struct{}{}, err)
}
