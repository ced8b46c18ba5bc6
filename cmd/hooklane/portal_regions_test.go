//go:build !race

package main

import (
	"net/http"
	"path"
	"testing"

	"github.com/tidwall/gjson"
)

func TestThePortalShowsMovesAndARegionThatIsDown(t *testing.T) {
	c, b := newSplitCluster(t), newBrowser(t)
	c.start("--roles", "api,recorder")
	us, eu := c.runNode("--region", "us"), c.runNode("--region", "eu")
	eventually(t, "both nodes", func() bool { return gjson.Get(c.get(c.api+"/v1/cluster"), "nodes.#").Int() == 2 })
	endpoint := c.register(c.newReceiver())
	c.expect(http.StatusOK, http.MethodPatch, c.api+"/v1/tenants/"+testTenant, `{"region":"eu","region_only":true}`)
	c.awaitPlacements("the move to eu", func(p gjson.Result) bool { return !p.Get("away").Bool() })
	b.signIn(c.site, c.adminKey)
	b.doesNotSee("away from their region", "are moving")

	eu.stop()
	b.reloadUntil("main", "2 of the 4 partitions are away from their region")
	b.open(c.api + "/portal/operator/tenants")
	b.await("tbody .badge", "eu")
	b.open(c.api + "/portal/operator/@" + testTenant + "/endpoints/" + path.Base(endpoint))
	b.sees("We cannot send from your region just now", "On hold")

	us.stop() // with no node, a move cannot end
	var other string
	at := gjson.Get(c.get(c.api+endpoint+"/placement"), "partition").Raw
	for _, p := range gjson.Get(c.get(c.api+"/v1/cluster"), `partition_loads.#(region=="eu")#.partition`).Array() {
		if p.Raw != at {
			other = p.Raw
		}
	}
	c.post(http.StatusAccepted, endpoint+"/move", `{"partition":`+other+`}`)
	b.open(c.api + "/portal/operator")
	b.await("#moving", "Endpoints that are moving to another partition: 1.")
	c.stop()
}
