package scenario

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"hooklane/loadtest/farm"

	"github.com/tidwall/gjson"
)

// Grow shows that partitions can be added and endpoints moved under load, and that a node may die meanwhile.
type Grow struct {
	Seed           uint64        `default:"1" help:"Decides which endpoints move where, and when which node is killed. An even seed kills one during the growth too."`
	Runs           int           `default:"1" help:"How many seeds to run, counting up from --seed, on the same services."`
	To             int           `default:"32" help:"Partitions after the growth."`
	Rate           int           `default:"300" help:"Events a second."`
	Endpoints      int           `default:"200" help:"Endpoints, of which a fifth fail."`
	SessionTimeout time.Duration `default:"3s" help:"The nodes' --session-timeout. Most brokers refuse less than 6s."`
}

const (
	// maxMovePause is the longest that a healthy endpoint's event may wait while no node is down.
	maxMovePause = 2 * time.Second
	movingMetric = "hooklane_moving_endpoints"
)

func (s *Grow) plan() (plan, error) {
	args := append(clusterArgs(s.SessionTimeout), "--max-concurrency=4") // as in Chaos
	p := plan{nodeArgs: args, nodes: clusterNodes, light: true}
	p.name, p.series = seeded("grow", s.Seed, s.Runs, func(seed uint64) Scenario {
		one := *s
		one.Seed, one.Runs = seed, 1
		return &one
	})
	return p, errors.Join(flagMin("runs", s.Runs, 1), flagMin("to", s.To, 2), flagMin("rate", s.Rate, 1),
		flagMin("endpoints", s.Endpoints, minFleet), flagMin("session-timeout", s.SessionTimeout, time.Second))
}

// growRun is one run of Grow.
type growRun struct {
	*run
	*Grow
	random *rand.Rand
	fleet  *fleet

	movePause, killPause time.Duration // the worst so far
}

func (s *Grow) play(r *run) window {
	g := &growRun{run: r, Grow: s, random: rand.New(rand.NewPCG(s.Seed, 0))}
	w := r.underLoad(s.Endpoints, s.Rate, func(f *fleet) {
		g.fleet = f
		g.shortenHangs()
		r.awaitShares()
		r.awaitWaiting(r.Nodes...)
		g.step("growth", s.Seed%2 == 0, g.grow)
		g.step("moves", false, g.moveATenth)
		f.swapDown(r)
		g.step("more_moves", true, g.moveATenth)
		g.checkSpread()
	})
	r.report.atMost("move_pause_s", g.movePause.Seconds(), maxMovePause.Seconds())
	r.report.atMost("kill_pause_s", g.killPause.Seconds(), (s.SessionTimeout + maxPause).Seconds())
	r.report.Summary = fmt.Sprintf("%d accepted, pauses of %.2f s and with a kill %.2f s",
		r.ledger.Balance().Accepted, g.movePause.Seconds(), g.killPause.Seconds())
	return w
}

// shortenHangs makes the run quicker, since a move ends only when its endpoint's attempts in flight have.
func (g *growRun) shortenHangs() {
	for number := g.fleet.hanging.from; number < g.fleet.hanging.to; number++ {
		g.must(g.Call(g.ctx, http.MethodPatch, "/v1/webhook_endpoints/"+g.EndpointID(number), `{"timeout":"3s"}`))
	}
	g.behave(g.fleet.hanging, farm.Behaviour{Hang: true}) // which ends those that have begun
}

// step begins some moves, and waits until they have ended and the events of that time have arrived.
func (g *growRun) step(name string, kills bool, begin func()) {
	g.Logger.Info("step", "name", name, "kills", kills, "waiting", g.metric(waitingMetric))
	began := time.Now()
	begin()
	if kills {
		g.killAmidMoves(name)
	}
	g.report.confirm(name+"_settled", g.awaitSettled())
	g.report.note(name+"_s", time.Since(began).Seconds())

	// What follows, such as the return of a node's partitions, belongs to this step.
	g.sleep(maxMovePause)
	ended := time.Now()
	g.await(func() bool {
		_, complete := g.ledger.LastLateArrival(began, ended, onTime, g.fleet.healthy.holds)
		return complete
	})
	pause := g.ledger.LongestWait(began, ended, began, g.fleet.healthy.holds)
	g.report.note(name+"_pause_s", pause.Seconds())
	if kills {
		g.killPause = max(g.killPause, pause)
	} else {
		g.movePause = max(g.movePause, pause)
	}
}

func (g *growRun) grow() {
	g.must(g.Call(g.ctx, http.MethodPost, "/v1/partitions/grow", fmt.Sprintf(`{"partitions":%d}`, g.To)))
	g.Partitions = g.To
}

// moveATenth moves every third of its endpoints again at once.
func (g *growRun) moveATenth() {
	for i, number := range g.random.Perm(g.Endpoints)[:g.Endpoints/10] {
		path := "/v1/webhook_endpoints/" + g.EndpointID(g.fleet.all.from+number) + "/move"
		for range 1 + i%3/2 {
			g.must(g.Call(g.ctx, http.MethodPost, path, fmt.Sprintf(`{"partition":%d}`, g.random.IntN(g.To))))
		}
	}
}

// killAmidMoves brings its victim back at once, or after the group has missed it, and at times with an empty disk.
func (g *growRun) killAmidMoves(step string) {
	const moveTakes = 400 * time.Millisecond
	victim := g.Nodes[g.random.IntN(len(g.Nodes))]
	g.report.confirm(step+"_killed_amid_moves", g.await(func() bool { return g.metricOf(victim, movingMetric) > 0 }))
	g.sleep(time.Duration(g.random.Int64N(int64(moveTakes))))
	g.Logger.Info("killing", "node", victim.Name, "moving", g.metricOf(victim, movingMetric))
	g.must(victim.Kill())
	if g.random.IntN(3) == 0 {
		g.must(victim.Wipe())
	}
	g.sleep(time.Duration(g.random.Int64N(int64(g.SessionTimeout * 3 / 2))))
	g.start(victim)
	g.awaitShares()
}

// checkSpread checks that the new partitions have about their share of the endpoints.
func (g *growRun) checkSpread() {
	var inNew float64
	for number := g.fleet.all.from; number < g.fleet.all.to; number++ {
		if g.get("/v1/webhook_endpoints/"+g.EndpointID(number)+"/placement").Get("partition").Int() >= int64(g.FirstPartitions()) {
			inNew++
		}
	}
	share := float64(g.Endpoints*(g.To-g.FirstPartitions())) / float64(g.To)
	g.report.atLeast("endpoints_in_new_partitions", inNew, share/2)
}

// awaitSettled reports whether every endpoint has come to its place.
func (r *run) awaitSettled() bool {
	return r.await(func() bool { return r.get("/v1/partitions").Get("settled").Bool() })
}

func (r *run) get(path string) gjson.Result {
	answer, err := r.Get(r.ctx, "", path)
	r.must(err)
	return gjson.ParseBytes(answer)
}
