// Package dispatch drives the lanes: it reads the deliveries topic, sends what the scheduler picks, and writes
// down what came of it.
//
// # The problem
//
// A partition of the deliveries topic mixes the deliveries of thousands of endpoints. They end in any order: one in
// a millisecond, the next after three days of retries. A consumer can commit only one offset for the partition, and
// neither a receiver that hangs nor a slow write may stop the sending for the others.
//
// The usual consumer finishes each poll's records before it polls again. One receiver that hangs would then stop
// its whole partition, and retry topics with fixed delays would only move that wait elsewhere. So a delivery that
// must wait is moved to the retry log, which is indexed by endpoint, and counts as settled from then on.
//
// # Invariants
//
//   - A delivery is settled once its last outcome is acknowledged, or once it is durable in the retry log.
//     An offset is committed only up to the oldest record that is not settled. The commit's note says
//     which of the later records are, so that a crash does not repeat them.
//   - A delivery leaves the retry log only after its last outcome is acknowledged. So a crash can repeat
//     an attempt, but cannot lose a delivery or its last outcome.
//   - Only the loop changes the scheduler, and the loop does nothing else: it never signs, encrypts or waits for I/O.
//   - Only the writer changes the retry log, and it has one batch at a time.
//   - Reading waits when the senders or the writer are behind, and never for a receiver.
//
// # The steps of a delivery
//
//		deliveries --> reader --> loop <--> senders <--> egress, queues
//		    ^            |         | ^
//		    |            v         v |
//		  commit <--- tracker <-- writer --> outcomes, dead, retry log
//
//	 1. The reader decodes the record, adds its offset to the tracker, and offers the run to the loop. It skips
//	    a run that was settled before a crash (reader.go, note.go). A ping bypasses the lanes (pinger.go).
//	 2. The loop passes the run to the scheduler, which decides when it is sent (loop.go).
//	 3. The endpoint's sender, of which there is one for each core, starts the request. Whoever reads the response
//	    hands the result back to the loop (senders.go, request.go, batch.go).
//	 4. About ten times a second the loop gives the writer a lanes.Batch. The writer publishes the outcomes, changes
//	    the retry log, and then marks the records as settled in the tracker (writer.go).
//	 5. The reader commits what the tracker allows, every second (tracker.go).
//
// When a partition moves or the node stops, its lanes stop sending, and everything that they hold is settled
// before the last commit (handover.go).
package dispatch
