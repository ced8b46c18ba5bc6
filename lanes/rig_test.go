package lanes_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/model"
	"hooklane/lanes"
	"hooklane/wal"
)

const (
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
	hour   = time.Hour

	epoch model.Millis = 1_800_000_000_000
)

// defaults returns the settings of a node that is given no flags, but for the
// pace of its dials, which would blur every count.
func defaults() lanes.Config {
	return lanes.Config{
		MaxInFlight: 40_000, InFlightBytes: 80 << 20, SlowShare: 0.33, Reserve: 0.2, SlowAfter: 2 * second,
		MaxConcurrency: 50, StartConcurrency: 4, CapGrowth: 0.05, PushBackShare: 0.1,
		DialRate:  1 << 20,
		LaneQueue: 2000, QueueBytes: 128 << 20, ParkAfter: 30 * second,
		Schedule: waits(15*second, 2*minute, 10*minute, hour, 3*hour, 6*hour, 12*hour, 24*hour, 24*hour),
		Jitter:   0.2, MaxRetryAfter: 24 * hour,
		HealthWindow: 2 * minute, FailingAfter: 10 * second, RecoverStep: minute, DisableAfter: 72 * hour,
		ProbeInterval: minute, ProbeStretchAfter: hour, MaxProbeInterval: 30 * minute,
	}
}

func waits(ds ...time.Duration) []model.Duration {
	schedule := []model.Duration{}
	for _, d := range ds {
		schedule = append(schedule, model.Duration(d))
	}
	return schedule
}

func noJitter(c *lanes.Config)    { c.Jitter = 0 }
func noSlowStart(c *lanes.Config) { c.StartConcurrency = 1 << 20 }

// rig is a node on a virtual clock: a Scheduler and a real retry log.
type rig struct {
	*lanes.Scheduler
	t   *testing.T
	cfg lanes.Config
	fs  vfs.FS
	log *wal.Store
	now model.Millis

	endpoints map[string]*endpoint
	flights   []flight // soonest to end first
	offset    int64    // of the next run
	settled   []int64

	suspicions int
}

type flight struct {
	attempt *lanes.Attempt
	result  model.Result
	ends    model.Millis
}

func newRig(t *testing.T, options ...func(*lanes.Config)) *rig {
	r := &rig{t: t, cfg: defaults(), fs: vfs.NewMem(), now: epoch, endpoints: map[string]*endpoint{}}
	for _, option := range options {
		option(&r.cfg)
	}
	r.open()
	t.Cleanup(func() { r.must(r.log.Close()) })
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) open() {
	log, contents, err := wal.OpenStore("retries", wal.Options{FS: r.fs})
	r.must(err)
	lookUp := func(id string) lanes.Settings { return r.endpoints[id].settings }
	r.log, r.Scheduler = log, lanes.New(r.now, r.cfg, lookUp, rand.New(rand.NewPCG(1, 2)))
	r.Restore(r.now, contents)
}

// crash loses all that is in memory, and starts the node again after a while.
func (r *rig) crash(down time.Duration) {
	r.must(r.log.Close())
	r.flights, r.now = nil, r.now.Add(down)
	r.open()
}

// restart is a crash after a clean stop.
func (r *rig) restart(down time.Duration) {
	r.Hold(r.now, func(int32) bool { return true })
	r.Release(r.now)
	r.pass(0)
	r.crash(down)
}

// pass lets time go by, and does all that falls due up to and at its end.
func (r *rig) pass(d time.Duration) {
	r.t.Helper()
	end := r.now.Add(d)
	for r.work(); r.now < end; r.work() {
		r.step(end)
	}
}

// until lets time go by up to the first moment at which done is true.
func (r *rig) until(within time.Duration, done func() bool) {
	r.t.Helper()
	end := r.now.Add(within)
	for r.work(); !done(); r.work() {
		if r.now == end {
			r.t.Fatalf("still waiting after %v", within)
		}
		r.step(end)
	}
}

func (r *rig) step(end model.Millis) {
	r.t.Helper()
	if r.Wake() <= r.now {
		r.t.Fatal("the scheduler has nothing to do, yet asks to be woken at once")
	}
	r.now = min(end, r.Wake())
	if len(r.flights) > 0 {
		r.now = min(r.now, r.flights[0].ends)
	}
	for len(r.flights) > 0 && r.flights[0].ends == r.now {
		r.Finish(r.now, r.flights[0].attempt, &r.flights[0].result)
		r.flights = r.flights[1:]
	}
}

// work carries out the caller's duties until none is left.
func (r *rig) work() {
	r.t.Helper()
	for range 200 {
		for a := r.Next(r.now); a != nil; a = r.Next(r.now) {
			r.send(a)
		}
		if aborts := r.Aborts(); len(aborts) > 0 {
			for _, a := range aborts {
				r.flights = slices.DeleteFunc(r.flights, func(f flight) bool { return f.attempt == a })
				r.Finish(r.now, a, &model.Result{Fault: model.FaultTimeout, LocalFault: true})
			}
			continue
		}
		b := r.Ready(r.now)
		for _, o := range b.Outcomes {
			if o.Kind == model.OutcomeSuspect {
				r.suspicions++
				continue
			}
			e := r.endpoints[o.Endpoint]
			e.outcomes = append(e.outcomes, o)
			if o.Kind == model.OutcomeHealth {
				e.lastHealth = o.Health
			}
		}
		for _, d := range b.Dead {
			e := r.endpoints[d.Endpoint]
			e.dead = append(e.dead, d)
		}
		for _, p := range b.Settled {
			r.settled = append(r.settled, p.Offset)
		}
		if len(b.Changes)+len(b.HealthUpdates)+len(b.Completions)+len(b.Queries) == 0 {
			return
		}
		replies, err := r.log.Exchange(&b.Exchange)
		r.must(err)
		r.Advance(r.now, replies)
	}
	r.t.Fatal("the scheduler and the retry log spin")
}

func (r *rig) send(a *lanes.Attempt) {
	e := r.endpoints[a.Run.Endpoint]
	e.sent = append(e.sent, request{r.now, a.Run.Offset, a.Number})
	f := flight{attempt: a, result: e.receiver(a)}
	f.result.Host = e.host
	f.ends = r.now.Add(f.result.Duration)
	at := len(r.flights)
	for at > 0 && r.flights[at-1].ends > f.ends {
		at--
	}
	r.flights = slices.Insert(r.flights, at, f)
}

// endpoint adds an enabled endpoint with a tenant of its own.
func (r *rig) endpoint(answer receiver) *endpoint {
	id := "we_" + strconv.Itoa(len(r.endpoints))
	e := &endpoint{
		rig: r, id: id, host: id + ".example", receiver: answer, body: []byte(`{}`),
		settings: lanes.Settings{Revision: 1, Renewed: 1, Status: model.StatusEnabled, TenantID: "tenant of " + id},
	}
	r.endpoints[id] = e
	return e
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func same[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func between[T int | float64 | time.Duration](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}
