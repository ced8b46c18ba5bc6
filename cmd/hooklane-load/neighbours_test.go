package main

import (
	"strings"
	"testing"

	"hooklane/internal/stream/streamtest"
	"hooklane/loadtest/scenario"
)

const shortNeighbours = "neighbours --json --layout=shared --baseline=300ms --rate=50 "

// wantCounts leaves out the checks on time, which hold only on an idle machine.
func wantCounts(t *testing.T, runs []*scenario.Report) {
	t.Helper()
	if len(runs) == 0 {
		t.Error("nothing ran")
	}
	for _, run := range runs {
		for _, c := range run.Checks {
			if !c.Passed && !strings.HasSuffix(c.Name, "_ms") {
				t.Errorf("%s: %s is %v. %s", run.Scenario, c.Name, c.Measured, run.Error)
			}
		}
	}
}

func TestNeighboursOnOneMachine(t *testing.T) {
	t.Parallel()
	for _, args := range []string{
		"--case=filters,tests",
		"--case=paused,fields,batches,failing --scale=0.05",
		"--case=uploads,connections,crash --scale=0.02",
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			wantCounts(t, load(t, shortNeighbours+"--on=machine "+args).Runs)
		})
	}
}

func TestNeighboursOnBrokers(t *testing.T) {
	t.Parallel()
	brokers := strings.Join(streamtest.Brokers(t), ",")
	wantCounts(t, load(t, shortNeighbours+"--on=kafka --case=wide,junk,crash --scale=0.02 --brokers="+brokers).Runs)
}
