package service

import (
	"context"
	"errors"
	"slices"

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
	_, _, unknown := awaitEvent(ctx, c, c.tenant, id)
	if unknown == nil {
		return nil
	}
	letters, err := findDead(ctx, c, store.DeadFilter{Scope: c.caller.Scope(), EventID: id}, "", 1)
	if err != nil || len(letters.rows) > 0 {
		return err
	}
	return unknown
}

// awaitEvent is findEvent for an event that may have just been published.
func awaitEvent(ctx context.Context, c *call, tenant, id string) (t history.Tenant, e history.Event, err error) {
	isSettled := func() bool {
		t, e, err = findEvent(ctx, c, tenant, id)
		return !errors.Is(err, store.ErrNotFound)
	}
	if isSettled() {
		return t, e, err
	}
	switch caughtUp, failure := c.Replays.AwaitHistoryOr(ctx, historyWait, isSettled); {
	case failure != nil:
		return t, e, failure
	case !isSettled() && !caughtUp:
		return t, e, unavailable("the history is behind, and does not have this event yet: nothing was done, so try again")
	}
	return t, e, err
}

// EraseResponse erases what a receiver answered to one attempt of an event. It can be repeated.
func (s History) EraseResponse(ctx context.Context, by auth.Caller, eventID, attemptID string) error {
	return runDelete(ctx, s.core, by, OpEraseResponse, func(ctx context.Context, c *call) error {
		t, err := tenantHistory(ctx, c, c.tenant)
		if err != nil {
			return err
		}
		a, err := findAttempt(ctx, t, eventID, attemptID)
		if err != nil {
			return err
		}
		// The mark comes first, as that of a payload does.
		if err := c.Store.DataKeys.MarkResponseErased(ctx, c.tenant, a.ID); err != nil || a.Snippet == "" {
			return err
		}
		return c.History.DeleteResponse(ctx, a)
	})
}

// ErasedResponse is shown in place of a response that was erased.
const ErasedResponse = "EXPUNGED"

// withholdResponses replaces the erased responses of some attempts, which are one tenant's.
func withholdResponses(ctx context.Context, c *call, attempts []history.Attempt) error {
	if len(attempts) == 0 {
		return nil
	}
	marks := showAll(attempts, func(a *history.Attempt) string { return store.ResponseMark(a.ID) })
	erased, err := c.Store.DataKeys.Erased(ctx, attempts[0].Tenant, marks)
	for i := range attempts {
		if slices.Contains(erased, marks[i]) {
			attempts[i].Snippet = ErasedResponse
		}
	}
	return err
}
