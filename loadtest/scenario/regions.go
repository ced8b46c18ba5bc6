package scenario

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/sites"
)

// Regions shows that webhooks leave from their tenants' home regions, that the other region takes over when one is
// cut off with its broker, and that the traffic goes home again afterwards.
//
// A third site has the third broker, so that two remain whichever region is cut off. It also has all that the run does
// not put to the test: the API, PostgreSQL, the publisher and the receivers.
type Regions struct {
	RoundTrip   time.Duration `default:"30ms" help:"Between any two sites."`
	Duration    time.Duration `default:"15s" help:"How long to watch before the cut, after the takeover, and after the return."`
	Rate        int           `default:"100" help:"Events a second."`
	Endpoints   int           `default:"100" help:"Endpoints, of which a fifth fail."`
	ReturnAfter time.Duration `default:"30s" help:"The nodes' --region-return-after."`
}

const (
	maxTakeover = 30 * time.Second
	minOwnRack  = 0.95 // of the bytes that nodes read
	// heldTenants of the healthy ones in the region that is cut off may not be sent for from elsewhere.
	heldTenants = 2
)

func (s *Regions) plan() (plan, error) {
	args := append(quickRecovery(), "--max-concurrency=4", "--region-return-after="+s.ReturnAfter.String())
	p := plan{
		name: "regions", nodeArgs: args, nodes: 4, light: true, kafka3: true,
		sites: []string{"third", "west", "east"}, roundTrip: s.RoundTrip,
	}
	return p, errors.Join(flagMin("round-trip", s.RoundTrip, 0), flagMin("duration", s.Duration, time.Second),
		flagMin("rate", s.Rate, 1), flagMin("endpoints", s.Endpoints, minFleet), flagMin("return-after", s.ReturnAfter, time.Second))
}

// regionsRun is one run of Regions. East is the region that is cut off.
type regionsRun struct {
	*run
	*Regions
	west, east *sites.Site
	fleet      *fleet
}

func (s *Regions) play(r *run) window {
	g := &regionsRun{run: r, Regions: s, west: r.network.Sites[1], east: r.network.Sites[2]}
	return r.underLoad(s.Endpoints, s.Rate, func(f *fleet) {
		g.fleet = f
		g.giveHomes()
		before := g.watch("before")

		cut := time.Now()
		g.cutOff()
		f.swapDown(r)
		r.sleep(s.Duration)

		r.Logger.Info("healing the cut")
		healed := time.Now()
		g.east.Cut(false)
		r.report.confirm("returned", g.awaitHome())
		r.report.note("return_s", time.Since(healed).Seconds())
		g.watch("after")
		g.checkSources(r.recordedSince(before.from.at), cut, healed)
		r.report.note("heal_pause_s", r.ledger.LongestWait(healed, time.Now(), healed, g.isFree).Seconds())
	})
}

func (g *regionsRun) homeOf(endpoint int) *sites.Site {
	return []*sites.Site{g.west, g.east}[endpoint%2]
}

func (g *regionsRun) isHeld(endpoint int) bool {
	return g.homeOf(endpoint) == g.east && endpoint >= g.fleet.healthy.to-2*heldTenants
}

// isFree reports whether an endpoint is healthy, and may be sent to from either region.
func (g *regionsRun) isFree(endpoint int) bool {
	return g.fleet.healthy.holds(endpoint) && !g.isHeld(endpoint)
}

// giveHomes moves about half of the endpoints, while they are in use.
func (g *regionsRun) giveHomes() {
	g.await(func() bool { return g.get("/v1/cluster").Get("nodes.#").Int() == int64(len(g.Nodes)) })
	for endpoint := g.fleet.all.from; endpoint < g.fleet.all.to; endpoint++ {
		body := fmt.Sprintf(`{"region":%q,"region_only":%t}`, g.homeOf(endpoint).Name, g.isHeld(endpoint))
		g.must(g.Call(g.ctx, http.MethodPatch, "/v1/tenants/"+g.Tenants.Of(endpoint), body))
	}
	g.report.confirm("moved_home", g.awaitSettled() && g.awaitHome())
}

// awaitHome reports whether every partition has come to a node of its own region.
func (g *regionsRun) awaitHome() bool {
	return g.await(func() bool {
		return g.metric("hooklane_partitions_away") == 0 && g.metric("hooklane_owned_partitions") == g.Partitions
	})
}

// watch checks a stretch in which both regions are up.
func (g *regionsRun) watch(name string) window {
	g.sleep(onTime) // for what is in flight
	start := g.snapshot()
	own, other := g.fetched()
	g.sleep(g.Duration)
	ownLater, otherLater := g.fetched()
	g.report.atLeast(name+"_read_from_own_rack", (ownLater-own)/max(1, ownLater-own+otherLater-other), minOwnRack)
	w := g.since(start)
	requests := g.recordedSince(start.at)
	w.timed = &g.fleet.healthy
	p50, p99 := g.latencyMS(w)
	g.report.note(name+"_p50_p99_ms", p50, p99)
	g.report.atLeast(name+"_requests", float64(len(requests)), 1)
	g.report.atMost(name+"_not_from_home", float64(len(requests.where(g.isAway))), 0)
	return w
}

// fetched returns the bytes that the nodes have read from their own regions' brokers, and from the others.
func (g *regionsRun) fetched() (own, other float64) {
	const metric = "hooklane_stream_fetched_bytes_total"
	return float64(g.metric(metric + `{rack="own"}`)), float64(g.metric(metric + `{rack="other"}`))
}

func (g *regionsRun) isAway(q farm.Request) bool {
	return netip.AddrFrom4(q.Source) != g.homeOf(int(q.Endpoint)).Address
}

// cutOff returns once events arrive on time again.
func (g *regionsRun) cutOff() {
	_, waiting := g.awaitWaiting(g.Nodes[1], g.Nodes[3])
	g.Logger.Info("cutting off a region", "name", g.east.Name, "waiting", waiting)
	g.report.atLeast("cut_with_waiting", float64(waiting), minWaiting)
	cut := time.Now()
	g.east.Cut(true)
	round := time.Duration(g.Endpoints) * time.Second / time.Duration(g.Rate)
	lastLate, _ := g.awaitOnTimeAt(g.isFree, round, cut, cut.Add(onTime))
	// An ordered endpoint works off its backlog one round trip at a time, so this grows with the rate and the distance.
	g.report.atMost("on_time_again_s", lastLate.Sub(cut).Seconds(), maxTakeover.Seconds())
}

// checkSources goes through all requests since the tenants had their homes.
func (g *regionsRun) checkSources(requests requestLog, cut, healed time.Time) {
	away := requests.where(g.isAway)
	taken := away.where(func(q farm.Request) bool { return q.At().After(cut) && q.At().Before(healed) })
	var slowest time.Duration
	for endpoint := g.fleet.all.from; endpoint < g.fleet.all.to; endpoint++ {
		if g.isFree(endpoint) && g.homeOf(endpoint) == g.east {
			reached := healed.Add(maxTakeover) // if it never was
			if own := taken.where(func(q farm.Request) bool { return int(q.Endpoint) == endpoint }); len(own) > 0 {
				reached = own[0].At()
			}
			slowest = max(slowest, reached.Sub(cut))
		}
	}
	g.report.atMost("takeover_s", slowest.Seconds(), maxTakeover.Seconds())
	g.report.atLeast("retries_taken_over", float64(len(taken.where(func(q farm.Request) bool { return q.Attempt > 1 }))), 1)
	g.report.atMost("held_but_sent_from_away", float64(len(away.where(func(q farm.Request) bool { return g.isHeld(int(q.Endpoint)) }))), 0)

	// What was in flight at the cut arrives after the heal, and is a duplicate by then.
	changes, isAway := make([]float64, g.endpoints), make([]bool, g.endpoints)
	for _, q := range requests.firstDeliveries() {
		if g.isAway(q) != isAway[q.Endpoint] {
			isAway[q.Endpoint] = !isAway[q.Endpoint]
			changes[q.Endpoint]++
		}
	}
	g.report.atMost("most_changes_of_region", slices.Max(changes), 2)

	published := g.get("/v1/egress_ips")
	for _, site := range []*sites.Site{g.west, g.east} {
		g.report.confirm(site.Name+"_is_published", published.Get(`data.#(ip=="`+site.Address.String()+`").region`).Str == site.Name)
	}
}
