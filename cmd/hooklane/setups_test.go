package main

import (
	"testing"

	"hooklane/internal/testutil/chtest"
	"hooklane/internal/testutil/pgtest"
)

// onBothSetups runs a test on one machine with SQLite, and on Kafka with PostgreSQL and ClickHouse. The site is not started.
func onBothSetups(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, briskSite(t)) })
	t.Run("cluster", func(t *testing.T) {
		database, history, c := pgtest.URL(t), chtest.URL(t), newCluster(t)
		c.giveKeys()
		c.flags = append(c.flags, "--database", database, "--history", history)
		test(t, c.site)
	})
}
