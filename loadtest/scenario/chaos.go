package scenario

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"hooklane/loadtest/rig"
)

// Chaos shows that no event is lost, and no key's order broken, whatever happens
// to the nodes, their disks, the broker and the control plane.
type Chaos struct {
	Seed           uint64        `default:"1" help:"Decides the order of the faults, their timing and their victims."`
	Runs           int           `default:"1" help:"How many seeds to run, counting up from --seed, on the same services."`
	Kafka3         bool          `name:"kafka3" help:"Run on three brokers, of which one is killed, two are killed and one is frozen."`
	Faults         []string      `default:"kill,wipe,freeze,scale,control,broker,kill_broker,kill_two_brokers,freeze_broker" enum:"kill,wipe,freeze,scale,control,broker,kill_broker,kill_two_brokers,freeze_broker" help:"The faults to cause, of ${enum}. With --kafka3, the last three take the place of broker."`
	Rate           int           `placeholder:"N" help:"Events a second: 300 by default, and 100 with --kafka3."`
	Endpoints      int           `default:"100" help:"Endpoints, of which a fifth fail."`
	Pause          time.Duration `default:"2s" help:"The longest pause before a fault, and between its steps."`
	SessionTimeout time.Duration `placeholder:"DURATION" help:"The nodes' --session-timeout: 3s by default, and 10s with --kafka3. Most brokers refuse less than 6s."`
	OtherFaults    int           `default:"1" help:"With --kafka3, how many of the first five faults each run has beside those of the brokers. The seed picks them."`
	Watch          time.Duration `default:"3s" help:"With --kafka3, the least time for which deliveries are watched after a failover."`
}

// setDefaults fills in the flags whose defaults depend on Kafka3.
func (s *Chaos) setDefaults() {
	rate, sessionTimeout := 300, 3*time.Second
	if s.Kafka3 {
		// Each record is written three times on the same cores. And a session must outlast
		// a commit that waits 5 s for a dead follower, since heartbeats queue behind it.
		rate, sessionTimeout = 100, 10*time.Second
	}
	s.Rate, s.SessionTimeout = cmp.Or(s.Rate, rate), cmp.Or(s.SessionTimeout, sessionTimeout)
}

func (s *Chaos) plan() (plan, error) {
	s.setDefaults()
	// Every fault ends in a burst, for which each lane would otherwise open dozens of connections.
	args := append(clusterArgs(s.SessionTimeout), "--max-concurrency=4")
	p := plan{nodeArgs: args, nodes: clusterNodes, light: true, kafka3: s.Kafka3}
	p.name, p.series = seeded("chaos", s.Seed, s.Runs, func(seed uint64) Scenario {
		one := *s
		one.Seed, one.Runs = seed, 1
		return &one
	})
	return p, errors.Join(flagMin("runs", s.Runs, 1), flagMin("rate", s.Rate, 1), flagMin("endpoints", s.Endpoints, minFleet),
		flagMin("pause", s.Pause, shortest), flagMin("session-timeout", s.SessionTimeout, time.Second),
		flagMin("other-faults", s.OtherFaults, 0), flagMin("watch", s.Watch, time.Second))
}

func (s *Chaos) play(r *run) window {
	h := &chaosRun{run: r, Chaos: s, random: rand.New(rand.NewPCG(s.Seed, 0))}
	defer h.restoring.Wait() // the last brokers come back during the drain
	faults := h.choose()
	w := r.underLoad(s.Endpoints, s.Rate, func(f *fleet) {
		h.fleet = f
		for i, fault := range faults {
			if i == len(faults)/2 {
				f.swapDown(r)
			}
			h.cause(fault)
		}
		h.pause()
	})
	b := r.ledger.Balance()
	r.report.note("duplicates_percent", percent(b.Duplicates, b.Delivered))
	return w
}

// chaosRun is one run of Chaos.
type chaosRun struct {
	*run
	*Chaos
	random    *rand.Rand
	fleet     *fleet
	restoring sync.WaitGroup // brings back the brokers of the latest brokerFault
}

// fault breaks something and repairs it. inject reports whether the fault had the effect that proves it.
type fault struct {
	name   string
	inject func(victim *rig.Node) bool
}

func (f fault) affectsBrokers() bool {
	return slices.ContainsFunc(brokerFaults, func(b brokerFault) bool { return b.name == f.name })
}

// choose returns the faults in the seed's order, and reports those that would touch others' servers.
func (h *chaosRun) choose() []fault {
	faults := []fault{{"kill", h.kill}, {"wipe", h.wipe}, {"freeze", h.freeze}, {"scale", h.scale}}
	control := fault{"control", h.stopControlPlane}
	if !h.Kafka3 {
		return h.shuffleWanted(append(faults, fault{"broker", h.restartBroker}, control))
	}
	var ofBrokers []fault
	for _, f := range brokerFaults {
		ofBrokers = append(ofBrokers, fault{f.name, func(*rig.Node) bool { return h.failOver(f) }})
	}
	// The two kinds take turns, so that the other faults strike while a broker is down or catching up.
	faults = h.shuffleWanted(append(faults, control))
	faults = faults[:min(len(faults), h.OtherFaults)]
	for i, f := range h.shuffleWanted(ofBrokers) {
		faults = slices.Insert(faults, min(2*i, len(faults)), f)
	}
	return faults
}

func (h *chaosRun) shuffleWanted(faults []fault) []fault {
	faults = slices.DeleteFunc(faults, func(f fault) bool {
		switch {
		case !slices.Contains(h.Faults, f.name):
			h.leaveOut(f.name + ": not among --faults")
			return true
		case f.name == "broker" && !h.owns(rig.Kafka):
			h.leaveOut("broker: the run did not start --brokers, so it may not restart them")
			return true
		case f.name == "control" && !h.owns(rig.Postgres):
			h.leaveOut("PostgreSQL in control: the run did not start --database, so it stops only the API")
		}
		return false
	})
	h.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

func (h *chaosRun) owns(name rig.Service) bool { return h.services.Address(name) != "" }

func (h *chaosRun) leaveOut(what string) {
	h.Logger.Warn("leaving out a fault", "which", what)
	h.report.LeftOut = append(h.report.LeftOut, what)
}

// cause injects a fault when the victim has partitions, and retries waiting.
func (h *chaosRun) cause(f fault) {
	if f.affectsBrokers() {
		h.restoring.Wait()
	}
	h.pause()
	h.awaitShares()
	first := h.random.IntN(len(h.Nodes))
	victim, waiting := h.awaitWaiting(slices.Concat(h.Nodes[first:], h.Nodes[:first])...)
	h.Logger.Info("fault", "name", f.name, "node", victim.Name, "waiting", waiting,
		"next_event", h.ledger.Progress().Entered)
	happened := f.inject(victim)
	h.report.atLeast(f.name+"_with_waiting", float64(waiting), minWaiting)
	h.report.confirm(f.name+"_happened", happened)
}

func (h *chaosRun) pause() { h.sleep(h.upTo(h.Pause)) }

func (h *chaosRun) upTo(d time.Duration) time.Duration {
	return time.Duration(h.random.Int64N(int64(d)))
}

const succeededMetric = `hooklane_attempts_total{result="succeeded"}`

func (h *chaosRun) kill(victim *rig.Node) bool {
	h.must(victim.Kill())
	return h.restart(victim)
}

func (h *chaosRun) wipe(victim *rig.Node) bool {
	h.must(victim.Kill())
	h.must(victim.Wipe())
	return h.restart(victim)
}

// restart brings a node back, before the group has missed it or after.
func (h *chaosRun) restart(victim *rig.Node) bool {
	killed := time.Now()
	h.sleep(h.upTo(h.SessionTimeout * 3 / 2))
	h.start(victim)
	return h.awaitTakeover(killed, victim)
}

// freeze wakes a node once others have its partitions, which it has yet to learn.
func (h *chaosRun) freeze(victim *rig.Node) bool {
	frozen := time.Now()
	h.must(victim.Freeze())
	h.sleep(h.SessionTimeout)
	// The last heartbeat came before the freeze, but an earlier takeover would be of another cause.
	replaced := h.awaitTakeover(frozen.Add(h.SessionTimeout/2), h.others(victim)...)
	h.pause()
	thawed := time.Now()
	h.must(victim.Thaw())
	back := h.awaitTakeover(thawed, victim)
	return replaced && back
}

// scale goes from three nodes to one and back to three, twice.
func (h *chaosRun) scale(victim *rig.Node) bool {
	first := h.shrinkAndGrow(h.others(victim)[0])
	h.pause()
	second := h.shrinkAndGrow(victim)
	return first && second
}

// shrinkAndGrow stops all nodes but one, and starts them again: one with its old data, and one with none.
// It reports whether partitions moved at both steps.
func (h *chaosRun) shrinkAndGrow(stays *rig.Node) bool {
	pair, shrunk := h.others(stays), time.Now()
	h.must(together(pair, (*rig.Node).Stop))
	h.must(pair[h.random.IntN(len(pair))].Wipe())
	moved := h.awaitTakeover(shrunk, stays)
	h.pause()
	h.start(pair...)
	for _, n := range pair {
		moved = h.awaitTakeover(shrunk, n) && moved
	}
	return moved
}

// restartBroker has happened if a node says that it is not ready, and all deliver again unaided.
func (h *chaosRun) restartBroker(victim *rig.Node) bool {
	h.must(h.services.Halt(h.ctx, rig.Kafka))
	noticed := h.await(func() bool { return !victim.Ready(h.ctx) })
	h.must(h.services.Resume(h.ctx, rig.Kafka))
	resumed := h.awaitFreshEvents()
	return noticed && resumed
}

// awaitFreshEvents reports whether every node is ready, and an event that is sent from now on arrives.
func (h *chaosRun) awaitFreshEvents() bool {
	next := int32(h.ledger.Progress().Entered)
	return h.await(func() bool {
		return h.seen().newest >= next && !slices.ContainsFunc(h.Nodes, func(n *rig.Node) bool { return !n.Ready(h.ctx) })
	})
}

// stopControlPlane has happened if a node that starts from nothing meanwhile delivers.
func (h *chaosRun) stopControlPlane(victim *rig.Node) bool {
	if h.owns(rig.Postgres) { // first, so that the API and the recorder see it go
		h.must(h.services.Halt(h.ctx, rig.Postgres))
		h.pause()
	}
	h.must(h.StopAPI())
	h.must(victim.Stop())
	h.must(victim.Wipe())
	h.start(victim)
	delivers := h.await(func() bool { return h.metricOf(victim, succeededMetric) > 0 })
	h.must(h.services.Resume(h.ctx, rig.Postgres))
	h.must(h.StartAPI(h.ctx))
	return delivers
}

func (h *chaosRun) others(n *rig.Node) []*rig.Node {
	return slices.DeleteFunc(slices.Clone(h.Nodes), func(other *rig.Node) bool { return other == n })
}
