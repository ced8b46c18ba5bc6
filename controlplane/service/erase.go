package service

import (
	"context"
	"errors"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/history"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

// ErasePayload erases the payload of every event that a tenant has under an id, now or later. Its deliveries
// that wait are cancelled, its dead letters withhold their bytes, and the history deletes its copy. It can be repeated.
func (s Events) ErasePayload(ctx context.Context, by auth.Caller, id string) error {
	return runDelete(ctx, s.core, by, OpErasePayload, func(ctx context.Context, c *call) error {
		switch {
		case c.tenant == "":
			return errEventsNeedTenant()
		case model.CheckEventID(id) != nil:
			return history.ErrNoEvent
		}
		if err := checkEventIsKnown(ctx, c, id); err != nil {
			return err
		}
		return eraseEvent(ctx, c, c.tenant, id)
	})
}

func eraseEvent(ctx context.Context, c *call, tenant, id string) error {
	// The mark comes first: from then on nothing shows or sends the payload, even if the rest fails.
	revision, err := c.Registry.ErasePayload(ctx, tenant, id)
	if err != nil {
		return err
	}
	if c.History != nil {
		t, err := tenantHistory(ctx, c, tenant)
		if err != nil {
			return err
		}
		if err := t.DeletePayloads(ctx, id); err != nil {
			return err
		}
	}
	return c.awaitNodes(ctx, revision, "the erasure")
}

// checkEventIsKnown keeps a mistyped id from passing for an erasure. With no history, any id has to.
func checkEventIsKnown(ctx context.Context, c *call, id string) error {
	if c.History == nil {
		return nil
	}
	_, unknown := awaitEvent(ctx, c, c.tenant, id)
	if unknown == nil {
		return nil
	}
	letters, err := findDead(ctx, c, store.DeadFilter{Scope: c.caller.Scope(), EventID: id}, "", 1)
	if err != nil || len(letters.rows) > 0 {
		return err
	}
	return unknown
}

// awaitEvent returns the tenant's history if that has an event, which may have just been published.
func awaitEvent(ctx context.Context, c *call, tenant, id string) (history.Tenant, error) {
	t, _, err := findEvent(ctx, c, tenant, id)
	if !errors.Is(err, store.ErrNotFound) {
		return t, err
	}
	caughtUp, err := c.Replays.AwaitHistory(ctx, historyWait)
	if err != nil {
		return t, err
	}
	t, _, err = findEvent(ctx, c, tenant, id)
	if errors.Is(err, store.ErrNotFound) && !caughtUp {
		err = unavailable("the history is behind, and does not have this event yet: nothing was erased, so try again")
	}
	return t, err
}
