package history

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"hooklane/controlplane/paging"
	"hooklane/controlplane/store"
	"hooklane/internal/cancellation"
	"hooklane/internal/model"
)

func TestOperatingConformance(t *testing.T) {
	for _, name := range storeNames() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := open(t, configOf(t, name))
			for name, test := range map[string]func(*testing.T, *fixture){
				"every copy's payload is deleted":       testDeletePayloads,
				"an erased payload is not read":         testErasedIsHidden,
				"an erased payload is not stored again": testErasedIsNotStored,
				"one attempt's response is deleted":     testDeleteResponse,
				"an id leads to its tenants":            testTenantsWith,
				"all tenants' events can be visited":    testEachEvent,
				"a delivery can be cancelled":           testCancelledDeliveries,
				"a view may be older than its key":      testViewOlderThanKey,
			} {
				t.Run(name, func(t *testing.T) { test(t, newFixture(t, h)) })
			}
		})
	}
}

// storedPayloads counts the copies of an id whose payloads can be read.
func (f *fixture) storedPayloads(id string) (n int) {
	f.t.Helper()
	events, err := f.view().ByRecord(f.t.Context(), model.Everything(10*maxCopies))
	must(f.t, err)
	contents, err := f.view().Contents(f.t.Context(), events, 1<<30)
	must(f.t, err)
	for i := range contents {
		if events[i].ID == id && contents[i].Envelope != nil {
			n++
		}
	}
	return n
}

func testDeletePayloads(t *testing.T, f *fixture) {
	other := newFixture(t, f.History)
	other.publish("erased", f.now)
	other.flush()
	f.publish("kept", f.now)
	for i := range maxCopies + 2 {
		f.publish("erased", f.now.Add(-time.Duration(i)*time.Millisecond))
	}
	f.readAt(f.now.Add(-2 * day))
	f.publish("erased", f.now.Add(-2*day))
	f.flush()
	same(t, "before", []int{f.storedPayloads("erased")}, maxCopies+3)

	must(t, f.view().DeletePayloads(t.Context(), "erased"))
	must(t, f.view().DeletePayloads(t.Context(), "unknown"))
	// ClickHouse deletes in the background.
	for end := time.Now().Add(30 * time.Second); f.storedPayloads("erased") > 0 && time.Now().Before(end); {
		time.Sleep(50 * time.Millisecond)
	}
	same(t, "after", []int{f.storedPayloads("erased"), f.storedPayloads("kept"), other.storedPayloads("erased")}, 0, 1, 1)
	_, err := f.view().Event(t.Context(), "erased")
	must(t, err)
}

func testDeleteResponse(t *testing.T, f *fixture) {
	erased, kept := f.attempt("a", 1, 500, f.now), f.attempt("a", 2, 500, f.now.Add(time.Microsecond))
	erased.Result.Snippet, kept.Result.Snippet = "private", "kept"
	f.report(erased, kept)
	f.flush()
	must(t, f.DeleteResponse(t.Context(), new(AttemptOf(erased))))
	responses := func() (texts []string) {
		byEndpoint, err := f.Attempts(t.Context(), f.endpoint, "", model.Everything(5))
		must(t, err)
		byEvent, err := f.view().EventAttempts(t.Context(), "a", func(*Attempt) bool { return true }, model.Everything(5))
		must(t, err)
		for _, a := range slices.Concat(byEndpoint.Rows, byEvent.Rows) {
			texts = append(texts, a.Snippet)
		}
		return texts
	}
	for end := time.Now().Add(30 * time.Second); slices.Contains(responses(), "private") && time.Now().Before(end); {
		time.Sleep(50 * time.Millisecond)
	}
	same(t, "responses", responses(), "kept", "", "kept", "")
}

// erasingKeys marks one event id as erased.
type erasingKeys struct {
	*keyring
	id string
}

func (k erasingKeys) Get(ctx context.Context, tenant string) (store.DataKey, error) {
	key, err := k.keyring.Get(ctx, tenant)
	key.HasErased = true
	return key, err
}

func (k erasingKeys) Erased(_ context.Context, _ string, ids []string) ([]string, error) {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id != k.id }), nil
}

func testErasedIsHidden(t *testing.T, f *fixture) {
	f.publish("erased", f.now)
	f.publish("kept", f.now)
	f.flush()
	view, err := f.Tenant(t.Context(), erasingKeys{f.keys, "erased"}, f.tenant)
	must(t, err)
	events, err := view.ByRecord(t.Context(), model.Everything(5))
	must(t, err)
	contents, err := view.Contents(t.Context(), events, 1<<20)
	must(t, err)
	shown := map[string]bool{}
	for i := range contents {
		shown[events[i].ID] = contents[i].Envelope != nil
	}
	same(t, "shown", []string{fmt.Sprint(shown)}, "map[erased:false kept:true]")
}

func testErasedIsNotStored(t *testing.T, f *fixture) {
	var rules cancellation.Index
	for i, id := range []string{"erased", "cancelled"} {
		c := &model.Cancellation{Tenant: f.tenant, EventIDs: []string{id}, To: model.Never, Erases: id == "erased"}
		rules.Put(cancellation.Rule{ID: id, Revision: int64(i + 1), Cancellation: c})
	}
	f.writer.Cancellations = func(context.Context) (*cancellation.Index, error) { return &rules, nil }
	for _, id := range []string{"cancelled", "erased", "kept"} {
		f.publish(id, f.now)
	}
	f.flush()
	same(t, "stored", []int{f.storedPayloads("cancelled"), f.storedPayloads("erased"), f.storedPayloads("kept")}, 1, 0, 1)
	same(t, "listed", slices.Sorted(slices.Values(f.eventIDs(EventFilter{}))), "cancelled", "erased", "kept")
	same(t, "listed without them", f.eventIDs(EventFilter{Without: &rules}), "kept")
}

func testTenantsWith(t *testing.T, f *fixture) {
	other, unasked := newFixture(t, f.History), newFixture(t, f.History)
	for of, id := range map[*fixture]string{f: "wanted", other: "another", unasked: "wanted"} {
		of.publish(id, f.now)
		of.flush()
	}
	found, err := f.TenantsWith(t.Context(), "wanted", []string{"absent", other.tenant, f.tenant})
	must(t, err)
	same(t, "tenants", slices.Collect(maps.Keys(found)), f.tenant)
}

func testEachEvent(t *testing.T, f *fixture) {
	other := newFixture(t, f.History)
	for _, of := range []*fixture{f, other} {
		for days := range 6 {
			at := f.now.Add(-time.Duration(days) * day)
			of.readAt(at)
			of.publish(fmt.Sprint(days), at)
		}
		of.flush()
	}
	from, to := model.MillisOf(f.now.Add(-3*day)), model.MillisOf(f.now.Add(-day))+1
	visited := map[string][]string{}
	must(t, f.EachEvent(t.Context(), from, to, func(events []Event) error {
		for i := range events {
			visited[events[i].Tenant] = append(visited[events[i].Tenant], events[i].ID)
		}
		return nil
	}))
	for _, of := range []*fixture{f, other} {
		same(t, "visited", slices.Compact(slices.Sorted(slices.Values(visited[of.tenant]))), "1", "2", "3")
	}
}

func testCancelledDeliveries(t *testing.T, f *fixture) {
	cancelled := func(after *model.Outcome) *model.Outcome {
		o := *after
		o.Kind, o.Status, o.Reason = model.OutcomeCancelled, model.DeliveryCancelled, model.ReasonCancelled
		return &o
	}
	for id, statusCode := range map[string]int{"cancelled": 500, "delivered": 200, "undone": 500} {
		f.publish(id, f.now.Add(-time.Hour))
		attempt := f.attempt(id, 1, statusCode, f.now)
		f.report(cancelled(attempt), attempt) // in the same millisecond
	}
	f.flush()
	f.report(f.attempt("undone", 2, 500, f.now.Add(time.Millisecond)))
	f.flush()
	listed := func(status model.DeliveryStatus) []string {
		return walk(t, model.Everything(2), func(s model.Span) (paging.Page[Delivery, model.Place], error) {
			return f.Deliveries(t.Context(), f.endpoint, status, s)
		}, nil)
	}
	same(t, "cancelled", listed(model.DeliveryCancelled), model.DeliveryID(f.tenant, "cancelled", f.endpoint))
	same(t, "pending", listed(model.DeliveryPending), model.DeliveryID(f.tenant, "undone", f.endpoint))
	same(t, "in all", []int{len(listed(""))}, 3)
	same(t, "delivered events", f.eventIDs(EventFilter{Delivered: new(true)}), "delivered")
	for id, want := range map[string]model.Routing{"cancelled": model.RoutingCancelled, "undone": model.RoutingRouted} {
		e, err := f.view().Event(t.Context(), id)
		must(t, err)
		routing, err := f.view().Routing(t.Context(), &e)
		must(t, err)
		same(t, "the routing of "+id, []model.Routing{routing.Result}, want)
	}
}

func testViewOlderThanKey(t *testing.T, f *fixture) {
	view := f.view()
	f.publish("evt_first", f.now)
	f.flush()
	e, err := view.Event(t.Context(), "evt_first")
	must(t, err)
	contents, err := view.Contents(t.Context(), []Event{e}, 1)
	must(t, err)
	if contents[0].Envelope == nil {
		t.Error("the payload of a tenant's first event seems to have expired")
	}
}
