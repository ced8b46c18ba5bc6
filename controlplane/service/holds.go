package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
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
	var senders senderRegions
	if slices.ContainsFunc(endpoints, func(e registry.Endpoint) bool { return homes[e.Tenant].Only }) {
		senders = knownSenders(ctx, c)
	}
	return showAll(endpoints, func(e *registry.Endpoint) Hold {
		home := homes[e.Tenant]
		switch {
		case !e.Status.Collects():
			return ""
		case e.Status == model.StatusPaused:
			return HeldByPause
		case sendingPaused:
			return HeldBySending
		case home.Only && senders.isAway(c.Registry.PlacementOf(e).Partition, home.Region):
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

// senderRegions holds the region of each partition's node.
type senderRegions map[int32]string

// isAway claims nothing that the reports do not show: they stop when the API loses the brokers, and leave a partition
// out while it is handed over.
func (s senderRegions) isAway(partition int32, home string) bool {
	if region, owned := s[partition]; owned {
		return region != home
	}
	return len(s) > 0 && !slices.Contains(slices.Collect(maps.Values(s)), home)
}

// knownSenders does not wait long for the nodes' reports, since endpoints must be readable without the brokers.
func knownSenders(ctx context.Context, c *call) senderRegions {
	const patience = 500 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	senders := senderRegions{}
	if c.nodes.loadRecent(ctx, c.Stream, c.Names.Replies) == nil {
		for partition, load := range c.nodes.partitionLoads(time.Now()) {
			senders[partition] = load.nodeRegion
		}
	}
	return senders
}
