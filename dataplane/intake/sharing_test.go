package intake

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// addTenant gives a tenant endpoints that are named after it.
func (r *rig) addTenant(tenant string, endpoints int) {
	for n := range endpoints {
		r.PutEndpoint(fmt.Sprint(tenant, "/", n), model.Endpoint{Tenant: tenant, Status: model.StatusEnabled, Events: []string{"*"}})
	}
}

// numbered returns a tenant's events with the ids in [from, to). All tenants' are in one partition.
func (r *rig) numbered(tenant string, from, to, bytes int) (records []stream.Record) {
	for n := from; n < to; n++ {
		value := fmt.Appendf(nil, `{"id":"%d","type":"t","data":%q,"tenant":%q}`, n, strings.Repeat("x", bytes), tenant)
		records = append(records, stream.Record{Topic: r.Names.Events, Key: []byte("shared"), Value: value})
	}
	return records
}

// arrivals returns the ids of each endpoint's events in the order of their first deliveries, and how many were repeated.
func (r *rig) arrivals() (ids map[string][]int, repeated map[string]int) {
	ids, repeated = map[string][]int{}, map[string]int{}
	for _, d := range r.deliveries() {
		id, _ := strconv.Atoi(d.EventID)
		if slices.Contains(ids[d.Endpoint], id) {
			repeated[d.Tenant]++
		} else {
			ids[d.Endpoint] = append(ids[d.Endpoint], id)
		}
	}
	return ids, repeated
}

func (r *rig) wantAllInOrder(endpoints int, events map[string]int) (repeated map[string]int) {
	r.t.Helper()
	ids, repeated := r.arrivals()
	for endpoint, got := range ids {
		tenant, _, _ := strings.Cut(endpoint, "/")
		if len(got) != events[tenant] || !slices.IsSorted(got) {
			r.t.Errorf("%s got %v of %d events", endpoint, got, events[tenant])
		}
	}
	if len(ids) != endpoints {
		r.t.Errorf("%d of %d endpoints got any", len(ids), endpoints)
	}
	return repeated
}

func (r *rig) awaitDeliveries(n int) {
	r.t.Helper()
	catalogtest.Eventually(r.t, fmt.Sprint(n, " deliveries are written"), func() bool { return r.Count(r.Names.Deliveries) >= n })
}

func TestAQuietTenantPassesAFloodInItsPartition(t *testing.T) {
	for name, flood := range map[string]struct{ endpoints, events, bytes int }{
		"wide": {300, 10, 10}, "large": {3, 10, 200_000}, "many": {1, 3000, 10},
	} {
		t.Run(name, func(t *testing.T) {
			catalogtest.OnBoth(t, func(t *testing.T, base *catalogtest.Rig) {
				r := &rig{Rig: base, t: t}
				r.closed.Store(true)
				r.addTenant("heavy", flood.endpoints)
				r.addTenant("quiet", 1)
				r.Produce(slices.Concat(r.numbered("heavy", 0, flood.events, flood.bytes), r.numbered("quiet", 0, 3, 10))...)
				r.start()
				catalogtest.Eventually(t, "the quiet tenant's events are routed", func() bool {
					ids, _ := r.arrivals()
					return len(ids["quiet/0"]) == 3
				})
				if n := r.Count(r.Names.Deliveries); n > flood.endpoints*flood.events/4 || r.intake.Lag() == 0 {
					t.Errorf("%d deliveries went past a closed window, and the lag is %d", n, r.intake.Lag())
				}
				r.closed.Store(false)
				r.AwaitCommit(r.Names.Events)
				r.wantAllInOrder(flood.endpoints+1, map[string]int{"heavy": flood.events, "quiet": 3})
			})
		})
	}
}

func TestARestartRepeatsNothingOfThoseWhoHavePassed(t *testing.T) {
	t.Parallel()
	catalogtest.OnBoth(t, func(t *testing.T, base *catalogtest.Rig) {
		r := &rig{Rig: base, t: t}
		r.closed.Store(true)
		r.addTenant("heavy", 2)
		r.addTenant("quiet", 1)
		for round := range 3 {
			r.Produce(slices.Concat(r.numbered("heavy", 10*round, 10*round+10, 100_000), r.numbered("quiet", round, round+1, 10))...)
			task := r.start()
			r.awaitDeliveries(round + 1)
			catalogtest.Eventually(t, "those of earlier runs count too", func() bool { return r.intake.backlog.events() == int64(10*round+10) })
			task.Stop()
			if committed := r.Stream.CommittedRecords(r.Names.Events); committed != 0 {
				t.Fatalf("%d events are committed, though the first has no delivery", committed)
			}
		}
		r.closed.Store(false)
		r.start()
		r.AwaitCommit(r.Names.Events)
		if repeated := r.wantAllInOrder(3, map[string]int{"heavy": 30, "quiet": 3}); len(repeated) > 0 {
			t.Errorf("repeated %v", repeated)
		}
	})
}

func TestTenantsThatDoNotFitInABookmarkLoseNothing(t *testing.T) {
	t.Parallel()
	catalogtest.OnBoth(t, func(t *testing.T, base *catalogtest.Rig) {
		r, events := &rig{Rig: base, t: t}, map[string]int{}
		r.closed.Store(true)
		for n := range 50 {
			tenant := fmt.Sprint(strings.Repeat("t", 120), n)
			r.addTenant(tenant, 1)
			r.Produce(r.numbered(tenant, 0, 2, largeEventBytes)...)
			events[tenant] = 2
		}
		task := r.start()
		catalogtest.Eventually(t, "all are deferred", func() bool { return r.intake.backlog.events() == 100 })
		task.Stop()
		r.closed.Store(false)
		r.start()
		r.AwaitCommit(r.Names.Events)
		r.wantAllInOrder(50, events)
	})
}

func TestDeferredTenantsShareTheWorkByWeight(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.closed.Store(true)
	r.Put(model.Config{Kind: model.ConfigTenant, ID: "b", Tenant: &model.Tenant{Weight: 3}})
	for _, tenant := range []string{"a", "b"} {
		r.addTenant(tenant, 40)
		r.Produce(r.numbered(tenant, 0, 10, largeEventBytes)...)
	}
	r.windowBytes = 1 // one slice at a time
	r.start()
	catalogtest.Eventually(t, "all are deferred", func() bool { return r.intake.backlog.events() == 20 })
	r.closed.Store(false)
	r.AwaitCommit(r.Names.Events)

	if n := strings.Count(r.written()[:400], "b"); n < 270 || n > 330 {
		t.Errorf("of the first 400 deliveries, the tenant with three times the weight got %d", n)
	}
}

func TestEveryEventIsRoutedInOrderWhateverIsDeferred(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			r, events, endpoints := newRig(t), map[string]int{}, 0
			r.memoryBytes = 1 << (19 + 2*random.IntN(3))
			tenants := []string{"a", "b", "c", "d"}
			for i, tenant := range tenants {
				r.addTenant(tenant, 1+5*i)
				endpoints += 1 + 5*i
			}
			task := r.start()
			for range 60 {
				switch tenant := tenants[random.IntN(len(tenants))]; random.IntN(8) {
				case 0:
					task.Stop()
					task = r.start()
				case 1, 2:
					r.closed.Store(!r.closed.Load())
				case 3:
					r.Produce(r.numbered(tenant, events[tenant], events[tenant]+2, 150_000)...)
					events[tenant] += 2
				default:
					n := 1 + random.IntN(20)
					r.Produce(r.numbered(tenant, events[tenant], events[tenant]+n, random.IntN(5000))...)
					events[tenant] += n
				}
				time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
			}
			r.closed.Store(false)
			r.AwaitCommit(r.Names.Events)
			r.wantAllInOrder(endpoints, events)
			if b := r.intake.backlog; b.memory.used.Load() != 0 || b.events() != 0 {
				t.Errorf("%d bytes and %d events are left", b.memory.used.Load(), b.events())
			}
		})
	}
}

func TestATenantWithTooMuchDeferredIsOverItsLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.closed.Store(true)
	r.addTenant("wide", 300)
	r.addTenant("narrow", 1)
	r.Produce(slices.Concat(r.numbered("narrow", 0, 7000, 1), r.numbered("wide", 0, 7000, 1))...)
	r.start()
	want := []model.TenantLimit{{Tenant: "wide", Limit: model.LimitDeferredEvents}}
	catalogtest.Eventually(t, "only the wide tenant is over", func() bool { return slices.Equal(r.intake.OverLimit(), want) })
}

func TestTheTenantThatIsPeekedIsTheOneThatIsRead(t *testing.T) {
	cfg := newRig(t).config()
	for _, c := range []struct{ key, value string }{
		{"k", `{"type":"t","data":{"tenant":"inner"}}`},
		{" k ", `{"type":"t","data":1,"tenant":null}`},
		{"k", "\ufeff" + ` {"type":"t","data":1,"Tenant":" m "}`},
		{"k", `{"type":"t","data":1,"tenant":12345678901234567890}`},
		{"k", `{"type":"t","data":1,"\u0074enant":"\u006d"}`},
	} {
		r := &stream.Record{Key: []byte(c.key), Value: []byte(c.value)}
		if e, err := cfg.Sources.Topic(r.Topic).Read(t.Context(), r, 1<<20); err == nil && e.Tenant != cfg.tenantOf(r) {
			t.Errorf("%s is read as %q's, but would be deferred as %q's", c.value, e.Tenant, cfg.tenantOf(r))
		}
	}
}

func TestALargeEventIsNotReadAgainBehindFloods(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.memoryBytes = 6 << 20
	r.closed.Store(true)
	r.addTenant("quiet", 1)
	for n := range 12 {
		tenant := fmt.Sprint("heavy", n)
		r.addTenant(tenant, 30)
		r.Produce(r.numbered(tenant, 0, 1, 500_000)...)
	}
	r.Produce(r.numbered("quiet", 0, 1, 500_000)...)
	r.start()
	catalogtest.Eventually(t, "all are deferred", func() bool { return r.intake.backlog.events() == 13 })
	r.closed.Store(false)
	r.AwaitCommit(r.Names.Events)
	if place := strings.Index(r.written(), "q"); place > 100 {
		t.Errorf("the quiet tenant's delivery was number %d of %d", place, len(r.written()))
	}
}

func TestManyFloodsDoNotStopTheReading(t *testing.T) {
	t.Parallel()
	for tenants, stops := range map[int]bool{maxRereading: false, 3 * maxRereading: true} {
		r, events := newRig(t), map[string]int{"quiet": 1}
		r.memoryBytes = 6 << 20
		r.closed.Store(true)
		r.addTenant("quiet", 1)
		for n := range tenants {
			tenant := fmt.Sprint("heavy", n)
			r.addTenant(tenant, 1)
			r.Produce(r.numbered(tenant, 0, 1, largeEventBytes)...)
			r.Produce(r.numbered(tenant, 1, 8, 20_000)...)
			events[tenant] = 8
		}
		r.Produce(r.numbered("quiet", 0, 1, 10)...)
		r.start()
		if !stops {
			r.awaitDeliveries(1)
		}
		r.closed.Store(false)
		r.AwaitCommit(r.Names.Events)
		r.wantAllInOrder(tenants+1, events)
	}
}

// outdated answers the first scans as a broker does that has yet to hear of the records.
type outdated struct {
	stream.Stream
	scans *atomic.Int32
}

func (s outdated) Scan(ctx context.Context, p stream.Partition, from, to int64, visit func(*stream.Record) bool) error {
	switch s.scans.Add(1) {
	case 1:
		to = from
	case 2:
		to = from + 1
	}
	return s.Stream.Scan(ctx, p, from, to, visit)
}

func TestAScanThatEndsEarlyLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.memoryBytes = 1 << 20
	r.addTenant("heavy", 1)
	r.Produce(r.numbered("heavy", 0, 10, 100_000)...)
	cfg := r.config()
	cfg.Stream = outdated{cfg.Stream, new(atomic.Int32)}
	catalogtest.Start(t, New(cfg).Run)
	r.AwaitCommit(r.Names.Events)
	r.wantAllInOrder(1, map[string]int{"heavy": 10})
}

func TestCostlyFiltersCountTowardTheLimit(t *testing.T) {
	r := newRig(t)
	cfg := r.config()
	b := newBacklog(&cfg)
	q := b.queueOf(b.partitionAt(stream.Partition{}, 0), "acme")
	q.waitingEvents, q.routedEvents, q.routedCost = 10_000, 100, costOf(100*time.Millisecond)
	if over := b.overLimit(); len(over) > 0 {
		t.Errorf("ten seconds of work gave %v", over)
	}
	q.routedCost *= 20
	if len(b.overLimit()) != 1 {
		t.Error("200 seconds of work are within the limit")
	}
}
