package registry

import (
	"fmt"
	"testing"

	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

func TestTenantsAreListedInByteOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, _ := start(t, cfg)
		for i, tenant := range []string{"a_b", "a_b", "a_b", "B", "ab", "a-c", "gone", "a%"} {
			e := draft(fmt.Sprint("we_", i))
			e.Tenant = tenant
			must(t, r.CreateEndpoint(t.Context(), e))
		}
		update(t, r, "we_0", func(e *Endpoint) { e.Status = model.StatusDisabled })
		update(t, r, "we_4", func(e *Endpoint) { e.Status = model.StatusDeleted })
		must(t, r.ready.Exec(t.Context(), `UPDATE endpoints SET health = 'failing' WHERE id IN ('we_1', 'we_2', 'we_4')`))
		for _, id := range []string{"a_b", "a_a", "gone"} {
			_, err := r.UpdateTenant(t.Context(), id, func(t *Tenant) { t.Weight = 2 })
			must(t, err)
		}
		must(t, r.DeleteTenant(t.Context(), "gone"))
		for _, c := range []struct {
			prefix, after string
			limit         int
			want          string
		}{
			{"", "", 9, "[{B 1 0 0} {a% 1 0 0} {a-c 1 0 0} {a_a 0 0 0} {a_b 3 2 1}]"},
			{"", "a%", 2, "[{a-c 1 0 0} {a_a 0 0 0}]"},
			{"a_", "", 9, "[{a_a 0 0 0} {a_b 3 2 1}]"},
			{"a_", "a_a", 9, "[{a_b 3 2 1}]"},
			{"a%", "", 9, "[{a% 1 0 0}]"},
			{"b", "", 9, "[]"},
		} {
			found, err := r.Tenants(t.Context(), c.prefix, c.after, c.limit)
			if must(t, err); fmt.Sprint(found.Rows) != c.want {
				t.Errorf("%+v gave %v", c, found)
			}
		}

		deleted, err := r.TenantErasures(t.Context(), []string{"gone", "ab", "\x00", ""})
		must(t, err)
		erased, err := r.EndpointErasures(t.Context(), []string{"we_0", "we_4", "we_6"})
		if must(t, err); len(deleted) != 1 || len(erased) != 1 || erased["we_6"].Time() == 0 || erased["we_6"].Time() != deleted["gone"].Time() {
			t.Errorf("deleted %v, erased %v", deleted, erased)
		}
	})
}

func TestAPrefixIsPagedInOrderAcrossBlocks(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, _ := start(t, cfg)
		positions := []int64{100, 65_535, 65_536, 65_537, 131_071, 900_000, 900_001, 5_000_000}
		for i, tenant := range []string{"a_z", "a_y", "a_x", "b", "a_a", "a_c", "a_b", "b"} {
			e := draft(fmt.Sprint("we_", i))
			e.Tenant = tenant
			must(t, r.CreateEndpoint(t.Context(), e))
			must(t, r.ready.Exec(t.Context(), `UPDATE endpoints SET created_revision = $1 WHERE id = $2`, positions[i], e.ID))
		}
		for rising, want := range map[bool]string{true: "we_0we_1we_2we_4we_5we_6", false: "we_6we_5we_4we_2we_1we_0"} {
			for limit := 1; limit <= 7; limit++ {
				filter, got := EndpointFilter{Scope: tenancy.Prefixed("a_"), Rising: rising, Limit: limit}, ""
				for {
					page, err := r.Endpoints(t.Context(), filter)
					must(t, err)
					for _, e := range page.Rows {
						got += e.ID
					}
					if page.Next == nil {
						break
					}
					filter.Past = *page.Next
				}
				if got != want {
					t.Errorf("%+v gave %s", filter, got)
				}
			}
		}
	})
}
