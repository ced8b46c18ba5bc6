package api

import (
	"container/list"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/fair"
)

// maxStrangers bounds the requests that have not shown good credentials, or not yet.
const maxStrangers = 1024

// entrance watches every request, whatever its protocol, for what it holds outside its handler's work:
// its place while nobody knows whose it is, and its answer while the caller does not read.
//
// Every request begins as a stranger's, so refusing new ones would shut everybody out. The oldest is ended instead.
type entrance struct {
	answers *fair.Pool
	ended   *metrics.Counter

	mu        sync.Mutex
	strangers list.List // of *exchange, oldest first
}

func newEntrance(answerBytes int64, set *metrics.Set) *entrance {
	e := &entrance{answers: fair.NewPool(answerBytes), ended: set.GetOrCreateCounter("hooklane_api_strangers_ended_total")}
	set.GetOrCreateGauge("hooklane_api_answer_bytes", func() float64 { return float64(e.answers.Used()) })
	return e
}

// Watch returns the handler for a listener. next serves the API, and whatever calls it: gRPC and the portal.
func (s *Server) Watch(next http.Handler) http.Handler {
	e := s.shares.entrance
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		x := &exchange{ResponseWriter: w, entrance: e, cancel: cancel}
		e.enter(x)
		defer x.identify("")
		next.ServeHTTP(x, r.WithContext(context.WithValue(ctx, exchangeKey{}, x)))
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
	_ = http.NewResponseController(oldest).SetWriteDeadline(time.Now())
	e.ended.Inc()
}

// hasRoomFor reports whether a party has read enough of its answers to be given more.
func (e *entrance) hasRoomFor(party string) bool {
	held := e.answers.Held(party)
	return held == 0 || fair.Admits(held, 0, e.answers.Size()-e.answers.Used())
}

// exchange is one request and its answer. Its methods do nothing if it is nil, as it is without Watch.
type exchange struct {
	http.ResponseWriter
	entrance *entrance
	cancel   context.CancelFunc

	party string
	place *list.Element // among the strangers; guarded by the entrance's lock
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}

// identify says whose the request is. Only the first call counts.
func (x *exchange) identify(party string) {
	if x == nil {
		return
	}
	x.entrance.mu.Lock()
	defer x.entrance.mu.Unlock()
	if x.place != nil {
		x.entrance.strangers.Remove(x.place)
		x.place, x.party = nil, party
	}
}

// stopReading makes the reading of the body time out. Any goroutine may call it, until the handler returns.
func (x *exchange) stopReading() {
	if x != nil {
		_ = http.NewResponseController(x).SetReadDeadline(time.Now())
	}
}

// Write counts a large answer until it is on its way. The bytes exist already, so it is the next call that is refused.
func (x *exchange) Write(p []byte) (int, error) {
	if len(p) > reservedBytes {
		x.entrance.answers.Force(x.party, int64(len(p)))
		defer x.entrance.answers.Release(x.party, int64(len(p)))
	}
	return x.ResponseWriter.Write(p)
}

// Flush is what Connect looks for in the writer of a stream.
func (x *exchange) Flush() { _ = http.NewResponseController(x.ResponseWriter).Flush() }

// Unwrap lets a route set its deadlines.
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }
