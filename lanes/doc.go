// Package lanes decides who sends next.
//
// # The problem
//
// One node sends for tens of thousands of endpoints, and at any moment some of them are slow, dead, hostile or
// very busy. None of those may delay another endpoint, and none may be sent more than it can take. So each endpoint
// has a lane with its own queues, cap, pace and health, and the lanes share the node's slots, memory and new
// connections by tenant.
//
// The Scheduler is a pure state machine: it does no I/O, starts no goroutine, and is handed the time and its
// randomness. It is not safe for concurrent use. A goroutine and a channel for each endpoint would be simpler to
// write, but the budgets are node-wide and would need locks, and no test could replay three days from a seed.
//
// # Invariants
//
// Test binaries check the first three as they go; see invariants.go. The simulator checks the others.
//
//   - The node's counts of slots, queued bytes and lanes are the sums of what its lanes hold.
//   - The attempts in flight never exceed Config.MaxInFlight, and a held lane starts none.
//   - A run that belongs to a sequence is sent only from the retry log, which lends out only the first of each.
//   - A run that was offered is in one place: a queue, an attempt, a Batch or the retry log. It leaves the last
//     of these only with an outcome that says delivered, dead or cancelled.
//   - Memory holds one lane for each active endpoint, the attempts in flight, and queues within
//     Config.QueueBytes. Everything else waits in the retry log.
//
// # The steps of a run
//
// A run is one delivery with its progress; see backlog.Run.
//
//  1. Offer puts the run in its lane's queue, or parks it in the retry log (queues.go). A resend or a replay
//     first looks for the run that it brings forward (resend.go).
//  2. The lane waits until its health, cap, pace and connections allow an attempt, and then for its turn at
//     a slot (slots.go). The type lane lists each of these concerns with its file.
//  3. Next returns the Attempt, and Finish takes its result (attempt.go).
//  4. A run that failed gets a time for its retry and goes to the retry log, or becomes a dead letter (retry.go).
//  5. When the retry is due, the lane borrows the run back (backlog.go), and goes on from step 2.
//
// # The caller's duties
//
//  1. At the start, hand what the retry log holds to Restore.
//  2. Offer each run read from the deliveries topic, in the topic's order. Call Refresh when an endpoint's
//     Settings may have changed.
//  3. After any other call, and when the time returned by Wake comes, call Next until it returns nil. Send each
//     Attempt, and Finish it exactly once. Then end the attempts that Aborts returns.
//  4. Take a Batch from Ready, and do what its fields say.
package lanes
