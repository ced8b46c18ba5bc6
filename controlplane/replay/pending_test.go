package replay

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

// waiting records deliveries that have had one attempt, and returns them as the node has them.
func (f *fixture) waiting(tenant string, n int) (runs []model.Delivery) {
	f.endpoint(tenant, model.StatusEnabled)
	for i := range n {
		id := fmt.Sprint(tenant, i)
		stamp := f.start + model.Millis(f.offset) + 1
		f.event(tenant, id, "order.paid", model.DeliveryPending, model.FaultRefused)
		runs = append(runs, model.Delivery{Tenant: tenant, Endpoint: tenant, EventID: id, EventTime: stamp, Prior: 1})
	}
	return runs
}

func TestAReplayAcrossTenantsCoversPendingDeliveries(t *testing.T) {
	for _, request := range []store.ReplayRequest{byDefault, {OnlyFailed: true}, {OnlyFailed: true, Fault: model.FaultRefused}} {
		f := newFixture(t)
		f.waiting("a", 2)
		f.waiting("b", 1)
		id := f.begin("", request)
		same(t, "sent", slices.Sorted(slices.Values(f.finish(id))), "a0", "a1", "b0")
		if job := f.job(id); job.Status != store.JobCompleted || job.Sent != 3 || job.Scanned != 3 {
			t.Errorf("got %+v", job)
		}
	}
}

func TestAReplayLeavesWhatTheWokenLaneHasDelivered(t *testing.T) {
	f := newFixture(t)
	runs := f.waiting("a", 12)
	id := f.begin("a", byDefault)
	same(t, "the first step", f.round(true), "a0", "a1", "a2", "a3", "a4")
	for _, d := range f.sent {
		if d.Prior != 1 {
			t.Errorf("%s counts on from %d attempts", d.EventID, d.Prior)
		}
	}
	for i := 5; i < 11; i++ {
		f.attempt(&runs[i], model.DeliveryDelivered, "")
	}
	same(t, "the rest", f.finish(id), "a11")
	same(t, "counted as sent", []int64{f.job(id).Sent}, 6)
}

// A paused endpoint, or an ordered one whose head is refused, attempts none of them.
func TestBringingForwardWaitsForNoAttempt(t *testing.T) {
	f := newFixture(t)
	f.waiting("a", 40)
	id := f.begin("a", byDefault)
	for range 12 {
		f.round(false)
		for _, d := range f.sent {
			f.offset++
			f.writer.Add(f.writer.ReadOutcome(&model.Outcome{
				Kind: model.OutcomeParked, Time: now() + 1, Tenant: d.Tenant, Endpoint: d.Endpoint,
				EventID: d.EventID, EventTime: d.EventTime, Status: model.DeliveryPending, Attempts: d.Prior,
			}, 0, f.offset))
		}
	}
	if job := f.job(id); job.Status != store.JobCompleted || job.Sent != 40 {
		t.Errorf("got %+v", job)
	}
}

func TestAReplayPausesWhileTheHistoryIsFarBehind(t *testing.T) {
	f := newFixture(t)
	f.waiting("a", 12)
	id := f.begin("a", byDefault)
	same(t, "at first", []int{len(f.round(true))}, 5)

	topics, outcomes := f.cfg.Stream.(sink).Stream, f.cfg.Names.Outcomes
	must(t, topics.Produce(t.Context(), streamtest.Numbered(outcomes, 0, 1)))
	same(t, "while it is a little behind", []int{len(f.round(true))}, 5)

	time.Sleep(time.Millisecond)
	jobs, err := f.cfg.Store.Replays.Claim(t.Context(), 1, time.Hour)
	must(t, err)
	var st state
	must(t, json.Unmarshal([]byte(jobs[0].State), &st))
	st.AsOf = st.AsOf.Add(-maxStale - time.Second)
	text, err := json.Marshal(st)
	must(t, err)
	jobs[0].State = string(text)
	must(t, f.cfg.Store.Replays.SaveStep(t.Context(), &jobs[0], nil))
	same(t, "while it is far behind", slices.Concat(f.round(true), f.round(true)))
	same(t, "why", []string{f.job(id).Message}, "waiting for the history to catch up")

	recorder, err := topics.Join(t.Context(), stream.Group{Name: f.cfg.Names.HistoryGroup, Topics: []string{outcomes}})
	must(t, err)
	defer recorder.Close()
	must(t, recorder.Commit(t.Context(), streamtest.After(streamtest.Poll(t, recorder, 1))))
	same(t, "then", f.finish(id), "a10", "a11")
}
