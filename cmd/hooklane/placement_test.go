package main

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func (s *site) awaitPlacements(what string, done func(partition gjson.Result) bool) {
	s.t.Helper()
	eventually(s.t, what, func() bool {
		loads := gjson.Get(s.get(s.api+"/v1/cluster"), "partition_loads").Array()
		return gjson.Get(s.get(s.api+"/v1/partitions"), "settled").Bool() &&
			!slices.ContainsFunc(loads, func(p gjson.Result) bool { return p.Get("node").Str == "" || !done(p) })
	})
}

func TestAnEndpointTakesWhatWaitsToANewPartition(t *testing.T) {
	c := newSplitCluster(t)
	c.start()
	r := c.newReceiver()
	endpoint := c.register(r)
	r.answerAll(http.StatusServiceUnavailable)
	c.publish("waiting")
	r.awaitAttempts("waiting", 2)

	c.says(`There are 6 partitions, and every endpoint is in its place`, "partitions", "grow", "6")
	c.says(`is in partition 5\.`, "partitions", "move", path.Base(endpoint), "--to", "5")
	c.cli("partitions", "grow", "5").fail("none can be taken away")
	c.cli("partitions", "move", path.Base(endpoint), "--to", "6").fail("must exist")
	eventually(t, "the load to show", func() bool {
		return gjson.Get(c.get(c.api+"/v1/cluster"), "partition_loads.5.waiting").Int() == 1
	})

	// With the same --partitions as before.
	c.stop()
	c.start()
	r.answerAll(http.StatusOK)
	c.publish("later")
	r.awaitDelivered("later")
	if got := r.await("waiting", http.StatusOK); got.attempt == "1" || got.attempt == "2" {
		t.Errorf("the moved delivery arrived as attempt %s", got.attempt)
	}
	c.post(http.StatusOK, endpoint+"/test", "")
	c.stop()
}

func TestOneMachineHasNothingToMove(t *testing.T) {
	s := briskSite(t).start()
	s.cli("partitions", "grow", "8").fail("--brokers")
	s.stop()
}

func TestAnotherRegionSendsForAllButHeldTenants(t *testing.T) {
	c := newSplitCluster(t)
	c.flags = append(c.flags, "--region-return-after", "1s")
	c.start("--roles", "api,recorder")
	runIn := func(region, address string) *child {
		return c.runNode("--region", region, "--egress-ip", "127.0.0.1="+address)
	}
	us, eu := runIn("us", "203.0.113.1"), runIn(" EU", "203.0.113.2")
	isHome := func(p gjson.Result) bool { return !p.Get("away").Bool() }
	eventually(t, "both nodes", func() bool { return gjson.Get(c.get(c.api+"/v1/cluster"), "nodes.#").Int() == 2 })

	c.expect(http.StatusBadRequest, http.MethodPatch, c.api+"/v1/tenants/"+testTenant, `{"region":"ue","region_only":true}`)
	c.expect(http.StatusBadRequest, http.MethodPatch, c.api+"/v1/tenants/"+testTenant, `{"region":"ue"}`)

	receivers, endpoints := map[string]*receiver{}, map[string]string{}
	for _, c.tenant = range []string{"free", "held"} {
		receivers[c.tenant] = c.newReceiver()
		endpoints[c.tenant] = c.register(receivers[c.tenant])
		c.expect(http.StatusOK, http.MethodPatch, c.api+"/v1/tenants/"+c.tenant, fmt.Sprintf(`{"region":"eu","region_only":%t}`, c.tenant == "held"))
	}
	c.awaitPlacements("the move to eu", isHome)
	publish := func(id string) {
		for _, c.tenant = range []string{"held", "free"} {
			c.publish(id)
		}
	}
	expectFrom := func(tenant, id, address string) {
		t.Helper()
		c.tenant = tenant
		var got gjson.Result
		eventually(t, "the attempt of "+id, func() bool {
			got = gjson.Get(c.get(c.api+endpoints[tenant]+"/attempts"), `data.#(event_id=="`+id+`").egress_ip`)
			return got.Exists()
		})
		if got.Str != address {
			t.Errorf("%s of %s came from %s, want %s", id, tenant, got.Str, address)
		}
	}
	publish("home")
	expectFrom("free", "home", "203.0.113.2")
	expectFrom("held", "home", "203.0.113.2")

	eu.stop()
	publish("away")
	expectFrom("free", "away", "203.0.113.1")
	eventually(t, "the held delivery to wait", func() bool { return gjson.Get(c.get(c.api+"/v1/cluster"), "backlog.waiting").Int() == 1 })
	c.says(`2 partitions are away`, "cluster", "status")
	for tenant, want := range map[string]string{"held": "region_down", "free": ""} {
		c.tenant = tenant
		if got := gjson.Get(c.get(c.api+endpoints[tenant]), "held_by").Str; got != want {
			t.Errorf("the endpoint of %s is held by %q", tenant, got)
		}
	}
	if got := gjson.Get(c.get(c.api+"/v1/tenants"), "data.#.region").Raw; got != `["eu","eu"]` {
		t.Errorf("the tenants' regions are %s", got)
	}

	// An API that starts now finds no report of eu's among the recent ones.
	c.kcat(strings.Repeat("filler\n", 5000), "replies", "-P")
	c.stop()
	c.start("--roles", "api,recorder")
	if got := gjson.Get(c.get(c.api+"/v1/egress_ips"), "data.#.region").Raw; got != `["us","eu"]` {
		t.Errorf("the published addresses are those of %s", got)
	}

	eu = runIn("eu", "203.0.113.2")
	expectFrom("held", "away", "203.0.113.2")
	c.awaitPlacements("the return", isHome)
	publish("back")
	expectFrom("free", "back", "203.0.113.2")
	for _, process := range []*child{eu, us, c.child} {
		process.stop()
	}
}
