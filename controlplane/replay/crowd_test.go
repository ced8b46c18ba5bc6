//go:build !race

// Under the race detector, this many rows take minutes and show it nothing more.

package replay

import (
	"testing"

	"hooklane/controlplane/store"
)

func TestAReplayPassesAnIDWithOver100000Copies(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.subscribe(endpointA, "a")
	f.subscribe(endpointB, "b")
	stamp := f.start
	for range 100_001 {
		stamp++
		f.publish(stamp, "crowd", "a", "", "first")
	}
	f.publish(stamp+1, "crowd", "b", "", "last")
	f.publish(stamp+2, "other", "a", "", "other")
	nearTheEnd := store.ReplayRequest{From: stamp - 600, OnlyFailed: true, IncludeMissing: true}
	same(t, "missing for A", f.replayTo(endpointA, nearTheEnd), "first", "other")
	same(t, "missing for B", f.replayTo(endpointB, nearTheEnd), "last")
	f.fail(stamp+1, "crowd", "b", endpointB)
	same(t, "failed for B", f.replayTo(endpointB, store.ReplayRequest{OnlyFailed: true}), "last")
}
