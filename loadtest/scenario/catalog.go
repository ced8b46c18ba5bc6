package scenario

import (
	"hooklane/loadtest/rig"
)

// Catalog shows how long a node takes to start on many endpoints, and what it then holds.
type Catalog struct {
	Endpoints int `default:"600000" help:"Endpoints on the config topic."`
}

func (s *Catalog) plan() (plan, error) {
	return plan{name: "catalog", nodes: 1}, flagMin("endpoints", s.Endpoints, 2)
}

func (s *Catalog) play(r *run) window {
	one := r.addEndpoints(1, rig.Policy{})
	r.Logger.Info("writing endpoints to the config topic", "count", s.Endpoints)
	r.must(r.Nodes[0].Stop())
	r.must(r.StopAPI())
	r.must(r.PlantEndpoints(r.ctx, one.to, one.from+s.Endpoints))
	r.report.Endpoints = s.Endpoints

	start := r.snapshot()
	r.start(r.Nodes[0])
	r.warmUp(one)
	w := r.since(start)
	r.report.atMost("seconds_to_first_delivery", w.seconds(), 10)
	r.report.atMost("peak_rss_mb", r.peakRSSMB(), 600)
	return w
}
