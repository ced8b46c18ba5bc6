package dispatch

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"hooklane/internal/fair"
	"hooklane/internal/model"
	"hooklane/internal/task"
	"hooklane/lanes"
)

// unsentPerSender is how many requests may wait for each sender, which is a few milliseconds of its work.
// The other runs stay in their lanes, so the scheduler still decides whose turn it is when CPU is short.
const unsentPerSender = 256

// senders sign, encrypt and write the attempts, on a goroutine for each core. An endpoint has one sender, so its
// requests start in order, and its connections stay in one core's cache. Only the loop calls the methods, but for run.
type senders struct {
	cfg    *Config
	meters *meters

	formatting *fair.Pool // a slot for each core, for the bodies that are made at each attempt

	inboxes   []*mailbox // one for each sender
	results   *mailbox
	unsent    atomic.Int64 // in the inboxes
	maxUnsent int64

	endpoints  map[string]*endpoint
	nextSender int                                   // for the next endpoint
	aborts     map[*lanes.Attempt]context.CancelFunc // of the attempts with large bodies
	partitions map[int32]abortable                   // for the other attempts
	free       []*request
}

type abortable struct {
	ctx   context.Context
	abort context.CancelFunc
}

func newSenders(cfg *Config, m *meters) *senders {
	s := &senders{
		cfg: cfg, meters: m, results: newMailbox(), formatting: fair.NewPool(int64(runtime.GOMAXPROCS(0))),
		endpoints: map[string]*endpoint{}, aborts: map[*lanes.Attempt]context.CancelFunc{}, partitions: map[int32]abortable{},
	}
	for range runtime.GOMAXPROCS(0) {
		s.inboxes = append(s.inboxes, newMailbox())
		s.maxUnsent += unsentPerSender
	}
	return s
}

// run works until ctx ends. What has not been started by then is never reported.
func (s *senders) run(ctx context.Context) error {
	var running sync.WaitGroup
	for i, inbox := range s.inboxes {
		running.Go(func() { task.Named(ctx, "sender", i, func(ctx context.Context) { s.serve(ctx, inbox) }) })
	}
	running.Wait()
	return nil
}

func (s *senders) serve(ctx context.Context, inbox *mailbox) {
	for {
		select {
		case <-inbox.filled:
		case <-ctx.Done():
			return
		}
		inbox.drain(func(req *request) {
			req.start()
			if s.unsent.Add(-1) == s.maxUnsent/2 { // the loop may be waiting for room
				s.results.wake()
			}
		})
	}
}

// full reports whether the loop must start no attempt for now. It is woken when half of the unsent requests have gone.
func (s *senders) full() bool { return s.unsent.Load() >= s.maxUnsent }

func (s *senders) send(now model.Millis, a *lanes.Attempt) {
	req := s.newRequest()
	req.attempt, req.to, req.owned = a, s.endpointFor(a), s.contextOf(a.Run.Partition)
	req.abort = req.owned
	if a.MayBeAborted() {
		req.abort, s.aborts[a] = context.WithCancel(req.owned)
	}
	s.noteStart(now, a)
	for _, other := range a.Others {
		s.noteStart(now, other)
	}
	s.unsent.Add(1)
	req.to.sender.put(req)
}

func (s *senders) noteStart(now model.Millis, a *lanes.Attempt) {
	if a.Number == 1 && a.Run.Origin == model.OriginEvent {
		s.meters.firstAttempt.Update(max(0, now.Sub(a.Run.EventTime)).Seconds())
	}
}

func (s *senders) noteEnd(req *request, a *lanes.Attempt, r *model.Result) {
	if handedOver := r.LocalFault && req.owned.Err() != nil; !handedOver { // the next owner counts its own attempt
		s.meters.countAttempt(r)
	}
	s.cfg.Tracer.Attempt(&a.Run.Delivery, a.Number, a.Trigger(), r)
}

func (s *senders) newRequest() *request {
	last := len(s.free) - 1
	if last < 0 {
		return &request{senders: s}
	}
	req := s.free[last]
	s.free = s.free[:last]
	return req
}

func (s *senders) endpointFor(a *lanes.Attempt) *endpoint {
	to := s.endpoints[a.Run.Endpoint]
	if to == nil || to.minRevision < a.Revision {
		s.nextSender = (s.nextSender + 1) % len(s.inboxes)
		to = &endpoint{sender: s.inboxes[s.nextSender], minRevision: a.Revision}
		s.endpoints[a.Run.Endpoint] = to
	}
	return to
}

func (s *senders) forget(endpoint string) { delete(s.endpoints, endpoint) }

func (s *senders) abort(a *lanes.Attempt) {
	if abort := s.aborts[a]; abort != nil {
		abort()
	}
}

// contextOf returns a context that ends when the node gives a partition up.
func (s *senders) contextOf(partition int32) context.Context {
	p, found := s.partitions[partition]
	if !found {
		p.ctx, p.abort = context.WithCancel(context.Background())
		s.partitions[partition] = p
	}
	return p.ctx
}

// abortPartitions ends the requests of partitions that the node has given up. Their next owner makes those attempts
// again at once, and the receivers would otherwise see twice their max_concurrency.
func (s *senders) abortPartitions(gone func(partition int32) bool) {
	for partition, p := range s.partitions {
		if gone(partition) {
			p.abort()
			delete(s.partitions, partition)
		}
	}
}

// finishAll gives the scheduler the results that have come.
func (s *senders) finishAll(now model.Millis, scheduler *lanes.Scheduler) {
	s.results.drain(func(req *request) {
		if req.abort != req.owned {
			s.abort(req.attempt) // which only releases the context
			delete(s.aborts, req.attempt)
		}
		var each []model.Result
		if req.batch == nil {
			s.noteEnd(req, req.attempt, &req.result)
		} else {
			each = req.batch.resultsOf(&req.result)
			for i, a := range req.batch.attempts {
				s.noteEnd(req, a, &each[i])
			}
		}
		scheduler.Finish(now, req.attempt, &req.result, each...)
		*req = request{senders: s}
		s.free = append(s.free, req)
	})
}
