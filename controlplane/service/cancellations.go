package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/internal/cancellation"
	"hooklane/internal/model"
)

const (
	// keepCancellations outlasts the dead topic. A cancellation is kept longer if the history is.
	keepCancellations = 31 * day
	// maxCancelAhead is how far a window may reach into the future, for a bad deploy that is still running.
	maxCancelAhead = day
)

// Cancellations keeps events from being sent, wherever they are.
type Cancellations subject

// CancelOptions selects what a cancellation covers. Each field that is given narrows it.
type CancelOptions struct {
	From     Optional[Instant]  `json:"from,omitzero" doc:"By record timestamp. RFC 3339, a date or a Unix time."`
	To       Optional[Instant]  `json:"to,omitzero" doc:"Left out of the window. By default now; at most a day ahead."`
	Types    Optional[[]string] `json:"types,omitzero" minItems:"1" maxItems:"256" doc:"Event types, or patterns such as order.*."`
	EventIDs Optional[[]string] `json:"event_ids,omitzero" minItems:"1" maxItems:"1000"`
	Endpoint Optional[string]   `json:"endpoint,omitzero" doc:"Only the deliveries to this endpoint."`
	DryRun   bool               `json:"dry_run,omitempty" doc:"Counts what it would cover, and changes nothing."`
}

// Cancellation names events that are not sent.
type Cancellation struct {
	ID           *string    `json:"id" doc:"Null in a dry run."`
	Status       string     `json:"status" enum:"active,undone,dry_run"`
	Tenant       *string    `json:"tenant"`
	TenantPrefix *string    `json:"tenant_prefix" doc:"That of the key that made it for many tenants."`
	EndpointID   *string    `json:"endpoint_id"`
	From         *time.Time `json:"from"`
	To           time.Time  `json:"to"`
	Types        []string   `json:"types"`
	EventIDs     []string   `json:"event_ids"`
	CreatedAt    time.Time  `json:"created_at"`
	UndoneAt     *time.Time `json:"undone_at"`
	ExpiresAt    time.Time  `json:"expires_at" doc:"By then its events have expired too."`

	Counts   *CancelCounts `json:"counts,omitempty" doc:"Only of a dry run."`
	ReplayID string        `json:"replay_id,omitempty" doc:"Only of the call that undoes it: the replay that sends what it had cancelled."`
}

func showCancellation(r *cancellation.Rule) Cancellation {
	if r.Cancellation == nil { // beside an error
		return Cancellation{}
	}
	shown := Cancellation{
		ID: orNull(r.ID), Status: "active", Tenant: orNull(r.Tenant), TenantPrefix: orNull(r.TenantPrefix),
		EndpointID: orNull(r.Endpoint), From: timeOrNull(r.From), To: r.To.Time(), Types: r.Types, EventIDs: r.EventIDs,
		CreatedAt: r.Created.Time(), UndoneAt: timeOrNull(r.Undone), ExpiresAt: r.Expires.Time(),
	}
	if r.Undone != 0 {
		shown.Status = "undone"
	}
	return shown
}

// Create returns once no node starts an attempt at what the cancellation covers.
func (s Cancellations) Create(ctx context.Context, by auth.Caller, o CancelOptions) (Cancellation, error) {
	return run(ctx, s.core, by, OpCreateCancellation, o, func(ctx context.Context, c *call) (none Cancellation, _ error) {
		wanted, err := o.cancellation(ctx, c)
		if err != nil {
			return none, err
		}
		if o.DryRun {
			shown := showCancellation(&cancellation.Rule{Cancellation: &wanted})
			shown.Status = "dry_run"
			shown.Counts, err = countCovered(ctx, c, &wanted)
			return shown, err
		}
		id := model.NewID(model.CancellationPrefix, time.Now())
		if i := idempotencyOf(ctx); i != nil { // so that a retry after a 503 makes no second one
			id = model.DeriveID(model.CancellationPrefix, append([]string{keySpaceOf(by), c.tenant, i.Key}, i.Request...)...)
		}
		rule, err := c.Registry.Cancel(ctx, id, wanted)
		if err == nil {
			err = c.awaitNodes(ctx, rule.Revision, "the cancellation "+id)
		}
		return showCancellation(&rule), err
	})
}

func (o CancelOptions) cancellation(ctx context.Context, c *call) (model.Cancellation, error) {
	now := model.MillisOf(time.Now())
	from, badFrom := parseMillis("from", o.From)
	to, badTo := parseMillis("to", o.To)
	types, badTypes := parseTypes("types", o.Types.Value)
	eventIDs, badIDs := parseEventIDs(o.EventIDs.Value)
	scope := c.caller.Scope()
	wanted := model.Cancellation{
		Tenant: scope.Tenant(), TenantPrefix: scope.Prefix(), From: from, To: to, Types: types, EventIDs: eventIDs, Created: now,
	}
	if !o.To.HasValue() {
		wanted.To = now + 1
	}
	wanted.Expires = max(now, wanted.To).Add(max(keepCancellations, c.History.KeepsFor()+day))
	switch err := cmp.Or(badFrom, badTo, badTypes, badIDs); {
	case err != nil:
		return wanted, err
	case wanted.From >= wanted.To:
		return wanted, invalidf("from", "must be before to, which is now by default")
	case wanted.To > now.Add(maxCancelAhead):
		return wanted, invalidf("to", "must be at most a day ahead")
	case !o.From.HasValue() && types == nil && eventIDs == nil && !o.Endpoint.HasValue() && c.tenant == "":
		return wanted, invalidf("from", "is required to cancel all that every tenant has, "+
			"unless you name event types, event ids, an endpoint or a tenant")
	case !o.Endpoint.HasValue():
		return wanted, nil
	}
	e, err := c.Registry.Endpoint(ctx, scope, strings.TrimSpace(o.Endpoint.Value))
	wanted.Tenant, wanted.TenantPrefix, wanted.Endpoint = e.Tenant, "", e.ID
	return wanted, err
}

// parseTypes checks a list of event types and patterns.
func parseTypes(field string, given []string) (types []string, _ error) {
	for i, text := range given {
		pattern, err := model.ParsePattern(text)
		if err == nil && strings.Contains(pattern, ",") {
			return nil, invalidf(fmt.Sprintf("%s[%d]", field, i), "holds a comma: give each event type as an item of its own")
		} else if err != nil {
			return nil, invalidf(fmt.Sprintf("%s[%d]", field, i), "%v", err)
		}
		types = append(types, pattern)
	}
	return types, nil
}

func parseEventIDs(given []string) (ids []string, _ error) {
	for i, text := range given {
		id := strings.TrimSpace(text)
		if err := model.CheckEventID(id); err != nil {
			return nil, invalidf(fmt.Sprintf("event_ids[%d]", i), "%v", err)
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// Get returns a cancellation.
func (s Cancellations) Get(ctx context.Context, by auth.Caller, id string) (Cancellation, error) {
	return run(ctx, s.core, by, OpGetCancellation, nil, func(ctx context.Context, c *call) (Cancellation, error) {
		rule, err := c.Registry.Cancellation(ctx, by.Scope(), id)
		return showCancellation(&rule), err
	})
}

// List returns cancellations, the latest made or undone first.
func (s Cancellations) List(ctx context.Context, by auth.Caller, q PageQuery) (Page[Cancellation], error) {
	return run(ctx, s.core, by, OpListCancellations, q, func(ctx context.Context, c *call) (Page[Cancellation], error) {
		before, err := decodeCursor[int64](q.Cursor)
		if err != nil {
			return Page[Cancellation]{}, err
		}
		found, err := c.Registry.ListCancellations(ctx, by.Scope(), before, q.rows())
		return showPage(found, showCancellation), err
	})
}

// UndoOptions says how to undo the cancellation with an ID.
type UndoOptions struct {
	ID     string `path:"id"`
	Resend string `query:"resend" choices:"true,false" doc:"With false, what was cancelled waits for a replay or a resend."`
}

// Undo ends a cancellation, and starts a replay of the deliveries that it had cancelled.
// A repeat sends those that are still cancelled, as after that replay was stopped.
func (s Cancellations) Undo(ctx context.Context, by auth.Caller, o UndoOptions) (Cancellation, error) {
	return run(ctx, s.core, by, OpUndoCancellation, o, func(ctx context.Context, c *call) (none Cancellation, _ error) {
		resend, err := choice("resend", o.Resend, "true", "false")
		if err != nil {
			return none, err
		}
		if resend == "true" && c.History == nil {
			return none, historyOff(", so what was cancelled cannot be sent: leave out resend, and use `hooklane rewind`")
		}
		rule, err := c.Registry.UndoCancellation(ctx, by.Scope(), o.ID)
		if err == nil { // or the nodes would cancel the replay's deliveries too
			err = c.awaitNodes(ctx, rule.Revision, "nothing was sent again, so repeat the undo: the end of the cancellation")
		}
		shown := showCancellation(&rule)
		if err != nil || resend == "false" || c.History == nil {
			return shown, err
		}
		job := store.Replay{
			Scope: registry.ScopeOf(rule.Cancellation), Endpoint: rule.Endpoint,
			ReplayRequest: store.ReplayRequest{
				From: max(rule.From, rule.Created.Add(-c.History.KeepsFor())), To: model.MillisOf(time.Now()) + 1,
				OnlyFailed: true, Undoes: rule.ID,
			},
		}
		err = c.Replays.Start(ctx, &job)
		shown.ReplayID = job.ID
		return shown, err
	})
}
