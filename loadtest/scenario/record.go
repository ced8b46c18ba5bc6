package scenario

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"time"

	"hooklane/loadtest/cpu"
	"hooklane/loadtest/rig"
)

// Record measures the recorder and its store by themselves, on topics that are filled beforehand.
type Record struct {
	Attempts int     `placeholder:"N" help:"Attempts to store, with two events for every three. By default 3 million, or 100,000 with --faults."`
	Tenants  int     `placeholder:"N" help:"Tenants, of which every second has two endpoints. By default 40,000, or 40 with --faults."`
	MinRate  float64 `placeholder:"N" help:"Fail if fewer attempts a second are stored."`

	Faults bool          `help:"Kill the recorder at random and stop its store, and then check every attempt. It starts a ClickHouse of its own."`
	Kills  int           `default:"8" help:"With --faults, how often to kill the recorder."`
	Outage time.Duration `default:"1m" help:"With --faults, how long the store is stopped."`
	Seed   uint64        `default:"1" help:"Of the traffic and the faults."`
}

func (s *Record) plan() (plan, error) {
	if s.Faults { // every row is read back through the API
		s.Attempts, s.Tenants = cmp.Or(s.Attempts, 100_000), cmp.Or(s.Tenants, 40)
	}
	s.Attempts, s.Tenants = cmp.Or(s.Attempts, 3_000_000), cmp.Or(s.Tenants, 40_000)
	p := plan{name: "record", kafka: true, clickHouse: s.Faults, adjust: func(o *Options, c *rig.Config) {
		// The usual check of the history goes by the ledger, which knows nothing of these events.
		o.History, c.History, o.Floor = false, true, 0
		if s.Faults {
			c.Args = append(c.Args, "--session-timeout=2s")
		}
	}}
	return p, errors.Join(flagMin("attempts", s.Attempts, 1), flagMin("tenants", s.Tenants, 1), flagMin("kills", s.Kills, 0),
		flagMin("outage", s.Outage, 0))
}

func (s *Record) play(r *run) window {
	start := r.snapshot()
	r.addWarmEndpoints(1, rig.Policy{})
	w := r.since(start)
	r.must(r.Nodes[0].Stop()) // or it would route the events
	r.report.HistoryStore = r.HistoryKind()

	past := newPastTraffic(r, s.Tenants, s.Seed)
	if s.Faults {
		past.register()
	}
	past.introduceTenants() // a tenant's key is made only once
	r.awaitRecorded()
	if s.Faults {
		s.playFaults(r, past)
		past.checkAttempts()
	} else {
		s.measure(r, past)
	}
	past.checkUsage()
	return w
}

// awaitRecorded waits until the recorder has committed everything.
func (r *run) awaitRecorded() {
	left := r.countDown(r.DrainTimeout, func() int {
		r.sleep(100 * time.Millisecond) // asking costs the broker CPU
		unrecorded, err := r.Unrecorded(r.ctx)
		r.must(err)
		return unrecorded
	})
	if left > 0 {
		r.must(errors.New("the recorder has stopped storing records"))
	}
}

// measure counts the recorder's start too.
func (s *Record) measure(r *run, past *pastTraffic) {
	r.must(r.StopAPI())
	r.Logger.Info("filling the topics", "attempts", s.Attempts)
	attempts := float64(past.write(s.Attempts))

	r.Logger.Info("recording")
	began, machine, own := time.Now(), cpu.Machine(), cpu.Used()
	r.must(r.StartAPI(r.ctx))
	r.awaitRecorded()
	seconds, recorder := time.Since(began).Seconds(), r.ControlUsage()
	others := cpu.Machine() - machine - (cpu.Used() - own) - recorder.CPU

	r.report.atLeast("recorded_attempts_per_s", attempts/seconds, s.MinRate)
	r.report.note("recorder_cpu_us_per_attempt", microseconds(recorder.CPU)/attempts)
	r.report.note("store_and_broker_cpu_us_per_attempt", microseconds(others)/attempts)
	r.report.note("recorder_peak_rss_mb", megabytes(recorder.PeakRSSBytes))
	size, err := r.HistoryBytes(r.ctx)
	r.must(err)
	r.report.HistoryBytesPerAttempt = round(float64(size) / attempts)
}

// playFaults causes each fault while records keep coming.
func (s *Record) playFaults(r *run, past *pastTraffic) {
	const writes = 40 // for each fault, at 50 ms apart
	random, faults := rand.New(rand.NewPCG(s.Seed, 2)), s.Kills+1
	outageAt := random.IntN(faults)
	for fault := range faults {
		faultAt := writes/2 + random.IntN(writes/2)
		for write := range writes {
			past.write(max(1, s.Attempts/faults/writes))
			r.sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			switch {
			case write != faultAt:
			case fault == outageAt:
				r.Logger.Info("stopping the store", "for", s.Outage)
				r.must(r.services.Halt(r.ctx, rig.ClickHouse))
			default:
				r.Logger.Info("killing the recorder")
				r.KillAPI()
				r.must(r.StartAPI(r.ctx))
			}
		}
		if fault == outageAt {
			r.sleep(s.Outage)
			r.must(r.services.Resume(r.ctx, rig.ClickHouse))
		}
		// The next fault must find a recorder at work, and not one that waits to join its group.
		r.countDown(r.DrainTimeout, func() int { return 1 - r.inHistory() })
	}
	r.awaitRecorded()
}
