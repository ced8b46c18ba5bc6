package main

import "testing"

func TestOnlyAHeapOfBodiesIsCollectedSooner(t *testing.T) {
	const mb = 1 << 20
	for _, c := range []struct {
		live, scanned uint64
		want          int
	}{{0, 0, 100}, {90 * mb, mb, 100}, {4000 * mb, 2000 * mb, 20}, {400 * mb, 200 * mb, 50}, {4000 * mb, 20 * mb, 10}} {
		if got := usualGrowth.percent(c.live, c.scanned); got != c.want {
			t.Errorf("%+v gave %d", c, got)
		}
	}
}
