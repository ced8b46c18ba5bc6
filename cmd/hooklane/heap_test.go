package main

import "testing"

func TestOnlyALargeHeapIsCollectedSooner(t *testing.T) {
	for liveMB, want := range map[uint64]int{0: 100, 160: 100, 200: 80, 320: 50, 100_000: 40} {
		if got := garbagePercent(liveMB << 20); got != want {
			t.Errorf("%d MB live: GOGC=%d, want %d", liveMB, got, want)
		}
	}
}
