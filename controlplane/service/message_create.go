package service

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/store"
	"hooklane/internal/jsonscan"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// Messages are events as Svix's API has them. A message is an event whose id Hooklane makes, and whose payload is
// the whole body. The sender's own name for it, its eventId, is the event's resource_id.
type Messages subject

const (
	ownMessagePrefix = model.MessagePrefix + model.OwnSvixMark

	// keepKeys is how long a caller's own idempotency key gets its first answer.
	keepKeys = 24 * time.Hour

	claimPollInterval = 20 * time.Millisecond
	claimWait         = 15 * time.Second // longer than a lease
)

// NewMessage is a request to publish a message.
type NewMessage struct {
	EventID string // if set, no other message of the application may have it
	Type    string
	Payload []byte // JSON
	// Text, if set, is the body in place of Payload, and has the ContentType.
	Text, ContentType string
	Channels, Tags    []string
	// KeepFor, if set, is the longest that the payload may be kept.
	KeepFor time.Duration

	IdempotencyKey, Traceparent string
}

// AcceptedMessage names a message that is durable.
type AcceptedMessage struct {
	ID       string
	Time     time.Time
	Replayed bool // an earlier call with the same idempotency key has published it
}

// Create publishes a message. It keeps none of the request's bytes.
func (s Messages) Create(ctx context.Context, by auth.Caller, app App, m NewMessage) (AcceptedMessage, error) {
	return run(ctx, s.core, by, OpPublishEvent, nil, func(ctx context.Context, c *call) (none AcceptedMessage, _ error) {
		if kept := c.History.KeepsPayloadsFor(); m.KeepFor != 0 && m.KeepFor < kept {
			return none, invalidf("keep_for", "is shorter than the %v for which this Hooklane keeps every payload: "+
				"leave it out, or have the operator lower --keep-payloads", model.Duration(kept))
		}
		done, err := c.shares.awaitWrite(ctx, c.tenant, len(m.Payload)+len(m.Text))
		if err != nil {
			return none, err
		}
		defer done()
		accepted := AcceptedMessage{ID: m.newID(app), Time: time.Now().UTC().Truncate(time.Microsecond)}
		record, err := m.record(ctx, c, app.Tenant, "", accepted)
		if err != nil {
			return none, err
		}
		if claim, needed := m.claim(c, app, accepted); needed {
			return m.publishOnce(ctx, c, claim, record)
		}
		return accepted, m.publish(ctx, c, accepted.ID, record)
	})
}

// hasAutomaticKey reports whether the idempotency key is one that Svix's SDKs give each call by themselves. They repeat
// a call only for a moment, so it is enough to give the repeat the same id. The nodes drop it, with no database.
func (m *NewMessage) hasAutomaticKey() bool {
	rest, found := strings.CutPrefix(m.IdempotencyKey, "auto_")
	return found && uuid.Validate(rest) == nil
}

func (m *NewMessage) newID(app App) string {
	if !m.hasAutomaticKey() {
		return model.NewID(ownMessagePrefix, time.Now())
	}
	// Another message under a used key gets another id, so that nobody takes it for a repeat.
	return model.DeriveID(ownMessagePrefix, app.ID, m.IdempotencyKey, m.EventID, m.Type, string(m.Payload), m.Text)
}

// record checks the message as any event is checked. An endpoint, if set, is the only one that gets it.
func (m *NewMessage) record(
	ctx context.Context, c *call, tenant, endpoint string, as AcceptedMessage,
) (stream.Record, error) {
	envelope := make([]byte, 0, len(m.Payload)+len(m.Text)+256)
	envelope = jsonscan.AppendQuoted(append(envelope, `{"id":`...), as.ID)
	envelope = append(as.Time.AppendFormat(append(envelope, `,"created_at":"`...), time.RFC3339Nano), '"')
	for _, f := range [...]struct{ name, text string }{
		{"tenant", tenant}, {"type", m.Type}, {"resource_id", m.EventID}, {"endpoint", endpoint},
		{"payload_text", m.Text}, {"content_type", m.ContentType},
	} {
		if f.text != "" {
			envelope = jsonscan.AppendQuoted(appendMember(envelope, f.name), f.text)
		}
	}
	envelope = appendList(appendList(envelope, "channels", m.Channels), "tags", m.Tags)
	if m.Text == "" {
		envelope = append(appendMember(envelope, "payload"), m.Payload...)
	}
	record, _, err := Publication{}.record(ctx, c, new(schemaCheck), append(envelope, '}'), "")
	return record, err
}

func appendMember(dst []byte, name string) []byte {
	return append(jsonscan.AppendQuoted(append(dst, ','), name), ':')
}

func appendList(dst []byte, name string, items []string) []byte {
	if len(items) == 0 {
		return dst
	}
	list, _ := json.Marshal(items) // of strings
	return append(appendMember(dst, name), list...)
}

func (m *NewMessage) publish(ctx context.Context, c *call, id string, record stream.Record) error {
	err := Publication{Traceparent: m.Traceparent}.produce(ctx, c, []stream.Record{record})
	if err == nil {
		c.lastMessages.Add(string(record.Key), lastMessage{id, time.Now()})
	}
	return err
}

func eventIDClaim(app App, eventID string) string {
	return model.DeriveID("", "event id", app.ID, strconv.FormatInt(app.position, 10), eventID)
}

// claim returns what the message must have for itself: its eventId or, without one, the sender's own idempotency key.
func (m *NewMessage) claim(c *call, app App, as AcceptedMessage) (_ store.Claim, needed bool) {
	if m.EventID == "" && (m.IdempotencyKey == "" || m.hasAutomaticKey()) {
		return store.Claim{}, false
	}
	claim, now := store.Claim{MessageID: as.ID, Created: as.Time.UnixMicro()}, model.MillisOf(as.Time)
	claim.Content = model.DeriveID("", m.Type, string(m.Payload), m.Text)
	if m.IdempotencyKey != "" {
		claim.Request = model.DeriveID("", "key", app.ID, strconv.FormatInt(app.position, 10), m.IdempotencyKey)
	}
	claim.ID, claim.Expires = claim.Request, now.Add(keepKeys)
	if m.EventID != "" { // the claim is also how the message is found by its eventId
		claim.ID, claim.Expires = eventIDClaim(app, m.EventID), now.Add(max(keepKeys, c.History.KeepsFor()))
	}
	return claim, true
}

// publishOnce publishes a message unless another has its claim; see store.Claims.
func (m *NewMessage) publishOnce(
	ctx context.Context, c *call, wanted store.Claim, record stream.Record,
) (none AcceptedMessage, _ error) {
	if err := cmp.Or(c.broker.admit(ctx), checkBacklogs(c, []stream.Record{record})); err != nil {
		return none, err
	}
	claim, won, err := awaitClaim(ctx, c, wanted)
	accepted := AcceptedMessage{ID: claim.MessageID, Time: timeOf(claim.Created), Replayed: !won}
	switch {
	case err != nil:
		return none, err
	case !won && claim.Request != "" && claim.Request == wanted.Request:
		return accepted, nil
	case !won:
		return none, NewError(KindConflict, CodeEventIDUsed, "the application has a message with this eventId: "+claim.MessageID)
	case claim.MessageID != wanted.MessageID: // an earlier try may have got through
		record, err = m.record(ctx, c, string(record.Key), "", accepted)
	}
	if err == nil {
		err = m.publish(ctx, c, accepted.ID, record)
	}
	c.Store.Claims.End(ctx, claim, err == nil)
	return accepted, err
}

// awaitClaim waits while another call is at work on the claim.
func awaitClaim(ctx context.Context, c *call, wanted store.Claim) (claim store.Claim, won bool, err error) {
	for end := time.Now().Add(claimWait); time.Now().Before(end); {
		if claim, won, err = c.Store.Claims.Take(ctx, wanted); err != nil || won || claim.Published() {
			return claim, won, err
		}
		if err := task.Sleep(ctx, claimPollInterval); err != nil {
			return claim, false, err
		}
	}
	return claim, false, unavailable("other calls with this eventId or idempotency key are still running: try again")
}

// pingMessageType needs no entry in the catalog to be sent as an example.
const pingMessageType = "svix.ping"

// ExampleOptions says which example of an event type to send.
type ExampleOptions struct {
	Type  string
	Index int `json:"index" minimum:"0"` // among the examples of the newest schema
}

// SendExample publishes an event type's example as a message for one endpoint. It is sent with the header of a test.
func (s Messages) SendExample(ctx context.Context, by auth.Caller, endpointID string, o ExampleOptions) (AcceptedMessage, error) {
	return run(ctx, s.core, by, OpSendExample, o, func(ctx context.Context, c *call) (none AcceptedMessage, _ error) {
		to, err := c.Registry.Endpoint(ctx, by.Scope(), endpointID)
		if err != nil {
			return none, err
		}
		example, err := exampleOf(ctx, c, o)
		if err := cmp.Or(err, checkCollects(&to)); err != nil {
			return none, err
		}
		if err := c.limiters.pings.take(by); err != nil {
			return none, err
		}
		m, now := NewMessage{Type: o.Type, Payload: []byte(example)}, time.Now().UTC().Truncate(time.Microsecond)
		accepted := AcceptedMessage{ID: model.AsExampleID(model.NewID(ownMessagePrefix, now)), Time: now}
		record, err := m.record(ctx, c, to.Tenant, to.ID, accepted)
		if err != nil {
			return none, err
		}
		if err := c.audit(ctx, to.Tenant, to.ID, o.Type); err != nil {
			return none, err
		}
		return accepted, m.publish(ctx, c, accepted.ID, record)
	})
}

func exampleOf(ctx context.Context, c *call, o ExampleOptions) (string, error) {
	if o.Type == pingMessageType {
		return `{"success": true}`, nil
	}
	t, err := visibleType(ctx, c, o.Type)
	if err != nil {
		return "", err
	}
	for _, v := range slices.Backward(t.Versions) {
		example := gjson.Get(v.Schema, "examples."+strconv.Itoa(o.Index)).Raw
		if o.Index == 0 {
			example = cmp.Or(v.Example, example)
		}
		if example != "" {
			return example, nil
		}
	}
	return "", NewError(KindConflict, CodeNoExample, "the event type has no such example: add it to examples in its schema")
}
