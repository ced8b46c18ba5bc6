// Package history keeps what happened to each event: the event and its payload,
// its deliveries, their attempts, and counts by the minute.
//
// The store is SQLite, PostgreSQL or Cassandra. A store only inserts rows, finds
// them by an index and expires them. All that gives rows a meaning is shared, so
// the three cannot come to differ. Writing a row again changes nothing.
//
// A store may hold several rows for one thing: an event that was published twice,
// or the states that a delivery went through. Reads merge those rows.
//
// A list that filters looks at a bounded number of rows. So a page may be short,
// or empty, and yet have a next page.
package history
