package scenario

import (
	"slices"
	"time"

	"hooklane/loadtest/rig"
)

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
