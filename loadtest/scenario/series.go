package scenario

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"hooklane/loadtest/rig"
)

// seeded returns the name of so many runs from a seed on, and the series if there are several.
func seeded(name string, seed uint64, runs int, withSeed func(uint64) Scenario) (_ string, series []Scenario) {
	if runs <= 1 {
		return fmt.Sprintf("%s seed %d", name, seed), nil
	}
	for i := range uint64(runs) {
		series = append(series, withSeed(seed+i))
	}
	return fmt.Sprintf("%s seeds %d to %d", name, seed, seed+uint64(runs)-1), series
}

// playSeries plays runs one after another on the same services, and sums them
// up. A run that ends with no result counts as failed, and the next goes on.
func playSeries(ctx context.Context, p plan, o Options, services *rig.Services) (*Report, error) {
	sum := &Report{Scenario: p.name, Figures: []Figure{}}
	for _, s := range p.series {
		each, err := s.plan()
		if err == nil {
			err = services.ResumeAll(ctx) // the run before may have ended amid a fault
		}
		if err != nil {
			return nil, err
		}
		its := o
		its.Logger = o.Logger.With("run", each.name)
		if o.Logs != "" {
			its.Logs = filepath.Join(o.Logs, strings.NewReplacer(" ", "-", ",", "").Replace(each.name))
		}
		report, err := playOnce(ctx, s, each, its, services)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if errors.Is(err, rig.ErrNoDisk) {
			sum.LeftOut = append(sum.LeftOut, each.name+": "+err.Error())
			continue
		}
		if err != nil {
			its.Logger.Error("the run has no result", "error", err)
			report = unfinished(each.name, err)
		}
		its.Logger.Info("finished", "accepted", report.Accepted, "duplicates", report.Duplicates, "lost", report.Lost,
			"failure", report.Err())
		sum.add(report)
	}
	sum.judgeRuns()
	return sum, nil
}

// unfinished is the report of a run that err has ended.
func unfinished(name string, err error) *Report {
	report := &Report{Scenario: name, Error: err.Error(), Figures: []Figure{}}
	if errors.Is(err, rig.ErrExited) {
		report.Exits = 1
	}
	report.atMost("exits", float64(report.Exits), 0)
	report.atLeast("finished", 0, 1)
	return report
}

func (r *Report) add(run *Report) {
	r.Runs = append(r.Runs, run)
	r.Accepted, r.Refused, r.Unknown = r.Accepted+run.Accepted, r.Refused+run.Refused, r.Unknown+run.Unknown
	r.Delivered, r.Failed, r.Waiting = r.Delivered+run.Delivered, r.Failed+run.Failed, r.Waiting+run.Waiting
	r.Lost, r.Duplicates, r.Strays = r.Lost+run.Lost, r.Duplicates+run.Duplicates, r.Strays+run.Strays
	r.BadSignatures, r.BadBodies = r.BadSignatures+run.BadSignatures, r.BadBodies+run.BadBodies
	r.Exits += run.Exits
	r.PeakRSSMB = max(r.PeakRSSMB, run.PeakRSSMB)
	if run.LeftOut != nil { // the same in each
		r.LeftOut = run.LeftOut
	}
}

func (r *Report) judgeRuns() {
	var failed float64
	for _, run := range r.Runs {
		if !run.Passed {
			failed++
		}
	}
	r.note("duplicates_percent", percent(r.Duplicates, r.Delivered))
	r.atMost("lost", float64(r.Lost), 0)
	r.atMost("exits", float64(r.Exits), 0)
	r.sumUpFailovers()
	r.atMost("failed_runs", failed, 0)
	r.Passed = r.Err() == nil
}

func percent(part, whole int) float64 { return 100 * ratio(float64(part), float64(whole)) }
