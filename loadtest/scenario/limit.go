package scenario

import (
	"runtime"
	"time"

	"hooklane/loadtest/cpu"
)

// Cores is the CPU that each party used, in cores.
type Cores struct {
	Nodes     float64 `json:"nodes"`
	Control   float64 `json:"api_and_recorder"`
	Generator float64 `json:"generator"`
	Receivers float64 `json:"receivers"`
	// Others is the rest of this machine: the broker and the database, if they are on it.
	Others float64 `json:"others"`
}

// cpuUsed is the CPU that each party has used so far, and how long the generator has waited for its batches.
type cpuUsed struct {
	nodes, control, proxy, generator, receivers, machine, publishing time.Duration
}

func (u cpuUsed) hooklane() time.Duration { return u.nodes + u.control + u.proxy }

// system is all but the load itself. The broker and the stores are not the rig's processes, so it goes by the whole machine.
func (u cpuUsed) system() time.Duration { return u.machine - u.generator - u.receivers }

// cpuUsed needs a fresh Sync of the farms.
func (r *run) cpuUsed(nodes time.Duration) cpuUsed {
	s := cpuUsed{
		nodes: nodes, control: r.ControlUsage().CPU, generator: cpu.Used(), machine: cpu.Machine(),
		publishing: r.generator.Publishing(),
	}
	if r.Proxy != nil {
		used, _ := r.Proxy.Usage() // if it has died, no delivery arrives
		s.proxy = used.CPU
	}
	for _, f := range r.Farms {
		used, _ := f.Usage()
		s.receivers += used
	}
	return s
}

// utilization tells which party was the bottleneck of a run.
type utilization struct {
	Cores
	nodeLimit, ownLimit, farmLimit float64 // the cores that each may use; zero if they are the machine's too, or unknown
	publishing                     float64 // the share of the time
	behind                         bool    // less was delivered than was wanted
}

func (r *run) utilizationIn(w window) utilization {
	from, to, seconds := w.from.spent, w.to.spent, w.seconds()
	per := func(before, after time.Duration) float64 { return round(max(0, after-before).Seconds() / seconds) }
	s := utilization{
		Cores: Cores{
			Nodes: per(from.nodes, to.nodes), Control: per(from.control, to.control),
			Generator: per(from.generator, to.generator), Receivers: per(from.receivers, to.receivers),
		},
		ownLimit: float64(runtime.GOMAXPROCS(0)), publishing: per(from.publishing, to.publishing), behind: w.behind(),
	}
	known := s.Generator
	switch {
	case r.Target != "":
		for _, f := range r.Farms {
			_, cores := f.Usage()
			s.farmLimit += float64(cores)
		}
		if len(r.Nodes) > 0 {
			s.nodeLimit = float64(r.nodeCores)
		}
	case r.Pin:
		s.nodeLimit = 1
		fallthrough
	default:
		known += s.Nodes + s.Control + s.Receivers
	}
	s.Others = round(max(0, per(from.machine, to.machine)-known))
	return s
}

// limit names who held the run back.
func (s utilization) limit() string {
	const full = 0.85
	shared := map[string]float64{"generator": s.Generator, "broker or database": s.Others}
	if s.farmLimit == 0 {
		shared["receivers"], shared["API and recorder"] = s.Receivers, s.Control
		if s.nodeLimit == 0 {
			shared["node"] = s.Nodes
		}
	}
	busiest, sum := "generator", 0.0
	for name, used := range shared {
		sum += used
		if used > shared[busiest] {
			busiest = name
		}
	}
	switch {
	case s.nodeLimit > 0 && s.Nodes >= full*s.nodeLimit:
		return "node"
	case s.farmLimit > 0 && s.Receivers >= full*s.farmLimit:
		return "receivers"
	case sum >= full*s.ownLimit:
		return "shared cores, of which the " + busiest + " took most"
	case !s.behind:
		return "none"
	case s.Generator >= full: // its events are made one after another
		return "generator"
	case s.publishing >= full:
		return "broker or API, which took the events too slowly"
	}
	return "no CPU was full: the events allowed on their way, or the endpoints' caps"
}
