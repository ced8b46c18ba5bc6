package replay

import (
	"testing"
	"time"

	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

func TestARecordsTimestampHidesNoFailure(t *testing.T) {
	const day = 24 * time.Hour
	for name, stamp := range map[string]model.Millis{
		"40 days old":              now().Add(-40 * day),
		"past --keep-payloads":     now().Add(-3 * time.Hour),
		"seconds for milliseconds": now() / 1000,
		"before the endpoint":      now().Add(-5 * time.Minute),
		"none":                     -1,
		"zero":                     0,
		"an hour ahead":            now().Add(time.Hour),
		"a century ahead":          now().Add(36500 * day),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.start, f.late = now().Add(-time.Second), true
			to := f.subscribe(endpointA, "*")
			f.publish(stamp, "e", "t", "", "first")
			f.fail(stamp, "e", "t", endpointA)

			for what, request := range map[string]store.ReplayRequest{
				"the default, of all time": byDefault,
				"only failed, of all time": {OnlyFailed: true},
				"everything, of all time":  {IncludeMissing: true},
				"since it was sent":        {From: f.start, OnlyFailed: true, IncludeMissing: true},
			} {
				same(t, what, f.replayTo(endpointA, request), "first")
			}
			listed, err := f.cfg.History.Deliveries(t.Context(), endpointA, model.DeliveryFailed, model.Everything(5).Since(f.start.Micros()))
			must(t, err)
			if len(listed.Rows) != 1 {
				t.Fatalf("listed as failed: %+v", listed.Rows)
			}
			must(t, f.resend("e", to))
			if d := f.sent[0]; max(d.EventTime, 0) != max(stamp, 0) {
				t.Errorf("a resend has the event time %d, not %d", d.EventTime, stamp)
			}
		})
	}
}

func TestAWindowAlsoGoesByTheRecordsTimestamp(t *testing.T) {
	f := newFixture(t)
	f.late = true
	f.subscribe(endpointA, "*")
	stamp := now().Add(-5 * time.Minute) // as if the nodes were that far behind
	for id, status := range map[string]model.DeliveryStatus{"failed": model.DeliveryFailed, "delivered": model.DeliveryDelivered} {
		f.publish(stamp, id, "t", "", id)
		f.attempt(&model.Delivery{Tenant: "acme", Endpoint: endpointA, EventID: id, EventTime: stamp}, status, "")
	}
	same(t, "only failed", f.replayTo(endpointA, store.ReplayRequest{From: stamp, To: stamp + 1, OnlyFailed: true}), "failed")
	same(t, "everything", f.replayTo(endpointA, store.ReplayRequest{From: stamp, To: stamp + 1}), "delivered", "failed")
	same(t, "a window with neither time", f.replayTo(endpointA, store.ReplayRequest{From: stamp + 1, To: stamp + 2}))
}

func TestAWindowHoldsTheFailureOfAnEventThatIsFiledThere(t *testing.T) {
	f := newFixture(t)
	f.late = true
	f.subscribe(endpointA, "*")
	stamp, from := now()/1000, now()
	f.publish(stamp, "e", "t", "", "e")
	window := store.ReplayRequest{From: from, To: now() + 1, OnlyFailed: true, IncludeMissing: true}
	same(t, "while it is missed", f.replayTo(endpointA, window), "e")
	time.Sleep(2 * time.Millisecond)
	f.fail(stamp, "e", "t", endpointA)
	same(t, "once that has failed", f.replayTo(endpointA, window), "e")
	same(t, "a window that holds both times", f.replayTo(endpointA, byDefault), "e")
}

func TestAReplayUpToNowCoversWhatIsRecordedAfterItsStart(t *testing.T) {
	f := newFixture(t)
	f.late = true
	f.subscribe(endpointA, "*")
	job := &store.Replay{Scope: tenancy.Only("acme"), Endpoint: endpointA, ReplayRequest: byDefault}
	job.To = now()
	must(t, f.Start(t.Context(), job))
	f.publish(now()/1000, "missed", "t", "", "missed") // the recorder was behind
	f.publish(now(), "live", "t", "", "live")
	same(t, "sent", f.finish(job.ID), "missed")
}

func TestDeliverFromGoesByTheRecordsTimestamp(t *testing.T) {
	f := newFixture(t)
	f.late = true
	f.subscribe(endpointA, "*")
	_, err := f.cfg.Registry.UpdateTenant(t.Context(), "acme", func(t *registry.Tenant) { t.DeliverFrom = f.start })
	must(t, err)
	f.publish(f.start.Add(-72*time.Hour), "early", "t", "", "early")
	f.publish(f.start, "due", "t", "", "due")
	same(t, "sent", f.replayTo(endpointA, byDefault), "due")
}
