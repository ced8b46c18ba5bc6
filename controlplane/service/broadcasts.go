package service

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/store"
	"hooklane/internal/event"
	"hooklane/internal/model"
)

// Broadcasts publishes one event for many tenants.
type Broadcasts subject

// Broadcast is a broadcast and its progress.
type Broadcast struct {
	ID           string          `json:"id"`
	EventID      string          `json:"event_id" doc:"The same for every tenant."`
	EventType    string          `json:"event_type"`
	TenantPrefix *string         `json:"tenant_prefix"`
	Status       store.JobStatus `json:"status" enum:"running,completed,cancelled,failed" doc:"Completed means that it is published for every tenant."`
	Message      *string         `json:"message" doc:"Why it waits, or has failed."`
	Published    int64           `json:"published" doc:"For how many tenants so far."`
	CreatedAt    time.Time       `json:"created_at"`
	FinishedAt   *time.Time      `json:"finished_at"`
}

func showBroadcast(b *store.Broadcast) Broadcast {
	return Broadcast{
		ID: b.ID, EventID: b.EventID, EventType: b.EventType, TenantPrefix: orNull(b.Scope.Prefix()),
		Status: b.Status, Message: orNull(b.Message), Published: b.Published,
		CreatedAt: b.Created.Time(), FinishedAt: timeOrNull(b.Finished),
	}
}

const prefixField = "tenant_prefix"

// Start takes an event without a tenant, which may have the further member tenant_prefix.
func (s Broadcasts) Start(ctx context.Context, by auth.Caller, text []byte) (Broadcast, error) {
	return run(ctx, s.core, by, OpCreateBroadcast, nil, func(ctx context.Context, c *call) (none Broadcast, _ error) {
		text, prefix, err := cutPrefix(text)
		if err != nil {
			return none, err
		}
		e, err := parseEvent(ctx, c, new(schemaCheck), text)
		job := store.Broadcast{
			Scope: by.Scope().Within(prefix), EventType: e.Type, EventID: cmp.Or(e.ID, model.NewID(model.EventPrefix, time.Now())),
		}
		switch {
		case err != nil:
			return none, err
		case e.Warnings() != nil: // it may be a mistyped tenant_prefix, without which every tenant gets the event
			return none, NewError(KindInvalid, CodeFieldUnknown, "nothing was broadcast, since "+
				strings.Replace(e.Warnings()[0], "was ignored", "would be ignored", 1))
		case c.tenant != "":
			return none, invalidf(TenantField, "must be left out, since a broadcast is for many tenants")
		case e.Tenant != "":
			return none, Invalid(event.CodeInvalid, "tenant", "must be left out; "+prefixField+" chooses among the tenants")
		case e.Endpoint != "":
			return none, Invalid(event.CodeInvalid, "endpoint", "must be left out, since an endpoint is one tenant's")
		case job.Scope.IsNone():
			return none, forbidden("the key is for the tenants that start with " + by.TenantPrefix()).at(prefixField)
		}
		err = c.Store.Broadcasts.Create(ctx, &job, text)
		return showBroadcast(&job), err
	})
}

// cutPrefix takes tenant_prefix out of an event, whose other members keep their bytes.
// It leaves what is not a JSON object for the event's parser to refuse.
func cutPrefix(text []byte) (rest []byte, prefix string, err error) {
	if object := gjson.ParseBytes(text); !gjson.ValidBytes(text) || !object.IsObject() {
		return text, "", nil
	}
	rest = []byte{'{'}
	found := false
	for name, value := range gjson.ParseBytes(text).ForEach {
		switch {
		case keyword(name.Str) != prefixField:
			if len(rest) > 1 {
				rest = append(rest, ',')
			}
			rest = append(rest, name.Raw+":"+value.Raw...)
			continue
		case found:
			return nil, "", invalidf(prefixField, "is given twice")
		case value.Type == gjson.String:
			prefix, err = parseTenantPrefix(prefixField, Set(value.Str))
		case value.Type != gjson.Null:
			err = invalidf(prefixField, "must be a string")
		}
		if err != nil {
			return nil, "", err
		}
		found = true
	}
	return append(rest, '}'), prefix, nil
}

// Get returns a broadcast.
func (s Broadcasts) Get(ctx context.Context, by auth.Caller, id string) (Broadcast, error) {
	return run(ctx, s.core, by, OpGetBroadcast, nil, func(ctx context.Context, c *call) (Broadcast, error) {
		b, err := c.Store.Broadcasts.Get(ctx, keyScope(by), id)
		return showBroadcast(&b), err
	})
}

// List returns broadcasts, newest first.
func (s Broadcasts) List(ctx context.Context, by auth.Caller, q PageQuery) (Page[Broadcast], error) {
	return run(ctx, s.core, by, OpListBroadcasts, q, func(ctx context.Context, c *call) (Page[Broadcast], error) {
		before, err := decodeCursor[string](q.Cursor)
		if err != nil {
			return Page[Broadcast]{}, err
		}
		found, err := c.Store.Broadcasts.List(ctx, keyScope(by), before, q.rows())
		return showPage(found, showBroadcast), err
	})
}

// Cancel stops a broadcast. The tenants that it has reached still get the event.
func (s Broadcasts) Cancel(ctx context.Context, by auth.Caller, id string) (Broadcast, error) {
	return run(ctx, s.core, by, OpCancelBroadcast, nil, func(ctx context.Context, c *call) (Broadcast, error) {
		b, err := c.Store.Broadcasts.Cancel(ctx, keyScope(by), id)
		return showBroadcast(&b), err
	})
}
