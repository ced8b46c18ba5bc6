package dispatch

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"hooklane/dataplane/catalog/catalogtest"
)

// hang is a status that is never sent.
const hang = 0

// receiver answers with its statuses in turn, and then keeps to the last.
type receiver struct {
	URL string
	t   *testing.T

	mu       sync.Mutex
	statuses []int
	seen     []string // event ids, as they came
	accepted map[string]bool
}

func newReceiver(t *testing.T, statuses ...int) *receiver {
	return receiverOn(t, "127.0.0.1", statuses...)
}

func receiverOn(t *testing.T, host string, statuses ...int) *receiver {
	listener, err := net.Listen("tcp", host+":0")
	if err != nil && host != "127.0.0.1" {
		t.Skipf("this system has no %s: %v", host, err)
	}
	catalogtest.Must(t, err)
	rc := &receiver{t: t, statuses: statuses, accepted: map[string]bool{}}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: rc}}
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	rc.URL = server.URL
	return rc
}

func (rc *receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := r.Header.Get("webhook-id")
	if body, err := io.ReadAll(r.Body); err == nil && strings.TrimSpace(string(body)) != bodyOf(id) {
		rc.t.Errorf("%s came with the body %q", id, body)
	}
	rc.mu.Lock()
	status := rc.statuses[0]
	if len(rc.statuses) > 1 {
		rc.statuses = rc.statuses[1:]
	}
	rc.seen = append(rc.seen, id)
	if status == http.StatusOK {
		rc.accepted[id] = true
	}
	rc.mu.Unlock()

	switch status {
	case hang:
		<-r.Context().Done()
		return
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(status)
	fmt.Fprint(w, "attempt ", r.Header.Get("webhook-attempt"))
}

func (rc *receiver) accept() {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	rc.statuses = []int{200}
}

// requests returns the event ids of all requests so far, sorted.
func (rc *receiver) requests() string {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	return strings.Join(slices.Sorted(slices.Values(rc.seen)), "")
}

func (rc *receiver) await(requests, accepted int) {
	rc.t.Helper()
	catalogtest.Eventually(rc.t, "the receiver has its requests", func() bool {
		rc.mu.Lock()
		defer rc.mu.Unlock()
		return len(rc.seen) >= requests && len(rc.accepted) >= accepted
	})
}
