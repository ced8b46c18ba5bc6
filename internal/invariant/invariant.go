// Package invariant lets code assert its own invariants in tests.
//
// Put the checks behind Enabled, so that the shipped binary pays only for a branch that is never taken:
//
//	if invariant.Enabled {
//		invariant.Check(used <= size, "no more is used than there is")
//	}
package invariant

import "testing"

// Enabled is true in test binaries, and false in all others. A benchmark may turn it off.
var Enabled = testing.Testing()

// Check panics unless an invariant holds.
func Check(holds bool, invariant string) {
	if !holds {
		panic("broken invariant: " + invariant)
	}
}
