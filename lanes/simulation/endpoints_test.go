package simulation

import (
	"fmt"
	"strconv"
	"time"

	"hooklane/internal/model"
	"hooklane/lanes"
)

// wantedType is the one event type that a picky receiver accepts.
const wantedType = "paid"

type endpoint struct {
	id        string
	partition int32
	kind      string
	window    time.Duration
	answer    func(*delivery) model.Result
	terms     lanes.Settings // as the control plane has them
	known     lanes.Settings // as the node has them
	keys      map[string][]*delivery

	// What the checks remember.
	flying     int
	flyingRuns int // deliveries in flight; a batch is one request of several
	inMemory   int
	starts     []model.Millis
	lastProbe  model.Millis
	wakes      int // resends that may each still cause a probe ahead of the plan
}

type delivery struct {
	model.Delivery
	to     *endpoint
	offset int
	place  int // in its sequence

	flying, tried, accepted, ended bool
	// A record that is read again beside a catch-up may be in the node twice, and
	// the copies know nothing of each other.
	offered, repeated          bool
	notBefore, storedNotBefore model.Millis

	resent
}

func (w *world) setUpEndpoints() {
	tenants := []model.Tenant{{}, {Weight: 3}, {Ceiling: 3}, {Ceiling: 200}}
	for i := range 3 + w.rand.IntN(6) {
		tenant := w.rand.IntN(len(tenants))
		e := &endpoint{id: fmt.Sprint("we_", i), partition: w.rand.Int32N(partitions), keys: map[string][]*delivery{}}
		e.terms = lanes.Settings{
			Revision: 1, Renewed: 1, Status: model.StatusEnabled, TenantID: fmt.Sprint("t", tenant), Tenant: tenants[tenant],
			Policy: model.Policy{
				MaxConcurrency: pick(w, 0, 0, 1, 5, 100), RateLimit: pick(w, 0, 0, 0, 0.5, 3, 40),
				Schedule: pick(w, nil, nil, nil, []model.Duration{}, waits(time.Second, time.Minute), waits(time.Hour, 80*time.Hour, time.Hour)),
				Final4xx: w.oneIn(4), Ordered: w.oneIn(3),
				Batch: pick(w, model.Batching{}, model.Batching{}, model.Batching{MaxEvents: 3, MaxWait: model.Duration(time.Second)},
					model.Batching{MaxEvents: 100, MaxWait: model.Duration(time.Minute)}),
			},
		}
		e.known = e.terms
		e.kind = pick(w, "healthy", "healthy", "slow", "hanging", "flapping", "rate-limiting", "refusing", "dead", "gone",
			"picky", "metered")
		e.window = threeDays
		if e.kind != "healthy" && e.kind != "slow" && e.kind != "metered" && w.oneIn(4) {
			e.window = 20 * time.Second // so that deadlines pass in queues too
		}
		e.answer = w.receiver(e)
		w.endpoints, w.byID[e.id] = append(w.endpoints, e), e

		for range 2 + w.rand.IntN(6) {
			w.after(w.eventfulTime(), func() { w.burst(e, pick(w, 1, 5, 20, 80), pick(w, time.Millisecond, time.Second, time.Hour)) })
		}
		if e.kind != "healthy" && w.oneIn(3) {
			w.after(w.eventfulTime(), func() { w.meddle(e) })
		}
	}
}

func waits(ds ...time.Duration) (schedule []model.Duration) {
	for _, d := range ds {
		schedule = append(schedule, model.Duration(d))
	}
	return schedule
}

// eventfulTime picks from a few short spells, so that bursts, pauses and
// restarts meet each other.
func (w *world) eventfulTime() time.Duration {
	return pick(w, 0, 0, 5*time.Hour, 30*time.Hour, 70*time.Hour) + w.upTo(pick(w, 3*time.Second, 3*time.Second, time.Minute, time.Hour))
}

func (w *world) receiver(e *endpoint) func(*delivery) model.Result {
	status := func(code int) model.Result {
		return model.Result{StatusCode: code, Duration: w.upTo(400 * time.Millisecond)}
	}
	hang := model.Result{Fault: model.FaultTimeout, Duration: 15 * time.Second}
	changes := epoch.Add(w.upTo(pick(w, time.Minute, 6*time.Hour, 2*threeDays)))
	period := pick(w, 7*time.Second, 5*time.Minute, 9*time.Hour)
	code := pick(w, 400, 500, 503)
	var admitted []model.Millis
	return func(d *delivery) model.Result {
		switch {
		case w.oneIn(200):
			return model.Result{Fault: model.FaultDNS, LocalFault: true}
		case e.kind == "slow":
			return model.Result{StatusCode: 200, Duration: time.Second + w.upTo(13*time.Second)}
		case e.kind == "hanging" && w.now < changes:
			return hang
		case e.kind == "flapping" && w.now.Sub(epoch)/period%2 == 0:
			return pick(w, status(code), status(code), hang, model.Result{Fault: model.FaultRefused})
		case e.kind == "rate-limiting" && (e.flying > 2 || w.oneIn(4)):
			r := status(429)
			r.RetryAfter = pick(w, 0, time.Second, 2*time.Minute, 24*time.Hour)
			return r
		case e.kind == "refusing" && d.offset%7 == 0, e.kind == "dead":
			return status(code)
		case e.kind == "picky" && d.EventType != wantedType:
			return status(pick(w, 400, 404, 500))
		case e.kind == "metered":
			if n := len(admitted); n >= 5 && w.now < admitted[n-5].Add(3*time.Second) {
				r := status(429)
				r.RetryAfter = 3 * time.Second
				return r
			}
			admitted = append(admitted, w.now)
		case e.kind == "gone" && w.now > changes && e.terms.Renewed == 1:
			return status(410)
		}
		return status(200)
	}
}

// burst routes n events to an endpoint over some time.
func (w *world) burst(e *endpoint, n int, over time.Duration) {
	for range n {
		w.after(w.upTo(over), func() {
			if !e.terms.Status.Collects() {
				return
			}
			if w.oneIn(10) {
				w.topic[e.partition] = append(w.topic[e.partition], nil)
			}
			d := &delivery{to: e, offset: len(w.topic[e.partition])}
			d.Delivery = model.Delivery{
				Origin: model.OriginEvent, Revision: e.terms.Revision, Made: w.now, Deadline: w.now.Add(e.window),
				Endpoint: e.id, Tenant: e.terms.TenantID, EventID: strconv.Itoa(d.offset), Body: fmt.Appendf(nil, "%*d", w.rand.IntN(300), d.offset),
			}
			d.EventType = pick(w, "viewed", "clicked")
			if w.now > epoch.Add(2*time.Hour) && w.oneIn(5) { // by then a picky receiver may be failing, with rare probes
				d.EventType = wantedType
			}
			if e.terms.Policy.Ordered {
				d.Sequence = model.SequenceOf(pick(w, "", "a", "b", "c", "d", "e", "f"))
				d.place = len(e.keys[d.Sequence])
				e.keys[d.Sequence] = append(e.keys[d.Sequence], d)
			}
			w.topic[e.partition] = append(w.topic[e.partition], d)
			w.planResends(d)
		})
	}
}

// meddle is an owner at work.
func (w *world) meddle(e *endpoint) {
	w.setStatus(e, pick(w, model.StatusPaused, model.StatusPaused, model.StatusDisabled, model.StatusDeleted, model.StatusEnabled))
}

// setStatus makes a revision, which the node hears of a little later.
func (w *world) setStatus(e *endpoint, status model.Status) {
	if e.terms.Status == model.StatusDeleted {
		return
	}
	e.terms.Revision++
	e.terms.Status = status
	if status == model.StatusEnabled {
		e.terms.Renewed = e.terms.Revision
	} else if !w.oneIn(4) {
		w.after(w.upTo(pick(w, time.Second, time.Hour, 80*time.Hour)), func() { w.setStatus(e, model.StatusEnabled) })
	}
	w.after(w.upTo(pick(w, 10*time.Millisecond, 2*time.Second)), func() {
		e.known, e.lastProbe = e.terms, 0
		if n := w.machine.node; n != nil {
			n.lanes.Refresh(w.now, e.id)
		}
	})
}

// record is the recorder's part.
func (w *world) record(o *model.Outcome) {
	if e, revision := w.byID[o.Endpoint], o.Revision; o.Kind == model.OutcomeDisable {
		w.after(w.upTo(time.Second), func() {
			if e.terms.Revision == revision {
				w.setStatus(e, model.StatusDisabled)
			}
		})
	}
}
