// Package wal is the retry log: it keeps waiting deliveries in Pebble, and lends them to the lanes when they are due.
// Package backlog defines what the two say to each other.
//
// Log is what the dispatcher uses. It is made of a Store, which is the data in Pebble, and in a cluster a Mirror,
// which keeps the Store in step with the retries topic.
//
// A change is durable before Exchange returns. A run that is lent stays on the disk until it is removed, so after a
// crash it is simply due again. Memory holds one small entry for each endpoint with a backlog, and the ids of the
// runs that are lent.
//
// keys.go draws the keys. A body is written once, and a large body once for all the endpoints that wait for it, so
// rescheduling moves only a small index key. Scans start from a remembered bound, so they do not pass the tombstones
// of runs that have gone. Of the runs in one sequence only the first is in the indexes. A run can also be found by
// its event's id, which is how a resend is matched with the run that waits; see match.go.
package wal
