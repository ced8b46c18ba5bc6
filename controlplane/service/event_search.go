package service

import (
	"context"
	"errors"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/store"
)

const (
	searchedTenants = 2000 // at a time
	// searchTime ends a page, however few tenants it has come through.
	searchTime = 5 * time.Second
)

// EventSearch looks for an event in every tenant's history.
type EventSearch struct {
	PageQuery
	ID string `query:"id" required:"true" maxLength:"256" doc:"The event's id, which is sent as webhook-id."`
}

// FoundEvent is an event without its payload.
type FoundEvent struct {
	Tenant     string    `json:"tenant"`
	ID         string    `json:"id"`
	Type       string    `json:"type"`
	RecordedAt time.Time `json:"recorded_at"`
}

// Search returns the events that have an id, by tenant.
func (s Events) Search(ctx context.Context, by auth.Caller, q EventSearch) (Page[FoundEvent], error) {
	return run(ctx, s.core, by, OpSearchEvents, q, func(ctx context.Context, c *call) (page Page[FoundEvent], _ error) {
		page.Data, q.ID = []FoundEvent{}, strings.TrimSpace(q.ID)
		after, err := decodeCursor[string](q.Cursor)
		for end := time.Now().Add(searchTime); err == nil && time.Now().Before(end) && len(page.Data) < q.rows(); {
			var more bool
			if after, more, err = searchSome(ctx, c, q, after, &page.Data); !more {
				return page, err
			}
		}
		page.NextCursor = encodeCursor(&after)
		return page, err
	})
}

// searchSome looks at the next tenants, and returns the last that it has come to.
func searchSome(ctx context.Context, c *call, q EventSearch, after string, found *[]FoundEvent) (last string, more bool, _ error) {
	tenants, err := c.Store.DataKeys.Tenants(ctx, c.caller.Scope(), after, searchedTenants)
	if len(tenants) == 0 {
		return after, false, err
	}
	having, err := c.History.TenantsWith(ctx, q.ID, tenants)
	if err != nil {
		return after, false, err
	}
	for _, tenant := range tenants {
		if len(*found) == q.rows() {
			return last, true, nil
		}
		last = tenant
		if !having[tenant] {
			continue
		}
		switch _, e, err := findEvent(ctx, c, tenant, q.ID); {
		case err == nil:
			*found = append(*found, FoundEvent{tenant, e.ID, e.Type, e.Filed().Time()})
		case !errors.Is(err, store.ErrNotFound):
			return last, false, err
		}
	}
	return last, len(tenants) == searchedTenants, nil
}
