package history

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/controlplane/paging"
	"hooklane/internal/model"
)

func testLabels(t *testing.T, f *fixture) {
	const odd = `4711 'é' \ "x"?`
	for i, fields := range []string{
		`"id":"paid","type":"order.paid","resource_id":4711,"tags":["vip"," eu ","vip"]`,
		`"id":"shipped","type":"order.shipped","resource_id":"4711","tags":"vip"`,
		`"id":"other","type":"order.paid","resource_id":"47110","tags":["4711"]`,
		fmt.Sprintf(`"id":"odd","type":"t","resource_id":%q,"tags":[%[1]q]`, odd),
		`"id":"many","type":"t","resource_id":{"a":1},"tags":["1",{},"2","a\u0000b","3","4","5","6"]`,
		`"id":"paid","type":"order.paid","resource_id":"a later event under a used id"`,
	} {
		f.publishFrom(1, f.now.Add(time.Duration(i-9)*time.Second), `{"data":1,`+fields+`}`)
	}
	f.flush()
	for _, c := range []struct {
		filter EventFilter
		want   string
	}{
		{EventFilter{ResourceID: "4711"}, "shipped paid"}, {EventFilter{Tag: "4711"}, "other"},
		{EventFilter{Tag: "vip"}, "shipped paid"}, {EventFilter{Tag: "VIP"}, ""},
		{EventFilter{ResourceID: "4711", Tag: "eu"}, "paid"}, {EventFilter{Tag: "vip", Types: []string{"order.shipped"}}, "shipped"},
		{EventFilter{ResourceID: odd, Tag: odd}, "odd"}, {EventFilter{Tag: "5"}, "many"}, {EventFilter{Tag: "6"}, ""},
		{EventFilter{ResourceID: "a later event under a used id"}, ""},
	} {
		same(t, fmt.Sprintf("%+v", c.filter), f.eventIDs(c.filter), strings.Fields(c.want)...)
	}
	fed, _, err := f.view().Feed(t.Context(), EventFilter{Tag: "eu"}, model.Everything(9), FeedPosition{})
	must(t, err)
	same(t, "the feed", idsOf(fed), "paid")
	same(t, "the tags", fed[0].Tags(), "vip", "eu")
	same(t, "another tenant's", newFixture(t, f.History).eventIDs(EventFilter{ResourceID: "4711"}))
}

func testRouting(t *testing.T, f *fixture) {
	recorded := f.now.Add(-time.Hour)
	for _, id := range []string{"pending", "routed", "unmatched", "resent", "reused"} {
		f.publish(id, recorded)
	}
	disabled, reused := f.unrouted("unmatched", model.RoutingUnmatched, recorded), f.unrouted("reused", model.RoutingUnusable, f.now)
	disabled.Reason = model.ReasonDisabled
	f.report(f.attempt("routed", 1, 500, f.now), disabled, disabled, reused,
		f.unrouted("resent", model.RoutingFiltered, recorded), f.attempt("resent", 1, 200, f.now))
	f.flush()
	for id, want := range map[string]string{
		"pending": "pending ", "routed": "routed ", "unmatched": "unmatched endpoint_disabled", "resent": "routed ", "reused": "pending ",
	} {
		e, err := f.view().Event(t.Context(), id)
		must(t, err)
		found, err := f.view().Routing(t.Context(), &e)
		must(t, err)
		same(t, id, []string{fmt.Sprintf("%s %s", found.Result, found.Reason)}, want)
	}
}

func testFiledWhenRouted(t *testing.T, f *fixture) {
	stamp := model.MillisOf(f.now.Add(-time.Hour))
	for id, routed := range map[string]model.Millis{"prompt": stamp + 500, "late": stamp.Add(10 * time.Minute)} {
		for number := 1; number <= 3; number++ {
			o := f.attempt(id, number, 500, routed.Time().Add(time.Duration(number)*5*time.Minute))
			if number < 3 { // the third is a resend
				o.Routed = routed
			}
			f.report(o)
			f.flush()
		}
	}
	page, err := f.Deliveries(t.Context(), f.endpoint, "", model.Everything(9))
	must(t, err)
	var got []string
	for _, d := range page.Rows {
		got = append(got, fmt.Sprint(d.EventID, " ", d.Filed().Sub(stamp), " ", d.Attempts))
	}
	same(t, "deliveries", got, "late 10m0s 3", "prompt 0s 3")
}

// A store may derive a delivery's id, whose parts each come behind a length of one byte or two.
func testLongestNames(t *testing.T, f *fixture) {
	f.tenant += strings.Repeat("t", model.MaxNameBytes-len(f.tenant))
	for _, length := range []int{1, model.MaxNameBytes - 1, model.MaxNameBytes} {
		id := strings.Repeat("e", length)
		f.report(f.attempt(id, 1, 200, f.now))
		f.flush()
		d, err := f.Delivery(t.Context(), model.DeliveryID(f.tenant, id, f.endpoint))
		must(t, err)
		same(t, "the event", []string{d.EventID}, id)
	}
}

func testManyWithOneTime(t *testing.T, f *fixture) {
	var want []string
	for i := range 70 {
		id := fmt.Sprintf("e%02d", 69-i)
		want = append(want, id)
		f.publishFrom(1, f.now.Add(-time.Duration(i%7)*time.Minute), fmt.Sprintf(`{"id":%q,"type":"t","data":1,"created_at":"2020-01-01"}`, id))
		for range 2 { // as after a crash
			f.report(f.attempt(id, 1, 200, f.now))
		}
		if i%30 == 0 {
			f.flush()
		}
	}
	f.flush()
	same(t, "events", walk(t, model.Everything(16), func(s model.Span) (paging.Page[Event, model.Place], error) {
		return f.view().ByCreation(t.Context(), EventFilter{}, s)
	}, nil), want...)
	deliveries := walk(t, model.Everything(16), func(s model.Span) (paging.Page[Delivery, model.Place], error) {
		return f.Deliveries(t.Context(), f.endpoint, model.DeliveryDelivered, s)
	}, nil)
	slices.Reverse(deliveries)
	if len(slices.Compact(deliveries)) != len(want) || !slices.IsSorted(deliveries) {
		t.Errorf("the deliveries are %q", deliveries)
	}
}
