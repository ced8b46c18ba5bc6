package registry

import (
	"context"
	"database/sql"
	"fmt"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/paging"
)

// TenantSummary counts a tenant's endpoints that are not deleted.
type TenantSummary struct {
	ID                           string
	Endpoints, Failing, Disabled int
}

// Each half stops at the limit, on its own index. A deleted tenant keeps a row of defaults.
const selectSummaries = `
	SELECT id, sum(total), sum(failing), sum(disabled) FROM (
		SELECT * FROM (
			SELECT tenant %[1]s AS id, count(*) AS total,
				count(*) FILTER (WHERE health = 'failing') AS failing, count(*) FILTER (WHERE status = 'disabled') AS disabled
			FROM endpoints WHERE status <> 'deleted' AND tenant %[1]s >= $1 AND tenant %[1]s < $2 GROUP BY 1 ORDER BY 1 LIMIT $3
		) with_endpoints UNION ALL SELECT * FROM (
			SELECT id %[1]s, 0 AS total, 0 AS failing, 0 AS disabled FROM tenants
			WHERE id %[1]s >= $1 AND id %[1]s < $2 AND (weight <> 0 OR ceiling <> 0 OR max_endpoints <> 0 OR deliver_from_ms <> 0 OR emails <> '')
			ORDER BY 1 LIMIT $3
		) with_settings
	) known GROUP BY id ORDER BY id LIMIT $3`

// Tenants lists the tenants that have endpoints or settings, in the order of their
// ids' bytes: those with a prefix that come after an id. Both may be empty.
func (r *Registry) Tenants(ctx context.Context, prefix, after string, limit int) (paging.Page[TenantSummary, string], error) {
	collation := ""
	if r.db.postgres {
		collation = `COLLATE "C"`
	}
	// An id's characters all lie between a space and DEL.
	found, err := database.List(ctx, r.ready, func(rows *sql.Rows, t *TenantSummary) error {
		return rows.Scan(&t.ID, &t.Endpoints, &t.Failing, &t.Disabled)
	}, fmt.Sprintf(selectSummaries, collation), max(prefix, after+" "), prefix+"\x7f", limit+1)
	return paging.Cut(found, limit, func(t *TenantSummary) string { return t.ID }), err
}
