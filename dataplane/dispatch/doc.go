// Package dispatch drives the lanes: it reads the deliveries topic, sends what
// the scheduler picks, and writes down what came of it.
//
//	deliveries --> reader --> loop <--> egress
//	    ^            |         | ^
//	    |            v         v |
//	  commit <--- tracker <- journal --> outcomes, dead, retries, retry log
//
// One goroutine, the loop, owns the scheduler and never waits for I/O. The
// journal does one batch at a time: it publishes outcomes, then in a cluster
// mirrors the changes to the retries topic, then makes them in the retry log, and
// only then lets the tracker count deliveries as settled. An offset is committed
// only up to the oldest record that is not. Reading waits for the journal when
// that falls behind, and never for a receiver.
package dispatch
