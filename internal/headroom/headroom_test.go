package headroom

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"
)

func TestALateSampleCountsForItsWholeWait(t *testing.T) {
	var late, onTime Meter
	late.add(6*sampleInterval, 3*sampleInterval, 2)
	for range 3 {
		onTime.add(2*sampleInterval, sampleInterval, 2)
	}
	if a, b := late.Share(), onTime.Share(); a-b > 1e-9 || b-a > 1e-9 || a < 0.3 || a > 0.4 {
		t.Errorf("one late sample leaves %v, and three leave %v", a, b)
	}
}

func TestTheShareFollowsTheWork(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells how long threads wait")
	}
	var (
		m       Meter
		running sync.WaitGroup
	)
	ctx, stop := context.WithCancel(t.Context())
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = m.Run(ctx) })
	await := func(what string, holds func(share float64) bool) {
		for deadline := time.Now().Add(time.Minute); !holds(m.Share()); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%s, the share is %v", what, m.Share())
			}
		}
	}
	work, rest := context.WithCancel(ctx)
	defer rest()
	for range 2 * runtime.GOMAXPROCS(0) {
		running.Go(func() {
			for work.Err() == nil {
				continue
			}
		})
	}
	await("with more work than cores", func(share float64) bool { return share < 0.1 })
	rest()
	await("with no work", func(share float64) bool { return share > 0.8 })
}
