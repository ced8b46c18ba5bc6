package intake

import (
	"testing"
	"time"
)

func TestGatheringFollowsTheLoad(t *testing.T) {
	var g gatherer
	now := time.Unix(1e9, 0)
	for _, c := range []struct {
		perSecond   int
		least, most time.Duration
	}{
		{0, 0, 0}, {1000, 9 * time.Millisecond, 11 * time.Millisecond}, {50_000, maxGatherTime, maxGatherTime}, {0, 0, 0},
	} {
		var wait time.Duration
		for range 400 {
			now = now.Add(10 * time.Millisecond)
			wait = g.after(now, c.perSecond/100)
		}
		if wait < c.least || wait > c.most {
			t.Errorf("at %d events a second it waits %v", c.perSecond, wait)
		}
	}
}
