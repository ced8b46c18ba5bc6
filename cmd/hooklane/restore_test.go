//go:build !race

package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hooklane/internal/testutil/pgtest"
)

// The steps are those of docs/operations/deploying.md.

func TestACopyOfTheDataDirRestoresOneMachine(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	endpoint := s.register(r)
	s.post(http.StatusOK, endpoint+"/pause", "")
	s.publish("waiting")
	s.stop()
	backup := filepath.Join(t.TempDir(), "backup.tar.gz")
	spawn(t, command(t, "tar", "-czf", backup, "-C", s.dataDir, ".")).succeed()
	must(t, os.RemoveAll(s.dataDir))

	restored := t.TempDir()
	spawn(t, command(t, "tar", "-xzf", backup, "-C", restored)).succeed()
	s.start("--data-dir", restored)
	r.expectNone("waiting")
	s.post(http.StatusOK, endpoint+"/resume", "")
	r.awaitDelivered("waiting")
}

func TestADumpRestoresAClustersDatabase(t *testing.T) {
	c := newCluster(t)
	needs(t, "pg_dump", "pg_restore")
	masterKey, lost, restored := c.giveKeys(), pgtest.URL(t), pgtest.URL(t)
	c.start("--roles", "api,recorder", "--database", lost)
	node, ops := c.startApart("--roles", "node")
	c.awaitReady(ops)
	older, newer := c.newReceiver(), c.newReceiver()
	attempts := c.register(older) + "/attempts"
	c.publish("before")
	eventually(t, "the history", func() bool { return strings.Contains(c.get(c.api+attempts), `"before"`) })

	dump := filepath.Join(t.TempDir(), "hooklane.dump")
	spawn(t, command(t, "pg_dump", "--format=custom", "--schema=hooklane", "--file="+dump, lost)).succeed()
	c.publish("between")
	eventually(t, "the history", func() bool { return strings.Contains(c.get(c.api+attempts), `"between"`) })
	undone := c.register(newer)
	c.stop()
	spawn(t, command(t, "pg_restore", "--no-owner", "--dbname="+restored, dump)).succeed()
	spawn(t, c.command("--roles", "api", "--database", restored)).fail("is older than topic")

	c.deleteTopic("config")
	node.fail("hooklane config rebuild")
	c.rebuild("--master-key", masterKey, "--database", restored).succeed()
	c.start("--roles", "api,recorder", "--database", restored)
	c.startApart("--roles", "node")
	c.expect(http.StatusNotFound, http.MethodGet, c.api+undone, "")
	c.publish("after")
	older.awaitDelivered("after")
	eventually(t, "the history to go on", func() bool {
		listed := c.get(c.api + attempts)
		return strings.Contains(listed, `"before"`) && strings.Contains(listed, `"after"`)
	})
	eventually(t, "the history to have no gap", func() bool {
		status, _, _ := c.request(http.MethodGet, c.api+"/v1/events/between", "")
		return status == http.StatusOK && strings.Count(c.get(c.api+attempts), `"between"`) == 1
	})
	newer.expectNone("after")
}

// Another prefix stands for new brokers: it has neither the records nor the groups.
func TestTheHistoryMakesUpForLostTopics(t *testing.T) {
	c := newCluster(t)
	masterKey, database := c.giveKeys(), pgtest.URL(t)
	c.start("--database", database)
	c.awaitReady(c.ops)
	r := c.newReceiver()
	endpoint := c.register(r)
	c.post(http.StatusOK, endpoint+"/pause", "")
	c.publish("waiting")
	eventually(t, "the history", func() bool {
		status, _, _ := c.request(http.MethodGet, c.api+"/v1/events/waiting", "")
		return status == http.StatusOK && strings.Contains(c.get(c.api+endpoint+"/deliveries"), `"pending"`)
	})
	c.stop()

	c.prefix += "new."
	c.flags = append(c.flags, "--topic-prefix", c.prefix)
	c.startApart("--roles", "node")
	c.rebuild("--master-key", masterKey, "--database", database).succeed()
	c.start("--roles", "api,recorder", "--database", database)
	c.post(http.StatusOK, endpoint+"/resume", "")
	c.publish("after")
	r.awaitDelivered("after")
	r.expectNone("waiting")
	spawn(t, hooklane(t, "replay", "all", "--since", "3d", "--api", c.api, "--admin-key", c.adminKey)).succeed()
	r.awaitDelivered("waiting")
}
