package scenario

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/loadtest/ledger"
	"hooklane/loadtest/rig"
)

func TestFleetOrderJudge(t *testing.T) {
	var same, other []int // events with the key of event 0, and without
	for event := range 100 {
		if orderingKey(event) == orderingKey(0) {
			same = append(same, event)
		} else {
			other = append(other, event)
		}
	}
	first, second := same[0], same[1]
	for name, c := range map[string]struct {
		requests requestLog
		want     string
	}{
		"in order":         {requestLog{request(0, first, 503), request(1, first, 200), request(2, second, 200)}, ""},
		"a late duplicate": {requestLog{request(0, first, 200), request(1, second, 200), request(2, first, 200)}, ""},
		"another key":      {requestLog{request(0, other[0], 200), request(1, first, 200)}, ""},
		"passes a retry":   {requestLog{request(0, first, 503), request(1, second, 200), request(2, first, 200)}, "overtaken"},
		"nothing arrives":  {requestLog{request(0, first, 503)}, "ordered_deliveries"},
	} {
		f := &fleet{ordered: map[int]bool{0: true}}
		if got := failedChecks(func(r *Report) { f.checkOrder(r, c.requests) }); got != c.want {
			t.Errorf("%s: failed %q, want %q", name, got, c.want)
		}
	}
}

func TestTakeoverJudge(t *testing.T) {
	const s = time.Second
	for want, arrives := range map[string]time.Duration{
		"":                                     14 * s, // counted from the takeover, not from when it was due
		"fresh_wait_s":                         16 * s,
		"fresh_while_catching_up fresh_wait_s": 31 * s,
	} {
		ownLedger, began := ledger.New(), time.Now()
		ownLedger.Enter(0, 1, began.Add(s))
		ownLedger.Judge(0, 1, ledger.Accepted)
		ownLedger.Arrive(0, 0, began.Add(arrives), true)
		c := catchUp{vacated: began, behind: began.Add(29 * s), Ownership: rig.Ownership{TookOver: began.Add(10 * s), CaughtUp: began.Add(30 * s)}}
		requests := requestLog{request(time.Duration(began.Add(arrives).UnixNano()), 0, 200)}
		got := failedChecks(func(r *Report) {
			new(Takeover).check(&run{report: r, ledger: ownLedger}, &fleet{healthy: span{0, 1}}, requests, c)
		})
		if got != want {
			t.Errorf("arriving at %v: failed %q, want %q", arrives, got, want)
		}
	}
}

func TestChaosFollowsItsSeedAndSparesOthersServers(t *testing.T) {
	choose := func(seed uint64) (names, leftOut []string) {
		r := &run{Options: Options{Logger: slog.New(slog.DiscardHandler)}, services: new(rig.Services), report: new(Report)}
		h := chaosRun{run: r, Chaos: &Chaos{Faults: strings.Fields("kill wipe freeze scale broker control")}, random: rand.New(rand.NewPCG(seed, 0))}
		for _, f := range h.choose() {
			names = append(names, f.name)
		}
		return names, r.report.LeftOut
	}
	one, leftOut := choose(1)
	again, _ := choose(1)
	two, _ := choose(2)
	if !slices.Equal(one, again) || slices.Equal(one, two) {
		t.Errorf("seed 1 gave %v and %v, and seed 2 %v", one, again, two)
	}
	if len(one) != 5 || slices.Contains(one, "broker") || len(leftOut) != 2 {
		t.Errorf("it chose %v, and left out %q", one, leftOut)
	}
}

func TestOneFailedRunFailsTheSeries(t *testing.T) {
	var sum Report
	sum.add(&Report{Passed: true, Delivered: 10, Duplicates: 1})
	sum.add(&Report{Delivered: 30, Duplicates: 2})
	if sum.judgeRuns(); sum.Passed || sum.Delivered != 40 || sum.Duplicates != 3 {
		t.Errorf("got %+v", sum)
	}
}

func TestFaultsOfThreeBrokersTakeTurnsWithTheOthers(t *testing.T) {
	all := strings.Fields("kill wipe freeze scale control broker kill_broker kill_two_brokers freeze_broker")
	orders := map[string]bool{}
	for seed := range uint64(20) {
		r := &run{Options: Options{Logger: slog.New(slog.DiscardHandler)}, services: new(rig.Services), report: new(Report)}
		h := chaosRun{run: r, Chaos: &Chaos{Kafka3: true, OtherFaults: 5, Faults: all}, random: rand.New(rand.NewPCG(seed, 0))}
		var ofBrokers []string
		for i, f := range h.choose() {
			if f.name == "broker" || f.affectsBrokers() != (i < 6 && i%2 == 0) {
				t.Errorf("seed %d has %s in place %d", seed, f.name, i)
			}
			if f.affectsBrokers() {
				ofBrokers = append(ofBrokers, f.name)
			}
		}
		orders[strings.Join(ofBrokers, " ")] = true
		if slices.Sort(ofBrokers); strings.Join(ofBrokers, " ") != "freeze_broker kill_broker kill_two_brokers" {
			t.Errorf("seed %d has the faults %v", seed, ofBrokers)
		}
	}
	if len(orders) < 4 {
		t.Errorf("20 seeds gave only the orders %v", orders)
	}
}

func TestASeriesReportsItsWorstFailoverAndItsExits(t *testing.T) {
	var sum Report
	for _, back := range []float64{3, 31, 4} {
		run := new(Report)
		run.note("freeze_broker"+failoverFigure, 9)
		run.atMost("freeze_broker"+deliveryBackCheck, back, deliveryBackWithin.Seconds())
		sum.add(run)
	}
	sum.add(unfinished("exited", fmt.Errorf("node1: %w", rig.ErrExited)))
	sum.add(unfinished("stuck", errors.New("the brokers did not fail over")))
	sum.judgeRuns()
	var table strings.Builder
	if err := sum.WriteTable(&table); err != nil {
		t.Fatal(err)
	}
	shown := strings.Join(strings.Fields(table.String()), " ")
	for _, want := range []string{
		"freeze_broker_failover_s 9 9 9", "freeze_broker_delivery_back_s 3 31 4",
		"freeze_broker_delivery_back_s 31 at most 10 FAILED", "exits 1 at most 0 FAILED",
	} {
		if !strings.Contains(shown, want) {
			t.Errorf("the summary lacks %q:\n%s", want, &table)
		}
	}
}
