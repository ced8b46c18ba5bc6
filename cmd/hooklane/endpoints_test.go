package main

import (
	"net/http"
	"testing"
)

func TestGoneDisablesAnEndpoint(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	endpoint := s.register(r)
	r.answerAll(http.StatusGone)
	s.publish("refused")
	s.awaitField(endpoint, "status", "disabled")
	s.awaitField(endpoint, "disabled_reason", "gone")

	r.answerAll(http.StatusOK)
	s.publish("while-disabled")
	s.awaitMetric("hooklane_events_total", 2)
	s.post(http.StatusOK, endpoint+"/enable", "")
	s.publish("after")
	r.awaitDelivered("after")
	r.expectNone("while-disabled")
	if got := r.attempts("refused"); len(got) != 1 {
		t.Errorf("the event that got 410 was sent %d times", len(got))
	}
}

func TestPauseCollectsUntilResume(t *testing.T) {
	s := briskSite(t).start()
	paused, other := s.newReceiver(), s.newReceiver()
	endpoint := s.register(paused)
	s.register(other)
	s.post(http.StatusOK, endpoint+"/pause", "")
	ids := eventIDs(30)
	s.publish(ids...)
	other.awaitDelivered(ids...)
	s.stop()
	s.start().publish("last")
	other.awaitDelivered("last")
	ids = append(ids, "last")
	paused.expectNone(ids...)

	s.post(http.StatusOK, endpoint+"/resume", "")
	paused.awaitDelivered(ids...)
}

func TestDisableFailsWhatWaits(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	endpoint := s.register(r)
	s.post(http.StatusOK, endpoint+"/pause", "")
	waiting := eventIDs(5)
	s.publish(waiting...)
	s.awaitMetric("hooklane_retry_log_deliveries", 5)
	s.post(http.StatusOK, endpoint+"/disable", "")
	s.awaitMetric("hooklane_dead_letters_total", 5)

	s.post(http.StatusOK, endpoint+"/enable", "")
	s.publish("after")
	r.awaitDelivered("after")
	r.expectNone(waiting...)
}

func TestHealthFailsAndRecovers(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	endpoint := s.register(r)
	s.awaitField(endpoint, "health", "healthy")
	r.answerAll(http.StatusInternalServerError)
	ids := eventIDs(40)
	s.publish(ids...)
	s.awaitField(endpoint, "health", "failing")

	r.answerAll(http.StatusOK)
	r.awaitDelivered(ids...)
	s.awaitField(endpoint, "health", "healthy")
	s.awaitMetric("hooklane_retry_log_deliveries", 0)
}
