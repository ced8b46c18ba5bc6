package dispatch

import (
	"fmt"
	"strings"
	"testing"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/stream/streamtest"
)

func (r *rig) pingOf(id, url string) *model.Delivery {
	d := r.delivery("we_a", id)
	d.Origin, d.Target = model.OriginPing, string(r.seal("we_a", url))
	return d
}

// ping returns the story of the reply.
func (r *rig) ping(url string) string {
	r.t.Helper()
	n := r.Count(r.Names.Replies)
	id := fmt.Sprint("ping", n)
	r.Produce(r.record(r.pingOf(id, url)))
	record := streamtest.Read(r.t, r.Stream, r.Names.Replies, n+1)[n]
	equal(r.t, "the reply's key", string(record.Key), id)
	reply, err := model.DecodeOutcome(record.Value)
	catalogtest.Must(r.t, err)
	return story([]model.Outcome{reply})
}

func TestFailedPingsLeaveNoMark(t *testing.T) {
	r, rc, broken := newRig(t), newReceiver(t, 200), newReceiver(t, 410, 500)
	r.lanes.FailingAfter = 0
	r.point("we_a", rc.URL)
	r.deliver("we_a", "a")
	n := r.start()
	equal(t, "reply", r.ping(broken.URL), "1 ping 410 failed")
	for range 8 {
		equal(t, "reply", r.ping(broken.URL), "1 ping 500 failed")
	}
	r.deliver("we_a", "b")
	equal(t, "attempts", story(r.outcomes(model.OutcomeAttempt, 2)), "1 event 200 delivered, 1 event 200 delivered")
	n.Stop()
	equal(t, "outcomes of any kind", r.Count(r.Names.Outcomes), 2)
	equal(t, "committed", r.Stream.CommittedRecords(r.Names.Deliveries), 11)
}

func TestSuccessfulPingProbesAtOnce(t *testing.T) {
	r, rc := newRig(t), newReceiver(t, 500)
	r.lanes.FailingAfter = 0
	r.point("we_a", rc.URL, model.Duration(never))
	r.deliver("we_a", strings.Split("abcde", "")...)
	n := r.start()
	equal(t, "health", r.outcomes(model.OutcomeHealth, 1)[0].Health, model.Failing)
	catalogtest.Eventually(t, "the retries wait", func() bool { return n.cfg.Log.Waiting() == 5 })

	rc.accept()
	equal(t, "reply", r.ping(rc.URL), "1 ping 200 delivered")
	equal(t, "health", r.outcomes(model.OutcomeHealth, 2)[1].Health, model.Recovering)
	equal(t, "probe", story(r.outcomes(model.OutcomeAttempt, 6)[5:6]), "2 probe 200 delivered")
}

func TestPingsThatAreLateOrTooManyAreDropped(t *testing.T) {
	r, hanging, rc := newRig(t), newReceiver(t, hang), newReceiver(t, 200)
	late := r.pingOf("a", hanging.URL)
	late.Deadline = late.Made - 1
	r.Produce(r.record(late))
	for _, id := range []string{"b", "c", "d", "e", "f"} {
		r.Produce(r.record(r.pingOf(id, hanging.URL)))
	}
	others := r.pingOf("g", hanging.URL)
	others.Tenant = "another"
	r.Produce(r.record(others))
	r.point("we_a", rc.URL)
	r.deliver("we_a", "h")
	n := r.start()

	rc.await(1, 1)
	hanging.await(5, 0)
	equal(t, "requests", hanging.requests(), "bcdeg")
	equal(t, "dropped", n.counted(`hooklane_pings_total{result="dropped"}`), 2)
	reply, err := model.DecodeOutcome(streamtest.Read(t, r.Stream, r.Names.Replies, 1)[0].Value)
	catalogtest.Must(t, err)
	equal(t, "the refusal", reply.EventID+" "+string(reply.Reason), "f open_pings")
}
