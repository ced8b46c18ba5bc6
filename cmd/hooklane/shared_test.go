package main

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/seal"
	"hooklane/internal/testutil/pgtest"
)

// newSplitCluster is a cluster whose roles can run in processes of their own.
func newSplitCluster(t *testing.T) cluster {
	c := newCluster(t)
	c.adminKey = "the-admin-key-of-a-test"
	c.flags = append(c.flags, "--master-key", seal.NewMasterKey(), "--admin-key", c.adminKey)
	return c
}

// runNode starts a node, and waits until it is ready.
func (c cluster) runNode(flags ...string) *child {
	node := spawn(c.t, c.command(append([]string{"--roles", "node", "--data-dir", c.t.TempDir()}, flags...)...))
	c.awaitReady("http://" + node.await(`msg=listening ops=(\S+)\n`)[0])
	return node
}

func (c cluster) rewindAll(flags ...string) *child {
	args := []string{"rewind", "--brokers", c.brokers, "--topic-prefix", c.prefix, "--to", "2020-01-01"}
	return spawn(c.t, hooklane(c.t, append(args, flags...)...))
}

// awaitRewindable waits until the nodes have committed some records.
func (c cluster) awaitRewindable(records string) {
	eventually(c.t, "the nodes to commit", func() bool {
		run := c.rewindAll("--dry-run")
		run.succeed()
		return strings.Contains(run.output(), "records     "+records+"\n")
	})
}

func (c cluster) awaitEventStatus(id string, want int) {
	c.t.Helper()
	eventually(c.t, "event "+id+" to give "+http.StatusText(want), func() bool {
		status, _, _ := c.request(http.MethodGet, c.api+"/v1/events/"+id, "")
		return status == want
	})
}

func TestTheOtherRolesFollowTheNodesTopics(t *testing.T) {
	c := newSplitCluster(t)
	orders, refunds := c.createTopic("orders")+":raw", c.createTopic("refunds")+":raw"
	c.start("--roles", "api,recorder")
	old := c.runNode("--events-topic", orders, "--events-start", "earliest", "--max-concurrency", "7")
	r := c.newReceiver()
	endpoint := c.register(r)
	c.writeRaw("orders", testTenant, "{}", "id=internal", "type=risk.scored")
	c.writeRaw("orders", testTenant, "{}", "id=first", "type=order.paid")
	r.awaitDelivered("first", "internal")
	c.awaitEventStatus("first", http.StatusOK)
	c.awaitEventStatus("internal", http.StatusOK)
	if got := gjson.Get(c.get(c.api+"/v1/tenants/"+testTenant), "max_concurrency_ceiling").Int(); got != 7 {
		t.Errorf("the API's ceiling is %d, and the nodes' is 7", got)
	}

	// A rolling restart adds a topic, and gives the first its types.
	node := c.runNode("--events-topic", orders+";types=order.*", "--events-topic", refunds, "--events-start", "earliest")
	old.stop()
	c.writeRaw("refunds", testTenant, "{}", "id=second", "type=refund.made")
	r.awaitDelivered("second")
	c.awaitEventStatus("second", http.StatusOK)
	c.awaitEventStatus("internal", http.StatusNotFound)
	if list := c.get(c.api + "/v1/events"); strings.Contains(list, "internal") || !strings.Contains(list, "first") {
		t.Errorf("the list is %s", list)
	}

	copies := func(id string) int { return len(r.attempts(id)) }
	first, second, internal := copies("first"), copies("second"), copies("internal")
	c.post(http.StatusAccepted, endpoint+"/replay", `{"from":"2020-01-01T00:00:00Z","only_failed":false}`)
	eventually(t, "the replay", func() bool { return copies("first") > first && copies("second") > second })
	c.awaitRewindable("3")
	c.rewindAll("--events-topic", orders).fail("types=order.* on the nodes")
	c.rewindAll().succeed()
	eventually(t, "the rewind", func() bool { return copies("first") > first+1 && copies("second") > second+1 })
	if copies("internal") != internal {
		t.Error("an excluded event was sent again")
	}
	node.stop()
	c.stop()
}

func TestSettingsThatDifferStopTheStart(t *testing.T) {
	c := newSplitCluster(t)
	c.flags = append(c.flags, "--database", pgtest.URL(t))
	early := spawn(t, c.command("--roles", "api", "--history", "none", "--max-event-bytes", "1MiB"))
	early.await("msg=listening")
	node := c.runNode("--max-event-bytes", "512KiB")
	early.fail("--max-event-bytes is 1048576 here, but 524288 on the nodes")
	c.rewindAll().fail("--max-event-bytes is 1048576 here")

	c.flags = append(c.flags, "--max-event-bytes", "512KiB")
	recorder := spawn(t, c.command("--roles", "recorder", "--keep-attempts", (90*24*time.Hour).String()))
	recorder.await("msg=listening")
	spawn(t, c.command("--roles", "api")).fail("keeps attempts for 90d")
	c.start("--roles", "api", "--keep-attempts", "90d")
	c.stop()
	recorder.stop()
	node.stop()
}
