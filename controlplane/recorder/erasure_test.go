package recorder

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"hooklane/controlplane/history"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

func TestTheNextHolderOfATenantsIDHasOnlyItsOwnEvents(t *testing.T) {
	f := newFixture(t)
	f.keepHistory()
	published := uint64(0)
	stamps := map[string]time.Duration{"ahead": time.Hour, "now": 0, "recent": -time.Minute, "old": -1000 * time.Hour}
	publish := func(holder string, names ...string) {
		for _, name := range names {
			value := fmt.Appendf(nil, `{"id":"%s_%s","type":"t","data":1}`, holder, name)
			record := stream.Record{Topic: f.Names.Events, Key: []byte("acme"), Value: value, Time: time.Now().Add(stamps[name])}
			must(t, f.Stream.Produce(t.Context(), []stream.Record{record}))
			published++
		}
	}
	record := func() {
		stop := background(t, func(ctx context.Context) error { return RunHistory(ctx, f.Config) })
		defer stop()
		eventually(t, "the history", func() bool { return f.Metrics.GetOrCreateCounter("hooklane_history_records_total").Get() >= published })
	}
	publish("stored", "ahead", "now", "recent", "old")
	record()
	publish("unread", "now", "recent", "old") // a deletion looks for timestamps ahead only on brokers
	must(t, f.Registry.DeleteTenant(t.Context(), "acme"))
	publish("next", "ahead", "now", "recent", "old")
	record()

	tenant, err := f.History.Tenant(t.Context(), f.Store.DataKeys, "acme")
	must(t, err)
	page, err := tenant.ByCreation(t.Context(), history.EventFilter{}, model.Everything(50))
	must(t, err)
	var listed []string
	for _, e := range page.Rows {
		listed = append(listed, e.ID)
	}
	if want := []string{"next_ahead", "next_now", "next_recent", "next_old"}; !slices.Equal(listed, want) {
		t.Errorf("got %v, want %v", listed, want)
	}
}
