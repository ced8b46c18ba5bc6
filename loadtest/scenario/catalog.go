package scenario

import (
	"context"

	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Catalog shows how long a node takes to start on many endpoints, and what it then holds.
type Catalog struct {
	Endpoints int `default:"600000" help:"Endpoints on the config topic."`
}

func (s *Catalog) plan() (plan, error) {
	return plan{name: "catalog", nodes: 1}, flagMin("endpoints", s.Endpoints, 2)
}

func (s *Catalog) play(ctx context.Context, r *run) (w window, err error) {
	one, err := r.addEndpoints(ctx, 1, rig.Policy{})
	if err != nil {
		return w, err
	}
	r.Logger.Info("writing endpoints to the config topic", "count", s.Endpoints)
	plant := func() error { return r.PlantEndpoints(ctx, one.to, one.from+s.Endpoints) }
	for _, step := range []func() error{r.Nodes[0].Stop, r.StopAPI, plant} {
		if err := step(); err != nil {
			return w, err
		}
	}
	r.report.Endpoints = s.Endpoints
	w, err = r.measure(func() error {
		if err := r.StartNode(ctx); err != nil {
			return err
		}
		if err := r.generator.Run(ctx, traffic.Flow{Events: 1, Route: one.inTurn}, nil); err != nil {
			return err
		}
		return r.drain(ctx)
	})
	if err != nil {
		return w, err
	}
	usage, err := r.NodeUsage()
	r.report.atMost("seconds_to_first_delivery", w.to.at.Sub(w.from.at).Seconds(), 10)
	r.report.atMost("peak_rss_mb", megabytes(usage.PeakRSSBytes), 600)
	return w, err
}
