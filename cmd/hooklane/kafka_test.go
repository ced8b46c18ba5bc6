package main

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"hooklane/internal/seal"
	"hooklane/internal/stream/streamtest"
)

type cluster struct {
	*site
	brokers, prefix string
}

func newCluster(t *testing.T) cluster {
	brokers, prefix := strings.Join(streamtest.Brokers(t), ","), streamtest.Prefix(t)
	return cluster{briskSite(t, "--brokers", brokers, "--topic-prefix", prefix), brokers, prefix}
}

// kcat runs a client that shares no code with Hooklane's.
func (c cluster) kcat(input, topic string, args ...string) string {
	c.t.Helper()
	if _, err := exec.LookPath("kcat"); err != nil {
		lacks(c.t, "kcat")
	}
	cmd := command(c.t, "kcat", append([]string{"-q", "-b", c.brokers, "-t", c.prefix + topic}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	kcat := spawn(c.t, cmd)
	kcat.succeed()
	return kcat.output()
}

func TestEventsFromAForeignClient(t *testing.T) {
	c := newCluster(t)
	c.start()
	r := c.newReceiver()
	c.register(r)
	first, last := envelope("first", "order.paid", fragileData), envelope("last", "order.paid", "[]")
	key := testTenant + "\t"
	c.kcat(key+first+"\n"+key+`{"broken":`+"\n"+key+last+"\n", "events", "-P", "-K", "\t")
	for id, event := range map[string]string{"first": first, "last": last} {
		if got := r.await(id, http.StatusOK).body; got != event {
			t.Errorf("got %s; want %s", got, event)
		}
	}
	if dead := c.kcat("", "dead", "-C", "-c", "1"); !strings.Contains(dead, "not valid JSON") || !strings.Contains(dead, `{"broken":`) {
		t.Errorf("the dead topic holds %s", dead)
	}
	checkEventLimit(c.site, r, 1<<20)
	c.stop()
}

func TestAFreshNodeDeliversWhileTheAPIIsDown(t *testing.T) {
	c := newCluster(t)
	c.adminKey = "the-admin-key-of-a-test"
	c.flags = append(c.flags, "--master-key", seal.NewMasterKey())
	startNode := func() *child {
		node := spawn(t, c.command("--roles", "node", "--data-dir", t.TempDir()))
		c.awaitReady("http://" + node.await(`msg=listening ops=(\S+)\n`)[0])
		return node
	}
	c.start("--roles", "api, recorder", "--admin-key", c.adminKey)
	node := startNode()
	r := c.newReceiver()
	c.register(r)
	c.publish("before")
	r.awaitDelivered("before")
	node.stop()
	c.publish("between")
	c.stop()

	node = startNode()
	c.kcat(sampleEvent("after")+"\n", "events", "-P", "-k", testTenant)
	r.awaitDelivered("between", "after")
	node.stop()
}

func TestARestartAfterACrashDoesNotWaitForTheSessionTimeout(t *testing.T) {
	c := newCluster(t)
	c.flags = append(c.flags, "--session-timeout", (2 * patience).String())
	c.start()
	r := c.newReceiver()
	c.register(r)
	c.publish("before")
	r.awaitDelivered("before")
	c.kill()
	c.start()
	c.publish("after")
	r.awaitDelivered("after")
	c.stop()
}
