package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/history"
	"hooklane/internal/model"
)

// Message is an event in the history.
type Message struct {
	ID, EventID, Type string // EventID is empty unless the sender gave one
	Channels, Tags    []string
	Time              time.Time
	// Body is that of its webhooks. It is nil if it was not asked for, or is gone.
	Body []byte
}

func showMessage(e *history.Event) Message {
	m := Message{ID: e.ID, Type: e.Type, Channels: e.Channels(), Tags: e.Tags(), Time: timeOf(max(firstMicro, min(e.Created, lastMicro)))}
	if strings.HasPrefix(e.ID, ownMessagePrefix) {
		m.EventID = e.ResourceID
	}
	return m
}

// showMessages loads the bodies if they are wanted, and then may stop early, since those may be large.
func showMessages(ctx context.Context, c *call, t history.Tenant, events []history.Event, withBodies bool) ([]Message, error) {
	messages := showAll(events, showMessage)
	if !withBodies || len(events) == 0 {
		return messages, nil
	}
	contents, err := loadContents(ctx, c, t, events, maxPageBytes)
	if err != nil {
		return nil, err
	}
	messages = messages[:len(contents)]
	for i := range messages {
		messages[i].Body = contents[i].Body()
	}
	if len(messages) == 1 {
		return messages, c.audit(ctx, c.tenant, messages[0].ID, "")
	}
	return messages, c.audit(ctx, c.tenant, "", strings.Join(showAll(messages, func(m *Message) string { return m.ID }), " "))
}

// findMessage takes a message's id or its eventId. The message may have just been published.
func findMessage(ctx context.Context, c *call, app App, name string) (history.Tenant, history.Event, error) {
	if !model.IsSvixID(model.MessagePrefix, name) {
		claim, err := c.Store.Claims.Get(ctx, eventIDClaim(app, name))
		if err != nil {
			return history.Tenant{}, history.Event{}, err
		}
		name = cmp.Or(claim.MessageID, name)
	}
	// A busy history is always a little behind, so waiting for it would make every miss slow.
	if model.IsSvixID(model.MessagePrefix, name) && strings.HasPrefix(name, ownMessagePrefix) {
		return awaitEvent(ctx, c, c.tenant, name)
	}
	return findEvent(ctx, c, c.tenant, name)
}

// Get returns the message with an id or an eventId.
func (s Messages) Get(ctx context.Context, by auth.Caller, app App, name string, withBody bool) (Message, error) {
	return run(ctx, s.core, by, OpGetEvent, nil, func(ctx context.Context, c *call) (Message, error) {
		t, e, err := findMessage(ctx, c, app, name)
		if err != nil {
			return Message{}, err
		}
		messages, err := showMessages(ctx, c, t, []history.Event{e}, withBody)
		if err != nil {
			return Message{}, err
		}
		return messages[0], nil
	})
}

const maxLastMessages = 10_000

// lastMessage is the one that this replica has published last for a tenant.
type lastMessage struct {
	id string
	at time.Time
}

// awaitLastMessage lets a list show a message that was just published. If the history is behind, the list will not.
func awaitLastMessage(ctx context.Context, c *call) {
	if last, found := c.lastMessages.Peek(c.tenant); found && time.Since(last.at) < historyWait {
		_, _, _ = awaitEvent(ctx, c, c.tenant, last.id)
	}
}

// MessageFilter selects messages. Each field narrows the list only if it is set.
type MessageFilter struct {
	Types    []string // any of them
	Channels []string // likewise
	Tag      string
}

func (f MessageFilter) isZero() bool { return f.Types == nil && f.Channels == nil && f.Tag == "" }

func (f MessageFilter) takes(e *history.Event) bool {
	return (f.Types == nil || model.Matches(f.Types, e.Type)) &&
		(f.Tag == "" || slices.Contains(e.Tags(), f.Tag)) &&
		(f.Channels == nil || slices.ContainsFunc(e.Channels(), func(name string) bool { return slices.Contains(f.Channels, name) }))
}

// MessageQuery selects a part of a list of messages, or of their deliveries or attempts.
type MessageQuery struct {
	Scan
	Window
	MessageFilter
	WithBodies bool
}

// List returns messages in the order of their times.
func (s Messages) List(ctx context.Context, by auth.Caller, q MessageQuery) (Part[Message], error) {
	return run(ctx, s.core, by, OpListEvents, q, func(ctx context.Context, c *call) (none Part[Message], _ error) {
		span, err := q.span(q.Window)
		if err != nil {
			return none, err
		}
		if q.Past == "" || q.Rising {
			awaitLastMessage(ctx, c)
		}
		t, err := tenantHistory(ctx, c, c.tenant)
		if err != nil {
			return none, err
		}
		found, err := t.ByCreation(ctx, history.EventFilter{Tag: q.Tag, Also: q.takes}, span)
		if err != nil {
			return none, err
		}
		messages, err := showMessages(ctx, c, t, found.Rows, q.WithBodies)
		if err != nil {
			return none, err
		}
		placeOf := (*history.Event).CreationPlace
		part := showPart(cutTo(found, len(messages), placeOf), placeOf, showMessage)
		part.Rows = messages
		return part, nil
	})
}

// FeedQuery selects the next messages of a feed. Its Scan is always rising.
type FeedQuery struct {
	MessageQuery
	Endpoint string // if set, only the messages that it subscribes to, whatever its status
}

// Feed returns messages in the order recorded, and passes none. Its result always has a Last to go on from.
func (s Messages) Feed(ctx context.Context, by auth.Caller, q FeedQuery) (Part[Message], error) {
	return run(ctx, s.core, by, OpListEvents, q, func(ctx context.Context, c *call) (none Part[Message], _ error) {
		filter, err := q.filter(ctx, c)
		if err != nil {
			return none, err
		}
		awaitLastMessage(ctx, c)
		t, err := tenantHistory(ctx, c, c.tenant)
		if err != nil {
			return none, err
		}
		feed := EventQuery{PageQuery: PageQuery{Limit: q.Limit, Cursor: q.Past}}
		if !q.Since.IsZero() {
			feed.CreatedAfter = q.Since.Format(time.RFC3339Nano)
		}
		found, err := feed.nextInFeed(ctx, t, filter)
		if err != nil {
			return none, err
		}
		messages, err := showMessages(ctx, c, t, found.events, true)
		if err != nil {
			return none, err
		}
		done := found.reachedEnd && len(messages) == len(found.events)
		return Part[Message]{Rows: messages, Last: *found.cursorAfter(len(messages)), Done: done}, nil
	})
}

func (q FeedQuery) filter(ctx context.Context, c *call) (f history.EventFilter, err error) {
	f.Also = q.takes
	if q.Endpoint != "" {
		to, err := c.Registry.Endpoint(ctx, c.caller.Scope(), q.Endpoint)
		if err != nil {
			return f, err
		}
		subscribed := MessageFilter{Types: to.Events, Channels: to.Channels}
		f.Also = func(e *history.Event) bool {
			return q.takes(e) && (e.Endpoint == to.ID || e.Endpoint == "" && subscribed.takes(e))
		}
	}
	f.Without, err = c.Registry.Cancellations(ctx)
	return f, err
}
