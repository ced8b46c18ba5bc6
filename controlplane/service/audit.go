package service

import (
	"context"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/store"
)

// AuditLog reads who changed what, and who read which payloads.
type AuditLog subject

// AuditEntry is one line of the audit log.
type AuditEntry struct {
	ID     string    `json:"id"`
	Time   time.Time `json:"time"`
	Tenant *string   `json:"tenant" doc:"Null for what concerns all."`
	Actor  string    `json:"actor" doc:"admin, system, an operator key's name and id, an API key's id, portal: and the link's user, or jwt: and the token's sub."`
	Action string    `json:"action" doc:"The operationId of the call."`
	Object *string   `json:"object"`
	Detail *string   `json:"detail" doc:"The fields that were given, or the events that were read."`
}

func showAuditEntry(e *store.AuditEntry) AuditEntry {
	return AuditEntry{
		ID: e.ID, Time: timeOf(e.At), Tenant: orNull(e.Tenant),
		Actor: e.Actor, Action: e.Action, Object: orNull(e.Object), Detail: orNull(e.Detail),
	}
}

// AuditQuery selects entries of the audit log.
type AuditQuery struct {
	PageQuery
	Since string `query:"since" doc:"RFC 3339, a date or a Unix time."`
	Until string `query:"until"`
}

// List returns entries, newest first.
func (s AuditLog) List(ctx context.Context, by auth.Caller, q AuditQuery) (Page[AuditEntry], error) {
	return run(ctx, s.core, by, OpListAuditLog, q, func(ctx context.Context, c *call) (none Page[AuditEntry], _ error) {
		span, err := q.span(timeBound{"since", q.Since}, timeBound{"until", q.Until})
		if err != nil {
			return none, err
		}
		if !by.IsOperator() { // the id may have been that of a deleted tenant, whose entries stay hidden
			key, err := c.Store.DataKeys.Get(ctx, c.tenant)
			if err != nil {
				return none, err
			}
			span = span.Since(key.Since())
		}
		found, err := c.Store.Audit.List(ctx, by.Scope(), span)
		return showPage(found, showAuditEntry), err
	})
}
