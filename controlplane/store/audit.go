package store

import (
	"context"
	"database/sql"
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

// AuditEntry is a line of the audit log.
type AuditEntry struct {
	model.Place
	Activity
	Tenant string // empty if the entry is about no particular tenant
	Object string
}

// AuditLog stores who did what.
type AuditLog struct{ db tables }

// Record logs the context's activity, for a call that changes nothing in the database.
// Call it first, and do not go on if it fails.
func (s AuditLog) Record(ctx context.Context, tenant, object, detail string) error {
	return audit(WithDetail(ctx, detail), s.db, tenant, object)
}

// Audit logs the context's activity, if it has any, as a part of the transaction.
func (tx Tx) Audit(ctx context.Context, tenant, object string) error {
	return audit(ctx, tx, tenant, object)
}

const auditColumns = `at_us, id, tenant, actor, action, object, detail`

func audit(ctx context.Context, db database.Conn, tenant, object string) error {
	a, audited := ctx.Value(activityKey{}).(Activity)
	if err := assignCall(ctx, db, tenant); err != nil || !audited {
		return err
	}
	at := time.Now()
	return db.Exec(ctx, `INSERT INTO audit (`+auditColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		at.UnixMicro(), model.NewID(model.AuditPrefix, at), tenant, a.Actor, a.Action, object, a.Detail)
}

// List returns a page of entries, newest first.
func (s AuditLog) List(
	ctx context.Context, scope tenancy.Scope, span model.Span,
) (paging.Page[AuditEntry, model.Place], error) {
	var where database.Where
	where.And(`(at_us, id) > (?, ?)`, span.Low.At, span.Low.ID)
	where.And(`(at_us, id) < (?, ?)`, span.High.At, span.High.ID)
	where.InScope(scope)
	scan := func(rows *sql.Rows, e *AuditEntry) error {
		return rows.Scan(&e.At, &e.ID, &e.Tenant, &e.Actor, &e.Action, &e.Object, &e.Detail)
	}
	clauses, args := where.Clauses(`at_us DESC, id DESC`, span.Limit+1)
	found, err := database.List(ctx, s.db, scan, `SELECT `+auditColumns+` FROM audit `+clauses, args...)
	return paging.Cut(found, span.Limit, func(e *AuditEntry) model.Place { return e.Place }), err
}
