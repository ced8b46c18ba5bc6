//go:build !race

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// useSmallDisk puts the data dir on a file system of its own.
func (s *site) useSmallDisk(megabytes int) {
	must(s.t, os.Mkdir(s.dataDir, 0o700))
	if err := syscall.Mount("tmpfs", s.dataDir, "tmpfs", 0, fmt.Sprintf("size=%dm,mode=700", megabytes)); err != nil {
		s.t.Skipf("this test needs the right to mount a tmpfs: %v", err)
	}
	s.t.Cleanup(func() { must(s.t, syscall.Unmount(s.dataDir, syscall.MNT_DETACH)) })
}

// tally is a server for many endpoints that keeps no bodies.
type tally struct {
	mu  sync.Mutex
	got map[string]bool // by path and event id
}

func (c *tally) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	id := r.Header.Get("webhook-id")
	if _, err := io.Copy(io.Discard, r.Body); err == nil && strings.HasPrefix(id, "large_") {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.got[r.URL.Path+id] = true
	}
}

func (c *tally) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.got)
}

func (s *site) registerTally(endpoints int) *tally {
	c := &tally{got: map[string]bool{}}
	server := httptest.NewServer(c)
	s.t.Cleanup(server.Close)
	for i := range endpoints {
		s.post(http.StatusCreated, "/v1/webhook_endpoints", fmt.Sprintf(`{"url":"%s/%d"}`, server.URL, i))
	}
	return c
}

func largeEvent(n int) string {
	return envelope(fmt.Sprint("large_", n), "order.paid", `"`+strings.Repeat("x", 1_000_000)+`"`)
}

// awaitAll is patient for as long as deliveries keep coming.
func (c *tally) awaitAll(t *testing.T, want int) {
	for got := c.count(); got < want; got = c.count() {
		eventually(t, fmt.Sprintf("more than %d of %d deliveries", got, want), func() bool { return c.count() > got })
	}
}

func TestEventsThatFanOutPastTheDiskAreAllDelivered(t *testing.T) {
	const events, endpoints = 40, 20
	s := briskSite(t, "--allow-http")
	s.useSmallDisk(700)
	s.start()
	c := s.registerTally(endpoints)
	// So small a disk passes about two events in six seconds, and the tenant is refused until its backlog has gone.
	// That can take longer than patience, so the wait goes on for as long as deliveries keep coming.
	for n := 0; n < events; {
		accepted, delivered := n, c.count()
		eventually(t, "an event to be accepted, or one more delivery", func() bool {
			status, _, err := s.request(http.MethodPost, s.api+"/v1/events", largeEvent(n))
			if must(t, err); status == http.StatusAccepted {
				n++
			}
			return n > accepted || c.count() > delivered
		})
	}
	c.awaitAll(t, events*endpoints)
	s.awaitReady(s.ops)
}

func TestADiskThatSomethingElseFillsRefusesEventsAndStillSends(t *testing.T) {
	s := briskSite(t, "--allow-http")
	s.useSmallDisk(700)
	s.start()
	c := s.registerTally(2)
	s.post(http.StatusOK, "/v1/sending/pause", `{}`)
	s.post(http.StatusAccepted, "/v1/events", largeEvent(1))
	s.awaitMetric("hooklane_retry_log_deliveries", 2)

	other, err := os.Create(filepath.Join(s.dataDir, "other"))
	must(t, err)
	defer other.Close()
	must(t, syscall.Fallocate(int(other.Fd()), 0, 0, 300<<20))
	s.awaitMetric("hooklane_disk_full", 1)
	refusal := s.post(http.StatusServiceUnavailable, "/v1/events", largeEvent(2)).Get("error.message").Str
	if !strings.Contains(refusal, "disk is nearly full") {
		t.Errorf("the refusal says %q", refusal)
	}
	s.registerTally(1) // its ping still gets through
	s.post(http.StatusOK, "/v1/sending/resume", `{}`)
	c.awaitAll(t, 2)
}
