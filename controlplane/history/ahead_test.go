package history

import (
	"testing"
	"time"

	"hooklane/internal/model"
)

func testStoreAhead(t *testing.T, f *fixture) {
	recorded := f.now.Add(-time.Hour)
	outcomes := []model.Outcome{
		*f.attempt("soon", 1, 500, recorded), *f.attempt("late", 1, 500, recorded),
		*f.attempt("soon", 2, 200, recorded.Add(time.Second)), *f.attempt("late", 2, 200, recorded.Add(30*time.Minute)),
	}
	all := window(recorded, f.now, 50)
	delivered := func() (ids []string) {
		page, err := f.Deliveries(t.Context(), f.endpoint, model.DeliveryDelivered, window(recorded, recorded.Add(time.Millisecond), 50))
		must(t, err)
		for _, d := range page.Rows {
			ids = append(ids, d.EventID)
		}
		return ids
	}

	must(t, f.StoreAhead(t.Context(), outcomes[2:]))
	same(t, "attempts so far", []int{len(f.attemptIDs("", all, func() {}))}, 2)
	same(t, "delivered so far", delivered(), "soon")

	for i := range outcomes {
		f.report(&outcomes[i])
		f.flush()
	}
	_, counts, err := f.Stats(t.Context(), f.endpoint, recorded.Add(-time.Hour), time.Hour, 3)
	must(t, err)
	same(t, "attempts, counted and delivered", []int{len(f.attemptIDs("", all, func() {})), int(counts.Total), len(delivered())}, 4, 4, 2)
}
