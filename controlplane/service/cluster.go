package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	clusterTimeout = 3 * time.Second
	// MaxCountedDeadLetters keeps the status quick.
	MaxCountedDeadLetters = 100_000
)

// Operator holds the calls that concern the whole installation, whatever tenant the caller acts for.
type Operator subject

// Cluster is the state of the nodes and their backlog.
type Cluster struct {
	SendingPaused *bool             `json:"sending_paused" doc:"Null if the database does not answer."`
	Partitions    int32             `json:"partitions"`
	Unowned       []int32           `json:"unowned_partitions" nullable:"false" doc:"Nothing is sent to their endpoints."`
	Loads         []PartitionLoad   `json:"partition_loads" nullable:"false"`
	Nodes         []ClusterNode     `json:"nodes" nullable:"false"`
	Backlog       ClusterBacklog    `json:"backlog"`
	Worst         []WorstEndpoint   `json:"worst_endpoints" nullable:"false" doc:"Most waiting first."`
	OverLimit     []TenantOverLimit `json:"tenants_over_limit" nullable:"false" doc:"Their events are refused."`

	FailingEndpoints  *int64 `json:"failing_endpoints" doc:"Null if the database does not answer, as are the next three."`
	DisabledEndpoints *int64 `json:"disabled_endpoints"`
	MovingEndpoints   *int64 `json:"moving_endpoints"`
	OpenDeadLetters   *int64 `json:"open_dead_letters" doc:"Counting stops at 100,000."`
}

// TenantOverLimit is a tenant that is past its share of a node.
type TenantOverLimit struct {
	Tenant string      `json:"tenant"`
	Limit  model.Limit `json:"limit"`
	Node   string      `json:"node"`
}

// ClusterNode is what a node last reported.
type ClusterNode struct {
	Name            string                    `json:"name"`
	Release         string                    `json:"release"`
	Region          *string                   `json:"region"`
	StartedAt       *time.Time                `json:"started_at"`
	SeenAt          time.Time                 `json:"seen_at"`
	Ready           bool                      `json:"ready"`
	SendingPaused   bool                      `json:"sending_paused"`
	Problem         *string                   `json:"problem"`
	Partitions      []int32                   `json:"partitions" nullable:"false" doc:"Empty once it is silent."`
	IntakeLag       int64                     `json:"intake_lag"`
	DispatchLag     int64                     `json:"dispatch_lag"`
	InFlight        int                       `json:"in_flight"`
	Waiting         int64                     `json:"waiting"`
	OldestWaitingAt *time.Time                `json:"oldest_waiting_at"`
	Lanes           map[model.HealthState]int `json:"lanes"`
}

// ClusterBacklog counts the work that is not done yet, at each stage.
type ClusterBacklog struct {
	Events          *int64     `json:"events" doc:"Not yet routed. Null if the broker does not answer."`
	Deliveries      *int64     `json:"deliveries" doc:"Neither finished nor in a retry log. Likewise."`
	Waiting         int64      `json:"waiting" doc:"In retry logs, as the nodes last said."`
	OldestWaitingAt *time.Time `json:"oldest_waiting_at"`
}

// WorstEndpoint is one of the endpoints with the most waiting deliveries.
type WorstEndpoint struct {
	ID      string            `json:"id"`
	Tenant  string            `json:"tenant"`
	Health  model.HealthState `json:"health"`
	Waiting int64             `json:"waiting"`
}

// Cluster returns the state of the cluster. It is needed most in an outage, so
// it asks all its sources at once, and leaves out those that do not answer.
func (s Operator) Cluster(ctx context.Context, by auth.Caller) (Cluster, error) {
	return run(ctx, s.core, by, OpGetCluster, nil, getCluster)
}

func getCluster(ctx context.Context, c *call) (Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()
	shown := Cluster{Partitions: c.Registry.Partitions()}
	var asking sync.WaitGroup
	ask := func(part string, get func() error) {
		asking.Go(func() {
			if err := get(); err != nil {
				c.Logger.Warn("the cluster's status lacks a part", "part", part, "error", err)
			}
		})
	}
	sources := c.Replays.Sources()
	askLag := func(part string, dst **int64, group string, topics ...string) {
		ask(part, func() error {
			lag, err := stream.GroupLag(ctx, c.Stream, stream.Group{Name: group, Topics: topics, Start: sources.Start})
			if err == nil {
				*dst = new(lag.Total())
			}
			return err
		})
	}
	askLag("events", &shown.Backlog.Events, c.Names.IntakeGroup, append(sources.Names(), c.Names.Events)...)
	askLag("deliveries", &shown.Backlog.Deliveries, c.Names.DispatchGroup, c.Names.Deliveries)
	ask("sending_paused", func() error {
		paused, err := c.Registry.SendingPaused(ctx)
		if err == nil {
			shown.SendingPaused = &paused
		}
		return err
	})
	ask("failing_endpoints", func() error {
		failing, disabled, err := c.Registry.CountInTrouble(ctx)
		if err == nil {
			shown.FailingEndpoints, shown.DisabledEndpoints = &failing, &disabled
		}
		return err
	})
	ask("open_dead_letters", func() error {
		open, err := c.Store.DeadLetters.CountOpen(ctx, MaxCountedDeadLetters)
		if err == nil {
			shown.OpenDeadLetters = &open
		}
		return err
	})
	var homes model.Homes
	ask("moving_endpoints", func() error {
		p, err := c.Registry.Placements(ctx)
		if err == nil {
			homes, shown.MovingEndpoints = p.Homes, &p.Moving
		}
		return err
	})
	ask("nodes", func() error { return c.nodes.loadRecent(ctx, c.Stream, c.Names.Replies) })
	asking.Wait()
	now := time.Now()
	loads := c.nodes.partitionLoads(now)
	shown.Partitions = max(shown.Partitions, int32(len(homes)))
	for p := range loads { // these still show a growth while the database is down
		shown.Partitions = max(shown.Partitions, p+1)
	}
	shown.addNodes(now, c.nodes.list(now))
	shown.addLoads(loads, homes)
	return shown, nil
}

func (c *Cluster) addNodes(now time.Time, nodes []nodeReport) {
	c.Nodes = showAll(nodes, func(n *nodeReport) ClusterNode { return showNode(now, n) })
	c.OverLimit, c.Unowned, c.Worst = []TenantOverLimit{}, []int32{}, []WorstEndpoint{}
	for _, n := range nodes {
		for _, over := range n.OverLimit {
			if !n.silent(now) {
				c.OverLimit = append(c.OverLimit, TenantOverLimit{over.Tenant, over.Limit, n.Name})
			}
		}
	}
	// The backlog of a node that has died counts until another node has taken over any of its partitions.
	slices.SortStableFunc(nodes, func(a, b nodeReport) int { return b.seen.Compare(a.seen) })
	owned, counted := map[int32]bool{}, map[int32]bool{}
	for i := range nodes {
		n := &nodes[i]
		silent := n.silent(now)
		if silent && slices.ContainsFunc(n.Partitions, func(p int32) bool { return counted[p] }) {
			continue
		}
		for _, p := range n.Partitions {
			owned[p], counted[p] = owned[p] || !silent, true
		}
		c.addBacklog(&n.NodeStatus)
	}
	for p := range c.Partitions {
		if !owned[p] {
			c.Unowned = append(c.Unowned, p)
		}
	}
}

func (c *Cluster) addBacklog(n *model.NodeStatus) {
	b := &c.Backlog
	b.Waiting += n.Waiting
	if oldest := timeOrNull(n.Oldest); oldest != nil && (b.OldestWaitingAt == nil || oldest.Before(*b.OldestWaitingAt)) {
		b.OldestWaitingAt = oldest
	}
	for _, l := range n.Worst {
		// Two nodes name an endpoint while it moves.
		if !slices.ContainsFunc(c.Worst, func(w WorstEndpoint) bool { return w.ID == l.Endpoint }) {
			c.Worst = append(c.Worst, WorstEndpoint{l.Endpoint, l.Tenant, l.Health, l.Waiting})
		}
	}
	slices.SortFunc(c.Worst, func(a, b WorstEndpoint) int {
		return cmp.Or(cmp.Compare(b.Waiting, a.Waiting), cmp.Compare(a.ID, b.ID))
	})
	c.Worst = c.Worst[:min(len(c.Worst), model.WorstLanes)]
}

func (s *nodeReport) silent(now time.Time) bool { return now.Sub(s.seen) > silentAfter }

func showNode(now time.Time, s *nodeReport) ClusterNode {
	n := ClusterNode{
		Name: s.Name, Release: s.Release, Region: orNull(s.Region), Problem: orNull(s.Problem),
		Partitions: append([]int32{}, s.Partitions...),
		StartedAt:  timeOrNull(s.Started), SeenAt: s.seen.UTC().Truncate(time.Millisecond),
		IntakeLag: s.IntakeLag, DispatchLag: s.SendingLag,
		InFlight: s.InFlight, Waiting: s.Waiting, OldestWaitingAt: timeOrNull(s.Oldest), Lanes: s.Lanes,
		SendingPaused: s.Paused,
	}
	if s.silent(now) {
		n.Partitions = n.Partitions[:0]
		n.Problem = new(fmt.Sprintf("silent for %s: it has died, or cannot reach the broker",
			now.Sub(s.seen).Round(time.Second)))
	}
	n.Ready = n.Problem == nil
	if n.Lanes == nil {
		n.Lanes = map[model.HealthState]int{}
	}
	return n
}

// Sending says whether all sending is paused.
type Sending struct {
	Paused bool `json:"paused"`
}

// Sending reports whether all sending is paused.
func (s Operator) Sending(ctx context.Context, by auth.Caller) (Sending, error) {
	return run(ctx, s.core, by, OpGetSending, nil, func(ctx context.Context, c *call) (Sending, error) {
		paused, err := c.Registry.SendingPaused(ctx)
		return Sending{paused}, err
	})
}

// PauseSending stops all sending. Endpoints go on collecting events.
func (s Operator) PauseSending(ctx context.Context, by auth.Caller) (Sending, error) {
	return run(ctx, s.core, by, OpPauseSending, nil, func(ctx context.Context, c *call) (Sending, error) {
		return Sending{Paused: true}, c.Registry.PauseSending(ctx, true)
	})
}

// ResumeSending ends a pause of all sending.
func (s Operator) ResumeSending(ctx context.Context, by auth.Caller) (Sending, error) {
	return run(ctx, s.core, by, OpResumeSending, nil, func(ctx context.Context, c *call) (Sending, error) {
		return Sending{Paused: false}, c.Registry.PauseSending(ctx, false)
	})
}

// MasterKey names a master key, without showing it.
type MasterKey struct {
	Fingerprint string `json:"fingerprint" doc:"Of the key that now seals everything."`
}

// RotateMasterKey seals everything that is stored with the first of the configured master keys.
func (s Operator) RotateMasterKey(ctx context.Context, by auth.Caller) (MasterKey, error) {
	return run(ctx, s.core, by, OpRotateMasterKey, nil, func(ctx context.Context, c *call) (MasterKey, error) {
		fingerprint, err := c.Registry.RotateMasterKey(ctx)
		return MasterKey{fingerprint}, err
	})
}
