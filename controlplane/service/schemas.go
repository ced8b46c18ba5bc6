package service

import (
	"context"
	"time"

	"hooklane/controlplane/registry"
	"hooklane/internal/contract"
	"hooklane/internal/event"
)

// schemaCheck holds one request's events to their schemas. It goes by the replica's copy
// of the catalog, so publishing needs no database, but makes sure of that before it
// refuses. What a stale copy lets through, intake refuses.
type schemaCheck struct {
	ctx      context.Context
	registry *registry.Registry
	fresh    bool
}

func (c *schemaCheck) validate(e *event.Event) error {
	t := c.registry.RecentCatalog().Type(e.Type)
	if t == nil || !t.Validate {
		return nil
	}
	err := contract.NewEvent(t, e.Content(nil, time.Now()), 0).Validate()
	if err != nil && !c.fresh {
		c.fresh = true
		_, _ = c.registry.Catalog(c.ctx) // in an outage, the copy is the best there is
		return c.validate(e)
	}
	return err
}
