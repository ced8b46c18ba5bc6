package registry

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/paging"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/cancellation"
	"hooklane/internal/model"
)

const (
	// Each node holds all the cancellations, and compares each delivery with its tenant's and with those across tenants.
	maxCancellations         = 1000
	maxCancellationsPerScope = 100
	maxErasures              = 200_000

	// keepErasures is how long nodes know of an erased payload. No delivery waits as long.
	keepErasures = 30 * 24 * time.Hour
)

// The errors of cancellations that callers can act on.
var (
	ErrNoCancellation       = fmt.Errorf("%w cancellation", store.ErrNotFound)
	ErrTooManyCancellations = fmt.Errorf("at most %d cancellations can be in force, and %d for one tenant or for many: "+
		"make one that covers several, and undo those", maxCancellations, maxCancellationsPerScope)
	ErrTooManyErasures = fmt.Errorf("%d payloads were erased in the last 30 days, which is the limit: "+
		"delete the tenant, or shorten --keep-payloads", maxErasures)
)

// ScopeOf returns the tenants that a cancellation concerns.
func ScopeOf(c *model.Cancellation) tenancy.Scope {
	return cmp.Or(tenancy.Only(c.Tenant), tenancy.Prefixed(c.TenantPrefix))
}

func configOfRule(r *cancellation.Rule) model.Config {
	return model.Config{Kind: model.ConfigCancellation, ID: r.ID, Revision: r.Revision, Cancellation: r.Cancellation}
}

var cancellationRows = database.Table[cancellation.Rule]{
	Name: `cancellations`, Key: `id`, Columns: `id, definition, revision, tenant, erases, undone, expires_ms`,
	Fields: func(r *cancellation.Rule) []any {
		c := *cmp.Or(r.Cancellation, new(model.Cancellation))
		return []any{
			&r.ID, database.JSON{Of: &r.Cancellation}, &r.Revision,
			new(ScopeOf(&c).Encode()), &c.Erases, new(c.Undone != 0), &c.Expires, // these follow from the definition
		}
	},
}

// Cancel saves a cancellation, unless one with its id exists, and returns the one that is saved.
func (r *Registry) Cancel(ctx context.Context, id string, c model.Cancellation) (rule cancellation.Rule, err error) {
	err = r.change(ctx, func(ctx context.Context, tx *transaction) (err error) {
		rule, err = cancellationRows.First(ctx, tx, cancellation.Rule{}, `WHERE id = $1`, id)
		if err != nil || rule.ID != "" {
			return err
		}
		var all, ofScope int
		err = database.Row(ctx, tx, []any{&all, &ofScope}, `
			SELECT count(*), count(*) FILTER (WHERE tenant = $1) FROM cancellations
			WHERE erases = FALSE AND expires_ms > $2 AND NOT undone`, ScopeOf(&c).Encode(), now())
		if err != nil || all >= maxCancellations || ofScope >= maxCancellationsPerScope {
			return cmp.Or(err, ErrTooManyCancellations)
		}
		rule = cancellation.Rule{ID: id, Cancellation: &c}
		tx.Audit(ctx, c.Tenant, id)
		return tx.saveRule(ctx, &rule)
	})
	return rule, cmp.Or(err, r.checkPublished(configOfRule(&rule)))
}

// UndoCancellation ends a cancellation. It can be repeated.
func (r *Registry) UndoCancellation(ctx context.Context, scope tenancy.Scope, id string) (rule cancellation.Rule, err error) {
	err = r.change(ctx, func(ctx context.Context, tx *transaction) (err error) {
		rule, err = loadRule(ctx, tx, scope, id)
		if err != nil || rule.Undone != 0 {
			return err
		}
		rule.Undone = now()
		tx.Audit(ctx, rule.Tenant, id)
		return tx.saveRule(ctx, &rule)
	})
	return rule, err
}

// ErasePayload marks an event's payload as erased, and cancels its deliveries. It can be repeated.
// It returns the revision that nodes must have.
func (r *Registry) ErasePayload(ctx context.Context, tenant, eventID string) (revision int64, err error) {
	id := model.DeriveID(model.CancellationPrefix, tenant, eventID)
	err = r.change(ctx, func(ctx context.Context, tx *transaction) error {
		tx.MarkErased(ctx, tenant, eventID)
		rule, err := cancellationRows.First(ctx, tx, cancellation.Rule{ID: id}, `WHERE id = $1`, id)
		revision = rule.Revision
		if err != nil || rule.Cancellation != nil && rule.Undone == 0 {
			return err
		}
		count, err := database.Value[int](ctx, tx, `SELECT count(*) FROM cancellations WHERE erases = TRUE`)
		if err != nil || count >= maxErasures {
			return cmp.Or(err, ErrTooManyErasures)
		}
		rule.Cancellation = &model.Cancellation{
			Tenant: tenant, EventIDs: []string{eventID}, To: model.Never, Erases: true,
			Created: now(), Expires: now().Add(keepErasures),
		}
		err = tx.saveRule(ctx, &rule)
		revision = rule.Revision
		return err
	})
	return revision, err
}

func (tx *transaction) saveRule(ctx context.Context, rule *cancellation.Rule) error {
	supersedes := rule.Revision
	rule.Revision = tx.nextRevision()
	cancellationRows.Save(ctx, tx, rule)
	return tx.enqueue(ctx, configOfRule(rule), supersedes)
}

// undoSomeRules undoes the cancellations of a tenant that is being deleted, so that they do not bind its id's next owner.
func (tx *transaction) undoSomeRules(ctx context.Context, tenant string) (more bool, _ error) {
	rules, err := cancellationRows.Select(ctx, tx, `WHERE tenant = $1 AND NOT undone LIMIT $2`, tenant, rowsPerWrite)
	for i := 0; i < len(rules) && err == nil; i++ {
		rules[i].Undone = now()
		err = tx.saveRule(ctx, &rules[i])
	}
	return len(rules) == rowsPerWrite, err
}

// Cancellation returns a cancellation that concerns only tenants in a scope.
func (r *Registry) Cancellation(ctx context.Context, scope tenancy.Scope, id string) (cancellation.Rule, error) {
	return loadRule(ctx, r.ready, scope, id)
}

func loadRule(ctx context.Context, db database.Conn, scope tenancy.Scope, id string) (cancellation.Rule, error) {
	rule, err := cancellationRows.First(ctx, db, cancellation.Rule{}, `WHERE id = $1 AND NOT erases`, id)
	if rule.ID == "" || !scope.Covers(ScopeOf(rule.Cancellation)) {
		return cancellation.Rule{}, cmp.Or(err, ErrNoCancellation)
	}
	return rule, nil
}

// ListCancellations lists those that Cancellation returns, the latest made or undone first.
// before is the Next of the page before, or zero.
func (r *Registry) ListCancellations(
	ctx context.Context, scope tenancy.Scope, before int64, limit int,
) (paging.Page[cancellation.Rule, int64], error) {
	var where database.Where
	where.And(`erases = FALSE AND revision < ?`, cmp.Or(before, int64(model.Never)))
	where.InScope(scope)
	clauses, args := where.Clauses(`revision DESC`, limit+1)
	found, err := cancellationRows.Select(ctx, r.ready, clauses, args...)
	return paging.Cut(found, limit, func(r *cancellation.Rule) int64 { return r.Revision }), err
}

// Cancellations returns the cancellations that are in force now. It reads only those that have changed.
func (r *Registry) Cancellations(ctx context.Context) (*cancellation.Index, error) {
	const rowsPerRead = 5000
	for {
		changed, err := cancellationRows.Select(ctx, r.ready,
			`WHERE revision > $1 ORDER BY revision LIMIT $2`, r.rules.Revision(), rowsPerRead)
		for _, rule := range changed {
			r.rules.Put(rule)
		}
		if len(changed) < rowsPerRead {
			r.rules.Expire(now())
			return &r.rules, err
		}
	}
}

// deleteExpiredRules takes some expired cancellations off the topic, and then out of the table.
// It needs no revision, since everyone who has read them drops them by the clock.
func (r *Registry) deleteExpiredRules(ctx context.Context) error {
	const rowsPerRound = 5000
	expired, err := cancellationRows.Select(ctx, r.ready, `WHERE expires_ms < $1 ORDER BY revision LIMIT $2`, now(), rowsPerRound)
	if len(expired) == 0 {
		return err
	}
	var versions []version
	var revisions []int64
	for _, rule := range expired {
		versions = append(versions, version{object{model.ConfigCancellation, rule.ID}, rule.Revision})
		revisions = append(revisions, rule.Revision)
	}
	if err := r.publisher.writeTombstones(ctx, versions); err != nil {
		return err
	}
	return r.ready.Exec(ctx, `DELETE FROM cancellations WHERE NOT (`+revisionIsNoneOf(revisions)+`)`)
}
