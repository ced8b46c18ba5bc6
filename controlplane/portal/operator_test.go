package portal

import (
	"strings"
	"testing"

	"hooklane/controlplane/service"
)

func TestTheClustersPageBlamesTheBrokerBeforeTheNodes(t *testing.T) {
	const broker, nodes = "The broker does not answer", "No node has 2 of the 2 partitions"
	for events, want := range map[*int64][2]string{nil: {broker, nodes}, new(int64(0)): {nodes, broker}} {
		cluster := service.Cluster{Partitions: 2, Unowned: []int32{0, 1}, Backlog: service.ClusterBacklog{Events: events}}
		text := post(t, newPortal(t), "", func(v *visit) error {
			return show(v, "cluster", view[clusterDetails]{Data: clusterDetails{Cluster: cluster}})
		}).Body.String()
		if !strings.Contains(text, want[0]) || strings.Contains(text, want[1]) {
			t.Errorf("with a backlog of %q, want %q and not %q: %s", textOf(events), want[0], want[1], text)
		}
	}
}
