package simulation

import (
	"container/heap"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/lanes"
	"hooklane/wal"
)

// The tests in this file put thousands of lanes on a node with the default dial rate of two cores, and measure
// how long deliveries wait for their first attempts. Connections are the only thing that the node is short of.

const (
	ms         = time.Millisecond
	answerTime = 300 * ms
)

// crowd is a node with many endpoints, and no faults of its own.
type crowd struct {
	world
	lanes   *lanes.Scheduler
	log     *wal.Store
	members map[string]*member
	offset  int64
}

// A group is some endpoints that are measured together.
type group struct {
	hangs    func(offset int64) bool // whether the request for a delivery hangs; nil means never
	waiting  map[int64]model.Millis
	waits    []time.Duration
	attempts int
}

type member struct {
	*group
	terms lanes.Settings
}

func newCrowd(t *testing.T) *crowd {
	t.Parallel()
	c := &crowd{world: world{t: t, rand: rand.New(rand.NewPCG(1, 0)), now: epoch}, members: map[string]*member{}}
	cfg := lanes.Config{
		MaxInFlight: 40_000, InFlightBytes: 80 << 20, SlowShare: 0.33, Reserve: 0.2, SlowAfter: 2 * time.Second,
		MaxConcurrency: 200, StartConcurrency: 4, DialRate: 300, CapGrowth: 0.05, PushBackShare: 0.1,
		LaneQueue: 2000, QueueBytes: 128 << 20, ParkAfter: 30 * time.Second,
		Schedule: waits(time.Hour), Jitter: 0.2, MaxRetryAfter: time.Hour,
		HealthWindow: 2 * time.Minute, FailingAfter: 10 * time.Second, RecoverStep: time.Minute, DisableAfter: threeDays,
		ProbeInterval: time.Minute, ProbeStretchAfter: time.Hour, MaxProbeInterval: 30 * time.Minute,
	}
	terms := func(id string) lanes.Settings { return c.members[id].terms }
	c.lanes = lanes.New(c.now, cfg, terms, rand.New(rand.NewPCG(2, 0)))
	var err error
	c.log, _, err = wal.OpenStore("", wal.Options{FS: vfs.NewMem()})
	c.must(err)
	t.Cleanup(func() { c.must(c.log.Close()) })
	return c
}

func newGroup(hangs func(offset int64) bool) *group {
	return &group{hangs: hangs, waiting: map[int64]model.Millis{}}
}

func hangsRarely(offset int64) bool { return offset%20 == 0 }

// add makes an endpoint that gets events at random moments, from a time on. An empty tenant means one of its own.
func (c *crowd) add(g *group, tenant string, perSecond float64, from time.Duration) {
	id := fmt.Sprint("we_", len(c.members))
	if tenant == "" {
		tenant = id
	}
	c.members[id] = &member{g, lanes.Settings{Revision: 1, Renewed: 1, Status: model.StatusEnabled, TenantID: tenant}}
	// Each endpoint has its own randomness, so that the events do not depend on what the scheduler does.
	random := rand.New(rand.NewPCG(uint64(len(c.members)), 1))
	at := from
	var plan func()
	plan = func() {
		at += time.Duration(random.ExpFloat64() / perSecond * float64(time.Second))
		c.after(epoch.Add(at).Sub(c.now), func() {
			c.offset++
			g.waiting[c.offset] = c.now
			c.lanes.Offer(c.now, &backlog.Run{Offset: c.offset, Delivery: model.Delivery{
				Origin: model.OriginEvent, Revision: 1, Made: c.now, Deadline: c.now.Add(threeDays),
				Endpoint: id, Tenant: tenant, EventID: fmt.Sprint(c.offset),
			}})
			plan()
		})
	}
	plan()
}

// run steps the clock by 5 ms, and writes a batch every 100 ms.
func (c *crowd) run(d time.Duration) {
	for end := c.now.Add(d); c.now < end; c.now += 5 {
		for len(c.todo.items) > 0 && c.todo.items[0].at <= c.now {
			heap.Pop(&c.todo).(appointment).do()
		}
		for a := c.lanes.Next(c.now); a != nil; a = c.lanes.Next(c.now) {
			c.send(a)
		}
		if c.now%100 == 0 {
			answers, err := c.log.Exchange(&c.lanes.Ready(c.now).Exchange)
			c.must(err)
			c.lanes.Advance(c.now, answers)
		}
	}
}

func (c *crowd) send(a *lanes.Attempt) {
	g := c.members[a.Run.Endpoint].group
	g.attempts++
	if made, first := g.waiting[a.Run.Offset]; first {
		g.waits = append(g.waits, c.now.Sub(made))
		delete(g.waiting, a.Run.Offset)
	}
	result := model.Result{StatusCode: 200, Duration: answerTime*2/3 + c.upTo(answerTime*2/3)}
	if g.hangs != nil && g.hangs(a.Run.Offset) {
		result = model.Result{Fault: model.FaultTimeout, Duration: 15 * time.Second}
	}
	c.after(result.Duration, func() { c.lanes.Finish(c.now, a, &result) })
}

// expect checks the 99th percentile of some groups' waits. A delivery that still waits counts with its wait so far.
func (c *crowd) expect(name string, p99 time.Duration, groups ...*group) {
	c.t.Helper()
	var all []time.Duration
	for _, g := range groups {
		all = append(all, g.waits...)
		for _, made := range g.waiting {
			all = append(all, c.now.Sub(made))
		}
	}
	slices.Sort(all)
	var sum time.Duration
	for _, wait := range all {
		sum += wait
	}
	got := all[len(all)*99/100]
	c.t.Logf("%s: mean %v, p99 %v, longest %v", name, (sum / time.Duration(len(all))).Round(time.Millisecond), got, all[len(all)-1])
	if got > p99 {
		c.t.Errorf("%s: the p99 of the waits is %v, want at most %v", name, got, p99)
	}
}

// addSkewed adds 6,000 endpoints with about 7,700 events a second, of which the busiest gets 350.
func (c *crowd) addSkewed(busiest, others *group) {
	c.add(busiest, "", 350, 0)
	for rank := 2; rank <= 6000; rank++ {
		c.add(others, "", 350/math.Pow(float64(rank), 0.82), 0)
	}
}

func TestDialsOnAColdNode(t *testing.T) {
	c := newCrowd(t)
	busiest, others := newGroup(nil), newGroup(nil)
	c.addSkewed(busiest, others)
	unlucky := newGroup(hangsRarely)
	for range 200 {
		c.add(unlucky, "", 0.5, 0)
	}
	c.run(20 * time.Second)
	c.expect("all endpoints", 900*ms, busiest, others, unlucky)
	c.expect("the busiest endpoint", 1500*ms, busiest)
	c.expect("the other endpoints", 750*ms, others)
	c.expect("quiet endpoints with rare hangs", 250*ms, unlucky)
}

func TestDialsWhileManyReceiversHang(t *testing.T) {
	c := newCrowd(t)
	dead := newGroup(func(int64) bool { return c.now > epoch.Add(5*time.Second) })
	for range 500 {
		c.add(dead, "", 2, 0)
	}
	growing, unlucky := newGroup(nil), newGroup(hangsRarely)
	for i := range 100 {
		c.add(growing, "", 10, 5*time.Second+time.Duration(i)*300*time.Millisecond)
	}
	for range 200 {
		c.add(unlucky, "", 0.5, 0)
	}
	c.run(5 * time.Second)
	before := dead.attempts
	c.run(35 * time.Second)
	c.expect("endpoints that start meanwhile", 150*ms, growing)
	c.expect("quiet endpoints with rare hangs", 50*ms, unlucky)
	const most = 2700
	wasted := dead.attempts - before
	t.Logf("connections wasted on the receivers that hang: %d", wasted)
	if wasted > most {
		t.Errorf("%d connections went to receivers that hang, want at most %d", wasted, most)
	}
}

func TestDialsWhileOneTenantWantsThemAll(t *testing.T) {
	c := newCrowd(t)
	flood, others := newGroup(nil), newGroup(nil)
	for range 1000 {
		c.add(flood, "large", 20, 0)
	}
	for i := range 40 {
		c.add(others, "", 20, time.Second+time.Duration(i)*100*time.Millisecond)
	}
	c.run(8 * time.Second)
	c.expect("the large tenant", 5000*ms, flood)
	c.expect("the other tenants", 350*ms, others)
}
