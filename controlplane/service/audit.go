package service

import (
	"context"
	"time"

	"hooklane/controlplane/store"
)

type auditEntry struct {
	ID     string    `json:"id"`
	Time   time.Time `json:"time"`
	Tenant *string   `json:"tenant" doc:"Null for what concerns all."`
	Actor  string    `json:"actor" doc:"admin, system, a key's id, or jwt: and the token's sub."`
	Action string    `json:"action" doc:"The operationId of the call."`
	Object *string   `json:"object"`
	Detail *string   `json:"detail" doc:"The fields that were given, or the events that were read."`
}

func showEntry(e *store.AuditEntry) auditEntry {
	return auditEntry{
		ID: e.ID, Time: timeOf(e.At), Tenant: orNull(e.Tenant), Actor: e.Actor, Action: e.Action, Object: orNull(e.Object), Detail: orNull(e.Detail),
	}
}

type auditRequest struct {
	Tenant string `header:"Hooklane-Tenant" doc:"Without it, the entries of every tenant are listed."`
	Limit  int    `query:"limit" minimum:"1" maximum:"250" default:"50"`
	Cursor string `query:"cursor" doc:"The next_cursor of the page before."`
	Since  string `query:"since" doc:"RFC 3339, a date or a Unix time."`
	Until  string `query:"until"`
}

func (s *Server) listAuditLog(ctx context.Context, in *auditRequest) (*reply[Page[auditEntry]], error) {
	span, err := spanOf(bound{"since", in.Since}, bound{"until", in.Until}, in.Cursor, in.Limit)
	if err != nil {
		return nil, err
	}
	if c := callerOf(ctx); !c.admin { // its id may have been another's before
		key, err := s.cfg.Store.DataKeys.Get(ctx, c.tenant)
		if err != nil {
			return nil, err
		}
		span = span.Since(key.Since())
	}
	found, err := s.cfg.Store.Audit.List(ctx, scopeOf(in.Tenant), span)
	return showPage(found, showEntry), err
}

// changing names in the audit log the fields of a change, but not their values.
func changing[Change any](ctx context.Context, c *Change) context.Context {
	return store.WithDetail(ctx, givenFields(c))
}
