// Package lanes decides who sends next. Each endpoint has a lane with its own
// queue, cap, pace and health, and no lane can take more than its share of the
// node, so no endpoint delays another.
//
// The Scheduler is a pure state machine: it does no I/O, starts no goroutine,
// and is handed the time and its randomness. It is not safe for concurrent use.
// The caller's duties are:
//
//  1. At the start, hand what the retry log holds to Restore.
//  2. Offer each run read from the deliveries topic, in the topic's order, and
//     call Refresh when an endpoint's Terms may have changed.
//  3. After any other call, and when the time returned by Wake comes, call Next
//     until it returns nil. Send each Attempt, and Finish it exactly once. Then end
//     those that Aborts returns.
//  4. Take a Batch from Ready. Publish its Outcomes and Dead; only then carry out
//     its Exchange on the retry log; only then count its Settled runs as done.
//  5. Hand the log's answers to Advance before calling Ready or Ask again.
//
// Memory holds one lane per active endpoint, the attempts in flight, and queues
// within Config.QueueBytes. All else waits in the retry log. Runs that belong to
// a sequence always go there, since the log lends out only the first of each.
// So do resends and replays, to meet the runs that they bring forward; see resend.go.
package lanes
