package service

import (
	"cmp"
	"context"
	"time"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

// Hold says why an endpoint's deliveries wait, whenever they are due.
type Hold string

// The holds.
const (
	HeldByPause    Hold = "endpoint_paused"
	HeldBySending  Hold = "sending_paused"
	HeldByRegion   Hold = "region_down"      // its tenant is held to a region, and no node there sends for it
	HeldByFailures Hold = "endpoint_failing" // one is tried now and then, and the rest follow once it answers
)

// holdsOf returns the hold of each endpoint, which is empty for most.
func holdsOf(ctx context.Context, c *call, endpoints ...registry.Endpoint) ([]Hold, error) {
	sendingPaused, err := c.Registry.SendingPaused(ctx)
	if err != nil {
		return nil, err
	}
	homes, err := c.Registry.HomesOf(ctx, showAll(endpoints, func(e *registry.Endpoint) string { return e.Tenant })...)
	var loads map[int32]PartitionLoad
	if len(homes) > 0 {
		loads = knownLoads(ctx, c)
	}
	return showAll(endpoints, func(e *registry.Endpoint) Hold {
		home, sender := homes[e.Tenant], loads[c.Registry.PlacementOf(e).Partition]
		switch {
		case !e.Status.Collects():
			return ""
		case e.Status == model.StatusPaused:
			return HeldByPause
		case sendingPaused:
			return HeldBySending
		case home.Only && loads != nil && sender.nodeRegion != home.Region:
			return HeldByRegion
		case e.Health == model.Failing:
			return HeldByFailures
		default:
			return ""
		}
	}), err
}

func holdOf(ctx context.Context, c *call, e registry.Endpoint) (Hold, error) {
	holds, err := holdsOf(ctx, c, e)
	return cmp.Or(holds...), err
}

// knownLoads returns nil if the nodes' reports cannot be read soon, since endpoints must be readable without the brokers.
func knownLoads(ctx context.Context, c *call) map[int32]PartitionLoad {
	const patience = 500 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if c.nodes.loadRecent(ctx, c.Stream, c.Names.Replies) != nil {
		return nil
	}
	return c.nodes.partitionLoads(time.Now())
}
