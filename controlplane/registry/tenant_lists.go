package registry

import (
	"context"
	"fmt"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/paging"
)

// TenantSummary counts a tenant's endpoints that are not deleted.
type TenantSummary struct {
	ID                           string
	Endpoints, Failing, Disabled int
}

func (t *TenantSummary) fields() []any { return []any{&t.ID, &t.Endpoints, &t.Failing, &t.Disabled} }

// selectSummaries has two halves, each of which stops at the limit on its own index. A deleted tenant keeps a row of defaults.
const selectSummaries = `
	SELECT id, sum(total), sum(failing), sum(disabled) FROM (
		SELECT * FROM (
			SELECT tenant %[1]s AS id, count(*) AS total,
				count(*) FILTER (WHERE health = 'failing') AS failing, count(*) FILTER (WHERE status = 'disabled') AS disabled
			FROM endpoints WHERE status <> 'deleted' AND tenant %[1]s >= $1 AND tenant %[1]s < $2 GROUP BY 1 ORDER BY 1 LIMIT $3
		) with_endpoints UNION ALL SELECT * FROM (
			SELECT id %[1]s, 0 AS total, 0 AS failing, 0 AS disabled FROM tenants
			WHERE id %[1]s >= $1 AND id %[1]s < $2
				AND (weight <> 0 OR ceiling <> 0 OR max_endpoints <> 0 OR deliver_from_ms <> 0 OR emails <> ''
					OR name <> '' OR metadata <> 'null' OR rate_limit <> 0 OR region <> '')
			ORDER BY 1 LIMIT $3
		) with_settings
	) known GROUP BY id ORDER BY id LIMIT $3`

// Tenants lists the tenants that have endpoints or settings, in the order of their
// ids' bytes. It lists the ids that have a prefix and come after another id. Both may be empty.
func (r *Registry) Tenants(ctx context.Context, prefix, after string, limit int) (paging.Page[TenantSummary, string], error) {
	// An id's characters all lie between a space and DEL.
	found, err := database.List(ctx, r.ready, (*TenantSummary).fields,
		fmt.Sprintf(selectSummaries, r.db.InByteOrder()), max(prefix, after+" "), prefix+"\x7f", limit+1)
	return paging.Cut(found, limit, func(t *TenantSummary) string { return t.ID }), err
}

// inTrouble is the condition of an index.
const inTrouble = `(status = 'disabled' OR status <> 'deleted' AND health = 'failing')`

// TenantsInTrouble lists the tenants with a prefix that have failing or disabled
// endpoints, those with the most failing first. skip is the Next of the page before, or zero.
func (r *Registry) TenantsInTrouble(ctx context.Context, prefix string, skip int64, limit int) (paging.Page[TenantSummary, int64], error) {
	found, err := database.List(ctx, r.ready, (*TenantSummary).fields, fmt.Sprintf(`
		SELECT tenant, (SELECT count(*) FROM endpoints e WHERE e.tenant = t.tenant AND status <> 'deleted'), failing, disabled FROM (
			SELECT tenant, count(*) FILTER (WHERE health = 'failing') AS failing, count(*) FILTER (WHERE status = 'disabled') AS disabled
			FROM endpoints WHERE %s AND substr(tenant, 1, %d) = $1 GROUP BY tenant ORDER BY 2 DESC, 3 DESC, 1 LIMIT $2 OFFSET $3
		) t ORDER BY failing DESC, disabled DESC, tenant`, inTrouble, len(prefix)), prefix, limit+1, skip)
	return paging.Cut(found, limit, func(*TenantSummary) int64 { return skip + int64(limit) }), err
}

// CountInTrouble counts the endpoints that collect events but are failing, and those that are disabled.
func (r *Registry) CountInTrouble(ctx context.Context) (failing, disabled int64, err error) {
	err = database.Row(ctx, r.ready, []any{&failing, &disabled}, `
		SELECT count(*) FILTER (WHERE status <> 'disabled'), count(*) FILTER (WHERE status = 'disabled') FROM endpoints WHERE `+inTrouble)
	return failing, disabled, err
}
