package registry

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

// erasuresInterval is how often erasures that are not up to date are looked for.
const erasuresInterval = 5 * time.Second

// selectDeletions joins each tenant's last deletion, k, with its settings, t.
const selectDeletions = ` FROM data_keys k LEFT JOIN tenants t ON t.id = k.tenant WHERE `

// TenantErasures returns the erasures of those of some tenants that have ever been deleted.
func (r *Registry) TenantErasures(ctx context.Context, tenants []string) (map[string]*model.Erasure, error) {
	return r.erasures(ctx, `SELECT k.tenant, k.deleted_ms, coalesce(t.erasure, '')`+selectDeletions+`k.deleted_ms > 0 AND k.tenant`, tenants)
}

// EndpointErasures does the same, with only the time, for those of some endpoints whose
// tenant has been deleted since they were made.
func (r *Registry) EndpointErasures(ctx context.Context, endpoints []string) (map[string]*model.Erasure, error) {
	return r.erasures(ctx, `
		SELECT e.id, k.deleted_ms, '' FROM endpoints e JOIN data_keys k ON k.tenant = e.tenant
		WHERE e.status = 'deleted' AND e.created_ms <= k.deleted_ms AND e.id`, endpoints)
}

func (r *Registry) erasures(ctx context.Context, statement string, ids []string) (map[string]*model.Erasure, error) {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == "" || !database.Storable(id) })
	found := map[string]*model.Erasure{}
	if len(ids) == 0 {
		return found, nil
	}
	in, args := database.In(ids)
	_, err := database.List(ctx, r.ready, func(rows *sql.Rows, deleted *model.Millis) (err error) {
		var id, stored string
		if err = rows.Scan(&id, deleted, &stored); err == nil {
			found[id], err = store.DecodeErasure(stored, *deleted)
		}
		return err
	}, statement+in, args...)
	return found, err
}

// selectStaleErasures finds the deleted tenants whose erasure the nodes lack, wholly or for some topic.
// $1 stands for all topics of events, and $2 for those that this process could measure. It must leave alone
// what a replica that can read more has completed, or the two would rewrite each other's rows without end.
const selectStaleErasures = `SELECT k.tenant` + selectDeletions + `k.deleted_ms > 0
	AND (t.id IS NULL OR t.erasure_ms <> k.deleted_ms OR t.erasure_revision <> t.revision OR t.erasure_topics NOT IN ($1, $2)) LIMIT $3`

// completeErasures publishes the erasures that a deletion did not, or not whole: it was made by
// a release that has none, or such a release has written the tenant since, or a topic could not
// be measured, or is read only now. What it cannot do is left to the next round.
func (r *Registry) completeErasures(ctx context.Context) {
	more, err := true, error(nil)
	for more {
		more, err = r.completeSomeErasures(ctx)
	}
	outage := errors.Is(err, store.ErrUnavailable) || errors.Is(err, ErrUnpublished) // which is reported elsewhere
	if err != nil && !outage && ctx.Err() == nil {
		r.cfg.Logger.Warn("cannot tell the nodes which records are deleted tenants'; trying again later", "error", err)
	}
}

func (r *Registry) completeSomeErasures(ctx context.Context) (more bool, err error) {
	allTopics := topicsHash(r.eventTopics())
	stale, err := database.Column[string](ctx, r.ready, selectStaleErasures, allTopics, allTopics, 1)
	if err != nil || len(stale) == 0 {
		return false, err
	}
	began := now()
	ends, unmeasured := r.measureTopics(ctx)
	if len(ends) == 0 {
		return false, unmeasured
	}
	err = r.change(ctx, func(ctx context.Context, tx *transaction) error {
		stale, err := database.Column[string](ctx, tx, selectStaleErasures, allTopics, ends.hash(), rowsPerWrite)
		more = len(stale) == rowsPerWrite
		for i := 0; i < len(stale) && err == nil; i++ {
			err = tx.completeErasure(ctx, stale[i], ends, began)
		}
		return err
	})
	if more && err == nil {
		return true, nil
	}
	return false, errors.Join(err, unmeasured)
}

func (tx *transaction) completeErasure(ctx context.Context, id string, ends topicEnds, measured model.Millis) error {
	old, err := loadTenant(ctx, tx, id)
	if err != nil {
		return err
	}
	var deleted model.Millis
	var stored string
	var published bool
	err = tx.QueryRowContext(ctx, `
		SELECT k.deleted_ms, coalesce(t.erasure, ''), coalesce(t.erasure_ms = k.deleted_ms AND t.erasure_revision = t.revision, FALSE)`+
		selectDeletions+`k.tenant = $1`, id).Scan(&deleted, &stored, &published)
	if err != nil || deleted > measured { // the ends would be from before it
		return err
	}
	erasure, err := store.DecodeErasure(stored, deleted)
	if err != nil {
		return err
	}
	t := old
	t.Erasure, t.erasureTopics = ends.upTo(deleted).extend(*erasure), ends.hash()
	if published && len(t.Erasure.Topics) == len(erasure.Topics) { // the nodes would learn nothing
		return tx.Exec(ctx, `UPDATE tenants SET erasure_topics = $1 WHERE id = $2`, t.erasureTopics, id)
	}
	return tx.saveTenant(ctx, &t, old.revision)
}
