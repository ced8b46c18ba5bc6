package history

import (
	"context"
	"fmt"
	"slices"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

// Every index of events starts with the tenant, so the operator's questions about all tenants take ways of their own.

// EachEvent visits all tenants' events that are filed in a window, some at a time and in no order. It reads each day
// that the window touches, and may visit an event twice, or one from just outside the window or from a deleted tenant.
func (h *History) EachEvent(ctx context.Context, from, to model.Millis, visit func([]Event) error) error {
	if err := h.prepare(ctx); err != nil {
		return err
	}
	rest := period{max(from.Micros(), h.cfg.horizon(events)), min(to.Micros(), time.Now().Add(maxAhead).UnixMicro())}
	for rest.from < rest.to {
		part := rest
		if h.store.traits().daysApart {
			part.to = min(part.to, dayOf(part.from).to)
		}
		for position, more := "", true; more; more = position != "" {
			rows, next, err := h.store.dump(ctx, events, part, position)
			if err != nil {
				return err
			}
			found := make([]Event, len(rows))
			for i, r := range rows {
				found[i] = *r.(*Event)
			}
			if err := visit(found); err != nil {
				return err
			}
			position = next
		}
		rest.from = part.to
	}
	return nil
}

// TenantsWith returns those of some tenants that may have an event with an id.
func (h *History) TenantsWith(ctx context.Context, eventID string, tenants []string) (map[string]bool, error) {
	if err := h.prepare(ctx); err != nil || !isKey(eventID) || len(tenants) == 0 {
		return nil, err
	}
	found, err := h.store.tenantsWith(ctx, eventID, tenants)
	having := map[string]bool{}
	for _, tenant := range found {
		having[tenant] = true
	}
	return having, err
}

func (s sqlStore) tenantsWith(ctx context.Context, eventID string, tenants []string) (found []string, _ error) {
	for some := range slices.Chunk(tenants, keysPerLookUp) {
		var where database.Where
		where.In(`tenant`, some)
		where.And(`id = ?`, eventID)
		clauses, args := where.Clauses(`tenant`, len(some))
		having, err := database.Column[string](ctx, s.db, `SELECT DISTINCT tenant FROM events `+clauses, args...)
		if err != nil {
			return nil, s.wrapError(err)
		}
		found = append(found, having...)
	}
	return found, nil
}

func (s *clickHouseStore) tenantsWith(ctx context.Context, eventID string, tenants []string) (found []string, _ error) {
	for some := range slices.Chunk(tenants, keysPerQuery) {
		tenantOf := map[int64]string{}
		var position int64
		lists := joined(some, func(tenant string) string {
			var list int64
			list, position = pointerTo(eventsByID, []any{tenant, eventID})
			tenantOf[list] = tenant
			return fmt.Sprint(list)
		})
		having, err := column[int64](ctx, s, fmt.Sprintf("SELECT DISTINCT list FROM %s WHERE list IN (%s) AND position = %d",
			s.client.Table(storedPointers.name), lists, position))
		if err != nil {
			return nil, err
		}
		for _, list := range having {
			found = append(found, tenantOf[list])
		}
	}
	return found, nil
}

func (s *cassandraStore) tenantsWith(ctx context.Context, eventID string, tenants []string) (found []string, _ error) {
	keys := make([][]any, len(tenants))
	for i, tenant := range tenants {
		keys[i] = []any{tenant, eventID}
	}
	err := s.each(ctx, eventsByID, selectFrom(eventsByID)+" LIMIT 1", keys, func(r row) bool {
		found = append(found, r.(*Event).Tenant)
		return true
	})
	return found, err
}
