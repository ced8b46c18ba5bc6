package scenario

import (
	"errors"
	"runtime"
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/ledger"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Steady is the best case: warm connections, and receivers that answer at once.
type Steady struct {
	Duration     time.Duration `default:"10s" help:"How long to measure."`
	WarmUp       time.Duration `default:"5s" help:"How long to send before measuring."`
	Rate         int           `default:"0" help:"Events a second. 0 sends as fast as they are delivered."`
	Endpoints    int           `default:"256" help:"Endpoints, which get equal shares."`
	Hosts        int           `placeholder:"N" help:"Host names that they share, so that many endpoints can have warm connections. By default each has its own."`
	Outstanding  int           `default:"2048" help:"With --rate 0, how many events may be on their way."`
	Concurrency  int           `placeholder:"N" help:"Each endpoint's max_concurrency, which bounds its connections. By default the node's."`
	Conventional bool          `default:"true" negatable:"" help:"With --brokers, play the same load on a conventional sender afterwards."`

	endpoints span
}

// One node must be able to use manyCores.
const manyCores, maxSerialShare = 8, 0.12

func (s *Steady) plan() (plan, error) {
	p := plan{name: "steady", remote: true, weighed: true, setup: farm.Setup{Hosts: s.Hosts}, afterwards: s.playConventional}
	return p, errors.Join(flagMin("duration", s.Duration, shortest), flagMin("warm-up", s.WarmUp, 0),
		flagMin("rate", s.Rate, 0), flagMin("endpoints", s.Endpoints, 1), flagMin("hosts", s.Hosts, 0),
		flagMin("outstanding", s.Outstanding, 1), flagMin("concurrency", s.Concurrency, 0))
}

func (s *Steady) flow() traffic.Flow {
	return traffic.Flow{Rate: s.Rate, MaxOutstanding: s.Outstanding, Route: s.endpoints.inTurn}
}

func (s *Steady) play(r *run) window {
	s.endpoints = r.addWarmEndpoints(s.Endpoints, rig.Policy{MaxConcurrency: s.Concurrency})
	w := r.offerMeasured(s.flow(), s.WarmUp, r.profiled(s.Duration))
	// Only a busy node, alone in its process, shows how far its work divides.
	if r.report.Busiest != "" && s.Rate == 0 && len(r.Brokers) > 0 && !r.Pin && runtime.GOMAXPROCS(0) >= manyCores {
		r.report.atMost("serial_share", r.report.SerialShare, maxSerialShare)
	}
	return w
}

// playConventional keeps a ledger of its own, so that its events are not among the node's.
func (s *Steady) playConventional(r *run) {
	if !s.Conventional || len(r.Brokers) == 0 || r.Target != "" {
		return
	}
	r.Logger.Info("measuring a conventional sender")
	ownLedger := ledger.New()
	r.mu.Lock()
	r.ledger, r.generator.Ledger, r.generator.Lose = ownLedger, ownLedger, 0
	r.mu.Unlock()
	sender, err := r.StartConventional(r.ctx, r.secrets)
	r.must(err)
	defer sender.Kill()
	r.warmUp(s.endpoints)

	var used time.Duration
	w := r.offerMeasured(s.flow(), s.WarmUp, func() {
		before, err := sender.Usage()
		r.must(err)
		r.sleep(s.Duration)
		after, err := sender.Usage()
		r.must(err)
		used = after.CPU - before.CPU
	})
	r.report.note("conventional_new_connections", float64(w.to.connections-w.from.connections))
	r.report.ConventionalCPUUS = round(ratio(microseconds(used), w.deliveries()))
}
