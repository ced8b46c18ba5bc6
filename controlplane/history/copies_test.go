package history

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

func endpointNumber(i int) string { return fmt.Sprintf("we_%026d", i) }

// publishTo adds an event under the id "e" that names an endpoint, whose id is also its body.
func (f *fixture) publishTo(source int64, stamp time.Time, endpoint string) {
	f.publishFrom(source, stamp, fmt.Sprintf(`{"id":"e","type":"order.paid","endpoint":%q,"payload":%[1]q}`, endpoint))
}

// checkOwnBody checks that a delivery of "e" leads to the event that publishTo added for its endpoint.
func (f *fixture) checkOwnBody(stamp time.Time, endpoint string) {
	f.t.Helper()
	o := f.attempt("e", 1, 500, f.now)
	o.Endpoint, o.EventTime = endpoint, model.MillisOf(stamp)
	e, err := f.view().EventOf(f.t.Context(), new(deliveryOf(o)))
	must(f.t, err)
	if got := string(f.bodyOf(e)); got != `"`+endpoint+`"` {
		f.t.Errorf("%s would be sent %s", endpoint, got)
	}
}

func testOneIDForManyEndpoints(t *testing.T, f *fixture) {
	const batch = 1000
	for i := range batch {
		if f.publishTo(1, f.now, endpointNumber(i)); i%400 == 0 { // as if the recorder restarted
			f.flush()
			f.writer = f.NewWriter(f.keys)
		}
	}
	later := f.now.Add(-time.Second)
	f.publishTo(1, later, endpointNumber(batch))
	f.offset -= 2 // another partition's record, whose slot is the same
	f.publishTo(2, later, endpointNumber(batch+1))
	f.flush()
	for _, i := range []int{0, 1, 400, 401, 900} {
		f.checkOwnBody(f.now, endpointNumber(i))
	}
	f.checkOwnBody(f.now, endpointNumber(batch-3)) // beyond the earliest that are held
	f.checkOwnBody(later, endpointNumber(batch))
	f.checkOwnBody(later, endpointNumber(batch+1))
	if _, err := f.view().EventOf(t.Context(), new(deliveryOf(f.attempt("e", 1, 500, f.now)))); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("an endpoint that none of them names got %v", err)
	}
}

func TestEventsThatMeetInASlotAreKeptAcrossFlushes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, open(t, configOf(t, "sqlite")))
	for i := range 3 { // each falls in the same slot
		f.publishTo(1, f.now, endpointNumber(i))
		f.flush()
		f.offset += slotsPerMilli - 1
	}
	for i := range 3 {
		f.checkOwnBody(f.now, endpointNumber(i))
	}
}

func testFirstOfASlot(t *testing.T, f *fixture) {
	for _, body := range []string{"first", "second"} {
		f.publishFrom(1, f.now, fmt.Sprintf(`{"id":"e","type":"t","payload":%q}`, body))
		f.flush()
		f.offset += slotsPerMilli - 1
	}
	same(t, "kept", []string{string(f.body("e"))}, `"first"`)
}

func testManyCopies(t *testing.T, f *fixture) { checkManyCopies(t, f, 2*maxCopies+100) }

func checkManyCopies(t *testing.T, f *fixture, n int) {
	start := f.now.Add(-time.Hour)
	f.publish("before", start.Add(-time.Second))
	for i := range n {
		if f.publish("crowd", start.Add(time.Duration(i)*time.Millisecond)); i%5000 == 0 {
			f.flush()
		}
	}
	f.publish("after", f.now)
	f.flush()
	same(t, "the list", f.eventIDs(EventFilter{}), "after", "crowd", "before")

	var fed []string
	for at, polls := (FeedPosition{}), 0; at[1] <= f.offset && polls < 100; polls++ {
		events, _, err := f.view().Feed(t.Context(), EventFilter{}, model.Everything(50), at)
		must(t, err)
		for _, e := range events {
			fed = append(fed, e.ID)
		}
	}
	same(t, "the feed", fed, "before", "crowd", "after")
}

// Each copy that comes after the window for repeats is delivered again.
func testManyRuns(t *testing.T, f *fixture) {
	const runs = rowsPerLookUp + 10
	for i := range runs {
		o := f.attempt("e", i+1, 500, f.now.Add(time.Duration(i-runs)*time.Millisecond))
		o.EventTime = o.Time
		f.report(o)
	}
	f.flush()
	page, err := f.view().EventAttempts(t.Context(), "e", func(*Attempt) bool { return true }, model.Everything(2))
	must(t, err)
	if len(page.Rows) != 2 || page.Rows[0].Number != runs || page.Rows[1].Number != runs-1 || page.Next == nil {
		t.Errorf("the newest attempts are %+v", page)
	}
	d, err := f.Delivery(t.Context(), model.DeliveryID(f.tenant, "e", f.endpoint))
	must(t, err)
	same(t, "attempts", []int64{d.Attempts}, runs)
}

func testWithheld(t *testing.T, f *fixture) {
	const source = 77
	f.publishFrom(source, f.now, `{"id":"internal","type":"withheld","data":1}`)
	f.publishFrom(source, f.now, `{"id":"public","type":"t","data":1}`)
	f.flush()
	same(t, "the list", f.eventIDs(EventFilter{}), "public")
	fed, _, err := f.view().Feed(t.Context(), EventFilter{}, model.Everything(5), FeedPosition{})
	must(t, err)
	same(t, "the feed", idsOf(fed), "public")
	if _, err := f.view().Event(t.Context(), "internal"); !errors.Is(err, store.ErrNotFound) {
		t.Error(err)
	}
}

func TestSlotsAreRememberedWithoutAnAllocationForEachEvent(t *testing.T) {
	w, at := new(History).NewWriter(nil), int64(0)
	allocations := testing.AllocsPerRun(rememberedSlots+100, func() {
		at += 2
		w.claimSlot(&Event{Place: model.Place{At: at}, Type: "a"})
	})
	other := w.claimSlot(&Event{Place: model.Place{At: 2}, Type: "b"})
	if allocations > 0 || other.At != 3 {
		t.Errorf("%v allocations for each event; another event for slot 2 got slot %d", allocations, other.At)
	}
}
