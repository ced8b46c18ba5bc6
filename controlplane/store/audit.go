package store

import (
	"context"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/paging"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// Activity says who does what. It holds no secret and no payload.
type Activity struct {
	Actor  string
	Action string
	Detail string

	Credential string // as auth.Caller has it; it is not logged
}

type activityKey struct{}

// WithActivity returns a context under which each change, here or in the registry, is written to the audit log
// in the change's own transaction.
func WithActivity(ctx context.Context, a Activity) context.Context {
	return context.WithValue(ctx, activityKey{}, a)
}

// WithDetail sets the detail of the context's activity.
func WithDetail(ctx context.Context, detail string) context.Context {
	a, _ := ctx.Value(activityKey{}).(Activity)
	a.Detail = detail
	return WithActivity(ctx, a)
}

// CredentialOf returns the credential of the context's activity, or "" if it has none.
func CredentialOf(ctx context.Context) string {
	a, _ := ctx.Value(activityKey{}).(Activity)
	return a.Credential
}

// AuditEntry is a line of the audit log.
type AuditEntry struct {
	model.Place
	Activity
	Tenant string // empty if the entry is about no particular tenant
	Object string
}

var auditRows = database.Table[AuditEntry]{
	Name: `audit`, Key: `at_us, id`, Columns: `at_us, id, tenant, actor, action, object, detail`,
	Fields: func(e *AuditEntry) []any {
		return []any{&e.At, &e.ID, &e.Tenant, &e.Actor, &e.Action, &e.Object, &e.Detail}
	},
}

// AuditLog stores who did what.
type AuditLog struct{ db tables }

// Record logs the context's activity, for a call that changes nothing in the database.
// Call it first, and do not go on if it fails.
func (s AuditLog) Record(ctx context.Context, tenant, object, detail string) error {
	return s.db.Transact(WithDetail(ctx, detail), func(ctx context.Context, tx *database.Tx) error {
		Tx{tx}.Audit(ctx, tenant, object)
		return nil
	})
}

// Audit logs the context's activity, if it has any, as a part of the transaction.
// It also gives the context's call, if it has any, to the tenant; see WithCall.
func (tx Tx) Audit(ctx context.Context, tenant, object string) {
	if call, ok := ctx.Value(callKey{}).(string); ok && tenant != "" {
		tx.Exec(ctx, `UPDATE answers SET tenant = $1 WHERE id = $2`, tenant, call)
	}
	if activity, ok := ctx.Value(activityKey{}).(Activity); ok {
		at := time.Now()
		place := model.Place{At: at.UnixMicro(), ID: model.NewID(model.AuditPrefix, at)}
		auditRows.Save(ctx, tx, &AuditEntry{place, activity, tenant, object})
	}
}

// List returns a page of entries, newest first.
func (s AuditLog) List(
	ctx context.Context, scope tenancy.Scope, span model.Span,
) (paging.Page[AuditEntry, model.Place], error) {
	var where database.Where
	where.And(`(at_us, id) > (?, ?)`, span.Low.At, span.Low.ID)
	where.And(`(at_us, id) < (?, ?)`, span.High.At, span.High.ID)
	where.InScope(scope)
	clauses, args := where.Clauses(`at_us DESC, id DESC`, span.Limit+1)
	found, err := auditRows.Select(ctx, s.db, clauses, args...)
	return paging.Cut(found, span.Limit, func(e *AuditEntry) model.Place { return e.Place }), err
}
