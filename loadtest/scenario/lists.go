package scenario

import (
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/loadtest/rig"
)

// Lists shows whether the control plane stays usable with very many endpoints in its database.
type Lists struct {
	Endpoints int `default:"10000000" help:"Endpoints in the database."`
}

const (
	listReadings = 3
	slowestList  = time.Second
)

func (s *Lists) plan() (plan, error) {
	withHistory := func(_ *Options, c *rig.Config) { c.History = true }
	return plan{name: "lists", nodes: 1, adjust: withHistory}, flagMin("endpoints", s.Endpoints, 1000)
}

func (s *Lists) play(r *run) window {
	node, busy := r.Nodes[0], r.addEndpoints(1, rig.Policy{})
	w := r.offerMeasured(busy.at(10), 0, r.lasting(time.Second))
	r.drain()
	r.must(node.Stop()) // so that its reading of the topic is not measured too
	r.must(r.StopAPI())
	r.Logger.Info("writing endpoints to the database", "count", s.Endpoints)
	r.must(r.PlantRows(r.ctx, busy.to, busy.from+s.Endpoints))
	r.report.Endpoints = s.Endpoints

	r.Logger.Info("rebuilding the config topic")
	r.report.note("rebuild_s", timed(func() { r.must(r.RebuildConfig(r.ctx)) }).Seconds())
	r.report.note("api_start_s", timed(func() { r.must(r.StartAPI(r.ctx)) }).Seconds())
	s.readLists(r)
	r.start(node)
	return w
}

func (s *Lists) readLists(r *run) {
	oldest := r.Tenants.Of(0)
	admin, tenant := rig.Caller{}, rig.Caller{Tenant: oldest}
	few, many := keyFor(r, r.Tenants.Of(s.Endpoints/2000)), keyFor(r, r.Tenants.Of(1))
	r.must(r.SignIn(r.ctx))
	for _, list := range []struct {
		name string
		by   rig.Caller
		path string
	}{
		{"endpoints", admin, "/v1/webhook_endpoints"},
		{"endpoints_of_a_tenant", tenant, "/v1/webhook_endpoints"},
		{"endpoints_of_a_rare_prefix", few, "/v1/webhook_endpoints"},
		{"endpoints_of_a_common_prefix", many, "/v1/webhook_endpoints"},
		{"endpoints_failing", admin, "/v1/webhook_endpoints?health=failing"},
		{"endpoints_paused", admin, "/v1/webhook_endpoints?status=paused"},
		{"endpoints_by_external_id", admin, "/v1/webhook_endpoints?external_id=500"},
		{"tenants", admin, "/v1/tenants"},
		{"tenants_by_prefix", admin, "/v1/tenants?prefix=" + r.Tenants.Of(7)},
		{"tenants_in_trouble", admin, "/v1/tenants?order=failing"},
		{"applications", admin, "/api/v1/app?order=descending"},
		{"applications_of_a_rare_prefix", few, "/api/v1/app?order=descending"},
		{"applications_of_a_common_prefix", many, "/api/v1/app?order=descending"},
		{"cluster", admin, "/v1/cluster"},
		{"portal_cluster", admin, "/portal/operator"},
		{"portal_tenants", admin, "/portal/operator/tenants"},
		{"portal_tenants_in_trouble", admin, "/portal/operator/tenants?order=failing"},
		{"portal_of_a_tenant", admin, "/portal/operator/@" + oldest + "/"},
	} {
		var slowest time.Duration
		for range listReadings {
			slowest = max(slowest, timed(func() {
				_, err := r.GetAs(r.ctx, list.by, list.path)
				r.must(err)
			}))
		}
		r.report.atMost(list.name+"_ms", 1000*slowest.Seconds(), 1000*slowestList.Seconds())
	}
	r.report.note("change_ms", 1000*timed(func() {
		r.must(r.Call(r.ctx, http.MethodPatch, "/v1/tenants/"+oldest, `{"weight":2}`))
	}).Seconds())
}

// keyFor makes an operator key that sees only the tenants with a prefix.
func keyFor(r *run, prefix string) rig.Caller {
	made, err := r.Post(r.ctx, "/v1/operator_keys", fmt.Sprintf(`{"name":%q,"role":"backend","tenant_prefix":%[1]q}`, prefix))
	r.must(err)
	return rig.Caller{Key: gjson.GetBytes(made, "key").Str}
}

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}
