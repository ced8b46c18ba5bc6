package scenario

import (
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

const (
	clusterNodes = 3
	// minWaiting is more than the ordered deliveries that merely pass through a retry log.
	minWaiting = 10
	// awaitTimeout is how long a step may take before it counts as not having happened.
	awaitTimeout = 90 * time.Second
)

func clusterArgs(sessionTimeout time.Duration) []string {
	return append(quickRecovery(), "--session-timeout="+sessionTimeout.String())
}

// underLoad starts the other nodes and offers a fleet its traffic while disturb
// runs. It then heals and drains, and checks the order and that no retry stays behind.
func (r *run) underLoad(endpoints, rate int, disturb func(*fleet)) window {
	r.start(r.Nodes[1:]...)
	f := r.addFleet(endpoints)
	r.startRecording()
	w := r.offerMeasured(traffic.Flow{Rate: rate, Route: f.all.keyed}, 0, func() { disturb(f) })
	w.timed = &f.healthy
	r.Logger.Info("healing")
	r.healAndDrain()
	if overtaken := f.checkOrder(r.report, r.stopRecording()); len(overtaken) > 0 {
		r.Logger.Warn("events were overtaken", "first", overtaken[:min(len(overtaken), namedEvents)])
	}
	// A retry that is left would arrive as a duplicate.
	waiting := r.countDown(r.DrainTimeout, func() int { return r.metric(waitingMetric) })
	r.report.atMost("left_in_retry_logs", float64(waiting), 0)
	return w
}

// start starts nodes together, and waits until they are ready.
func (r *run) start(nodes ...*rig.Node) {
	r.must(together(nodes, func(n *rig.Node) error { return n.Start(r.ctx) }))
}

func together(nodes []*rig.Node, do func(*rig.Node) error) error {
	var all errgroup.Group
	for _, n := range nodes {
		all.Go(func() error { return do(n) })
	}
	return all.Wait()
}

// await reports whether done came true within awaitTimeout.
func (r *run) await(done func() bool) bool {
	for began := time.Now(); time.Since(began) < awaitTimeout; r.sleep(pollInterval) {
		if done() {
			return true
		}
	}
	return false
}

// awaitShares outlasts the rebalances of the fault before. A node that is still
// joining has nothing for others to take.
func (r *run) awaitShares() {
	r.await(func() bool {
		left := r.Partitions
		for _, n := range r.Nodes {
			owned := r.metricOf(n, "hooklane_owned_partitions")
			if owned < r.Partitions/len(r.Nodes) {
				return false
			}
			left -= owned
		}
		return left == 0
	})
}

// awaitTakeover reports whether one of the nodes took over partitions after since.
func (r *run) awaitTakeover(since time.Time, nodes ...*rig.Node) bool {
	return r.await(func() bool {
		return slices.ContainsFunc(nodes, func(n *rig.Node) bool { return n.Ownership().TookOver.After(since) })
	})
}

// awaitWaiting returns the first of the nodes to hold minWaiting retries, and
// how many it holds. If no node gets that many, it returns the last node.
func (r *run) awaitWaiting(nodes ...*rig.Node) (holder *rig.Node, waiting int) {
	r.await(func() bool {
		for _, holder = range nodes {
			waiting = r.metricOf(holder, waitingMetric)
			if waiting >= minWaiting {
				return true
			}
		}
		return false
	})
	return holder, waiting
}

// confirm adds a check that something came about.
func (r *Report) confirm(name string, happened bool) {
	var measured float64
	if happened {
		measured = 1
	}
	r.atLeast(name, measured, 1)
}
