package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/controlplane/history"
	"hooklane/internal/model"
	"hooklane/internal/testutil/chtest"
	"hooklane/internal/testutil/pgtest"
)

// awaitAnswer polls a GET until a part of its answer is as wanted.
func (s *site) awaitAnswer(path, part, want string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint(part, " of ", path, " to be ", want), func() bool {
		_, answer, _ := s.request(http.MethodGet, s.api+path, "")
		return gjson.Get(answer, part).String() == want
	})
}

func TestSupportLearnsWhatHappenedToAnOrder(t *testing.T) {
	s := briskSite(t, "--history", chtest.URL(t)).start()
	r := s.newReceiver()
	endpoint := s.register(r)
	change := func(path, body string) { s.expect(http.StatusOK, http.MethodPatch, s.api+path, body) }
	change(endpoint, `{"events":["order.*"],"filter":"data.total > 10"}`)
	publish := func(id, eventType string, total int, routing string) {
		t.Helper()
		s.post(http.StatusAccepted, "/v1/events", fmt.Sprintf(`{"id":%q,"type":%q,"resource_id":4711,"tags":[%[1]q],"data":{"total":%[3]d}}`, id, eventType, total))
		s.awaitAnswer("/v1/events/"+id, "[routing,routing_reason]", routing)
	}
	publish("paid", "order.paid", 12, `["routed"]`)
	publish("small", "order.paid", 5, `["filtered"]`)
	publish("other", "refund.made", 12, `["unmatched"]`)
	s.post(http.StatusOK, endpoint+"/disable", "{}")
	publish("off", "order.paid", 12, `["unmatched","endpoint_disabled"]`)
	change("/v1/tenants/"+testTenant, `{"deliver_from":"2999-01-01"}`)
	publish("soon", "order.paid", 12, `["early"]`)

	if body := r.await("paid", http.StatusOK).body; gjson.Get(body, "tags").Exists() {
		t.Errorf("the tags were sent: %s", body)
	}
	s.awaitAnswer("/v1/events?resource_id=4711", "data.#.id", `["soon","off","other","small","paid"]`)
	s.awaitAnswer("/v1/events?tag=small", "data.#.tags", `[["small"]]`)
	s.awaitAnswer("/v1/tenants/"+testTenant+"/stats", "total.[events,attempts,succeeded]", "[5,1,1]")

	s.post(http.StatusOK, endpoint+"/enable", "{}")
	s.post(http.StatusAccepted, "/v1/events/off/resend", `{"endpoint":"`+filepath.Base(endpoint)+`"}`)
	r.awaitDelivered("off")
	s.awaitAnswer("/v1/events/off", "routing", "routed")
	s.stop()
}

func TestAPlatformGrowsFromOneMachineToPostgresAndClickHouse(t *testing.T) {
	database, clickHouse := pgtest.URL(t), chtest.URL(t)
	s := briskSite(t).start()
	r := s.newReceiver()
	s.register(r)
	s.publish("first")
	s.awaitAnswer("/v1/usage", "data.#.attempts", "[1]")
	runCopy := func(args ...string) *child {
		return spawn(t, hooklane(t, append([]string{"history", "copy"}, args...)...))
	}
	runCopy("--from", s.dataDir, "--to", clickHouse).fail("stop Hooklane until the copy has finished")
	s.stop()

	machine, masterKey := s.dataDir, s.giveKeys()

	for _, step := range []struct {
		copy []string
		to   string
	}{
		{[]string{"--from", machine, "--database", database, "--master-key", masterKey}, database},
		{[]string{"--from", database}, clickHouse},
	} {
		s.dataDir = t.TempDir()
		serve := []string{"--data-dir", s.dataDir, "--database", database, "--history", step.to}
		s.start(serve...).awaitReady(s.ops)
		runCopy(append(step.copy, "--to", step.to)...).succeed()
		s.awaitAnswer("/v1/events/first", "[data,routing,payload_expired]", `[{},"routed",false]`)
		s.awaitAnswer("/v1/events/first/attempts", "data.#.status", `["succeeded"]`)
		s.awaitAnswer("/v1/usage", "data.#.attempts", "[1]")
		s.stop()
	}
	runCopy("--from", t.TempDir(), "--to", clickHouse).fail("no data dir with a history")
	runCopy("--from", machine, "--to", "file:///archive").fail("--to cannot be an archive")
	runCopy("--from", "file://"+t.TempDir(), "--to", clickHouse).fail("has no day to copy")
	runCopy("--from", machine, "--to", clickHouse, "--until", "2020-01-01").fail("has no rows to copy")
}

func TestAFinishedDayIsArchivedAndComesBack(t *testing.T) {
	archive := t.TempDir()
	s := briskSite(t, "--archive", "file://"+archive)
	must(t, os.Mkdir(s.dataDir, 0o700))
	h, err := history.Open(history.Config{Path: filepath.Join(s.dataDir, historyFile), KeepAttempts: 100 * time.Hour, KeepPayloads: 100 * time.Hour})
	must(t, err)
	then := time.Now().Add(-50 * time.Hour)
	must(t, h.StoreAhead(t.Context(), []model.Outcome{{
		Kind: model.OutcomeAttempt, Time: model.MillisOf(then), Tenant: testTenant, Endpoint: "we_1", EventID: "old", AttemptID: "att_1",
		Result: model.Result{StartedAt: then, StatusCode: 200},
	}}))
	must(t, h.Close())

	s.start().await(`msg="archived a day" day=` + then.UTC().Format(time.DateOnly) + ` final=false events=0 attempts=1`)
	s.awaitMetric("hooklane_archive_waiting_days", 0)
	s.stop()
	back := spawn(t, hooklane(t, "history", "copy", "--from", "file://"+archive, "--to", t.TempDir()))
	back.succeed()
	back.await("copied 1 rows")
	spawn(t, s.command("--keep-payloads", "1d")).fail("2d or more")
}
