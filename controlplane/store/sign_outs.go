package store

import (
	"context"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// keepSignOuts is how long a row outlasts its sign-in, for replicas whose clocks are behind.
const keepSignOuts = time.Hour

// SignOuts stores which sign-ins to the portal were ended before their time.
type SignOuts struct{ db tables }

// SignOut ends sign-ins. It takes the time when each would have expired, by the sign-in's id.
// It also deletes the rows that are no longer needed.
func (s SignOuts) SignOut(ctx context.Context, expiries map[string]model.Millis) error {
	for id, expires := range expiries {
		ended, err := s.SignedOut(ctx, id)
		if err != nil {
			return err
		}
		if ended { // a visitor can repeat a sign-out at will, so a repeat must not cost a write
			continue
		}
		err = s.db.Exec(ctx, `INSERT INTO sign_outs (id, expires_ms) VALUES ($1, $2) ON CONFLICT (id) DO NOTHING`, id, expires)
		if err == nil {
			err = s.db.Exec(ctx, `DELETE FROM sign_outs WHERE id IN (SELECT id FROM sign_outs WHERE expires_ms < $1 LIMIT $2)`,
				now().Add(-keepSignOuts), rowsPerWrite)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// SignedOut reports whether a sign-in has ended. It always asks the database, so every replica knows at once.
func (s SignOuts) SignedOut(ctx context.Context, id string) (bool, error) {
	return database.Value[bool](ctx, s.db, `SELECT EXISTS (SELECT 1 FROM sign_outs WHERE id = $1)`, id)
}

// EndSessions voids the links that have been made so far, for one tenant or for all. An empty actor stands for any.
func (s SignOuts) EndSessions(ctx context.Context, scope tenancy.Scope, actor string) error {
	return s.db.Transact(ctx, func(ctx context.Context, tx *database.Tx) error {
		tx.Exec(ctx, `
			INSERT INTO ended_sessions (tenant, actor, until_ms) VALUES ($1, $2, $3)
			ON CONFLICT (tenant, actor) DO UPDATE SET until_ms = $3 WHERE ended_sessions.until_ms < $3`,
			scope.Encode(), actor, now())
		Tx{tx}.Audit(WithDetail(ctx, actor), scope.Tenant(), scope.Tenant())
		return nil
	})
}

// EndedUntil returns the time up to which an actor's links to a tenant's portal
// are void, by EndSessions or because the tenant was deleted. It is zero if none is.
func (s SignOuts) EndedUntil(ctx context.Context, tenant, actor string) (model.Millis, error) {
	return database.Value[model.Millis](ctx, s.db, `SELECT coalesce(max(until_ms), 0) FROM (
		SELECT until_ms FROM ended_sessions WHERE tenant IN ('', $1) AND actor IN ('', $2)
		UNION ALL SELECT deleted_ms FROM data_keys WHERE tenant = $1
	) ends`, tenant, actor)
}
