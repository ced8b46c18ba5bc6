package scenario

import (
	"context"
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
func (r *run) underLoad(
	ctx context.Context, endpoints, rate int, disturb func(context.Context, *fleet) error,
) (w window, err error) {
	if err := r.join(ctx, r.Nodes[1:]...); err != nil {
		return w, err
	}
	f, err := r.addFleet(ctx, endpoints)
	if err != nil {
		return w, err
	}
	err = f.watchOrder(r, func() (err error) {
		w, err = r.offerMeasured(ctx, traffic.Flow{Rate: rate, Route: f.all.keyed}, 0, func(ctx context.Context) error {
			return disturb(ctx, f)
		})
		if err != nil {
			return err
		}
		r.Logger.Info("healing")
		return r.healAndDrain(ctx)
	})
	if err != nil {
		return w, err
	}
	w.timed = &f.healthy
	var waiting int
	_, err = countDown(ctx, r.DrainTimeout, func() (_ int, err error) { // what is left would arrive as duplicates
		waiting, err = r.NodeMetric(ctx, waitingMetric)
		return waiting, err
	})
	r.report.atMost("left_in_retry_logs", float64(waiting), 0)
	return w, err
}

// join starts nodes together.
func (r *run) join(ctx context.Context, nodes ...*rig.Node) error {
	return together(nodes, func(n *rig.Node) error { return n.Start(ctx) })
}

func together(nodes []*rig.Node, do func(*rig.Node) error) error {
	var all errgroup.Group
	for _, n := range nodes {
		all.Go(func() error { return do(n) })
	}
	return all.Wait()
}

// await reports whether done came true within awaitTimeout.
func await(ctx context.Context, done func() (bool, error)) (bool, error) {
	return countDown(ctx, awaitTimeout, func() (int, error) {
		if ok, err := done(); !ok {
			return 1, err
		}
		return 0, nil
	})
}

// awaitTakeover reports whether one of the nodes took over partitions after since.
func awaitTakeover(ctx context.Context, since time.Time, nodes ...*rig.Node) (bool, error) {
	return await(ctx, func() (bool, error) {
		return slices.ContainsFunc(nodes, func(n *rig.Node) bool { return n.Ownership().TookOver.After(since) }), nil
	})
}

// awaitWaiting returns the first of the nodes to hold minWaiting retries, and
// how many it holds. If none comes to, it returns the last.
func awaitWaiting(ctx context.Context, nodes ...*rig.Node) (holder *rig.Node, waiting int, err error) {
	_, err = await(ctx, func() (_ bool, err error) {
		for _, holder = range nodes {
			waiting, err = holder.Metric(ctx, waitingMetric)
			if err != nil || waiting >= minWaiting {
				return err == nil, err
			}
		}
		return false, nil
	})
	return holder, waiting, err
}

// confirm adds a check that something came about.
func (r *Report) confirm(name string, happened bool) {
	var measured float64
	if happened {
		measured = 1
	}
	r.atLeast(name, measured, 1)
}
