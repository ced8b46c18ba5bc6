package scenario

import (
	"os"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"hooklane/internal/task"
)

// profiled is lasting, with a profile of the node over its whole seconds.
func (r *run) profiled(d time.Duration) func() {
	if r.Target != "" || d < time.Second {
		return r.lasting(d)
	}
	return func() {
		end := time.Now().Add(d)
		data, err := r.ProfileNode(r.ctx, int(d/time.Second))
		r.must(err)
		r.sleep(time.Until(end))
		if r.CPUProfile != "" {
			r.must(os.WriteFile(r.CPUProfile, data, 0o644))
		}
		parsed, err := profile.ParseData(data)
		r.must(err)
		share, name := busiestGoroutine(parsed)
		r.report.SerialShare, r.report.Busiest = round3(share), name
	}
}

// busiestGoroutine returns the share of a CPU profile that one goroutine takes at most, and that goroutine's name.
//
// A profile does not name goroutines. So the samples that have the same label, and whose stacks start with the same
// function, count as one goroutine. That can only overstate the share. A goroutine that a loop starts for a moment
// has the loop's label but another first function, and so counts apart from it.
func busiestGoroutine(p *profile.Profile) (share float64, name string) {
	var total, most int64
	samples := map[string]int64{}
	for _, s := range p.Sample {
		total += s.Value[0]
		first := firstFunction(s)
		if strings.HasPrefix(first, "runtime.") && first != "runtime.main" {
			continue // the collector and the scheduler work on every core
		}
		goroutine := strings.TrimSpace(strings.Join(s.Label[task.NameLabel], "") + " " + first)
		samples[goroutine] += s.Value[0]
		if samples[goroutine] > most {
			most, name = samples[goroutine], goroutine
		}
	}
	return ratio(float64(most), float64(total)), name
}

// firstFunction returns the outermost function of a sample's stack, apart from those that only start others.
func firstFunction(s *profile.Sample) (name string) {
	for _, location := range s.Location { // from the innermost outwards
		for _, line := range location.Line {
			if !startsOthers(line.Function.Name) {
				name = line.Function.Name
			}
		}
	}
	return name
}

func startsOthers(function string) bool {
	return strings.HasPrefix(function, "sync.(*WaitGroup).Go") || strings.Contains(function, "errgroup.(*Group).Go")
}
