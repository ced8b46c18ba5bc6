package history

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// fillDays stores events with their attempts on three finished days. Every fifth has no delivery.
func (f *fixture) fillDays(events int) {
	for i := range events {
		id, at := fmt.Sprint("e", i), f.now.Add(-4*day+time.Duration(i*3/events)*day).Truncate(day).Add(time.Duration(i+1)*time.Second)
		f.readAt(at)
		f.publishFrom(int64(1+i%2), at, fmt.Sprintf(`{"id":%q,"type":"t","resource_id":%d,"tags":["a","b"],"data":%[1]q}`, id, i%3))
		o := f.attempt(id, 1, 200+300*(i%2), at)
		o.EventTime, o.Result.Snippet = model.MillisOf(at), "é\t'"
		if i%5 == 0 {
			o = f.unrouted(id, model.RoutingFiltered, at)
		}
		f.report(o)
	}
	f.flush()
}

// everything returns all that the reads show of the fixture's tenant and endpoint in a store.
func (f *fixture) everything(h *History) (shown []string) {
	t, ctx, all := f.t, f.t.Context(), model.Everything(250)
	show := func(value any, err error) {
		must(t, err)
		shown = append(shown, fmt.Sprintf("%+v", value))
	}
	tenant, err := h.Tenant(ctx, f.keys, f.tenant)
	must(t, err)
	show(h.Attempts(ctx, f.endpoint, "", all))
	show(h.Deliveries(ctx, f.endpoint, "", all))
	show(tenant.ByCreation(ctx, EventFilter{ResourceID: "1", Tag: "b"}, all))
	events, _, err := tenant.Feed(ctx, EventFilter{}, all, FeedPosition{})
	show(events, err)
	show(tenant.Contents(ctx, events, 1<<20))
	show(tenant.Routing(ctx, &events[0]))
	counts, _, err := h.Stats(ctx, f.endpoint, f.now.Add(-5*day), day, 6)
	show(counts, err)
	show(h.Usage(ctx, tenancy.Only(f.tenant), all))
	return shown
}

func copyOf(from Origin) Copy {
	return Copy{Origin: from, Name: "test", Progress: func(int64, int64) {}}
}

func TestAHistoryIsCopiedThroughEveryStore(t *testing.T) {
	for _, store := range storeNames()[1:] {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, open(t, configOf(t, "sqlite")))
			f.fillDays(30)
			must(t, f.SaveCheckpoints(t.Context(), []Checkpoint{{"events", 1, 7}}))
			want, from := f.everything(f.History), f.History
			for _, to := range []*History{open(t, configOf(t, store)), open(t, configOf(t, "sqlite"))} {
				for range 2 {
					copied, err := to.CopyFrom(t.Context(), copyOf(from))
					must(t, err)
					if copied.Stored < 30*4 || copied.Expired != 0 {
						t.Errorf("copied %+v", copied)
					}
				}
				same(t, "the copy", f.everything(to), want...)
				saved, err := to.Checkpoints(t.Context(), "events")
				must(t, err)
				same(t, "the checkpoint", []int64{saved[1]}, 7)
				from = to
			}
		})
	}
}

func TestADumpGivesEachRowOnceAcrossItsParts(t *testing.T) {
	for _, store := range storeNames() {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			f, n := newFixture(t, open(t, configOf(t, store))), 2*payloadsPerDump+7
			var rows []row
			for i := range n {
				rows = append(rows, &payload{Place: model.Place{At: f.now.UnixMicro(), ID: fmt.Sprint("é", i)}, tenant: f.tenant, sealed: []byte{1}})
			}
			if store == "sqlite" || store == "clickhouse" { // whose parts are cut by size
				for _, r := range rows[:3] {
					r.(*payload).sealed = make([]byte, bytesPerDump/2)
				}
			}
			must(t, f.insert(t.Context(), batch{payloads: rows}))
			seen, total, parts := map[string]bool{}, 0, 0
			for position := ""; parts == 0 || position != ""; parts++ {
				var err error
				rows, position, err = f.store.dump(t.Context(), payloads, dayOf(f.now.UnixMicro()), position)
				must(t, err)
				for _, r := range rows {
					seen[r.place().ID], total = true, total+1
				}
			}
			if len(seen) != n || total != n || parts < 2 {
				t.Errorf("%d rows, of which %d differ, in %d parts; want %d", total, len(seen), parts, n)
			}
		})
	}
}

// failingOrigin fails once it has been asked for one table.
type failingOrigin struct {
	dumper
	failAt *table
	dumped map[*table]bool
}

var errPlanted = errors.New("planted")

func (o *failingOrigin) open(context.Context, period) (dumper, error) { return o, nil }

func (o *failingOrigin) dump(ctx context.Context, t *table, within period, after string) ([]row, string, error) {
	if o.dumped[t] = true; t == o.failAt {
		return nil, "", errPlanted
	}
	return o.dumper.dump(ctx, t, within, after)
}

func TestACopyGoesOnFromWhereItStopped(t *testing.T) {
	f, to := newFixture(t, open(t, configOf(t, "sqlite"))), open(t, configOf(t, "sqlite"))
	f.fillDays(30)
	from := &failingOrigin{f.store, attempts, map[*table]bool{}}
	if _, err := to.CopyFrom(t.Context(), copyOf(from)); !errors.Is(err, errPlanted) {
		t.Fatal(err)
	}
	from.failAt, from.dumped = nil, map[*table]bool{}
	job := copyOf(from)
	var read, all int64
	job.Progress = func(r, a int64) { read, all = r, a }
	_, err := to.CopyFrom(t.Context(), job)
	must(t, err)
	if from.dumped[events] || !from.dumped[attempts] || read != all {
		t.Errorf("it read events again: %t; %d of %d rows", from.dumped[events], read, all)
	}
	same(t, "the copy", f.everything(to), f.everything(f.History)...)
}

func TestACopyKeepsToItsDaysAndToTheRetention(t *testing.T) {
	f := newFixture(t, open(t, configOf(t, "sqlite")))
	f.fillDays(6)
	cfg := configOf(t, "sqlite")
	cfg.KeepPayloads = time.Hour
	to, job := open(t, cfg), copyOf(f.History)
	job.Since, job.Until = f.now.Add(-3*day), f.now.Add(-2*day).Truncate(day)
	copied, err := to.CopyFrom(t.Context(), job)
	must(t, err)
	f.History = to
	same(t, "events, and expired payloads", []string{strings.Join(f.eventIDs(EventFilter{}), " "), fmt.Sprint(copied.Expired)}, "e3 e2", "2")
}
