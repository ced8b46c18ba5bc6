package capacity

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"hooklane/loadtest/workload"
)

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance*want) {
		t.Errorf("%s is %v, not about %v", what, got, want)
	}
}

func TestLeastSquaresFindsPlantedWeights(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var rows [][]float64
	for range 200 {
		a, b := 5000*random.Float64(), 300*random.Float64()
		rows = append(rows, []float64{1, a, b, (0.1 + 60e-6*a + 700e-6*b) * (1 + 0.01*random.NormFloat64())})
	}
	for i, got := range leastSquares(rows) {
		near(t, "a weight", got, []float64{0.1, 60e-6, 700e-6}[i], 0.03)
	}
}

// simulate plays one endpoint's pool as a node keeps it: the connection that was freed last is used first.
func simulate(perS, holds, idle float64) (p pool) {
	const attempts = 100_000
	random, now := rand.New(rand.NewPCG(3, 4)), 0.0
	var freed []float64 // when each connection is, in order
	for range attempts {
		now += random.ExpFloat64() / perS
		freed = slices.DeleteFunc(freed, func(at float64) bool { return at+idle < now })
		p.open += float64(len(freed)) / attempts
		if free, _ := slices.BinarySearch(freed, now); free > 0 {
			freed = slices.Delete(freed, free-1, free)
		} else {
			p.handshakesPerS += perS / attempts
		}
		freed = append(freed, now+holds)
	}
	return p
}

func TestThePoolModelMatchesASimulation(t *testing.T) {
	for _, perS := range []float64{0.02, 0.2, 1, 5} {
		got, want := endpointPool(perS, 0.45, 20), simulate(perS, 0.45, 20)
		near(t, "open connections", got.open, want.open, 0.1)
		near(t, "handshakes a second", got.handshakesPerS, want.handshakesPerS, 0.25)
	}
}

func plan(t *testing.T, own []Run, change func(*workload.Workload, *Fleet)) map[string]Line {
	t.Helper()
	lines, _ := planAndProblems(t, own, change)
	return lines
}

func planAndProblems(t *testing.T, own []Run, change func(*workload.Workload, *Fleet)) (map[string]Line, string) {
	t.Helper()
	w, err := workload.Load("")
	if err != nil {
		t.Fatal(err)
	}
	costs, err := Fit(own)
	if err != nil {
		t.Fatal(err)
	}
	var f Fleet
	if _, err := kong.Must(&f).Parse(nil); err != nil {
		t.Fatal(err)
	}
	change(&w, &f)
	lines := map[string]Line{}
	p := costs.Plan(&w, f)
	for _, l := range p.Lines {
		if lines[l.Name] = l; !(l.Value >= 0) || math.IsInf(l.Value, 0) {
			t.Errorf("%+v", l)
		}
	}
	return lines, strings.Join(p.Problems, "; ")
}

func TestTheZonesThatAreLeftCarryThePeak(t *testing.T) {
	for zones := 2; zones <= 5; zones++ {
		for _, rate := range []float64{100, 77_000, 1e6} {
			p, problems := planAndProblems(t, nil, func(w *workload.Workload, f *Fleet) { w.Rate, f.Zones = rate, zones })
			busiest, hopeless := p["busiest_node_cores"], rate == 1e6 // its hot endpoint alone
			if (busiest.Value > 1.4) != hopeless || strings.Contains(problems, "hot endpoint") != hopeless || int(p["nodes"].Value)%zones != 0 {
				t.Errorf("%v a second in %d zones: %v nodes, and %+v", rate, zones, p["nodes"].Value, busiest)
			}
		}
	}
}

func TestEitherOfTwoRegionsCarriesThePeak(t *testing.T) {
	inRegions := func(n int) map[string]Line {
		return plan(t, nil, func(_ *workload.Workload, f *Fleet) { f.Regions = n })
	}
	one, two := inRegions(1), inRegions(2)
	each := two["nodes_per_region"].Value
	if two["nodes"].Value != 2*each || each < one["nodes"].Value*2/3 || two["busiest_node_cores"].Value > 1.4 {
		t.Errorf("%v nodes, %v in each region, and %+v", two["nodes"].Value, each, two["busiest_node_cores"])
	}
	if _, shown := one["between_regions_mbit_s"]; shown || two["between_regions_mbit_s"].Value == 0 {
		t.Error("traffic between regions must be shown exactly when there are several")
	}
}

func TestTheReferenceRunsTellTheCostsApart(t *testing.T) {
	c, _ := Fit(nil)
	if slices.Min(slices.Concat(c.cores, c.mb)) <= 0 || c.cores[2] < 3*c.cores[1] {
		t.Errorf("%+v", c)
	}
}

func TestOnlyWhatRunsCoverIsCalledMeasured(t *testing.T) {
	for rate, want := range map[float64]Basis{3000: Measured, 77_000: Extrapolated} {
		p := plan(t, nil, func(w *workload.Workload, f *Fleet) { w.Rate, w.Endpoints, f.Zones = rate, 2500, 1 })
		if got := p["nodes"].Basis; got != want {
			t.Errorf("at %v a second, the nodes are %s", rate, got)
		}
	}
}

func referencePeaks(t *testing.T) []Run {
	runs, err := decodeRuns(reference)
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(runs, func(r Run) bool { return r.Scenario != "peak" })
}

func TestRunsOnASlowerMachineRaiseThePlanAndFailTheCheck(t *testing.T) {
	slower := referencePeaks(t)
	for i := range slower {
		slower[i].Cores.Nodes *= 2
	}
	same := func(*workload.Workload, *Fleet) {}
	near(t, "the cost of an attempt", plan(t, slower, same)["cpu_us_per_attempt"].Value, 2*plan(t, nil, same)["cpu_us_per_attempt"].Value, 0.05)
	if costs, _ := Fit(nil); costs.Predict(&slower[0]).Err() == nil {
		t.Error("a run at twice the cost passed the check")
	}
}

func TestARunThatWasNotFittedIsPredicted(t *testing.T) {
	runs, err := ReadRuns("testdata/unfitted.json")
	if err != nil {
		t.Fatal(err)
	}
	costs, _ := Fit(nil)
	if err := costs.Predict(&runs[0]).Err(); err != nil {
		t.Error(err)
	}
}

func TestThreeDaysOfTheDesignsLoadFitOn15TBOfBrokers(t *testing.T) {
	storage := func(trim bool) float64 {
		p, problems := planAndProblems(t, nil, func(_ *workload.Workload, f *Fleet) { f.Retention, f.Trim = 3*oneDay, trim })
		if problems != "" {
			t.Error(problems)
		}
		return p["broker_storage_gb"].Value
	}
	// The events alone are 500 million a day of 2 KB, three times.
	if trimmed, kept := storage(true), storage(false); trimmed < 9000 || trimmed > 15_000 || kept < 3*trimmed {
		t.Errorf("%v GB, and %v GB if deliveries are kept", trimmed, kept)
	}
}

func TestAPlanThatCannotWorkSaysWhy(t *testing.T) {
	for want, change := range map[string]func(*workload.Workload, *Fleet){
		"postgres cannot carry 77000":     func(_ *workload.Workload, f *Fleet) { f.History = "postgres" },
		"needs --history-cores":           func(_ *workload.Workload, f *Fleet) { f.HistoryCores = 1 },
		"longer than --retry-window":      func(_ *workload.Workload, f *Fleet) { f.DeliveriesRetention = f.RetryWindow },
		"--partitions may be at most":     func(w *workload.Workload, _ *Fleet) { w.Payloads[0].Bytes, w.Rate = 60_000, 1e6 },
		"to alone: raise --max-in-flight": func(_ *workload.Workload, f *Fleet) { f.MaxInFlight = 1000 },
	} {
		if _, problems := planAndProblems(t, nil, change); !strings.Contains(problems, want) {
			t.Errorf("got %q; want %q", problems, want)
		}
	}
}

func TestARunOnYourOwnServerLetsPostgresCarryMore(t *testing.T) {
	own, err := decodeRuns([]byte(`{"scenario":"record","history_store":"postgres","checks":[{"name":"recorded_attempts_per_s","measured":40000}],
		"figures":[{"name":"recorder_cpu_us_per_attempt","values":[15]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	change := func(w *workload.Workload, f *Fleet) { w.Rate, f.History = 20_000, "postgres" }
	_, before := planAndProblems(t, nil, change)
	if _, after := planAndProblems(t, own, change); before == "" || after != "" {
		t.Errorf("before: %q; after: %q", before, after)
	}
}

func TestLargerEventsCostMoreAndAreNotCalledMeasured(t *testing.T) {
	small := plan(t, nil, func(*workload.Workload, *Fleet) {})
	large := plan(t, nil, func(w *workload.Workload, _ *Fleet) { w.Payloads[0].Bytes = 20 << 10 })
	for _, name := range []string{"cpu_us_per_attempt", "recorder_cores_in_use", "history_cores_in_use", "broker_cores_in_use"} {
		if l := large[name]; l.Value < 1.5*small[name].Value || l.Basis == Measured {
			t.Errorf("%+v, against %+v", l, small[name])
		}
	}
}

func TestAPlanSaysWhyItHasMoreCoresThanItUses(t *testing.T) {
	p := plan(t, nil, func(_ *workload.Workload, f *Fleet) { f.NodeCores = 16 })
	if !strings.Contains(p["nodes"].Note, "raise --max-in-flight") || !strings.Contains(p["node_cores"].Note, "would do") {
		t.Errorf("%+v, %+v", p["nodes"], p["node_cores"])
	}
}
