package service

import (
	"context"
	"errors"
	"slices"
	"strings"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/replay"
	"hooklane/controlplane/store"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// The dead topic keeps a deleted tenant's bytes, and erased ones, until they expire, so each read withholds them.
const (
	erasedMessage      = "its tenant was deleted, so its bytes are neither shown nor sent"
	maybeErasedMessage = "its tenant is not known, and one has been deleted since, so its bytes are neither shown nor sent"
)

// tenantOfRecord looks for the tenant of a dead letter that does not name one. unknown is set
// if the tenant may have been in the record's headers, which were not kept, or nowhere at all.
func (s *core) tenantOfRecord(b *deadRecord) (tenant string, unknown bool) {
	external := s.Replays.Sources().Topic(b.Topic)
	tenant = strings.Clone(external.PeekTenant(&stream.Record{Key: []byte(b.key), Value: b.Value}))
	switch {
	case b.Topic == s.Names.Events:
		return tenant, false
	case external == nil: // the topic is no longer read, and its records may have had no envelope
		return tenant, event.PeekTenant(b.Value) == ""
	case external.Raw == nil:
		return tenant, false
	case external.Raw.NeedsHeadersForTenant():
		return "", true
	}
	return tenant, tenant == ""
}

// markErased withholds the bytes of deleted tenants, and those that were erased.
// A delivery is matched by its endpoint, since a delivery that was waiting becomes a dead letter after the deletion.
func markErased(ctx context.Context, c *call, rows ...*deadRecord) error {
	var tenants, endpoints []string
	for _, b := range rows {
		tenants, endpoints = append(tenants, b.Tenant, b.key), append(endpoints, b.Endpoint)
	}
	byTenant, err := c.Registry.TenantErasures(ctx, tenants)
	if err != nil {
		return err
	}
	byEndpoint, err := c.Registry.EndpointErasures(ctx, endpoints)
	if err != nil {
		return err
	}
	erased, err := erasedEvents(ctx, c, rows)
	if err != nil {
		return err
	}
	latest, err := c.Store.DataKeys.LatestDeletion(ctx)
	for _, b := range rows {
		switch {
		case byEndpoint[b.Endpoint] != nil, b.coveredBy(byTenant[b.Tenant]), b.coveredBy(byTenant[b.key]):
			b.erased, b.tenantDeleted, b.Value, b.Message = true, true, nil, erasedMessage
		case b.row.Erased, slices.ContainsFunc(b.events(), func(e eventName) bool { return erased[e] }):
			b.erased, b.Value, b.Message = true, nil, replay.ErrPayloadErased.Error()
		case b.tenantUnknown && b.Time <= latest:
			b.erased, b.Value, b.Message = true, nil, maybeErasedMessage
		}
	}
	return err
}

// coveredBy reports whether a tenant's erasure applies to the dead letter. That includes a record
// that was written before the deletion, but that a lagging node read only afterwards.
func (b *deadRecord) coveredBy(e *model.Erasure) bool {
	switch {
	case e == nil:
		return false
	case b.Time <= e.At:
		return true
	case b.isDelivery():
		return false
	}
	// With no timestamp kept, the offset decides alone, where the erasure has offsets of the topic.
	_, named := e.Topics[b.Topic]
	return (named || b.Recorded != 0) && e.Covers(b.Topic, b.Partition, b.Offset, b.Recorded)
}

type eventName struct{ tenant, id string }

// events returns the event that a letter holds, and the one that it was resent as.
func (b *deadRecord) events() []eventName {
	both := []eventName{{b.Tenant, b.EventID}, {b.row.ResentTenant, b.row.ResentEvent}}
	return slices.DeleteFunc(both, func(e eventName) bool { return e.tenant == "" || e.id == "" })
}

func erasedEvents(ctx context.Context, c *call, rows []*deadRecord) (map[eventName]bool, error) {
	idsByTenant := map[string][]string{}
	for _, b := range rows {
		for _, e := range b.events() {
			idsByTenant[e.tenant] = append(idsByTenant[e.tenant], e.id)
		}
	}
	erased := map[eventName]bool{}
	for tenant, ids := range idsByTenant {
		found, err := c.Store.DataKeys.Erased(ctx, tenant, ids)
		if err != nil {
			return nil, err
		}
		for _, id := range found {
			erased[eventName{tenant, id}] = true
		}
	}
	return erased, nil
}

// ErasePayload withholds one dead letter's bytes, and erases the event that it delivers or was resent as.
func (s DeadLetters) ErasePayload(ctx context.Context, by auth.Caller, id string) error {
	return runDelete(ctx, s.core, by, OpEraseDeadLetter, func(ctx context.Context, c *call) error {
		b, err := loadDead(ctx, c, id)
		if err != nil {
			return err
		}
		e := eventName{b.row.ResentTenant, b.row.ResentEvent}
		if b.isDelivery() {
			e = eventName{b.Tenant, b.EventID}
		} else if err := checkNotInHistory(ctx, c, b); err != nil {
			return err
		}
		if e.id != "" && !c.caller.Scope().Includes(e.tenant) {
			return forbidden("it was resent as an event of another tenant, which this call does not reach")
		}
		if err := c.audit(ctx, b.Tenant, deadID(&b.row), b.EventID); err != nil {
			return err
		}
		err = c.Store.DeadLetters.SetErased(ctx, b.row)
		if err != nil || e.id == "" || b.tenantDeleted && e.tenant == b.Tenant { // that id may be another tenant's by now
			return err
		}
		return eraseEvent(ctx, c, e.tenant, e.id)
	})
}

// checkNotInHistory refuses to call a record erased while the history shows it. The history erases
// by id, and a good event may have the same id, so only the operator can decide on that.
func checkNotInHistory(ctx context.Context, c *call, b *deadRecord) error {
	if c.History == nil || b.Tenant == "" || b.EventID == "" || b.tenantDeleted || b.Reason == model.ReasonIDReused {
		return nil
	}
	t, _, err := awaitEvent(ctx, c, b.Tenant, b.EventID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if erased, err := t.Erased(ctx, b.EventID); err != nil || len(erased) > 0 {
		return err
	}
	return NewError(KindConflict, "event_in_history", "nothing was erased, since the history has this record too: erase the event "+
		b.EventID+" of "+b.Tenant+", which covers this letter, and every other event with that id")
}
