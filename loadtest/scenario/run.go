package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"hooklane/internal/model"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/floor"
	"hooklane/loadtest/ledger"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Scenario is one of this package's load tests.
type Scenario interface {
	plan() (plan, error)
	// play adds the scenario's own figures and checks to the report, and
	// returns the stretch that the report's rate, latency and CPU are to cover.
	play(ctx context.Context, r *run) (window, error)
}

// plan is what a scenario needs before the service starts.
type plan struct {
	name     string
	nodeArgs []string
	quiet    time.Duration // the longest that it expects no delivery while some wait
}

// run is what a scenario plays on.
type run struct {
	Options
	*rig.Rig
	report    *Report
	ledger    *ledger.Ledger
	generator traffic.Generator
	endpoints int // so far; the first is the wire floor's
	givenUp   int // outstanding events that a drain waited for in vain, so the next need not

	mu                       sync.Mutex
	badSignatures, badBodies int
	connections              int
	taping                   bool
	taped                    tape
}

// Run plays a scenario. An error means that there is no result; a result that
// fails a check is not an error.
func Run(ctx context.Context, s Scenario, o Options) (_ *Report, err error) {
	p, err := s.plan()
	if err := errors.Join(err, o.validate()); err != nil {
		return nil, err
	}
	o.DrainTimeout += p.quiet
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	r := &run{Options: o, report: &Report{Scenario: p.name, Figures: []Figure{}}, ledger: ledger.New()}
	r.Rig, err = rig.Open(ctx, rig.Config{
		Binary: o.Hooklane, FarmCommand: o.FarmCommand, Brokers: o.Brokers, Database: o.Database, Partitions: o.Partitions,
		NodeArgs: override(p.nodeArgs, o.NodeArg), Observe: r.observe, Abort: abort, Logger: o.Logger,
	})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err := r.Close(); err != nil {
			o.Logger.Warn("could not clean up", "error", err)
		}
	}()
	r.generator = traffic.Generator{Corpus: traffic.NewCorpus(), Ledger: r.ledger, Publish: r.Publish, Logger: o.Logger, Lose: o.PlantLoss}
	if err := r.conduct(ctx, s); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err) // a dead process explains more than what followed from it
	}
	return r.report, nil
}

func (r *run) conduct(ctx context.Context, s Scenario) error {
	secret := model.NewSecret()
	if err := r.Farm.Add(secret.String()); err != nil {
		return err
	}
	r.endpoints = 1
	before, err := r.measureFloor(ctx, secret)
	if err != nil {
		return err
	}
	if err := r.StartService(ctx); err != nil {
		return err
	}
	defer r.logProgress()()
	w, err := s.play(ctx, r)
	if err != nil {
		return err
	}
	r.givenUp = 0 // what is about to be called lost gets a last chance
	if err := r.healAndDrain(ctx); err != nil {
		return err
	}
	if err := r.reportCost(w); err != nil {
		return err
	}
	if err := r.reportBalance(ctx); err != nil {
		return err
	}
	// A shared machine's speed drifts, so the floor is taken on both sides of the run.
	after, err := r.measureFloor(ctx, secret)
	if err != nil {
		return err
	}
	wireFloor := microseconds(before+after) / 2
	r.report.FloorCPUUS, r.report.CPURatio = round(wireFloor), round(ratio(r.report.CPUUSPerDelivery, wireFloor))
	r.report.Passed = r.report.Err() == nil
	return nil
}

func (r *run) measureFloor(ctx context.Context, secret model.Secret) (cpu time.Duration, err error) {
	r.Logger.Info("measuring the wire floor")
	if err = r.Farm.Behave(0, 1, farm.Behaviour{Quiet: true}); err == nil {
		cpu, err = floor.Measure(ctx, floor.Config{Farm: r.Farm, Key: secret, Corpus: r.generator.Corpus, Connections: 256, Duration: r.Floor})
	}
	if err != nil {
		return 0, fmt.Errorf("wire floor: %w", err)
	}
	return cpu, nil
}

func (r *run) observe(request farm.Request) {
	r.ledger.Arrive(int(request.Event), int(request.Endpoint), request.At(), request.Delivered())
	r.mu.Lock()
	defer r.mu.Unlock()
	switch request.Flaw {
	case farm.BadSignature:
		r.badSignatures++
	case farm.BadBody:
		r.badBodies++
	}
	if request.First {
		r.connections++
	}
	if r.taping {
		r.taped = append(r.taped, request)
	}
}

func (r *run) logProgress() (stop func()) {
	const interval = 2 * time.Second
	var logger sync.WaitGroup
	done := make(chan struct{})
	logger.Go(func() {
		for ticks, before := time.Tick(interval), 0; ; {
			select {
			case <-done:
				return
			case <-ticks:
			}
			if p := r.ledger.Progress(); p.Entered > 0 {
				r.Logger.Info("progress", "sent", p.Entered, "delivered", p.Delivered, "outstanding", p.Outstanding,
					"deliveries_per_s", (p.Delivered-before)/int(interval.Seconds()))
				before = p.Delivered
			}
		}
	})
	return func() { close(done); logger.Wait() }
}
