package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/need"
	"hooklane/internal/testutil/pgtest"
)

// sharedServices returns the flags for the tests' Kafka and PostgreSQL, or skips.
func sharedServices(t *testing.T) string {
	t.Helper()
	return fmt.Sprintf(" --json --brokers=%s --database=%s", strings.Join(streamtest.Brokers(t), ","), pgtest.URL(t))
}

const tinyFleet = " --rate=100 --endpoints=50"

func TestChaos(t *testing.T) {
	t.Parallel()
	sharedServices(t) // it starts its own, but where these run, those can
	o := load(t, "chaos --json --pause=300ms"+tinyFleet)
	checks := []string{"overtaken", "ordered_deliveries", "failed", "left_in_retry_logs"}
	for fault := range strings.FieldsSeq("kill wipe freeze scale broker control") {
		checks = append(checks, fault+"_with_waiting", fault+"_happened")
	}
	if o.wantSound(t, checks...); len(o.LeftOut) > 0 {
		t.Errorf("it left out %q", o.LeftOut)
	}
}

func TestAPlantedLossFailsChaos(t *testing.T) {
	t.Parallel()
	logs := t.TempDir()
	o := load(t, "chaos --runs=2 --faults=broker --pause=300ms --plant-loss=1 --drain-timeout=5s --logs="+logs+tinyFleet+sharedServices(t))
	if o.Lost < 2 || len(o.Runs) != 2 || o.Passed || o.exitCode == 0 {
		t.Errorf("lost %d in %d runs, exit code %d", o.Lost, len(o.Runs), o.exitCode)
	}
	if !slices.ContainsFunc(o.LeftOut, func(fault string) bool { return strings.Contains(fault, "did not start --brokers") }) {
		t.Errorf("it left out %q", o.LeftOut)
	}
	if log, err := os.ReadFile(logs + "/chaos-seed-2/node3.log"); !strings.Contains(string(log), "listening") {
		t.Errorf("the log is %q: %v", log, err)
	}
}

func TestRolling(t *testing.T) {
	t.Parallel()
	o := load(t, "rolling --duration=4s --session-timeout=3s"+tinyFleet+sharedServices(t))
	o.wantSound(t, "overtaken", "node1_restart_happened", "node2_restart_happened", "node3_restart_happened", "kill_happened")
}

func TestTakeover(t *testing.T) {
	t.Parallel()
	const args = "takeover --backlog=2000" + tinyFleet
	t.Run("drained", func(t *testing.T) {
		load(t, args+" --drain"+sharedServices(t)).wantSound(t, "caught_up", "waiting_on_old_node", "overtaken")
	})
	t.Run("counted", func(t *testing.T) {
		if o := load(t, args+sharedServices(t)); o.Waiting < 2000 || o.Lost != 0 || o.Delivered+o.Waiting != o.Accepted {
			t.Errorf("%d accepted, %d delivered, %d waiting, %d lost", o.Accepted, o.Delivered, o.Waiting, o.Lost)
		}
	})
}

func TestTheHistoryStaysExactThroughKillsAndAnOutage(t *testing.T) {
	t.Parallel()
	need.Service(t, "clickhouse", "HOOKLANE_TEST_CLICKHOUSE") // it starts its own, but where this runs, that can
	o := load(t, "record --faults --attempts=3000 --tenants=4 --kills=2 --outage=2s"+sharedServices(t))
	o.wantSound(t, "wrong_lists", "endpoints_with_wrong_stats", "tenants_with_wrong_usage")
}

func TestSteadyWeighsTheWholeSystem(t *testing.T) {
	t.Parallel()
	store := " --history-store=" + need.Service(t, "clickhouse", "HOOKLANE_TEST_CLICKHOUSE")
	o := load(t, "steady --rate=500 --endpoints=8 --duration=2s --warm-up=0s --floor=10ms --no-conventional"+store+sharedServices(t))
	o.wantSound(t, "missing_from_history")
	// A delivery that stayed on its topic would take over 2,000 bytes.
	if o.SystemCPUUS <= o.CPUUSPerDelivery || o.BrokerBytesPerDelivery < 50 || o.BrokerBytesPerDelivery > 800 || o.HistoryStore != "clickhouse" {
		t.Errorf("%.0f µs in all, %.0f in the node, and %.0f bytes on the broker", o.SystemCPUUS, o.CPUUSPerDelivery, o.BrokerBytesPerDelivery)
	}
}

func TestGrow(t *testing.T) {
	t.Parallel()
	o := load(t, "grow --seed=2 --to=16"+tinyFleet+sharedServices(t))
	o.wantSound(t, "overtaken", "ordered_deliveries", "left_in_retry_logs", "growth_killed_amid_moves", "growth_settled",
		"moves_settled", "more_moves_settled", "endpoints_in_new_partitions")
}
