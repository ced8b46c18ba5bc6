package api

import (
	"net"
	"strings"
	"testing"
	"time"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

func statusRecord(topic string, s model.NodeStatus, ago time.Duration) stream.Record {
	return stream.Record{Topic: topic, Key: []byte(model.NodeStatusKey + s.Name), Value: s.Encode(), Time: time.Now().Add(-ago)}
}

// awaitCluster polls until a path of the answer has a value.
func (f *fixture) awaitCluster(path, want string) response {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if r := f.call("GET", "/v1/cluster", "").is(200); r.get(path) == want || time.Now().After(deadline) {
			return r.is(200, path, want)
		}
	}
}

func TestClusterShowsNodesThatComeAndGo(t *testing.T) {
	worst := func(id string, waiting int64) []model.LaneStatus {
		return []model.LaneStatus{{Endpoint: id, Tenant: "acme", Health: model.Failing, Waiting: waiting}}
	}
	f := newFixture(t, func(c *config) { // before the API starts
		must(t, c.Stream.Produce(t.Context(), []stream.Record{
			statusRecord(c.Names.Replies, model.NodeStatus{Name: "ancient", Partitions: []int32{0}}, time.Hour),
			statusRecord(c.Names.Replies, model.NodeStatus{Name: "died", Partitions: []int32{2, 3}, Waiting: 100, Oldest: 1000, Worst: worst("we_2", 90)}, time.Minute),
		}))
	})
	say := func(s model.NodeStatus) {
		must(t, f.Stream.Produce(t.Context(), []stream.Record{statusRecord(f.Names.Replies, s, time.Hour)})) // its clock is wrong
	}
	f.awaitCluster("nodes.#.name", `["died"]`)
	a := model.NodeStatus{
		Name: "a", Release: "1.2", Started: 5000, Partitions: []int32{0, 1}, IntakeLag: 3, SendingLag: 4, InFlight: 5, Waiting: 7, Oldest: 2000,
		Lanes: map[model.HealthState]int{model.Failing: 1}, Worst: worst("we_1", 7),
	}
	say(a)
	r := f.awaitCluster("nodes.#.name", `["a","died"]`).is(200, "sending_paused", "false", "partitions", "4", "unowned_partitions", "[2,3]",
		"nodes.0.ready", "true", "nodes.0.problem", "null", "nodes.0.release", "1.2", "nodes.0.started_at", "1970-01-01T00:00:05Z", "nodes.0.partitions", "[0,1]",
		"nodes.0.intake_lag", "3", "nodes.0.dispatch_lag", "4", "nodes.0.in_flight", "5", "nodes.0.lanes", `{"failing":1}`,
		"nodes.1.ready", "false", "nodes.1.partitions", "[]", "backlog.waiting", "107", "backlog.oldest_waiting_at", "1970-01-01T00:00:01Z",
		"worst_endpoints.#.id", `["we_2","we_1"]`, "worst_endpoints.0", `{"id":"we_2","tenant":"acme","health":"failing","waiting":90}`)
	if !strings.Contains(r.get("nodes.1.problem"), "silent for") {
		t.Error(r.body)
	}
	a.Partitions, a.Waiting, a.Problem = []int32{0, 1, 2, 3}, 108, "catching up"
	say(a)
	f.awaitCluster("unowned_partitions", "[]").is(200, "backlog.waiting", "108", "nodes.0.ready", "false", "nodes.0.problem", "catching up")
	a.Leaving = true
	say(a)
	f.awaitCluster("nodes.#.name", `["died"]`).is(200, "unowned_partitions", "[0,1,2,3]")
}

func TestTheBacklogNeedsNeitherNodeNorDatabase(t *testing.T) {
	refusing, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer refusing.Close()
	go func() {
		for conn, err := refusing.Accept(); err == nil; conn, err = refusing.Accept() {
			conn.Close()
		}
	}()
	f := newFixture(t, func(c *config) {
		sealer, err := seal.New(seal.NewMasterKey())
		must(t, err)
		c.Registry, err = registry.Open(t.Context(), registry.Config{
			URL: "postgres://nobody@" + refusing.Addr().String() + "/db", Stream: c.Stream, Names: c.Names, Partitions: 4, Sealer: sealer,
		})
		must(t, err)
		c.Store = c.Registry.Store()
		t.Cleanup(func() { must(t, c.Registry.Close()) })
	})
	must(t, f.Stream.Produce(t.Context(), streamtest.Numbered(f.Names.Events, 0, 5)))
	f.call("GET", "/v1/cluster", "").is(200, "sending_paused", "null", "nodes", "[]", "worst_endpoints", "[]", "unowned_partitions", "[0,1,2,3]",
		"backlog", `{"events":5,"deliveries":0,"waiting":0,"oldest_waiting_at":null}`)

	intake, err := f.Stream.Join(t.Context(), stream.Group{Name: f.Names.IntakeGroup, Topics: []string{f.Names.Events}})
	must(t, err)
	defer intake.Close()
	must(t, intake.Commit(t.Context(), streamtest.After(streamtest.Poll(t, intake, 5)[:3])))
	resend := model.Delivery{Origin: model.OriginResend}
	must(t, f.Stream.Produce(t.Context(), []stream.Record{{Topic: f.Names.Deliveries, Value: resend.Append(nil)}}))
	f.call("GET", "/v1/cluster", "").is(200, "backlog.events", "2", "backlog.deliveries", "1")
}

func TestTenantsAreListed(t *testing.T) {
	f := newFixture(t)
	f.create("")
	_, path := f.create("")
	f.call("POST", path+"/disable", "").is(200)
	for _, id := range []string{"acme", "ac_dc", "zed"} {
		f.call("PATCH", "/v1/tenants/"+id, `{"weight":2}`, tenantHeader, "-").is(200)
	}
	next := f.call("GET", "/v1/tenants?limit=2", "").is(200, "data.0.id", "ac_dc", "data.1", `{"id":"acme","endpoints":2,"failing":0,"disabled":1,"region":null}`).get("next_cursor")
	f.call("GET", "/v1/tenants?limit=2&cursor="+next, "").is(200, "data.#.id", `["zed"]`, "next_cursor", "null")
	f.call("GET", "/v1/tenants?prefix=%20ac_", "").is(200, "data.#.id", `["ac_dc"]`)
	f.call("GET", "/v1/tenants?prefix=b", "").is(200, "data", "[]")
	f.call("GET", "/v1/tenants?prefix=a%00", "").fails(400, "request_invalid", "prefix", "printable")
	for _, cursor := range []string{"AA", "251", "YSBi"} {
		f.call("GET", "/v1/tenants?cursor="+cursor, "").fails(400, "request_invalid", "cursor", "next_cursor")
	}
}
