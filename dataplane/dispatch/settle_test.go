package dispatch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/backlog"
	"hooklane/internal/headroom"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

func TestStopSettlesWithoutWaitingForAReceiver(t *testing.T) {
	t.Parallel()
	catalogtest.OnBoth(t, func(t *testing.T, base *catalogtest.Rig) {
		r, hanging, healthy, disk := rigOn(t, base), newReceiver(t, hang), newReceiver(t, 200), vfs.NewMem()
		r.point("we_a", hanging.URL)
		r.point("we_b", healthy.URL)
		r.deliver("we_a", strings.Split("abcdef", "")...)
		r.deliver("we_b", "z")
		n := r.startOn(disk)
		hanging.await(r.lanes.StartConcurrency, 0)
		healthy.await(1, 1)
		r.outcomes(model.OutcomeAttempt, 1)
		n.Stop()
		equal(t, "committed", r.Stream.CommittedRecords(r.Names.Deliveries), 7)
		equal(t, "parked", len(r.outcomes(model.OutcomeParked, 6)), 6)

		hanging.accept()
		r.startOn(disk)
		hanging.await(0, 6)
		equal(t, "requests", hanging.requests(), "aabbccddef")
		equal(t, "requests", healthy.requests(), "z")
	})
}

func TestRereadRecordsThatTheLogHasAreNotSentAgain(t *testing.T) {
	for name, sequence := range map[string]string{"unordered": "", "ordered": model.SequenceOf("k")} {
		t.Run(name, func(t *testing.T) {
			r, rc, disk := newRig(t), newReceiver(t, 500, 200), vfs.NewMem()
			r.lanes.StartConcurrency = 1
			r.point("we_a", rc.URL, model.Duration(never))
			d := r.delivery("we_a", "a")
			d.Sequence = sequence
			r.Produce(r.record(d))
			r.Stream.FailCommits(errors.New("no coordinator"))
			n := r.startOn(disk)
			r.outcomes(model.OutcomeAttempt, 1)
			n.Stop()
			equal(t, "committed", r.Stream.CommittedRecords(r.Names.Deliveries), 0)

			r.Stream.FailCommits(nil)
			r.deliver("we_a", "b")
			n = r.startOn(disk)
			r.AwaitCommit(r.Names.Deliveries)
			equal(t, "requests", rc.requests(), "ab")
			equal(t, "in the retry log", n.cfg.Log.Waiting(), 1)
		})
	}
}

func TestDamagedRecordIsBuriedAndBlocksNothing(t *testing.T) {
	r, rc := newRig(t), newReceiver(t, 200)
	r.point("we_a", rc.URL)
	damaged := r.record(r.delivery("we_a", "a"))
	damaged.Value = damaged.Value[:12]
	r.Produce(damaged)
	r.deliver("we_a", "b")
	r.start()

	r.AwaitCommit(r.Names.Deliveries)
	equal(t, "requests", rc.requests(), "b")
	r.wantDead(model.ReasonDamaged, string(damaged.Value))
}

func TestRecordOfANewerReleaseStopsTheNodeUncommitted(t *testing.T) {
	r := newRig(t)
	newer := r.record(r.delivery("we_a", "a"))
	newer.Value[0]++
	r.Produce(newer)
	if err := r.start().Wait(); !errors.Is(err, model.ErrVersion) {
		t.Errorf("Run returned %v", err)
	}
	equal(t, "committed", r.Stream.CommittedRecords(r.Names.Deliveries), 0)
	equal(t, "buried", r.Count(r.Names.Dead), 0)
}

func TestNothingIsSettledWhileOutcomesCannotBeProduced(t *testing.T) {
	r, rc := newRig(t), newReceiver(t, 500, 200)
	fault := errors.New("the broker refused")
	r.Stream.BeforeProduce(func(context.Context, []stream.Record) error {
		time.Sleep(stream.CommitInterval * 3 / 2)
		return fault
	})
	r.point("we_a", rc.URL)
	r.deliver("we_a", "a", "b")
	n := r.start()
	if err := n.Wait(); !errors.Is(err, fault) {
		t.Errorf("Run returned %v", err)
	}
	equal(t, "committed", r.Stream.CommittedRecords(r.Names.Deliveries), 0)
	equal(t, "in the retry log", n.cfg.Log.Waiting(), 0)

	r.Stream.BeforeProduce(nil)
	r.start()
	equal(t, "attempts", story(r.outcomes(model.OutcomeAttempt, 2)), "1 event 200 delivered, 1 event 200 delivered")
}

// The hanging attempts never time out, so a rebalance that waited for them would never end.
func TestSecondNodeJoinsWhileAReceiverHangs(t *testing.T) {
	t.Parallel()
	const endpoints, each = 16, 6
	r, rc := rigOn(t, catalogtest.Kafka(t)), newReceiver(t, hang)
	round := func(name string) {
		for e := range endpoints {
			var ids []string
			for i := range each {
				ids = append(ids, fmt.Sprint(name, e, "-", i))
			}
			r.deliver(fmt.Sprint("we_", e), ids...)
		}
	}
	for e := range endpoints {
		r.point(fmt.Sprint("we_", e), rc.URL)
	}
	round("before")
	first := r.start()
	hung := endpoints * r.lanes.StartConcurrency
	rc.await(hung, 0)
	rc.accept()

	second := r.start()
	catalogtest.Eventually(t, "the first node gives up partitions", func() bool { return r.Stream.CommittedRecords(r.Names.Deliveries) > 0 })
	round("after")
	catalogtest.Eventually(t, "the second node delivers", func() bool {
		return second.Joined() && second.counted(`hooklane_attempts_total{result="succeeded"}`) > 0
	})

	// Only a stop ends the attempts that hang on the first node.
	first.Stop()
	rc.await(0, 2*endpoints*each)
	r.AwaitCommit(r.Names.Deliveries)
	equal(t, "dead letters", r.Count(r.Names.Dead), 0)
}

// A rebalance may begin in the moment that the node is told to stop.
func TestReleasesThatOverlapAllReturn(t *testing.T) {
	r := newRig(t)
	client, closeClient := newClient(t)
	defer closeClient()
	lp := newLoop(&Config{Catalog: r.Catalog, Egress: client, Lanes: r.lanes, SpareCPU: new(headroom.Meter)}, newMeters(metrics.NewSet()))
	catalogtest.Start(t, func(ctx context.Context) error { return lp.run(ctx, backlog.Contents{}) })

	var releases []*catalogtest.Task
	for _, final := range []bool{false, true, false} {
		releases = append(releases, catalogtest.Start(t, func(ctx context.Context) error {
			lp.handOver(ctx, &handover{holds: func(int32) bool { return true }, final: final})
			return nil
		}))
	}
	catalogtest.Start(t, func(ctx context.Context) error { // a slow writer, with nothing to write
		for {
			select {
			case <-lp.jobs:
				time.Sleep(batchDelay)
				lp.endJob(ctx, nil)
			case <-ctx.Done():
				return nil
			}
		}
	})
	for _, task := range releases {
		catalogtest.Must(t, task.Wait())
	}
}
