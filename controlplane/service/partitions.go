package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/task"
)

// Partitions adds partitions to a cluster, and moves endpoints between them.
type Partitions subject

// PartitionProgress says how far the moves have come.
type PartitionProgress struct {
	Partitions int    `json:"partitions"`
	Settled    bool   `json:"settled" doc:"Every endpoint is where it belongs."`
	Moving     int64  `json:"moving" doc:"Endpoints whose moves have begun, and not ended."`
	Total      int64  `json:"total" doc:"While partitions grow: how many endpoints there were at the start."`
	Seen       int64  `json:"seen" doc:"How many of those have been looked at."`
	Moved      int64  `json:"moved" doc:"How many of those have begun to move."`
	WaitingFor string `json:"waiting_for,omitempty" doc:"What holds the moves up, if anything does."`
}

// Progress returns how far the moves have come.
func (s Partitions) Progress(ctx context.Context, by auth.Caller) (PartitionProgress, error) {
	return run(ctx, s.core, by, OpGetPartitions, nil, showProgress)
}

func showProgress(ctx context.Context, c *call) (PartitionProgress, error) {
	p, err := c.Registry.Placements(ctx)
	shown := PartitionProgress{
		Partitions: len(p.Homes), Settled: p.Jobs == 0 && p.Moving == 0,
		Moving: p.Moving, Total: max(p.Total, p.Seen), Seen: p.Seen, Moved: p.Moved,
	}
	if !shown.Settled && !c.nodes.serveAll(len(p.Homes)) {
		shown.WaitingFor = "a node for every partition"
	}
	return shown, err
}

// Growth asks for more partitions.
type Growth struct {
	Partitions int    `json:"partitions" required:"true" minimum:"1" maximum:"4096" doc:"How many there should be in all."`
	Region     string `json:"region,omitempty" doc:"The home of the new ones. By default they are divided as the old ones are."`
}

// Grow adds partitions. Their share of the endpoints then moves to them, while Run runs.
func (s Partitions) Grow(ctx context.Context, by auth.Caller, g Growth) (PartitionProgress, error) {
	return run(ctx, s.core, by, OpGrowPartitions, g, func(ctx context.Context, c *call) (none PartitionProgress, _ error) {
		p, err := c.Registry.Placements(ctx)
		if err := cmp.Or(checkNodesCanMove(ctx, c), err); err != nil {
			return none, err
		}
		region := strings.ToLower(strings.TrimSpace(g.Region))
		if region != "" && !slices.Contains(p.Homes, region) {
			return none, invalidf("region", "must be one that a tenant has: give a tenant the region first")
		}
		if err := c.Registry.Grow(store.WithDetail(ctx, fmt.Sprint(g.Partitions)), int32(g.Partitions), region); err != nil {
			return none, explainPlacement(err)
		}
		return showProgress(ctx, c)
	})
}

// Placement is where an endpoint is.
type Placement struct {
	Endpoint      string `json:"endpoint_id"`
	Partition     int32  `json:"partition"`
	Moving        bool   `json:"moving" doc:"Its old partition has yet to hand over all that waits."`
	NextPartition *int32 `json:"next_partition" doc:"Where it goes when this move has ended."`
}

func showPlacement(c *call, e *registry.Endpoint) Placement {
	at := c.Registry.PlacementOf(e)
	return Placement{Endpoint: e.ID, Partition: at.Partition, Moving: at.Moving, NextPartition: e.NextPartition()}
}

// Of returns where an endpoint is.
func (s Partitions) Of(ctx context.Context, by auth.Caller, id string) (Placement, error) {
	return run(ctx, s.core, by, OpGetPlacement, nil, func(ctx context.Context, c *call) (Placement, error) {
		e, err := c.Registry.Endpoint(ctx, by.Scope(), id)
		if err != nil {
			return Placement{}, err
		}
		return showPlacement(c, &e), nil
	})
}

// MoveOptions says where to move an endpoint.
type MoveOptions struct {
	Partition Optional[int] `json:"partition,omitzero" minimum:"0" doc:"By default, the quietest partition of the quietest node."`
}

// Move begins to move an endpoint to another partition.
func (s Partitions) Move(ctx context.Context, by auth.Caller, id string, o MoveOptions) (Placement, error) {
	return run(ctx, s.core, by, OpMoveEndpoint, o, func(ctx context.Context, c *call) (Placement, error) {
		if err := checkNodesCanMove(ctx, c); err != nil {
			return Placement{}, err
		}
		loads := c.nodes.partitionLoads(time.Now())
		e, err := c.Registry.Move(ctx, by.Scope(), id, func(allowed []int32, current int32) (int32, error) {
			if !o.Partition.HasValue() {
				return quietest(loads, allowed, current)
			}
			i := slices.IndexFunc(allowed, func(p int32) bool { return int(p) == o.Partition.Value })
			if i < 0 {
				return 0, invalidf("partition", "must exist, and be at home in the tenant's region if it has one: %s",
					describePartitions(allowed))
			}
			return allowed[i], nil
		})
		if err != nil {
			return Placement{}, explainPlacement(err)
		}
		return showPlacement(c, &e), nil
	})
}

func describePartitions(allowed []int32) string {
	first, last := allowed[0], allowed[len(allowed)-1]
	if int(last-first) == len(allowed)-1 {
		return fmt.Sprintf("choose from %d to %d", first, last)
	}
	return fmt.Sprint("choose one such as ", allowed[:min(len(allowed), 16)])
}

// quietest picks among the other partitions that have a node.
func quietest(loads map[int32]PartitionLoad, allowed []int32, current int32) (int32, error) {
	ofNode := map[string]float64{}
	for _, l := range loads {
		ofNode[*l.Node] += l.Rate
	}
	others := slices.DeleteFunc(slices.Clone(allowed), func(p int32) bool { return p == current || loads[p].Node == nil })
	if len(others) == 0 {
		return 0, NewError(KindConflict, codeCannotMove, "no other partition that the endpoint may be in has a node")
	}
	return slices.MinFunc(others, func(p, q int32) int {
		a, b := loads[p], loads[q]
		return cmp.Or(cmp.Compare(ofNode[*a.Node], ofNode[*b.Node]), cmp.Compare(a.Rate, b.Rate), cmp.Compare(a.Lanes, b.Lanes))
	}), nil
}

const codeCannotMove Code = "cannot_move"

func explainPlacement(err error) error {
	if _, refused := errors.AsType[*registry.PlacementError](err); refused {
		return NewError(KindConflict, codeCannotMove, err.Error())
	}
	return err
}

// checkNodesCanMove refuses a move while a node would go on sending from the old partition.
func checkNodesCanMove(ctx context.Context, c *call) error {
	if !c.Registry.HasBrokers() {
		return NewError(KindConflict, codeCannotMove, "one machine sends from all partitions alike, so this needs --brokers")
	}
	if err := c.nodes.loadRecent(ctx, c.Stream, c.Names.Replies); err != nil {
		return unavailable("the nodes' reports cannot be read")
	}
	now := time.Now()
	for _, n := range c.nodes.list(now) {
		if n.Loads == nil && !n.silent(now) {
			return NewError(KindConflict, codeCannotMove,
				fmt.Sprintf("node %s (release %s) cannot move endpoints: upgrade every process first", n.Name, n.Release))
		}
	}
	return nil
}

// checkRegion keeps a mistyped name from stopping a tenant that is held to it, or from taking partitions away from the
// regions that are in use.
func checkRegion(ctx context.Context, c *call, before, after *registry.Tenant) error {
	region := after.Region
	if region == "" || region == before.Region && after.RegionOnly == before.RegionOnly {
		return nil
	}
	if err := c.nodes.loadRecent(ctx, c.Stream, c.Names.Replies); err != nil {
		return unavailable("the nodes' reports cannot be read")
	}
	now := time.Now()
	hasNode := slices.ContainsFunc(c.nodes.list(now), func(n nodeReport) bool { return n.Region == region && !n.silent(now) })
	if after.RegionOnly && !hasNode {
		return invalidf("region", "has no node, so a tenant that is held to it would get nothing: start a node with --region %s first", region)
	}
	if !c.Registry.HasBrokers() {
		return nil
	}
	p, err := c.Registry.Placements(ctx)
	if err := cmp.Or(err, checkNodesCanMove(ctx, c)); err != nil {
		return err
	}
	if hasNode || slices.Contains(p.Homes.Regions(), region) {
		return nil
	}
	return invalidf("region", "is not in use, and no node has it: start a node with --region %s first", region)
}

// runPlacements takes the steps of the jobs that move endpoints, until ctx ends.
func (s *core) runPlacements(ctx context.Context) error {
	const idlePause, leastPause = time.Second, 20 * time.Millisecond
	for pause := idlePause; task.Sleep(ctx, pause) == nil; {
		if !s.Registry.HasBrokers() {
			continue
		}
		began := time.Now()
		found, err := s.Registry.StepPlacements(ctx, s.nodes.serveAll)
		pause = idlePause
		if found && err == nil {
			pause = max(leastPause, time.Since(began))             // which leaves the revision lock to other changes half of the time
			_ = s.nodes.loadRecent(ctx, s.Stream, s.Names.Replies) // or the nodes' next reports say the same
		} else if found && !errors.Is(err, store.ErrUnavailable) && ctx.Err() == nil {
			s.Logger.Warn("cannot move endpoints; trying again", "error", err)
		}
	}
	return nil
}

// PartitionLoad is the work in one partition, as its node last reported it.
type PartitionLoad struct {
	Partition int32   `json:"partition"`
	Region    *string `json:"region" doc:"Its home."`
	Node      *string `json:"node"`
	Away      bool    `json:"away" doc:"Its node is not in its home region."`
	Rate      float64 `json:"attempts_per_second"`
	Lanes     int     `json:"lanes" doc:"Its endpoints that are in use."`
	InFlight  int     `json:"in_flight"`
	Waiting   int64   `json:"waiting"`

	nodeRegion string
}

// partitionLoads has the partitions that have a node, but not their homes. Of two nodes, the later report counts.
func (t *nodeTable) partitionLoads(now time.Time) map[int32]PartitionLoad {
	nodes := slices.DeleteFunc(t.list(now), func(n nodeReport) bool { return n.silent(now) })
	slices.SortStableFunc(nodes, func(a, b nodeReport) int { return cmp.Compare(a.Time, b.Time) }) // a report may arrive late
	loads := map[int32]PartitionLoad{}
	for _, n := range nodes {
		for i, p := range n.Partitions {
			var l model.PartitionLoad
			if i < len(n.Loads) {
				l = n.Loads[i]
			}
			loads[p] = PartitionLoad{
				Partition: p, Node: &n.Name, Rate: l.Rate, Lanes: l.Lanes, InFlight: l.InFlight, Waiting: l.Waiting, nodeRegion: n.Region,
			}
		}
	}
	return loads
}

// serveAll reports whether each of so many partitions has a node.
func (t *nodeTable) serveAll(partitions int) bool {
	loads := t.partitionLoads(time.Now())
	for p := range int32(partitions) {
		if loads[p].Node == nil {
			return false
		}
	}
	return true
}

func (c *Cluster) addLoads(loads map[int32]PartitionLoad, homes model.Homes) {
	c.Loads = make([]PartitionLoad, c.Partitions)
	for p := range c.Partitions {
		l := loads[p]
		l.Partition, l.Region = p, orNull(homes.Of(p))
		l.Away = l.Node != nil && l.Region != nil && *l.Region != l.nodeRegion
		c.Loads[p] = l
	}
}
