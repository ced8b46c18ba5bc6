package main

import (
	"strings"
	"testing"

	"hooklane/internal/testutil/pgtest"
)

func TestTwoProcessesWithoutBrokersCannotShareADatabase(t *testing.T) {
	s := newSite(t, "--database", pgtest.URL(t), "--master-key", strings.Repeat("A", 43)+"=", "--admin-key", strings.Repeat("k", 32))
	s.start()
	second := s.command("--data-dir", t.TempDir())
	second.Env = append(second.Env, "PGOPTIONS=-c statement_timeout=5s") // as a role may have: less than the wait for the claim
	spawn(t, second).fail("another process without --brokers uses this database")
	s.kill()
	s.start().awaitReady(s.ops)
}
