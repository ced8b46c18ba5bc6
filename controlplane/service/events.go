package service

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/history"
	"hooklane/controlplane/replay"
	"hooklane/internal/event"
	"hooklane/internal/model"
)

// maxPageBytes of payloads end a page early.
const maxPageBytes = 8 << 20

// The years 0 to 9999 in Unix microseconds. A created_at with an offset can be outside them in UTC.
const firstMicro, lastMicro = -62_167_219_200_000_000, 253_402_300_800_000_000 - 1

// Events publishes events, and reads them back from the history.
type Events subject

// StoredEvent is an event in the history.
type StoredEvent struct {
	_ struct{} `additionalProperties:"true"`

	// Body is the body of the event's webhooks, byte for byte. It is nil once it has expired.
	Body []byte `json:"-"`
	// Wrapped says that Body is an envelope, with the event's id, type, time and data.
	Wrapped bool `json:"-"`

	ID        string    `json:"id,omitempty" required:"true"`
	Type      string    `json:"type,omitempty" required:"true"`
	CreatedAt time.Time `json:"created_at,omitzero" required:"true"`
	// ResourceID has no type in the OpenAPI document, since an envelope may hold any JSON there.
	ResourceID json.RawMessage `json:"resource_id,omitempty"`

	// The next three are how the REST API shows Body. The service leaves them empty.
	Data    json.RawMessage `json:"data,omitempty" doc:"Byte for byte, with the other fields of the envelope beside it."`
	Payload json.RawMessage `json:"payload,omitempty" doc:"In place of data: the whole body, if it is JSON."`
	Base64  []byte          `json:"payload_base64,omitempty" doc:"In place of payload, if it is not."`

	Tenant         string    `json:"tenant"`
	RecordedAt     time.Time `json:"recorded_at" doc:"What replays go by: its record's timestamp or, if that was absent, ahead or long past, when it was read."`
	Endpoint       string    `json:"endpoint,omitempty" doc:"The only endpoint that it was for."`
	ContentType    string    `json:"content_type"`
	PayloadExpired bool      `json:"payload_expired" doc:"The payload is gone, by its age or because it was erased."`
	PayloadErased  bool      `json:"payload_erased"`
	Cancelled      bool      `json:"cancelled" doc:"The operator has cancelled it, so it is sent no more."`
	Tags           []string  `json:"tags" nullable:"false"`
	Channels       []string  `json:"channels" nullable:"false"`

	Routing       model.Routing `json:"routing,omitempty" enum:"pending,routed,unmatched,filtered,early,cancelled,unusable" doc:"Whether it has deliveries, and if not, why. Not in lists."`
	RoutingReason model.Reason  `json:"routing_reason,omitempty" doc:"endpoint_disabled, or the reason in its dead letter."`
}

// showEvent takes a nil body for a body that has expired.
func showEvent(e *history.Event, body []byte) StoredEvent {
	var resourceID json.RawMessage
	if e.ResourceID != "" {
		resourceID, _ = json.Marshal(e.ResourceID) // a string cannot fail
	}
	return StoredEvent{
		ResourceID: resourceID, Tags: append([]string{}, e.Tags()...), Channels: append([]string{}, e.Channels()...),
		Body: body, Wrapped: e.Wrapped, PayloadExpired: body == nil,
		ID: e.ID, Type: e.Type, Tenant: e.Tenant, Endpoint: e.Endpoint,
		CreatedAt:   timeOf(max(firstMicro, min(e.Created, lastMicro))),
		RecordedAt:  e.Filed().Time(),
		ContentType: cmp.Or(e.ContentType, jsonType),
	}
}

// showEvents shows as many events as there are contents.
func showEvents(
	ctx context.Context, c *call, t history.Tenant, events []history.Event, contents []event.Content,
) ([]StoredEvent, error) {
	shown := make([]StoredEvent, len(contents))
	var gone []string
	for i := range contents {
		shown[i] = showEvent(&events[i], contents[i].Body())
		if shown[i].PayloadExpired {
			gone = append(gone, events[i].ID)
		}
	}
	erased, err := t.Erased(ctx, gone...)
	if err != nil || len(shown) == 0 {
		return shown, err
	}
	rules, err := c.Registry.Cancellations(ctx)
	for i := range shown {
		rule := rules.Match(events[i].Sendable())
		shown[i].Cancelled, shown[i].PayloadErased = rule != nil && !rule.Erases, slices.Contains(erased, shown[i].ID)
	}
	return shown, err
}

const jsonType = "application/json"

// Get returns an event with its payload.
func (s Events) Get(ctx context.Context, by auth.Caller, id string) (StoredEvent, error) {
	return run(ctx, s.core, by, OpGetEvent, nil, func(ctx context.Context, c *call) (none StoredEvent, _ error) {
		t, e, err := findEvent(ctx, c, c.tenant, id)
		if err != nil {
			return none, err
		}
		contents, err := loadContents(ctx, c, t, []history.Event{e}, 1)
		if err != nil {
			return none, err
		}
		routing, err := t.Routing(ctx, &e)
		if err != nil {
			return none, err
		}
		page, err := showEvents(ctx, c, t, []history.Event{e}, contents)
		if err != nil {
			return none, err
		}
		shown := page[0]
		shown.Routing, shown.RoutingReason = routing.Result, routing.Reason
		if shown.Routing == model.RoutingPending && (shown.Cancelled || shown.PayloadErased) {
			shown.Routing = model.RoutingCancelled
		}
		return shown, c.audit(ctx, c.tenant, e.ID, "")
	})
}

// EventQuery selects events.
type EventQuery struct {
	PageQuery
	Type          string `query:"type" doc:"Event types or prefixes such as order.*, separated by commas."`
	ResourceID    string `query:"resource_id" doc:"Letter case matters, as it does in a tag."`
	Tag           string `query:"tag"`
	CreatedAfter  string `query:"created_after" doc:"Of created_at, this very time included. RFC 3339, a date or a Unix time."`
	CreatedBefore string `query:"created_before"`
	Delivered     string `query:"delivered" choices:"true,false" doc:"false: with a delivery that is pending or failed. true: with all delivered."`
	Order         string `query:"order" choices:"desc,asc" doc:"desc by created_at (the default), or asc for a feed in the order recorded, which always has a next_cursor."`
}

// List returns a tenant's events with their payloads, either newest first or as a feed.
func (s Events) List(ctx context.Context, by auth.Caller, q EventQuery) (Page[StoredEvent], error) {
	return run(ctx, s.core, by, OpListEvents, q, func(ctx context.Context, c *call) (page Page[StoredEvent], _ error) {
		filter, find, err := q.parse()
		if err != nil {
			return page, err
		}
		t, err := tenantHistory(ctx, c, c.tenant)
		if err != nil {
			return page, err
		}
		if keyword(q.Order) == "asc" {
			if filter.Without, err = c.Registry.Cancellations(ctx); err != nil {
				return page, err
			}
		}
		found, err := find(ctx, t, filter)
		if err != nil {
			return page, err
		}
		contents, err := loadContents(ctx, c, t, found.events, maxPageBytes)
		if err != nil {
			return page, err
		}
		page.NextCursor = found.cursorAfter(len(contents))
		if page.Data, err = showEvents(ctx, c, t, found.events, contents); err != nil || len(contents) == 0 {
			return page, err
		}
		ids := showAll(page.Data, func(e *StoredEvent) string { return e.ID })
		return page, c.audit(ctx, c.tenant, "", strings.Join(ids, " "))
	})
}

// foundEvents is a page of events whose payloads are not loaded yet. Those may end the page early, after n events.
type foundEvents struct {
	events      []history.Event
	reachedEnd  bool // of a feed
	cursorAfter func(n int) *string
}

type eventFinder func(context.Context, history.Tenant, history.EventFilter) (foundEvents, error)

func (q EventQuery) parse() (f history.EventFilter, _ eventFinder, _ error) {
	for text := range strings.FieldsSeq(strings.ReplaceAll(q.Type, ",", " ")) {
		pattern, err := model.ParsePattern(text)
		if err != nil {
			return f, nil, Invalid(CodeInvalid, "type", err.Error())
		}
		f.Types = append(f.Types, pattern)
	}
	if q.Type != "" && f.Types == nil {
		return f, nil, invalidf("type", "must name an event type")
	}
	var badResource, badTag error
	f.ResourceID, badResource = searchedLabel("resource_id", q.ResourceID)
	f.Tag, badTag = searchedLabel("tag", q.Tag)
	if err := cmp.Or(badResource, badTag); err != nil {
		return f, nil, err
	}
	delivered, badDelivered := choice("delivered", q.Delivered, "true", "false")
	if delivered != "" {
		f.Delivered = new(delivered == "true")
	}
	order, badOrder := choice("order", q.Order, "desc", "asc")
	switch {
	case order != "asc":
		return f, q.newest, cmp.Or(badDelivered, badOrder)
	case f.Delivered != nil:
		return f, nil, invalidf("delivered",
			"cannot be used with order=asc: a feed passes each event once, mostly before its deliveries have ended")
	}
	return f, q.nextInFeed, badDelivered
}

func searchedLabel(field, text string) (string, error) {
	label, usable := event.ParseLabel(text)
	if text != "" && !usable {
		return "", invalidf(field, "must be 1 to %d bytes of text, with no control characters", event.MaxLabelBytes)
	}
	return label, nil
}

func (q EventQuery) window() (since, until timeBound) {
	return timeBound{"created_after", q.CreatedAfter}, timeBound{"created_before", q.CreatedBefore}
}

func (q EventQuery) newest(ctx context.Context, t history.Tenant, f history.EventFilter) (foundEvents, error) {
	span, err := q.span(q.window())
	if err != nil {
		return foundEvents{}, err
	}
	found, err := t.ByCreation(ctx, f, span)
	return foundEvents{events: found.Rows, cursorAfter: func(n int) *string {
		if n < len(found.Rows) {
			return encodeCursor(new(found.Rows[n-1].CreationPlace()))
		}
		return encodeCursor(found.Next)
	}}, err
}

func (q EventQuery) nextInFeed(ctx context.Context, t history.Tenant, f history.EventFilter) (foundEvents, error) {
	span, badWindow := PageQuery{Limit: q.Limit}.span(q.window())
	from, err := decodeCursor[history.FeedPosition](q.Cursor)
	if err := cmp.Or(badWindow, err); err != nil {
		return foundEvents{}, err
	}
	if from == nil {
		from = history.FeedPosition{}
	}
	to := maps.Clone(from)
	events, reachedEnd, err := t.Feed(ctx, f, span, to)
	return foundEvents{events, reachedEnd, func(n int) *string {
		if n == len(events) {
			return encodeCursor(&to)
		}
		for i := range n {
			from.Pass(&events[i])
		}
		return encodeCursor(&from)
	}}, err
}

func tenantHistory(ctx context.Context, c *call, tenant string) (history.Tenant, error) {
	if tenant == "" {
		return history.Tenant{}, errEventsNeedTenant()
	}
	return c.History.Tenant(ctx, c.Store.DataKeys, tenant)
}

func errEventsNeedTenant() error {
	return Invalid("tenant_required", TenantField, "is required, since each tenant has its own event ids")
}

func findEvent(ctx context.Context, c *call, tenant, id string) (history.Tenant, history.Event, error) {
	t, err := tenantHistory(ctx, c, tenant)
	if err != nil {
		return t, history.Event{}, err
	}
	e, err := t.Event(ctx, id)
	return t, e, err
}

// loadContents loads the payloads of events until it has maxBytes, within the memory for answers.
func loadContents(
	ctx context.Context, c *call, t history.Tenant, events []history.Event, maxBytes int,
) (contents []event.Content, err error) {
	if c.memory == nil {
		return t.Contents(ctx, events, maxBytes)
	}
	most := min(len(events)*c.MaxEventBytes, maxBytes+c.MaxEventBytes)
	noRoom := c.memory.Hold(ctx, c.tenant, int64(most), func() (bytes int64) {
		contents, err = t.Contents(ctx, events, maxBytes)
		for i := range contents {
			bytes += int64(len(contents[i].Envelope) + len(contents[i].Payload))
		}
		return bytes
	})
	return contents, cmp.Or(noRoom, err)
}

// loadContent loads the payload of one event, and fails if that has expired.
func loadContent(ctx context.Context, c *call, t history.Tenant, e history.Event) (event.Content, error) {
	contents, err := loadContents(ctx, c, t, []history.Event{e}, 1)
	if err != nil {
		return event.Content{}, err
	}
	if contents[0].Envelope == nil {
		return event.Content{}, replay.WhyNoPayload(ctx, t, e.ID)
	}
	return contents[0], nil
}

// SplitBody returns a webhook's body as its first result if the body is JSON, and otherwise as its second.
func SplitBody(body []byte) (asJSON json.RawMessage, asBytes []byte) {
	if utf8.Valid(body) && json.Valid(body) {
		return body, nil
	}
	return nil, body
}
