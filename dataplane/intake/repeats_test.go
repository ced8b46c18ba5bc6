package intake

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

func TestRecentAgreesWithAList(t *testing.T) {
	type noted struct {
		id string
		at model.Millis
	}
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		limits := RepeatLimits{Window: time.Duration(1+random.IntN(60)) * time.Millisecond, Events: 1 + random.IntN(20)}
		r, list := newRepeatTable(limits), []noted(nil)
		for now := model.Millis(1); now < 2000; now += model.Millis(random.IntN(3)) {
			fresh := func(n noted) bool { return now.Sub(n.at) < limits.Window }
			e := event.Event{Tenant: "m", ID: strconv.Itoa(random.IntN(30))}
			mark, found := r.compare(now, &e, 0)
			got := found == repeat
			if want := slices.ContainsFunc(list, func(n noted) bool { return n.id == e.ID && fresh(n) }); got != want {
				t.Fatalf("seed %d at %d: has(%s) is %v, with %v", seed, now, e.ID, got, list)
			}
			if !got {
				evicted := len(list) == limits.Events && fresh(list[0])
				if r.add(now, mark, false) != evicted {
					t.Fatalf("seed %d at %d: add did not report %v", seed, now, evicted)
				}
				list = append(list[max(0, len(list)+1-limits.Events):], noted{e.ID, now})
			}
		}
	}
}

func fetchOf(tenant string, values ...string) (records []stream.Record) {
	for _, v := range values {
		records = append(records, stream.Record{Key: []byte(tenant), Value: []byte(v)})
	}
	return records
}

func TestARepeatedEventIsRoutedOnce(t *testing.T) {
	t.Parallel()
	catalogtest.OnBoth(t, func(t *testing.T, base *catalogtest.Rig) {
		r := &rig{Rig: base, t: t}
		r.subscribe("we_a", "*")
		task := r.start()
		r.publish(eventOf("a", "t"))
		catalogtest.Eventually(t, "the first is routed", func() bool { return r.Count(r.Names.Deliveries) == 1 })
		r.publish(eventOf("a", "t"), eventOf("b", "t"))
		catalogtest.Eventually(t, "the last is routed", func() bool { return r.counted("routed") >= 2 })
		task.Stop()
		if got := r.routes()["we_a"]; got != "ab" || r.counted("repeated") != 1 {
			t.Errorf("delivered %q, and counted %d repeats", got, r.counted("repeated"))
		}
	})
}

func TestWhatCountsAsARepeatWithinOneFetch(t *testing.T) {
	r := newRig(t)
	r.subscribe("we_a", "t")
	r.subscribe("we_b", "other")
	r.PutEndpoint("we_c", model.Endpoint{Tenant: "m1", Status: model.StatusEnabled, Events: []string{"*"}})
	to := func(endpoint string) string { return `{"id":"c","type":"t","data":1,"endpoint":"` + endpoint + `"}` }
	catalogtest.Must(t, r.router().route(t.Context(), slices.Concat(
		fetchOf("m", eventOf("a", "t"), eventOf("a", "t"), eventOf("A", "t"), eventOf("1a", "t")),
		fetchOf("m1", eventOf("a", "t")),
		fetchOf("m", eventOf("b", "unwanted"), eventOf("b", "t"), to("we_a"), to("we_b"), to("we_a")),
	)))
	if got, want := r.routes(), map[string]string{"we_a": "aA1abc", "we_b": "c", "we_c": "a"}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAFloodDoesNotPushOutASmallTenantsEvents(t *testing.T) {
	r, quiet := newRepeatTable(RepeatLimits{Window: time.Hour, Events: 100}), &event.Event{Tenant: "quiet", ID: "a"}
	mark, _ := r.compare(1, quiet, 0)
	r.add(1, mark, true)
	for n := range 1000 {
		mark, _ := r.compare(1, &event.Event{Tenant: "heavy", ID: strconv.Itoa(n)}, 0)
		r.add(1, mark, false)
	}
	if _, found := r.compare(1, quiet, 0); found != repeat {
		t.Error("the quiet tenant's event is forgotten")
	}
}

func TestRepeatsCanBeLetThrough(t *testing.T) {
	r := newRig(t)
	r.subscribe("we_a", "*")
	rt := r.router()
	rt.repeats = newRepeatTable(RepeatLimits{Events: 10})
	catalogtest.Must(t, rt.route(t.Context(), fetchOf("m", eventOf("a", "t"), eventOf("a", "t"))))
	if got := r.routes()["we_a"]; got != "aa" {
		t.Errorf("delivered %q", got)
	}
}
