package replay

import (
	"errors"
	"testing"
	"time"

	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// cancel covers some of acme's events, whose ids must be sorted.
func (f *fixture) cancel(id string, eventIDs ...string) {
	_, err := f.cfg.Registry.Cancel(f.t.Context(), id, model.Cancellation{
		Tenant: "acme", EventIDs: eventIDs, To: now(), Created: now(), Expires: now().Add(time.Hour),
	})
	must(f.t, err)
}

// undo ends a cancellation, and begins the replay of what it had cancelled.
func (f *fixture) undo(tenant, id string) string {
	_, err := f.cfg.Registry.UndoCancellation(f.t.Context(), tenancy.All(), id)
	must(f.t, err)
	return f.begin(tenant, store.ReplayRequest{OnlyFailed: true, Undoes: id})
}

func TestAReplayLeavesOutCancelledAndErasedEvents(t *testing.T) {
	f := newFixture(t)
	f.failures(4)
	f.event("acme", "missed", "order.paid", "", "")
	must(t, f.writer.Flush(t.Context()))
	f.cancel("can_1", "1", "missed")
	_, err := f.cfg.Registry.ErasePayload(t.Context(), "acme", "2")
	must(t, err)
	id := f.begin("acme", store.ReplayRequest{OnlyFailed: true, IncludeMissing: true})
	same(t, "sent", f.finish(id), "0", "3")
	job := f.job(id)
	same(t, "counted", []int64{job.Sent, job.Cancelled, job.Expired, *ProgressOf(&job).Total}, 2, 3, 0, 2)
}

func TestACancellationHoldsForAReplayThatIsUnderWay(t *testing.T) {
	f := newFixture(t)
	f.failures(8)
	id := f.begin("acme", store.ReplayRequest{OnlyFailed: true})
	same(t, "the first step", f.round(true), "0", "1", "2", "3", "4")
	f.cancel("can_1", "5", "7")
	same(t, "the rest", f.finish(id), "6")
}

func TestAnUndoSendsOnlyWhatNoOtherCancellationCovers(t *testing.T) {
	for name, tenant := range map[string]string{"one endpoint": "acme", "across tenants": ""} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.endpoint("acme", model.StatusEnabled)
			for _, id := range []string{"both", "first", "neither", "second"} {
				f.event("acme", id, "order.paid", model.DeliveryCancelled, "")
			}
			f.event("acme", "delivered", "order.paid", model.DeliveryDelivered, "")
			f.event("acme", "failed", "order.paid", model.DeliveryFailed, model.FaultDNS)
			f.cancel("can_1", "both", "delivered", "failed", "first")
			f.cancel("can_2", "both", "second")
			same(t, "the first undo", f.finish(f.undo(tenant, "can_1")), "first")
			same(t, "the second undo", f.finish(f.undo(tenant, "can_2")), "both", "second")
		})
	}
}

func TestAResendOfACancelledOrErasedEventIsRefused(t *testing.T) {
	f := newFixture(t)
	f.failures(3)
	must(t, f.writer.Flush(t.Context()))
	f.cancel("can_1", "0", "1")
	_, err := f.cfg.Registry.ErasePayload(t.Context(), "acme", "1")
	must(t, err)
	to, err := f.cfg.Registry.Endpoint(t.Context(), tenancy.All(), "acme")
	must(t, err)
	tenant, err := f.cfg.History.Tenant(t.Context(), f.cfg.Store.DataKeys, "acme")
	must(t, err)
	for id, want := range map[string]error{"0": ErrCancelled, "1": ErrPayloadErased, "2": nil} {
		e, err := tenant.Event(t.Context(), id)
		must(t, err)
		if err := f.Resend(t.Context(), tenant, e, &to); !errors.Is(err, want) {
			t.Errorf("event %s: got %v, want %v", id, err, want)
		}
	}
	same(t, "sent", []int{len(f.sent)}, 1)
}
