package history

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/controlplane/paging"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

func TestConformance(t *testing.T) {
	for _, store := range storeNames() {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			h := open(t, configOf(t, store))
			for name, test := range map[string]func(*testing.T, *fixture){
				"an attempt keeps every field":       testAttemptFields,
				"pages give each row once":           testPaging,
				"windows cross days and buckets":     testWindows,
				"a delivery is its latest state":     testDeliveryStates,
				"payloads keep their bytes":          testPayloads,
				"events are listed and filtered":     testEventLists,
				"the feed skips no late event":       testFeed,
				"stats count each attempt once":      testStats,
				"what has expired is not shown":      testExpired,
				"a deleted tenant has no history":    testDeletedTenant,
				"text that cannot be stored is safe": testUnstorable,
				"one id can go to many endpoints":    testOneIDForManyEndpoints,
				"the first record keeps its slot":    testFirstOfASlot,
				"many copies hold up no list":        testManyCopies,
				"a delivery can have many runs":      testManyRuns,
				"withheld events are not shown":      testWithheld,
				"any timestamp is kept and listed":   testAnyTimestamp,
				"a record read twice is shown once":  testReadTwice,
				"storing ahead changes nothing":      testStoreAhead,
				"the last checkpoint is kept":        testCheckpoints,
				"events are found by their labels":   testLabels,
				"routing says why none was made":     testRouting,
				"a delivery is filed when routed":    testFiledWhenRouted,
				"the longest names are kept":         testLongestNames,
				"many rows can share one time":       testManyWithOneTime,
				"usage counts each record once":      testUsage,
			} {
				t.Run(name, func(t *testing.T) { test(t, newFixture(t, h)) })
			}
		})
	}
}

func testCheckpoints(t *testing.T, f *fixture) {
	must(t, f.SaveCheckpoints(t.Context(), []Checkpoint{{"events", 1, 10}, {"events", 2, 20}, {"outcomes", 1, 30}}))
	must(t, f.SaveCheckpoints(t.Context(), []Checkpoint{{"events", 2, 15}}))
	found, err := f.Checkpoints(t.Context(), "events")
	must(t, err)
	same(t, "the checkpoints", []int64{int64(len(found)), found[1], found[2]}, 2, 10, 15)
}

func testAttemptFields(t *testing.T, f *fixture) {
	o := f.attempt("a", 2, 302, f.now.Add(123456*time.Microsecond))
	o.Next, o.Result.EgressIP, o.Result.Fault = 99, netip.MustParseAddr("2001:db8::1"), model.FaultReset
	o.Result.Message, o.Result.Location, o.Result.Snippet = "cut off", "https://b.example/", `'); DROP TABLE attempts; -- é 😀 ?`
	o.Result.Recipe, o.Result.Checksum = strings.Repeat("field,", 2700), math.MaxUint32
	f.report(o, o)
	f.flush()
	f.report(o)
	f.flush()
	byEndpoint, err := f.Attempts(t.Context(), f.endpoint, "", model.Everything(5))
	must(t, err)
	byEvent, err := f.view().EventAttempts(t.Context(), "a", func(*Attempt) bool { return true }, model.Everything(5))
	must(t, err)
	same(t, "by endpoint", byEndpoint.Rows, AttemptOf(o))
	same(t, "by event", byEvent.Rows, AttemptOf(o))
	if a := AttemptOf(o); a.Recipe != o.Result.Recipe || a.Checksum != math.MaxUint32 {
		t.Errorf("the form has %d bytes, and the checksum is %d", len(a.Recipe), a.Checksum)
	}
}

func testPaging(t *testing.T, f *fixture) {
	var want []string
	for i, id := range []string{"z", "b", "a", "_", "Z", "B", "0"} { // as bytes sort, and no locale does
		o := f.attempt(id, 1, 200+300*(i%2), f.now)
		f.report(o)
		want = append(want, o.AttemptID)
	}
	f.flush()
	added := 0
	same(t, "7 attempts in one microsecond", f.attemptIDs("", model.Everything(2), func() {
		added++
		f.report(f.attempt("later", added, 200, f.now.Add(time.Duration(added)*time.Microsecond)))
		f.flush()
	}), want...)
	same(t, "failed ones", f.attemptIDs(Failed, model.Everything(3), nil), want[1], want[3], want[5])
}

func testWindows(t *testing.T, f *fixture) {
	random := rand.New(rand.NewPCG(1, 2))
	var all []Attempt
	for i := range 400 {
		o := f.attempt("e", i+1, 200+300*random.IntN(2), f.now.Add(-time.Duration(random.IntN(4*24))*time.Hour))
		f.report(o)
		if all = append(all, AttemptOf(o)); i%50 == 49 {
			f.flush()
		}
	}
	slices.SortFunc(all, func(a, b Attempt) int { return b.Compare(a.Place) })
	for range 12 {
		from := f.now.Add(-time.Duration(random.IntN(5*24)) * time.Hour)
		s, status := window(from, from.Add(time.Duration(random.IntN(72))*time.Hour), 10+random.IntN(60)), []AttemptStatus{"", Failed}[random.IntN(2)]
		var want []string
		for _, a := range all {
			if a.At >= s.Low.At && a.At < s.High.At && (status == "" || a.Status == status) {
				want = append(want, a.ID)
			}
		}
		if s.Rising = random.IntN(2) == 0; s.Rising {
			slices.Reverse(want)
		}
		same(t, fmt.Sprintf("%+v %s", s, status), f.attemptIDs(status, s, nil), want...)
	}
}

func testDeliveryStates(t *testing.T, f *fixture) {
	at := func(seconds int) time.Time { return f.now.Add(time.Duration(seconds) * time.Second) }
	parked := func(id string) *model.Outcome {
		o := f.attempt(id, 0, 0, at(0))
		o.Kind = model.OutcomeParked
		return o
	}
	dead := func(id string) *model.Outcome {
		o := f.attempt(id, 1, 0, at(2))
		o.Kind, o.Status, o.Reason = model.OutcomeDead, model.DeliveryFailed, model.ReasonExpired
		return o
	}
	outcomes := []*model.Outcome{
		parked("parked"),
		parked("dead"), f.attempt("dead", 1, 500, at(1)), dead("dead"),
		dead("retrying"), f.attempt("retrying", 2, 500, at(3)),
		dead("replayed"), f.attempt("replayed", 2, 200, at(3)), f.attempt("replayed", 3, 500, at(4)),
	}
	rand.New(rand.NewPCG(3, 4)).Shuffle(len(outcomes), func(i, j int) { outcomes[i], outcomes[j] = outcomes[j], outcomes[i] })
	for _, o := range outcomes {
		f.report(o)
		f.flush()
	}
	for status, want := range map[model.DeliveryStatus][]string{
		model.DeliveryPending: {"parked pending 0", "retrying pending 2"}, model.DeliveryFailed: {"dead failed 1"},
		model.DeliveryDelivered: {"replayed delivered 3"},
		"":                      {"dead failed 1", "parked pending 0", "replayed delivered 3", "retrying pending 2"},
	} {
		var got []string
		for _, id := range walk(t, model.Everything(1), func(s model.Span) (paging.Page[Delivery, model.Place], error) {
			return f.Deliveries(t.Context(), f.endpoint, status, s)
		}, nil) {
			d, err := f.Delivery(t.Context(), id)
			must(t, err)
			ofEvent, err := f.view().EventDeliveries(t.Context(), d.EventID, status, model.Everything(5))
			must(t, err)
			same(t, "by event", ofEvent.Rows, d)
			got = append(got, fmt.Sprint(d.EventID, " ", d.Status, " ", d.Attempts))
		}
		slices.Sort(got)
		same(t, string(status), got, want...)
	}
	if _, err := f.Delivery(t.Context(), "dlv_none"); !errors.Is(err, store.ErrNotFound) {
		t.Error(err)
	}
}

func testPayloads(t *testing.T, f *fixture) {
	const first = `{"id":"a","type":"t","created_at":"2026-11-02T09:15:00.10+01:00","data":{ "z":9007199254740993,` + "\r\n" + `"s":"x\u0000y é" }}`
	f.readAt(f.now.Add(time.Second))
	f.publishFrom(1, f.now, first)
	f.publishFrom(1, f.now.Add(-time.Second), `{"id":"a","type":"t","data":"other bytes, with an earlier timestamp"}`)
	f.publishFrom(2, f.now.Add(time.Second), `{"id":"a","type":"t","data":"other bytes, from another partition"}`)
	f.flush()
	if got := f.body("a"); string(got) != first {
		t.Errorf("got %s", got)
	}
	same(t, "listed", f.eventIDs(EventFilter{}), "a")
	if _, err := newFixture(t, f.History).view().Event(t.Context(), "a"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("another tenant got %v", err)
	}
}

func testEventLists(t *testing.T, f *fixture) {
	for id, fields := range map[string]string{
		"ancient": `"type":"user.new","created_at":"1960-01-01T00:00:00Z"`, "unrouted": `"type":"order.paid","created_at":"2001-01-01"`,
		"half": `"type":"order.item.added","created_at":"2002-01-01"`, "whole": `"type":"order.paid"`,
	} {
		f.publishFrom(1, f.now.Add(-time.Hour), fmt.Sprintf(`{"id":%q,"data":1,%s}`, id, fields))
	}
	for i := range 3 { // as a client does after a 503
		f.publishFrom(1, f.now.Add(time.Duration(i)*time.Second), `{"id":"unrouted","data":1,"type":"order.paid","created_at":"2001-01-01"}`)
	}
	other := f.attempt("half", 1, 500, f.now.Add(1000))
	other.Endpoint += "2"
	f.report(f.attempt("half", 1, 200, f.now), other, f.attempt("whole", 1, 200, f.now))
	f.flush()
	same(t, "all", f.eventIDs(EventFilter{}), "whole", "half", "unrouted", "ancient")
	same(t, "orders", f.eventIDs(EventFilter{Types: []string{"order.*"}}), "whole", "half", "unrouted")
	same(t, "not delivered", f.eventIDs(EventFilter{Delivered: new(false)}), "half")
	same(t, "delivered", f.eventIDs(EventFilter{Delivered: new(true)}), "whole")
}

func testFeed(t *testing.T, f *fixture) {
	at := FeedPosition{}
	poll := func() (ids []string) {
		f.flush()
		events, _, err := f.view().Feed(t.Context(), EventFilter{}, model.Everything(2), at)
		must(t, err)
		for _, e := range events {
			ids = append(ids, e.ID)
		}
		return ids
	}
	same(t, "at first", poll())
	f.publish("a", f.now)
	f.publish("b", f.now.Add(-time.Hour))
	f.offset += 1 << 20
	f.publish("c", f.now)
	same(t, "a page", poll(), "a", "b")
	same(t, "the rest", poll(), "c")
	f.publish("a", f.now.Add(time.Second))
	f.publishFrom(2, f.now.Add(-3*day), `{"id":"late","type":"t","data":1}`)
	same(t, "a repeat, and an old event from another partition", poll(), "late")
	same(t, "at the end", poll())
}

func testStats(t *testing.T, f *fixture) {
	var outcomes []*model.Outcome
	for i := range 200 {
		o := f.attempt("e", i+1, []int{200, 200, 200, 500}[i%4], f.now.Add(time.Duration(i/100*2-3)*time.Minute))
		o.Result.Duration = time.Duration(i%100+1) * 10 * time.Millisecond
		outcomes = append(outcomes, o)
	}
	// Each writer starts from before where the last one stopped, as after a crash.
	for _, read := range [][2]int{{0, 70}, {50, 150}, {0, 20}, {140, 200}} {
		f.writer, f.offset = f.NewWriter(f.keys), int64(read[0])
		f.report(outcomes[read[0]:read[1]]...)
		f.flush()
	}
	each, all, err := f.Stats(t.Context(), f.endpoint, f.now.Add(-3*time.Minute), time.Minute, 3)
	must(t, err)
	same(t, "attempts", []int64{each[0].Total, each[1].Total, each[2].Total, all.Total, all.Succeeded}, 100, 0, 100, 200, 150)
	for share, want := range map[float64]float64{0.5: 500, 0.95: 950, 0.99: 990} {
		if got := float64(all.LatencyMS(share)); got < want/1.1 || got > want*1.1 {
			t.Errorf("%v of the attempts took up to %v ms, not %v", share, got, want)
		}
	}
}

func testExpired(t *testing.T, f *fixture) {
	for id, age := range map[string]time.Duration{"new": 6 * day, "bare": 8 * day, "gone": 31 * day, "ahead": -400 * day} {
		f.readAt(f.now.Add(-max(age, 0)))
		f.publish(id, f.now.Add(-age))
		f.report(f.attempt(id, 1, 200, f.now.Add(-age)))
	}
	f.flush()
	same(t, "events", f.eventIDs(EventFilter{}), "ahead", "new", "bare")
	same(t, "attempts", f.attemptIDs("", window(f.now.Add(-99*day), f.now.Add(day), 9), nil), "att_ahead_1", "att_new_1", "att_bare_1")
	if f.body("new") == nil || f.body("bare") != nil {
		t.Error("payloads did not expire by their own limit")
	}
}

func testDeletedTenant(t *testing.T, f *fixture) {
	f.publish("before", f.now.Add(-time.Hour))
	f.flush()
	deleted := model.MillisOf(f.now.Add(-time.Minute))
	f.keys.keys[f.tenant] = store.DataKey{Deleted: deleted, Erasure: &model.Erasure{At: deleted}}
	f.publish("still_on_the_topic", f.now.Add(-time.Hour))
	f.publish("after", f.now)
	f.flush()
	same(t, "events", f.eventIDs(EventFilter{}), "after")
	if f.body("after") == nil {
		t.Error("a new event has no payload")
	}
	days, err := f.Usage(t.Context(), tenancy.Only(f.tenant), model.Everything(5))
	must(t, err)
	var billed Usage
	for _, d := range days.Rows {
		billed.add(d.Usage)
	}
	same(t, "events that count as usage", []int64{billed.Events}, 3)
}

func testUnstorable(t *testing.T, f *fixture) {
	bad := f.attempt("bad", 1, 500, f.now)
	bad.Result.Snippet = "a\x00\xe9"
	f.report(bad, f.attempt("good", 1, 200, f.now))
	f.flush()
	same(t, "the rest of the batch", f.attemptIDs(Succeeded, model.Everything(5), nil), "att_good_1")
	for _, id := range []string{"", "a\x00", "\xff"} {
		if _, err := f.view().Event(t.Context(), id); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("%q: %v", id, err)
		}
	}
}
