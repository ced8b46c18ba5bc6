package scenario

import (
	"errors"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Catalog shows what a node holds of very many endpoints, of which few are busy, and how soon it is back after a crash.
type Catalog struct {
	Endpoints int           `default:"10000000" help:"Endpoints on the config topic."`
	Busy      int           `default:"60000" help:"How many of them get events, in turn."`
	Hosts     int           `default:"2000" help:"Host names that the busy ones share, since each takes a connection."`
	Rate      int           `default:"3000" help:"Events a second."`
	Duration  time.Duration `default:"1m" help:"How long to send before the node is killed, and again after it is back."`
}

func (s *Catalog) plan() (plan, error) {
	return plan{name: "catalog", nodes: 1, setup: farm.Setup{Hosts: s.Hosts}}, errors.Join(flagMin("busy", s.Busy, 1),
		flagMin("endpoints", s.Endpoints, s.Busy+1), flagMin("hosts", s.Hosts, 1), flagMin("rate", s.Rate, 1),
		flagMin("duration", s.Duration, shortest))
}

func (s *Catalog) play(r *run) window {
	node, busy := r.Nodes[0], r.addEndpoints(s.Busy, rig.Policy{})
	r.must(node.Stop())
	r.must(node.Wipe())
	r.must(r.StopAPI())
	r.Logger.Info("writing endpoints to the config topic", "count", s.Endpoints)
	r.must(r.PlantEndpoints(r.ctx, busy.to, busy.from+s.Endpoints))
	r.report.Endpoints = s.Endpoints

	r.report.note("first_start_s", s.startAndDeliver(r, busy).Seconds())
	r.offer(busy.at(s.Rate), r.lasting(s.Duration))
	r.drain()
	r.must(node.Kill())
	r.report.atMost("restart_s", s.startAndDeliver(r, busy).Seconds(), 10)

	w := r.offerMeasured(busy.at(s.Rate), 0, r.lasting(s.Duration))
	r.drain()
	disk, err := r.NodeDiskBytes()
	r.must(err)
	r.report.note("disk_mb", megabytes(disk))
	r.report.note("endpoints_in_memory", float64(r.metric("hooklane_catalog_cached_endpoints")))
	r.report.atMost("peak_rss_mb", r.peakRSSMB(), 1500)
	return w
}

// startAndDeliver returns the time from the start of the node's process to its delivery of a new event.
func (*Catalog) startAndDeliver(r *run, busy span) time.Duration {
	began := time.Now()
	r.start(r.Nodes[0])
	r.send(traffic.Flow{Events: 1, Route: busy.inTurn})
	r.drain()
	return time.Since(began)
}
