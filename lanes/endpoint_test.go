package lanes_test

import (
	"cmp"
	"strconv"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/lanes"
)

// A receiver answers an attempt. The rig finishes it after the result's Duration.
type receiver func(*lanes.Attempt) model.Result

func always(r model.Result) receiver { return func(*lanes.Attempt) model.Result { return r } }

func replies(code int) receiver { return answersIn(code, 100*ms) }

func answersIn(code int, d time.Duration) receiver {
	return always(model.Result{StatusCode: code, Duration: d})
}

func asksToWait(d time.Duration) receiver {
	return always(model.Result{StatusCode: 429, RetryAfter: d, Duration: 100 * ms})
}

func hangs() receiver { return always(model.Result{Fault: model.FaultTimeout, Duration: 15 * second}) }

// first answers n attempts one way, and the rest another.
func first(n int, these, rest receiver) receiver {
	return func(a *lanes.Attempt) model.Result {
		if n--; n >= 0 {
			return these(a)
		}
		return rest(a)
	}
}

// refuses answers 500 to the run at one offset, and 200 to all others.
func refuses(offset int64) receiver {
	return func(a *lanes.Attempt) model.Result {
		if a.Run.Offset == offset {
			return replies(500)(a)
		}
		return replies(200)(a)
	}
}

// endpoint is one endpoint of a rig, with all that has happened to it.
type endpoint struct {
	rig       *rig
	id, host  string
	partition int32
	settings  lanes.Settings
	receiver  receiver
	body      []byte

	sent       []request
	outcomes   []model.Outcome
	dead       []model.Dead
	lastHealth model.HealthState
}

type request struct {
	at     model.Millis
	offset int64
	number int
}

// newRun returns the next record of the deliveries topic. Its event id is its offset.
func (e *endpoint) newRun() *backlog.Run {
	r := e.rig
	r.offset++
	return &backlog.Run{Partition: e.partition, Offset: r.offset - 1, Delivery: model.Delivery{
		Origin: model.OriginEvent, Revision: e.settings.Revision, Made: r.now, Deadline: r.now.Add(72 * hour),
		Endpoint: e.id, Tenant: e.settings.TenantID, EventID: strconv.FormatInt(r.offset-1, 10), Body: e.body,
	}}
}

func (e *endpoint) offer(n int) {
	for range n {
		e.rig.Offer(e.rig.now, e.newRun())
	}
}

// offerKeys offers one ordered run for each key.
func (e *endpoint) offerKeys(keys ...string) {
	for _, key := range keys {
		run := e.newRun()
		run.Sequence = model.SequenceOf(key)
		e.rig.Offer(e.rig.now, run)
	}
}

// trickle offers n runs, and waits after each.
func (e *endpoint) trickle(n int, gap time.Duration) {
	for range n {
		e.offer(1)
		e.rig.pass(gap)
	}
}

// fail offers n runs and answers as a proxy with no server behind it, until the
// endpoint is failing and has nothing in flight. It forgets the requests that this took.
func (e *endpoint) fail(n int) {
	e.rig.t.Helper()
	e.receiver = replies(502)
	e.offer(n)
	e.await(model.Failing, minute)
	e.rig.pass(100 * ms)
	e.sent = nil
}

func (e *endpoint) await(h model.HealthState, within time.Duration) {
	e.rig.t.Helper()
	e.rig.until(within, func() bool { return e.health() == h })
}

// revise makes a new revision with this status.
func (e *endpoint) revise(status model.Status) {
	e.settings.Revision++
	e.settings.Status = status
	e.rig.Refresh(e.rig.now, e.id)
}

// renew is a resume, or a change of URL or credentials.
func (e *endpoint) renew() {
	e.settings.Renewed = e.settings.Revision + 1
	e.revise(model.StatusEnabled)
}

func (e *endpoint) inFlight() (n int) {
	for _, f := range e.rig.flights {
		if f.attempt.Run.Endpoint == e.id {
			n++
		}
	}
	return n
}

// watch returns the attempts in flight now, and after each of n-1 steps.
func (e *endpoint) watch(n int, step time.Duration) []int {
	e.rig.pass(0)
	seen := []int{e.inFlight()}
	for len(seen) < n {
		e.rig.pass(step)
		seen = append(seen, e.inFlight())
	}
	return seen
}

func (e *endpoint) offsetsSent() (offsets []int64) {
	for _, s := range e.sent {
		offsets = append(offsets, s.offset)
	}
	return offsets
}

// gaps returns the times between the starts of requests.
func (e *endpoint) gaps() (gaps []time.Duration) {
	for i := 1; i < len(e.sent); i++ {
		gaps = append(gaps, e.sent[i].at.Sub(e.sent[i-1].at))
	}
	return gaps
}

func (e *endpoint) reported(class model.OutcomeKind) (of []model.Outcome) {
	for _, o := range e.outcomes {
		if o.Kind == class {
			of = append(of, o)
		}
	}
	return of
}

func (e *endpoint) parked() int { return len(e.reported(model.OutcomeParked)) }

func (e *endpoint) delivered() (n int) {
	for i := range e.outcomes {
		if e.outcomes[i].Status == model.DeliveryDelivered {
			n++
		}
	}
	return n
}

// reasons returns why each dead letter is one.
func (e *endpoint) reasons() (why []model.Reason) {
	for _, d := range e.dead {
		why = append(why, d.Reason)
	}
	return why
}

// health returns the last that was reported.
func (e *endpoint) health() model.HealthState { return cmp.Or(e.lastHealth, model.Healthy) }
