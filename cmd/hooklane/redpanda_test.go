package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"hooklane/internal/testutil/redpandatest"
)

func TestAClusterOutlastsRedpandasOutagesAndItsUpgrade(t *testing.T) {
	redpanda := redpandatest.New(t, redpandatest.Options{NoTopicIDs: true, TieredStorage: true})
	brokers, prefix := strings.Join(redpanda.ListenAddrs(), ","), "hooklane."
	c := cluster{briskSite(t, "--brokers", brokers, "--topic-prefix", prefix), brokers, prefix}
	c.giveKeys()
	c.start("--roles", "api,recorder")
	node, ops := c.startApart("--roles", "node")
	c.awaitReady(ops)
	r := c.newReceiver()
	c.register(r)
	deliver := func(id string) {
		t.Helper()
		c.awaitReady(ops)
		c.awaitReady(c.ops)
		c.publish(id)
		r.awaitDelivered(id)
	}
	deliver("first")

	config := prefix + "config"
	for name, begin := range map[string]func() (end func()){
		"leaderless": func() func() { return redpanda.Unlist(redpanda.LeaderFor(config, 0)) },
		"loading":    func() func() { return redpanda.Loading(config) },
		"recovering": redpanda.RecoveryMode,
	} {
		end := begin()
		time.Sleep(5 * time.Second) // longer than a topic may be missing
		end()
		deliver(name)
	}

	for broker := range int32(3) {
		redpanda.Upgrade(broker)
		deliver(fmt.Sprint("upgraded-", broker))
	}
	node.stop()
	_, ops = c.startApart("--roles", "node") // it finds a marker from before the upgrade
	c.awaitStatus(http.StatusOK, http.MethodPatch, "/v1/tenants/"+testTenant, `{"weight":2}`)
	deliver("restarted")
}
