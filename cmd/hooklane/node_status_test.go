package main

import (
	"context"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hooklane/dataplane/node"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
)

// awaitReport returns the first report that is wanted.
func (c cluster) awaitReport(wanted func(model.NodeStatus) bool) model.NodeStatus {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	broker, err := kafka.Open(ctx, kafka.Config{Brokers: strings.Split(c.brokers, ",")})
	must(c.t, err)
	defer broker.Close()
	replies, err := broker.Follow(ctx, stream.NamesFor(c.prefix).Replies, stream.AtBeginning)
	must(c.t, err)
	defer replies.Close()
	for {
		records, err := replies.Poll(ctx)
		must(c.t, err)
		for _, r := range records {
			if name, ok := strings.CutPrefix(string(r.Key), model.NodeStatusKey); ok {
				s, err := model.DecodeNodeStatus(r.Value)
				if must(c.t, err); s.Name == name && wanted(s) {
					return s
				}
			}
		}
	}
}

func TestANodeReportsFromItsStartToItsStop(t *testing.T) {
	c := newCluster(t)
	c.adminKey = "the-admin-key-of-a-test"
	c.flags = append(c.flags, "--master-key", seal.NewMasterKey())
	node := spawn(t, c.command("--roles", "node", "--data-dir", t.TempDir(), "--node-name", " west-1 "))
	node.await(`msg=listening`)
	first := c.awaitReport(func(model.NodeStatus) bool { return true })
	if first.Name != "west-1" || first.Release == "" || first.Started == 0 || !strings.Contains(first.Problem, "config topic") {
		t.Errorf("with no API yet: %+v", first)
	}

	c.start("--roles", "api,recorder", "--admin-key", c.adminKey)
	c.awaitReady("http://" + node.await(`msg=listening ops=(\S+)\n`)[0])
	endpoint := c.register(c.newReceiver())
	c.post(http.StatusOK, endpoint+"/pause", "")
	c.publish("a", "b")
	busy := c.awaitReport(func(s model.NodeStatus) bool {
		return s.Waiting == 2 && s.Oldest != 0 && len(s.Worst) == 1 && s.Worst[0].Waiting == 2
	})
	want := model.LaneStatus{Endpoint: path.Base(endpoint), Tenant: testTenant, Health: model.Healthy, Waiting: 2}
	if busy.Problem != "" || busy.Leaving || busy.Worst[0] != want || busy.Lanes[model.Healthy] != 1 ||
		!slices.Equal(busy.Partitions, []int32{0, 1, 2, 3}) || busy.Oldest < first.Started || busy.Started != first.Started {
		t.Errorf("at work: %+v", busy)
	}

	node.stop()
	if last := c.awaitReport(func(s model.NodeStatus) bool { return s.Leaving }); len(last.Partitions) > 0 {
		t.Errorf("leaving: %+v", last)
	}
}

func TestANodesOwnNameIsStableAndTellsDataDirsApart(t *testing.T) {
	name := func(dir string) string {
		name, err := node.DefaultName(dir)
		must(t, err)
		return name
	}
	host, err := os.Hostname()
	must(t, err)
	if a := name("a"); a != name("./a/") || a == name("b") || !strings.HasPrefix(a, host+"-") {
		t.Errorf("a is %s, ./a/ is %s, and b is %s", a, name("./a/"), name("b"))
	}
}

func TestOneNodeCanFillTheListOfTheWorstEndpoints(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	for range 20 {
		s.post(http.StatusOK, s.register(r)+"/pause", "")
	}
	s.publish("evt_1")
	eventually(t, "20 of the worst", func() bool { return gjson.Get(s.get(s.api+"/v1/cluster"), "worst_endpoints.#").Int() == 20 })
}
