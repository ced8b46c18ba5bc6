// Package relay publishes a platform's PostgreSQL outbox table to the events
// topic: each committed row at least once, and with the same bytes each time.
//
// There is no cursor for a late commit to fall behind. A relay reads the lowest
// rows that it can see, produces them in order, and deletes them once they are
// acknowledged. So when it sees a row, every lower row that was committed no
// later is either ahead of it in the batch or on the topic already, and a
// tenant's first copies keep that order.
//
// That holds for any number of relays at once. The lease only spares them from
// repeating each other's work, so a relay that wakes from a freeze without it causes
// one batch of duplicates and nothing worse. No lock or transaction is held
// between statements.
//
// A row that cannot be an event stays in the table, marked with the reason.
package relay
