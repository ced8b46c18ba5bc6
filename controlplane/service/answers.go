package service

import (
	"context"
	"fmt"
	"net/http"

	"github.com/VictoriaMetrics/metrics"
)

// answerCounts counts requests by the class of their status, from 2xx to 5xx.
type answerCounts [4]*metrics.Counter

func newAnswerCounts(set *metrics.Set) (counts answerCounts) {
	for i := range counts {
		counts[i] = set.GetOrCreateCounter(fmt.Sprintf(`hooklane_api_requests_total{class="%dxx"}`, i+2))
	}
	return counts
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := &notedAnswer{ResponseWriter: w, status: http.StatusOK}
	s.serveGate(answer, r)
	s.answers.count(r.Context(), answer.status)
}

func (c answerCounts) count(ctx context.Context, status int) {
	// Neither a route that the operator has turned off nor a caller that left is an outage.
	if status < http.StatusInternalServerError || status != http.StatusNotImplemented && ctx.Err() == nil {
		c[status/100-2].Inc()
	}
}

type notedAnswer struct {
	http.ResponseWriter
	status int
	begun  bool
}

func (a *notedAnswer) WriteHeader(status int) {
	if a.begun { // the framework reports a failed write as if it could still answer
		return
	}
	a.status, a.begun = max(status, http.StatusOK), status >= http.StatusOK
	a.ResponseWriter.WriteHeader(status)
}

// Unwrap lets a route set its deadlines.
func (a *notedAnswer) Unwrap() http.ResponseWriter { return a.ResponseWriter }
