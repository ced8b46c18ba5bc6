package service

import (
	"container/list"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

// maxStrangers bounds the requests that have not shown good credentials, or not yet.
const maxStrangers = 1024

// entrance bounds the requests, of any protocol, of which nobody knows yet whose they are.
// Every request begins so, and refusing new ones would shut everybody out. The oldest is ended instead.
type entrance struct {
	ended *metrics.Counter

	mu        sync.Mutex
	strangers list.List // of *exchange, oldest first
}

func newEntrance(set *metrics.Set) *entrance {
	return &entrance{ended: set.GetOrCreateCounter("hooklane_api_strangers_ended_total")}
}

// Watch returns the handler for a listener. next serves the API, and whatever calls it: gRPC and the portal.
func (s *Server) Watch(next http.Handler) http.Handler {
	e := s.shares.entrance
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		x := &exchange{entrance: e, deadlines: http.NewResponseController(w), cancel: cancel}
		e.enter(x)
		defer x.end()
		next.ServeHTTP(w, r.WithContext(context.WithValue(ctx, exchangeKey{}, x)))
	})
}

func (e *entrance) enter(x *exchange) {
	e.mu.Lock()
	defer e.mu.Unlock()
	x.place = e.strangers.PushBack(x)
	if e.strangers.Len() <= maxStrangers {
		return
	}
	oldest := e.strangers.Remove(e.strangers.Front()).(*exchange)
	oldest.place = nil
	oldest.cancel()
	oldest.stopReading()
	oldest.stopWriting()
	e.ended.Inc()
}

// exchange is one request and its answer. Its methods do nothing if it is nil, as it is without Watch.
type exchange struct {
	entrance  *entrance
	deadlines *http.ResponseController
	cancel    context.CancelFunc
	place     *list.Element // among the strangers; guarded by the entrance's lock

	mu     sync.Mutex // the portal makes several calls for one page
	answer *holding   // nil unless it holds payloads
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}

// identify says that the request's credentials are good.
func (x *exchange) identify() {
	if x == nil {
		return
	}
	x.entrance.mu.Lock()
	defer x.entrance.mu.Unlock()
	if x.place != nil {
		x.entrance.strangers.Remove(x.place)
		x.place = nil
	}
}

func (x *exchange) end() {
	x.identify()
	if x.answer != nil {
		x.answer.release()
	}
}

// stopReading makes the reading of the body time out. Any goroutine may call it, until the handler returns.
func (x *exchange) stopReading() {
	if x != nil {
		_ = x.deadlines.SetReadDeadline(time.Now())
	}
}

// stopWriting does the same for the answer.
func (x *exchange) stopWriting() {
	if x != nil {
		_ = x.deadlines.SetWriteDeadline(time.Now())
	}
}
