package frontend

import (
	"container/list"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

// maxUnidentified bounds the requests that have not shown valid credentials, or not yet.
const maxUnidentified = 1024

// unidentified holds the requests whose callers are not known yet. Every request begins
// there, so refusing new ones would shut everybody out. The oldest request is ended instead.
type unidentified struct {
	ended *metrics.Counter

	mu       sync.Mutex
	requests list.List // of *request, oldest first
}

// Watch returns the handler for the listener. next serves all the front ends.
func (s *Shared) Watch(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		ctx, cancel := context.WithCancel(req.Context())
		defer cancel()
		r := &request{shared: s, deadlines: http.NewResponseController(w), cancel: cancel}
		s.unidentified.add(r)
		defer r.end()
		next.ServeHTTP(w, req.WithContext(context.WithValue(ctx, requestKey{}, r)))
	})
}

func (u *unidentified) add(r *request) {
	u.mu.Lock()
	defer u.mu.Unlock()
	r.element = u.requests.PushBack(r)
	if u.requests.Len() <= maxUnidentified {
		return
	}
	oldest := u.requests.Remove(u.requests.Front()).(*request)
	oldest.element = nil
	oldest.cancel()
	oldest.stopReading()
	oldest.stopWriting()
	u.ended.Inc()
}

// request is what Watch keeps of a request and its answer. Without Watch it is nil, and then nothing is bounded.
type request struct {
	shared    *Shared
	deadlines *http.ResponseController
	cancel    context.CancelFunc
	element   *list.Element // among the unidentified requests, and guarded by their lock
	answer    *Holding      // nil unless the answer holds payloads
}

type requestKey struct{}

func requestOf(ctx context.Context) *request {
	r, _ := ctx.Value(requestKey{}).(*request)
	return r
}

// identified says that the request's credentials are valid.
func (r *request) identified() {
	if r == nil {
		return
	}
	u := &r.shared.unidentified
	u.mu.Lock()
	defer u.mu.Unlock()
	if r.element != nil {
		u.requests.Remove(r.element)
		r.element = nil
	}
}

// Hold implements service.AnswerMemory.
func (r *request) Hold(ctx context.Context, tenant string, mostBytes int64, load func() (bytes int64)) error {
	if r == nil {
		load()
		return nil
	}
	if r.answer == nil {
		r.answer = &Holding{memory: r.shared.Answers, tenant: tenant, interrupt: r.stopWriting}
	}
	held := r.answer.held()
	err := r.answer.GrowTo(ctx, held+mostBytes)
	if err == nil {
		held += load()
	}
	r.answer.shrinkTo(held)
	return err
}

func (r *request) end() {
	r.identified()
	if r.answer != nil {
		r.answer.Release()
	}
}

// stopReading makes the reading of the body time out. Any goroutine may call it, until the handler returns.
func (r *request) stopReading() {
	if r != nil {
		_ = r.deadlines.SetReadDeadline(time.Now())
	}
}

// stopWriting does the same for the writing of the answer.
func (r *request) stopWriting() { _ = r.deadlines.SetWriteDeadline(time.Now()) }
