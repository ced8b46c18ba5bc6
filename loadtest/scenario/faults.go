package scenario

import (
	"context"
	"errors"
	"slices"
	"time"

	"hooklane/internal/stream"
	"hooklane/loadtest/rig"
)

const succeededMetric = `hooklane_attempts_total{result="succeeded"}`

func (h *havoc) kill(ctx context.Context, victim *rig.Node) (bool, error) {
	if err := victim.Kill(); err != nil {
		return false, err
	}
	return h.revive(ctx, victim)
}

func (h *havoc) wipe(ctx context.Context, victim *rig.Node) (bool, error) {
	if err := errors.Join(victim.Kill(), victim.Wipe()); err != nil {
		return false, err
	}
	return h.revive(ctx, victim)
}

// revive brings a node back, before the group has missed it or after.
func (h *havoc) revive(ctx context.Context, victim *rig.Node) (bool, error) {
	killed := time.Now()
	if err := stream.Sleep(ctx, h.upTo(h.SessionTimeout*3/2)); err != nil {
		return false, err
	}
	if err := victim.Start(ctx); err != nil {
		return false, err
	}
	return awaitTakeover(ctx, killed, victim)
}

// freeze wakes a node once others have its partitions, which it has yet to learn.
func (h *havoc) freeze(ctx context.Context, victim *rig.Node) (bool, error) {
	frozen := time.Now()
	if err := errors.Join(victim.Freeze(), stream.Sleep(ctx, h.SessionTimeout)); err != nil {
		return false, err
	}
	// The last heartbeat came before the freeze, but an earlier takeover would be of another cause.
	replaced, err := awaitTakeover(ctx, frozen.Add(h.SessionTimeout/2), h.others(victim)...)
	if err := errors.Join(err, h.pause(ctx)); err != nil {
		return false, err
	}
	thawed := time.Now()
	if err := victim.Thaw(); err != nil {
		return false, err
	}
	back, err := awaitTakeover(ctx, thawed, victim)
	return replaced && back, err
}

// scale goes from three nodes to one, to three and to one, and then back to
// three. Of each pair that joins, one has its old data and one has none.
func (h *havoc) scale(ctx context.Context, victim *rig.Node) (bool, error) {
	happened := true
	for stays := h.others(victim)[0]; ; stays = victim {
		pair, shrunk := h.others(stays), time.Now()
		if err := errors.Join(together(pair, (*rig.Node).Stop), pair[h.random.IntN(len(pair))].Wipe()); err != nil {
			return false, err
		}
		alone, err := awaitTakeover(ctx, shrunk, stays)
		if err := errors.Join(err, h.pause(ctx), h.join(ctx, pair...)); err != nil {
			return false, err
		}
		happened = happened && alone
		for _, n := range pair {
			shares, err := awaitTakeover(ctx, shrunk, n)
			if err != nil {
				return false, err
			}
			happened = happened && shares
		}
		if stays == victim {
			return happened, nil
		}
		if err := h.pause(ctx); err != nil {
			return false, err
		}
	}
}

// restartBroker has happened if a node says that it is not ready, and all deliver again unaided.
func (h *havoc) restartBroker(ctx context.Context, victim *rig.Node) (bool, error) {
	if err := h.services.Halt(ctx, rig.Kafka); err != nil {
		return false, err
	}
	noticed, err := await(ctx, func() (bool, error) { return !victim.Ready(ctx), nil })
	if err := errors.Join(err, h.services.Resume(ctx, rig.Kafka)); err != nil {
		return false, err
	}
	resumed, err := h.awaitFreshEvents(ctx)
	return noticed && resumed, err
}

// awaitFreshEvents reports whether every node is ready, and an event that is sent from now on arrives.
func (h *havoc) awaitFreshEvents(ctx context.Context) (bool, error) {
	next := int32(h.ledger.Progress().Entered)
	return await(ctx, func() (bool, error) {
		h.mu.Lock()
		arrived := h.newest >= next
		h.mu.Unlock()
		return arrived && !slices.ContainsFunc(h.Nodes, func(n *rig.Node) bool { return !n.Ready(ctx) }), nil
	})
}

// stopControlPlane has happened if a node that starts from nothing meanwhile delivers.
func (h *havoc) stopControlPlane(ctx context.Context, victim *rig.Node) (bool, error) {
	if h.owns(rig.Postgres) { // first, so that the API and the recorder see it go
		if err := errors.Join(h.services.Halt(ctx, rig.Postgres), h.pause(ctx)); err != nil {
			return false, err
		}
	}
	if err := errors.Join(h.StopAPI(), victim.Stop(), victim.Wipe()); err != nil {
		return false, err
	}
	if err := victim.Start(ctx); err != nil {
		return false, err
	}
	delivers, err := await(ctx, func() (bool, error) {
		succeeded, err := victim.Metric(ctx, succeededMetric)
		return succeeded > 0, err
	})
	if err := errors.Join(err, h.services.Resume(ctx, rig.Postgres)); err != nil {
		return false, err
	}
	return delivers, h.StartAPI(ctx)
}

func (h *havoc) others(n *rig.Node) []*rig.Node {
	return slices.DeleteFunc(slices.Clone(h.Nodes), func(other *rig.Node) bool { return other == n })
}
