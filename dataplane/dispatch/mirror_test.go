package dispatch

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

func TestRetriesOutliveTheirNodeAndItsDisk(t *testing.T) {
	t.Parallel()
	r, rc := rigOn(t, catalogtest.Kafka(t)), newReceiver(t, 500)
	r.point("we_1", rc.URL, model.Duration(3*time.Second), soon, soon, soon, soon, soon)
	r.deliver("we_1", "evt_1")
	first := r.start()
	r.AwaitCommit(r.Names.Deliveries)
	first.Stop()

	rc.accept()
	r.start()
	rc.await(0, 1)
	catalogtest.Eventually(t, "the retry is recorded under the next number", func() bool {
		attempts := r.outcomes(model.OutcomeAttempt, 2)
		last := attempts[len(attempts)-1]
		return last.Status == model.DeliveryDelivered && last.Attempts == len(attempts)
	})
}

func TestRetriesMoveWithTheirPartitions(t *testing.T) {
	t.Parallel()
	const endpoints = 24
	r, rc := rigOn(t, catalogtest.Kafka(t)), newReceiver(t, 500)
	for e := range endpoints {
		r.point(fmt.Sprint("we_", e), rc.URL, model.Duration(never))
		r.deliver(fmt.Sprint("we_", e), fmt.Sprint("evt_", e))
	}
	first := r.start()
	r.AwaitCommit(r.Names.Deliveries)
	second := r.start()
	catalogtest.Eventually(t, "each node holds a share", func() bool {
		a, b := first.cfg.Log.Waiting(), second.cfg.Log.Waiting()
		return a > 0 && b > 0 && a+b == endpoints
	})
	first.Stop()
	catalogtest.Eventually(t, "the second holds all", func() bool { return second.cfg.Log.Waiting() == endpoints })
	equal(t, "attempts", len(r.outcomes(model.OutcomeAttempt, endpoints)), endpoints)
}

// unmirrored is a broker that holds up the mirror's records, but not its barriers.
type unmirrored struct {
	stream.Broker
	asked, allow chan struct{}
}

func (b unmirrored) Produce(ctx context.Context, records []stream.Record) error {
	if len(records) > 0 && len(records[0].Value) > 1 {
		select {
		case b.asked <- struct{}{}:
			<-b.allow
		case <-b.allow:
		}
	}
	return b.Broker.Produce(ctx, records)
}

func TestAFailedDeliveryIsNotCommittedBeforeItIsMirrored(t *testing.T) {
	t.Parallel()
	r, rc := rigOn(t, catalogtest.Kafka(t)), newReceiver(t, 500)
	gate := unmirrored{r.Broker, make(chan struct{}), make(chan struct{})}
	r.broker = gate
	r.point("we_1", rc.URL, model.Duration(never))
	r.deliver("we_1", "evt_1")
	r.start()
	<-gate.asked
	time.Sleep(2 * stream.CommitInterval)
	equal(t, "committed", r.Stream.CommittedRecords(r.Names.Deliveries), 0)
	close(gate.allow)
	r.AwaitCommit(r.Names.Deliveries)
}

func TestAFullDiskPausesAClustersReadingUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	r, rc := rigOn(t, catalogtest.Kafka(t)), newReceiver(t, 200)
	r.point("we_1", rc.URL)
	r.diskFull.Store(true)
	r.deliver("we_1", "evt_1")
	n := r.start()
	catalogtest.Eventually(t, "the node has joined", n.Joined)
	time.Sleep(time.Second)
	equal(t, "attempts", n.counted(`hooklane_attempts_total{result="succeeded"}`), 0)
	r.diskFull.Store(false)
	rc.await(0, 1)
}

func TestAFullDiskStillSendsTheRetriesThatWouldFreeIt(t *testing.T) {
	t.Parallel()
	r, rc := rigOn(t, catalogtest.Kafka(t)), newReceiver(t, 500)
	r.point("we_1", rc.URL, model.Duration(3*time.Second), soon, soon, soon, soon, soon)
	r.deliver("we_1", "evt_1")
	r.expectRetryOnAFullDisk(rc)
}

// expectRetryOnAFullDisk has one node fail a delivery, and the next, whose disk is full, retry it.
func (r *rig) expectRetryOnAFullDisk(rc *receiver) {
	first := r.start()
	r.AwaitCommit(r.Names.Deliveries)
	first.Stop()

	rc.accept()
	r.diskFull.Store(true)
	second := r.start()
	catalogtest.Eventually(r.t, "the retry is sent", func() bool { return second.counted(`hooklane_attempts_total{result="succeeded"}`) > 0 })
}

func TestARebalanceLeavesNoRequestOpenBesideItsRepeat(t *testing.T) {
	t.Parallel()
	const endpoints = 24
	var open, begun atomic.Int64
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		open.Add(1)
		defer open.Add(-1)
		begun.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	t.Cleanup(hanging.Close)
	r := rigOn(t, catalogtest.Kafka(t))
	for e := range endpoints {
		r.point(fmt.Sprint("we_", e), hanging.URL)
		r.deliver(fmt.Sprint("we_", e), fmt.Sprint("evt_", e))
	}
	first := r.start()
	catalogtest.Eventually(t, "each endpoint has a request", func() bool { return open.Load() == endpoints })
	r.start()
	catalogtest.Eventually(t, "each still has one", func() bool { return begun.Load() > endpoints && open.Load() == endpoints })
	if faults := first.counted(`hooklane_attempts_total{result="our_fault"}`); faults > 0 {
		t.Errorf("the handover counted as %d faults", faults)
	}
}
