package history

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"hooklane/controlplane/paging"
	"hooklane/controlplane/store"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/internal/testutil/chtest"
	"hooklane/internal/testutil/cqltest"
	"hooklane/internal/testutil/pgtest"
)

const day = 24 * time.Hour

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t testing.TB, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func storeNames() []string { return []string{"sqlite", "postgres", "clickhouse", "cassandra"} }

func configOf(t testing.TB, store string) Config {
	cfg := Config{KeepAttempts: 30 * day, KeepPayloads: 7 * day}
	cfg.Withheld = func(_ int64, eventType string) bool { return eventType == "withheld" }
	switch store {
	case "sqlite":
		cfg.Path = filepath.Join(t.TempDir(), "history.db")
	case "postgres":
		cfg.URL = pgtest.URL(t)
	case "clickhouse":
		cfg.URL = chtest.URL(t)
	default:
		cfg.URL = cqltest.URL(t)
	}
	return cfg
}

func open(t testing.TB, cfg Config) *History {
	h, err := Open(cfg)
	must(t, err)
	t.Cleanup(func() { must(t, h.Close()) })
	patiently(t, func() error { return h.prepare(t.Context()) })
	return h
}

// patiently repeats what a server may be too busy for.
func patiently(t testing.TB, do func() error) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); do() != nil; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			must(t, do())
		}
	}
}

// keyring stands in for the registry.
type keyring struct {
	mu   sync.Mutex
	keys map[string]store.DataKey
}

func (k *keyring) Get(_ context.Context, tenant string) (store.DataKey, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.keys[tenant], nil
}

func (k *keyring) Erased(context.Context, string, []string) ([]string, error) { return nil, nil }

func (k *keyring) Ensure(_ context.Context, tenants []string) (_ map[string]store.DataKey, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	found := map[string]store.DataKey{}
	for _, tenant := range tenants {
		key := k.keys[tenant]
		if key.DataKey == nil {
			key.DataKey, err = seal.NewDataKey(seal.NewDataKeyBytes())
		}
		k.keys[tenant], found[tenant] = key, key
	}
	return found, err
}

// fixture is a tenant and an endpoint that no other test has, so that tests can share a store.
type fixture struct {
	*History
	t                testing.TB
	keys             *keyring
	writer           *Writer
	tenant, endpoint string
	now              time.Time // a whole minute
	offset           int64
}

func newFixture(t testing.TB, h *History) *fixture {
	keys := &keyring{keys: map[string]store.DataKey{}}
	return &fixture{
		History: h, t: t, keys: keys, writer: h.NewWriter(keys), tenant: "m_" + rand.Text(), endpoint: "we_" + rand.Text(),
		now: time.Now().Truncate(time.Minute),
	}
}

func (f *fixture) flush() {
	f.t.Helper()
	must(f.t, f.writer.Flush(f.t.Context()))
}

func (f *fixture) view() Tenant {
	view, err := f.Tenant(f.t.Context(), f.keys, f.tenant)
	must(f.t, err)
	return view
}

func (f *fixture) publishFrom(source int64, recorded time.Time, text string) {
	e, err := event.Parse([]byte(text), 1<<20)
	must(f.t, err)
	e.Tenant = f.tenant
	f.offset++
	f.writer.Add(f.writer.ReadEvent(&e, &stream.Record{Time: recorded, Offset: f.offset, Value: []byte(text)}, source))
}

// readAt makes the writer take a time for the present.
func (f *fixture) readAt(at time.Time) { f.writer.Clock = func() time.Time { return at } }

func (f *fixture) publish(id string, recorded time.Time) {
	f.publishFrom(1, recorded, fmt.Sprintf(`{"id":%q,"type":"order.paid","data":%[1]q}`, id))
}

// attempt returns the outcome of a request for an event that was recorded an hour ago.
func (f *fixture) attempt(eventID string, number, statusCode int, started time.Time) *model.Outcome {
	o := &model.Outcome{
		Kind: model.OutcomeAttempt, Time: model.MillisOf(started), Tenant: f.tenant, Endpoint: f.endpoint, EventID: eventID, EventType: "order.paid",
		EventTime: model.MillisOf(f.now.Add(-time.Hour)), AttemptID: fmt.Sprint("att_", eventID, "_", number), Attempts: number,
		Trigger: model.TriggerEvent, Status: model.DeliveryPending,
		Result: model.Result{StartedAt: started, Duration: 100 * time.Millisecond, StatusCode: statusCode},
	}
	if o.Result.Delivered() {
		o.Status = model.DeliveryDelivered
	}
	return o
}

// unrouted returns the outcome of an event that was routed when it was recorded, and made no delivery.
func (f *fixture) unrouted(eventID string, why model.Routing, at time.Time) *model.Outcome {
	return &model.Outcome{
		Kind: model.OutcomeUnrouted, Time: model.MillisOf(at), Tenant: f.tenant, EventID: eventID, EventTime: model.MillisOf(at), Routing: why,
	}
}

func (f *fixture) report(outcomes ...*model.Outcome) {
	for _, o := range outcomes {
		f.offset++
		f.writer.Add(f.writer.ReadOutcome(o, 0, f.offset))
	}
}

// walk reads every page of a list, and calls between after each.
func walk[R any, P rowOf[R]](t testing.TB, s model.Span, read func(model.Span) (paging.Page[R, model.Place], error), between func()) (ids []string) {
	t.Helper()
	for {
		page, err := read(s)
		must(t, err)
		for i := range page.Rows {
			ids = append(ids, P(&page.Rows[i]).place().ID)
		}
		if page.Next == nil {
			return ids
		}
		if s = s.Past(*page.Next); between != nil {
			between()
		}
	}
}

func (f *fixture) attemptIDs(status AttemptStatus, s model.Span, between func()) []string {
	f.t.Helper()
	return walk(f.t, s, func(s model.Span) (paging.Page[Attempt, model.Place], error) {
		return f.Attempts(f.t.Context(), f.endpoint, status, s)
	}, between)
}

func (f *fixture) eventIDs(filter EventFilter) []string {
	f.t.Helper()
	return walk(f.t, model.Everything(2), func(s model.Span) (paging.Page[Event, model.Place], error) {
		return f.view().ByCreation(f.t.Context(), filter, s)
	}, nil)
}

func (f *fixture) body(id string) []byte {
	f.t.Helper()
	e, err := f.view().Event(f.t.Context(), id)
	must(f.t, err)
	return f.bodyOf(e)
}

func (f *fixture) bodyOf(e Event) []byte {
	f.t.Helper()
	contents, err := f.view().Contents(f.t.Context(), []Event{e}, 1)
	must(f.t, err)
	return contents[0].Body()
}

func window(from, to time.Time, limit int) model.Span {
	return model.Span{Low: model.Place{At: from.UnixMicro()}, High: model.Place{At: to.UnixMicro()}, Limit: limit}
}
