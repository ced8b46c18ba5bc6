// Package headroom measures how much CPU the process has to spare.
//
// The CPU time that a process has used does not tell that alone: it may share its cores with others, or have a quota.
// So the time that its threads have waited for a core counts too. Only Linux tells that, and a system that does not
// is taken to have CPU to spare.
package headroom

import (
	"context"
	"math"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"hooklane/internal/task"
)

const (
	sampleInterval = 250 * time.Millisecond
	// memory is about how long a sample counts. A garbage collection takes all the spare CPU, but not for this long.
	memory = 750 * time.Millisecond
)

// Meter is safe for concurrent use. Until it runs, it reports that all the CPU is spare.
type Meter struct {
	busy atomic.Uint64 // the bits of a float64
}

// Share returns the share of the process's cores, from 0 to 1, that it has lately neither used nor waited for.
func (m *Meter) Share() float64 { return max(0, 1-math.Float64frombits(m.busy.Load())) }

// Run measures until ctx ends.
func (m *Meter) Run(ctx context.Context) error {
	before, last := demand(), time.Now()
	defer task.Every(ctx, sampleInterval, func(context.Context) {
		after, now := demand(), time.Now()
		m.add(after-before, now.Sub(last), runtime.GOMAXPROCS(0))
		before, last = after, now
	})()
	<-ctx.Done()
	return nil
}

// add weighs a sample by its length, as samples come late when the cores are busy.
func (m *Meter) add(demanded, length time.Duration, cores int) {
	// Threads that wait for each other count twice, and a thread that ends takes its times with it.
	busy := min(max(0, float64(demanded)/float64(length)/float64(cores)), 1.1)
	kept := math.Exp(-float64(length) / float64(memory))
	m.busy.Store(math.Float64bits(kept*math.Float64frombits(m.busy.Load()) + (1-kept)*busy))
}

// demand returns for how long the process's threads have run, or been ready to.
func demand() (total time.Duration) {
	threads, _ := procfs.AllThreads(os.Getpid())
	for _, thread := range threads {
		if times, err := thread.Schedstat(); err == nil {
			total += time.Duration(times.RunningNanoseconds + times.WaitingNanoseconds)
		}
	}
	return total
}
