package neighbours

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"hooklane/internal/certs"
)

// behaviour is how the flood's endpoints answer.
type behaviour int

const (
	healthy behaviour = iota
	hanging
	failing
)

// quietPath always answers at once.
const quietPath = "/quiet"

// receiver serves endpoint n at /n.
type receiver struct {
	domain  string
	port    int
	rootPEM string
	server  *http.Server
	tracker *tracker

	mu        sync.Mutex
	behaviour behaviour
	changed   chan struct{} // closed when the behaviour changes
}

func startReceiver(domain string, endpoints, events int) (*receiver, error) {
	authority, err := certs.NewAuthority()
	if err != nil {
		return nil, err
	}
	certificate, err := authority.Issue("*." + domain)
	if err != nil {
		return nil, err
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		return nil, err
	}
	r := &receiver{
		domain: domain, port: listener.Addr().(*net.TCPAddr).Port, rootPEM: string(authority.PEM()),
		tracker: newTracker(endpoints, events), changed: make(chan struct{}),
	}
	r.server = &http.Server{
		Handler: r, ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	go r.server.Serve(listener) //nolint:errcheck // it ends with Close
	return r, nil
}

func (r *receiver) close() { _ = r.server.Close() }

// url gives each tenant a host of its own.
func (r *receiver) url(tenant int, path string) string {
	return fmt.Sprintf("https://n%d.%s:%d%s", tenant, r.domain, r.port, path)
}

func (r *receiver) behave(b behaviour) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.changed)
	r.behaviour, r.changed = b, make(chan struct{})
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	b, changed := r.behaviour, r.changed
	r.mu.Unlock()
	endpoint, err := strconv.Atoi(strings.TrimPrefix(request.URL.Path, "/"))
	switch {
	case err != nil:
	case b == hanging:
		hang(request.Context(), changed)
	case b == failing:
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		if _, err := io.Copy(io.Discard, request.Body); err == nil {
			r.tracker.arrive(endpoint, parseEventID(request.Header.Get("webhook-id")))
		}
	}
}

// hang reads nothing, and in the end closes the connection.
func hang(ctx context.Context, until <-chan struct{}) {
	select {
	case <-until:
	case <-ctx.Done():
	}
	panic(http.ErrAbortHandler)
}
