package history

import (
	"maps"
	"slices"
	"testing"
	"time"

	"hooklane/internal/model"
)

func testAnyTimestamp(t *testing.T, f *fixture) {
	stamps := map[string]time.Time{
		"ahead": f.now.Add(400 * day), "none": time.UnixMilli(-1), "old": f.now.Add(-40 * day),
		"nearly_expired": f.now.Add(time.Minute - 30*day), "seconds": time.UnixMilli(f.now.Unix()), "zero": time.UnixMilli(0),
	}
	first := f.now.Add(-time.Hour)
	for id, stamp := range stamps {
		f.publish(id, stamp)
	}
	// Each outcome is read by another recorder, and the last fails for good.
	for n := range 3 {
		for id, stamp := range stamps {
			o := f.attempt(id, n+1, 500, first.Add(time.Duration(n)*10*time.Minute))
			if o.EventTime = model.MillisOf(stamp); n == 2 {
				o.Kind, o.Status = model.OutcomeDead, model.DeliveryFailed
			}
			f.report(o)
		}
		f.flush()
		f.writer = f.NewWriter(f.keys)
	}
	page, err := f.Deliveries(t.Context(), f.endpoint, model.DeliveryFailed, window(first, first.Add(time.Millisecond), 50))
	must(t, err)
	var listed []string
	for _, d := range page.Rows {
		listed = append(listed, d.EventID)
		e, err := f.view().EventOf(t.Context(), &d)
		must(t, err)
		if f.bodyOf(e) == nil || f.KeptUntil(e.Place) < model.MillisOf(f.now.Add(30*day)) {
			t.Errorf("%s has no body, or is kept only until %v", e.ID, f.KeptUntil(e.Place).Time())
		}
	}
	slices.Sort(listed)
	same(t, "failed, where they were first attempted", listed, slices.Sorted(maps.Keys(stamps))...)
}

func testReadTwice(t *testing.T, f *fixture) {
	for range 2 { // as after a crash; with no timestamp, it is filed anew
		f.offset = 0
		f.publish("e", time.UnixMilli(-1))
		f.flush()
		time.Sleep(2 * time.Millisecond)
	}
	same(t, "the list", f.eventIDs(EventFilter{}), "e")
	fed, _, err := f.view().Feed(t.Context(), EventFilter{}, model.Everything(5), FeedPosition{})
	must(t, err)
	same(t, "events in the feed", []int{len(fed)}, 1)
}
