// Package wal is the retry log: it keeps waiting deliveries in Pebble, and lends
// them out when they are due.
//
// Exchange is atomic, and synced before it returns. A run that is lent stays on
// disk until it is removed, so after a crash it is simply due again. Memory holds
// one small entry per endpoint with a backlog, and the ids of the runs lent.
//
// A body is written once, and a large one once for all the endpoints that wait for it; rescheduling moves a small index key. Scans start from
// a remembered bound, so they do not wade through the tombstones of runs that
// have gone. Of the runs in one sequence only the first is in the indexes.
//
// A run can also be found by its event's id, which is how a resend is matched with
// the run that waits; see match.go.
//
// In a cluster the retries topic holds the truth, and a Mirror keeps the log in
// step with it.
package wal
