package service

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

func TestTheNodeTableIsBounded(t *testing.T) {
	r, start := newNodeTable(slog.Default(), metrics.NewSet()), time.Now()
	for n := range maxNodes + 10 {
		name := fmt.Sprintf("%05d", n)
		record := stream.Record{Key: []byte(model.NodeStatusKey + name), Value: model.NodeStatus{Name: name}.Encode()}
		r.observe(&record, start.Add(time.Duration(n)))
	}
	if nodes := r.list(start); len(nodes) != maxNodes || nodes[0].Name != "00010" {
		t.Errorf("kept %d nodes, from %s on", len(nodes), nodes[0].Name)
	}
	if nodes := r.list(start.Add(2 * forgetAfter)); len(nodes) > 0 {
		t.Errorf("%d silent nodes stayed", len(nodes))
	}
}

func TestARegionIsCalledDownOnlyIfTheReportsShowIt(t *testing.T) {
	for name, c := range map[string]struct {
		senders senderRegions
		away    bool
	}{
		"no report":       {nil, false},
		"at home":         {senderRegions{0: "eu"}, false},
		"being handed on": {senderRegions{1: "eu", 2: "us"}, false},
		"not taken yet":   {senderRegions{2: "us"}, true},
		"not back yet":    {senderRegions{0: "us", 1: "eu"}, true},
	} {
		if c.senders.isAway(0, "eu") != c.away {
			t.Errorf("%s: away is %v", name, !c.away)
		}
	}
}
