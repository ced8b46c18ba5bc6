package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"hooklane/internal/model"
)

const clusterTimeout = 3 * time.Second

type Cluster struct {
	SendingPaused *bool             `json:"sending_paused" doc:"Null if the database does not answer."`
	Partitions    int32             `json:"partitions"`
	Unowned       []int32           `json:"unowned_partitions" nullable:"false" doc:"Nothing is sent to their endpoints."`
	Nodes         []ClusterNode     `json:"nodes" nullable:"false"`
	Backlog       ClusterBacklog    `json:"backlog"`
	Worst         []WorstEndpoint   `json:"worst_endpoints" nullable:"false" doc:"Most waiting first."`
	OverLimit     []TenantOverLimit `json:"tenants_over_limit" nullable:"false" doc:"Their events are refused."`
}

type TenantOverLimit struct {
	Tenant string      `json:"tenant"`
	Limit  model.Limit `json:"limit"`
	Node   string      `json:"node"`
}

type ClusterNode struct {
	Name            string                    `json:"name"`
	Release         string                    `json:"release"`
	StartedAt       *time.Time                `json:"started_at"`
	SeenAt          time.Time                 `json:"seen_at"`
	Ready           bool                      `json:"ready"`
	Problem         *string                   `json:"problem"`
	Partitions      []int32                   `json:"partitions" nullable:"false" doc:"Empty once it is silent."`
	IntakeLag       int64                     `json:"intake_lag"`
	DispatchLag     int64                     `json:"dispatch_lag"`
	InFlight        int                       `json:"in_flight"`
	Waiting         int64                     `json:"waiting"`
	OldestWaitingAt *time.Time                `json:"oldest_waiting_at"`
	Lanes           map[model.HealthState]int `json:"lanes"`
}

type ClusterBacklog struct {
	Events          *int64     `json:"events" doc:"Not yet routed. Null if the broker does not answer."`
	Deliveries      *int64     `json:"deliveries" doc:"Neither finished nor in a retry log. Likewise."`
	Waiting         int64      `json:"waiting" doc:"In retry logs, as the nodes last said."`
	OldestWaitingAt *time.Time `json:"oldest_waiting_at"`
}

type WorstEndpoint struct {
	ID      string            `json:"id"`
	Tenant  string            `json:"tenant"`
	Health  model.HealthState `json:"health"`
	Waiting int64             `json:"waiting"`
}

// getCluster asks everything at once, and leaves out what does not answer: it is wanted most in an outage.
func (s *Server) getCluster(ctx context.Context, _ *struct{}) (*reply[Cluster], error) {
	ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()
	names, c := s.cfg.Names, Cluster{Partitions: s.cfg.Registry.Partitions()}
	var asking sync.WaitGroup
	ask := func(what string, do func() error) {
		asking.Go(func() {
			if err := do(); err != nil {
				s.cfg.Logger.Warn("the cluster's status lacks a part", "part", what, "error", err)
			}
		})
	}
	ask("sending_paused", func() error {
		paused, err := s.cfg.Registry.SendingPaused(ctx)
		if err == nil {
			c.SendingPaused = &paused
		}
		return err
	})
	ask("events", func() (err error) {
		c.Backlog.Events, err = s.lag(ctx, names.IntakeGroup, append(s.cfg.Replays.Sources().Names(), names.Events)...)
		return err
	})
	ask("deliveries", func() (err error) {
		c.Backlog.Deliveries, err = s.lag(ctx, names.DispatchGroup, names.Deliveries)
		return err
	})
	ask("nodes", func() error { return s.pinger.nodes.loadRecent(ctx, s.cfg.Stream, names.Replies) })
	asking.Wait()
	now := time.Now()
	c.addNodes(now, s.pinger.nodes.list(now))
	return &reply[Cluster]{c}, nil
}

// lag counts the offsets that a group has yet to commit.
func (s *Server) lag(ctx context.Context, group string, topics ...string) (*int64, error) {
	var lag int64
	for _, topic := range topics {
		committed, err := s.cfg.Stream.Committed(ctx, group, topic)
		if err != nil {
			return nil, err
		}
		starts, err := s.cfg.Stream.Starts(ctx, topic)
		if err != nil {
			return nil, err
		}
		ends, err := s.cfg.Stream.Ends(ctx, topic)
		if err != nil {
			return nil, err
		}
		for p, end := range ends {
			next, begun := committed[p]
			if !begun {
				if next, _, err = s.cfg.Replays.Sources().Start(ctx, p); err != nil {
					return nil, err
				}
			}
			lag += max(end-max(next, starts[p]), 0)
		}
	}
	return &lag, nil
}

func (c *Cluster) addNodes(now time.Time, nodes []nodeReport) {
	c.Nodes, c.Unowned, c.Worst = showAll(nodes, func(s *nodeReport) ClusterNode { return showNode(now, s) }), []int32{}, []WorstEndpoint{}
	c.OverLimit = showOverLimit(now, nodes)
	// The backlog of a node that has died counts until another has taken any of it over.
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

func showOverLimit(now time.Time, nodes []nodeReport) []TenantOverLimit {
	all := []TenantOverLimit{}
	for i := range nodes {
		if n := &nodes[i]; !n.silent(now) {
			for _, over := range n.OverLimit {
				all = append(all, TenantOverLimit{over.Tenant, over.Limit, n.Name})
			}
		}
	}
	return all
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
		Name: s.Name, Release: s.Release, StartedAt: timeOrNull(s.Started), SeenAt: s.seen.UTC().Truncate(time.Millisecond),
		Problem: orNull(s.Problem), Partitions: append([]int32{}, s.Partitions...), IntakeLag: s.IntakeLag, DispatchLag: s.SendingLag,
		InFlight: s.InFlight, Waiting: s.Waiting, OldestWaitingAt: timeOrNull(s.Oldest), Lanes: s.Lanes,
	}
	if s.silent(now) {
		n.Partitions = n.Partitions[:0]
		n.Problem = new(fmt.Sprintf("silent for %s: it has died, or cannot reach the broker", now.Sub(s.seen).Round(time.Second)))
	}
	if n.Ready = n.Problem == nil; n.Lanes == nil {
		n.Lanes = map[model.HealthState]int{}
	}
	return n
}
