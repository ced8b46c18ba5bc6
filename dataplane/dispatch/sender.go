package dispatch

import (
	"context"
	"errors"
	"sync"
	"time"

	"hooklane/dataplane/conns"
	"hooklane/dataplane/egress"
	"hooklane/dataplane/queues"
	"hooklane/internal/contract"
	"hooklane/internal/model"
	"hooklane/lanes"
)

// maxRecipeBytes keeps an outcome within its topic's limit, even if JSON escapes every byte of its recipe.
const maxRecipeBytes = 16 << 10

// sender starts attempts and gathers their results. Only the loop calls it.
type sender struct {
	cfg     *Config
	meters  *meters
	targets map[string]target
	aborts  map[*lanes.Attempt]context.CancelFunc // of the attempts with large bodies

	finished chan struct{} // signalled when results is no longer empty
	mu       sync.Mutex
	results  []*request
	spare    []*request // takes the place of results while those are handed on
}

// target is an endpoint made ready to send to, or why it cannot be.
type target struct {
	revision int64
	host     string
	url      *egress.Target
	queue    *queues.Target
	refusal  *model.Result

	format    *contract.Format // nil if it takes events as they come
	narrowing *sync.Mutex      // lets the endpoint use one core at most for that
}

// send makes attempt number n. The target must have no refusal.
func (t *target) send(abort context.Context, cfg *Config, d *model.Delivery, n int, to egress.Reporter) {
	if t.queue != nil {
		cfg.Queues.Send(abort, t.queue, d, n, to)
		return
	}
	cfg.Egress.Send(egress.Request{
		Target: t.url, Tenant: d.Tenant, EventID: d.EventID, Attempt: n,
		ContentType: d.ContentType, Notice: d.Notice, Body: d.Body, Abort: abort,
	}, to)
}

// request is an attempt on its way.
type request struct {
	sender  *sender
	attempt *lanes.Attempt
	result  model.Result
	host    string
	abort   context.Context // can end only if the body is large

	recipe   string // of the body that it sends
	checksum uint32
}

var requests = sync.Pool{New: func() any { return new(request) }}

func newSender(cfg *Config, m *meters) *sender {
	return &sender{
		cfg: cfg, meters: m, finished: make(chan struct{}, 1),
		targets: map[string]target{}, aborts: map[*lanes.Attempt]context.CancelFunc{},
	}
}

func (s *sender) send(now model.Millis, a *lanes.Attempt) {
	d, req := &a.Run.Delivery, requests.Get().(*request)
	req.sender, req.attempt, req.abort = s, a, context.Background()
	t, ok := s.targets[d.Endpoint]
	if !ok || t.revision < a.Revision {
		t = s.prepare(d.Endpoint)
		s.targets[d.Endpoint] = t
	}
	if t.refusal != nil {
		req.refuse(*t.refusal)
		return
	}
	req.host = t.host
	if len(d.Body) > lanes.SlotBytes {
		req.abort, s.aborts[a] = context.WithCancel(context.Background())
	}
	if a.Number == 1 && d.Origin == model.OriginEvent {
		s.meters.firstAttempt.Update(max(0, now.Sub(d.EventTime)).Seconds())
	}
	// A restored database uses revisions again, so an equal one is not proof enough.
	if t.format != nil && (d.Revision != t.revision || !t.format.Selected(d.Recipe)) {
		go req.narrowAndSend(t, *d) // this takes time for each byte, so the loop must not do it
	} else {
		req.send(&t, d)
	}
}

// narrowAndSend sends a delivery whose endpoint has changed since it was routed, and may now take less of it.
func (req *request) narrowAndSend(t target, d model.Delivery) {
	cfg := req.sender.cfg
	t.narrowing.Lock()
	contract.Narrow(&d, cfg.Catalog.Types().Type(d.EventType), t.format, cfg.MaxEventBytes)
	t.narrowing.Unlock()
	if d.Fault != "" {
		req.refuse(model.Result{Fault: d.Fault, Message: d.Message})
		return
	}
	req.send(&t, &d)
}

func (req *request) send(t *target, d *model.Delivery) {
	req.checksum = contract.Checksum(d.Body)
	if len(d.Recipe) <= maxRecipeBytes {
		req.recipe = d.Recipe
	}
	t.send(req.abort, req.sender.cfg, d, req.attempt.Number, req)
}

// refuse ends an attempt that sends nothing.
func (req *request) refuse(r model.Result) {
	r.StartedAt = time.Now()
	req.Report(r)
}

func (s *sender) prepare(endpoint string) target {
	e, _ := s.cfg.Catalog.Endpoint(endpoint) // a lane sends only if there is one
	if e.Status == model.StatusDeleted {     // a moment ago; its lane is about to hear
		return target{revision: e.Revision, refusal: &model.Result{LocalFault: true}}
	}
	t := prepare(s.cfg, endpoint, e.Target, time.Duration(e.Policy.Timeout))
	t.revision = e.Revision
	if e.CompiledFormat != nil {
		t.format, t.narrowing = e.CompiledFormat, new(sync.Mutex)
	}
	return t
}

// prepare opens a sealed target. If that fails, its refusal is the result that
// attempts get instead.
func prepare(cfg *Config, endpoint string, sealed []byte, timeout time.Duration) (t target) {
	plain, err := cfg.Sealer.OpenTarget(endpoint, sealed)
	switch {
	case err != nil:
	case plain.Destination != nil:
		t.queue, err = cfg.Queues.Prepare(plain, timeout)
	default:
		t.url, err = cfg.Egress.Prepare(plain, timeout)
	}
	switch {
	case errors.Is(err, conns.ErrURL): // the API accepted the URL under other rules, which is no fault of its owner
		cfg.Logger.Error("an endpoint's URL is not allowed on this node, so its deliveries wait",
			"endpoint", endpoint, "reason", err)
		t.refusal = new(conns.LocalFailure(model.FaultBlocked, "the sender does not allow this kind of URL"))
	case err != nil:
		cfg.Logger.Error("cannot send to an endpoint", "endpoint", endpoint, "error", err)
		t.refusal = new(conns.LocalFailure(model.FaultRefused, "the sender could not read the endpoint's settings"))
	case t.queue != nil:
		t.host = t.queue.Host()
	default:
		t.host = t.url.Host()
	}
	return t
}

func (s *sender) forget(endpoint string) { delete(s.targets, endpoint) }

func (s *sender) abort(a *lanes.Attempt) {
	if abort := s.aborts[a]; abort != nil {
		abort()
	}
}

// Report implements egress.Reporter.
func (req *request) Report(r model.Result) {
	req.result = r
	req.result.Recipe, req.result.Checksum, req.result.Host = req.recipe, req.checksum, req.host
	if r.StatusCode == 0 && req.abort.Err() != nil {
		req.result.LocalFault, req.result.Message = true, "the sender ended the request early, to make room for others"
	}
	s := req.sender
	s.mu.Lock()
	s.results = append(s.results, req)
	first := len(s.results) == 1
	s.mu.Unlock()
	if first {
		select {
		case s.finished <- struct{}{}:
		default:
		}
	}
}

// finishAll gives the scheduler the results that have come.
func (s *sender) finishAll(now model.Millis, scheduler *lanes.Scheduler) {
	s.mu.Lock()
	s.spare, s.results = s.results, s.spare[:0]
	s.mu.Unlock()
	for _, req := range s.spare {
		if req.abort.Done() != nil {
			s.abort(req.attempt) // which only releases the context
			delete(s.aborts, req.attempt)
		}
		s.meters.countAttempt(&req.result)
		s.cfg.Tracer.Attempt(&req.attempt.Run.Delivery, req.attempt.Number, req.attempt.Trigger(), &req.result)
		scheduler.Finish(now, req.attempt, &req.result)
		*req = request{}
		requests.Put(req)
	}
	clear(s.spare)
}
