package replay

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/event"
	"hooklane/internal/model"
)

// Endpoints of the tenant acme, with ids that an event can name.
const (
	endpointA = "we_01J0000000000000000000000A"
	endpointB = "we_01J0000000000000000000000B"
)

func (f *fixture) subscribe(id string, patterns ...string) *registry.Endpoint {
	row := &registry.ImportRow{Tenant: "acme", ID: id, Created: f.start, Edit: func(e *registry.Endpoint) error {
		e.Events, e.Status = patterns, model.StatusEnabled
		return nil
	}}
	must(f.t, f.cfg.Registry.Import(f.t.Context(), []*registry.ImportRow{row}, false))
	to, err := f.cfg.Registry.Endpoint(f.t.Context(), tenancy.Only("acme"), id)
	must(f.t, err)
	return &to
}

// publish records an event of acme, whose body is a JSON string. An empty endpoint stands for all that subscribe.
func (f *fixture) publish(stamp model.Millis, id, eventType, endpoint, body string) {
	e, err := event.Parse(fmt.Appendf(nil, `{"tenant":"acme","id":%q,"type":%q,"payload":%q}`, id, eventType, body), 1<<20)
	must(f.t, err)
	e.Endpoint = endpoint
	f.record(&e, stamp)
}

// fail records that a delivery has just failed for good.
func (f *fixture) fail(stamp model.Millis, id, eventType, endpoint string) {
	d := &model.Delivery{Tenant: "acme", Endpoint: endpoint, EventID: id, EventType: eventType, EventTime: stamp}
	f.attempt(d, model.DeliveryFailed, model.FaultTimeout)
}

func (f *fixture) view() history.Tenant {
	must(f.t, f.writer.Flush(f.t.Context()))
	t, err := f.cfg.History.Tenant(f.t.Context(), f.cfg.Store.DataKeys, "acme")
	must(f.t, err)
	return t
}

// bodies returns what has been sent since the last call.
func (f *fixture) bodies() (bodies []string) {
	for _, d := range f.sent {
		bodies = append(bodies, string(d.Body[1:len(d.Body)-1]))
	}
	f.sent = nil
	return bodies
}

// replayTo runs a job to its end, and returns the bodies that it sent. None of them is attempted.
func (f *fixture) replayTo(endpoint string, r store.ReplayRequest) []string {
	f.t.Helper()
	must(f.t, f.writer.Flush(f.t.Context()))
	if r.To == 0 {
		r.To = now() + 1
	}
	job := &store.Replay{Scope: tenancy.Only("acme"), Endpoint: endpoint, ReplayRequest: r}
	must(f.t, f.Start(f.t.Context(), job))
	for i := 0; i < 1000 && f.job(job.ID).Status == store.JobRunning; i++ {
		f.steps()
	}
	if ended := f.job(job.ID); ended.Status != store.JobCompleted || ended.Sent != int64(len(f.sent)) {
		f.t.Errorf("after %d deliveries the job is %+v", len(f.sent), ended)
	}
	return f.bodies()
}

func (f *fixture) resend(id string, to *registry.Endpoint) error {
	t := f.view()
	e, err := t.Event(f.t.Context(), id)
	must(f.t, err)
	return f.Resend(f.t.Context(), t, e, to)
}

var byDefault = store.ReplayRequest{OnlyFailed: true, IncludeMissing: true}

func TestEachEndpointGetsItsOwnEventOfAnID(t *testing.T) {
	type published struct{ eventType, endpoint string }
	for name, events := range map[string][2]published{
		"each names its endpoint":  {{"a.paid", endpointA}, {"a.paid", endpointB}},
		"each has its own type":    {{"a.paid", ""}, {"b.paid", ""}},
		"the second names its own": {{"a.paid", ""}, {"a.paid", endpointB}},
		"the first names its own":  {{"b.paid", endpointA}, {"b.paid", ""}},
	} {
		for _, apart := range []model.Millis{0, 7} {
			for _, failed := range []bool{true, false} {
				t.Run(fmt.Sprintf("%s, %d ms apart, failed %t", name, apart, failed), func(t *testing.T) {
					f, stamp := newFixture(t), now().Add(-time.Second)
					endpoints := []*registry.Endpoint{f.subscribe(endpointA, "a.*"), f.subscribe(endpointB, "b.*")}
					for i, e := range events {
						at := stamp + model.Millis(i)*apart
						f.publish(at, "e", e.eventType, e.endpoint, "for "+endpoints[i].ID)
						if failed {
							f.fail(at, "e", e.eventType, endpoints[i].ID)
						}
					}
					for i, to := range endpoints {
						own := "for " + to.ID
						must(t, f.resend("e", to))
						same(t, "a resend", f.bodies(), own)
						letter := &model.Dead{Tenant: "acme", Endpoint: to.ID, EventID: "e", EventType: events[i].eventType}
						must(t, f.ResendDeadLetter(t.Context(), letter, to))
						same(t, "a dead letter's resend", f.bodies(), own)
						same(t, "the default replay", f.replayTo(to.ID, byDefault), own)
						same(t, "a replay of everything", f.replayTo(to.ID, store.ReplayRequest{IncludeMissing: true}), own)
					}
				})
			}
		}
	}
}

func TestAnotherEndpointsEventNeverStandsIn(t *testing.T) {
	f, stamp := newFixture(t), now().Add(-time.Second)
	f.subscribe(endpointA, "*")
	to := f.subscribe(endpointB, "*")
	f.publish(stamp, "for_A_alone", "t", endpointA, "for A")
	f.publish(stamp, "lacking", "t", endpointA, "for A")
	f.fail(stamp, "lacking", "t", endpointB) // the history lacks its event
	for _, id := range []string{"for_A_alone", "lacking"} {
		if err := f.resend(id, to); err == nil {
			t.Errorf("%s was resent", id)
		}
	}
	same(t, "resends", f.bodies())
	same(t, "a replay", f.replayTo(endpointB, byDefault))
	letter := &model.Dead{Tenant: "acme", Endpoint: endpointB, EventID: "lacking", EventType: "t", Value: []byte(`"own"`)}
	must(t, f.ResendDeadLetter(t.Context(), letter, to))
	same(t, "a dead letter's resend", f.bodies(), "own")
}

// Intake makes a dead letter of a different event under a used id, but the history has both.
func TestARefusedEventNeverReplacesTheFirst(t *testing.T) {
	for name, later := range map[string]model.Millis{"the same timestamp": 0, "a later one": 5, "an earlier one": -5} {
		t.Run(name, func(t *testing.T) {
			f, stamp := newFixture(t), now().Add(-time.Second)
			to := f.subscribe(endpointA, "*")
			for _, id := range []string{"failed", "missed"} {
				f.publish(stamp, id, "t", "", id)
				f.publish(stamp+later, id, "t", "", "refused")
			}
			f.fail(stamp, "failed", "t", endpointA)
			must(t, f.resend("failed", to))
			must(t, f.resend("missed", to))
			same(t, "resends", f.bodies(), "failed", "missed")
			same(t, "a replay", slices.Sorted(slices.Values(f.replayTo(endpointA, byDefault))), "failed", "missed")

			ofTheSecond := store.ReplayRequest{From: stamp + later, To: stamp + later + 1, IncludeMissing: true}
			if sent := f.replayTo(endpointA, ofTheSecond); slices.Contains(sent, "refused") {
				t.Errorf("a replay of the second's millisecond sent %v", sent)
			}
		})
	}
}

// Intake routes another event under an id once it has forgotten the first.
func TestADeadLetterIsResentWithItsOwnEvent(t *testing.T) {
	f := newFixture(t)
	to := f.subscribe(endpointA, "*")
	stamps := map[string]model.Millis{"first": f.start + 1, "second": f.start.Add(20 * time.Minute)}
	for _, body := range []string{"first", "second"} {
		f.publish(stamps[body], "e", "t", "", body)
		f.fail(stamps[body], "e", "t", endpointA)
	}
	must(t, f.writer.Flush(t.Context()))
	for body, stamp := range stamps {
		stored := (&model.Dead{Tenant: "acme", Endpoint: endpointA, EventID: "e", EventType: "t", Recorded: stamp}).Append(nil)
		letter, err := model.DecodeDead(stored)
		must(t, err)
		must(t, f.ResendDeadLetter(t.Context(), &letter, to))
		same(t, "a dead letter's resend", f.bodies(), body)
	}
}

func TestAReplayKeepsToAnEndpointsChannels(t *testing.T) {
	f := newFixture(t)
	must(t, f.cfg.Registry.Import(t.Context(), []*registry.ImportRow{{
		Tenant: "acme", ID: endpointA, Created: f.start, Edit: func(e *registry.Endpoint) error {
			e.Events, e.Channels, e.Status = []string{"*"}, []string{"eu"}, model.StatusEnabled
			return nil
		},
	}}, false))
	for i, channels := range []string{`["us"]`, `["us","eu"]`, `[]`} {
		e, err := event.Parse(fmt.Appendf(nil, `{"tenant":"acme","id":"%d","type":"t","channels":%s,"payload":"%[1]d"}`, i, channels), 1<<20)
		must(t, err)
		f.record(&e, f.start+1)
	}
	same(t, "the replay", f.replayTo(endpointA, byDefault), "1")
}
