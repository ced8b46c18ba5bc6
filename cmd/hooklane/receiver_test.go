package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"hooklane/internal/model"
)

// hang is the answer that never comes.
const hang = 0

// webhook is a request that a receiver verified, and its answer.
type webhook struct {
	id, attempt, contentType, notice, body string
	status                                 int
}

// receiver is a customer's HTTPS server. It fails the test on a request that the
// official library does not verify.
type receiver struct {
	site        *site
	url, secret string

	mu     sync.Mutex
	answer func(webhook) int
	got    map[string][]webhook // by id
}

func (s *site) newReceiver() *receiver {
	r := &receiver{site: s, secret: model.NewSecret().String(), got: map[string][]webhook{}}
	r.answerAll(http.StatusOK)
	verifier, err := webhooks.NewWebhook(r.secret)
	must(s.t, err)
	certificate, err := s.authority.Issue("shop.hooks.example")
	must(s.t, err)

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return // the sender was killed
		}
		if err := verifier.Verify(body, req.Header); err != nil {
			s.t.Errorf("%s: %v", req.Header.Get("webhook-id"), err)
		}
		if status := r.record(req.Header, string(body)); status != hang {
			w.WriteHeader(status)
			return
		}
		select {
		case <-req.Context().Done():
		case <-s.t.Context().Done():
		}
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	s.t.Cleanup(server.Close)
	r.url = fmt.Sprintf("https://shop.hooks.example:%d/in", server.Listener.Addr().(*net.TCPAddr).Port)
	return r
}

func (r *receiver) record(header http.Header, body string) (status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := webhook{id: header.Get("webhook-id"), attempt: header.Get("webhook-attempt"), contentType: header.Get("Content-Type"), notice: header.Get(model.NoticeHeader), body: body}
	w.status = r.answer(w)
	r.got[w.id] = append(r.got[w.id], w)
	return w.status
}

// answerWith sets the answers from now on. They are asked for one at a time.
func (r *receiver) answerWith(answer func(webhook) int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

func (r *receiver) answerAll(status int) { r.answerWith(func(webhook) int { return status }) }

func (r *receiver) attempts(id string) []webhook {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.got[id])
}

// await returns the first attempt of an event that was answered with status.
func (r *receiver) await(id string, status int) (found webhook) {
	r.site.t.Helper()
	eventually(r.site.t, fmt.Sprintf("%s to arrive and get %d", id, status), func() bool {
		return slices.ContainsFunc(r.attempts(id), func(w webhook) bool { found = w; return w.status == status })
	})
	return found
}

func (r *receiver) awaitDelivered(ids ...string) {
	r.site.t.Helper()
	for _, id := range ids {
		r.await(id, http.StatusOK)
	}
}

func (r *receiver) expectNone(ids ...string) {
	r.site.t.Helper()
	for _, id := range ids {
		if got := r.attempts(id); len(got) > 0 {
			r.site.t.Errorf("%s was sent: %v", id, got)
		}
	}
}

func eventIDs(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint("evt_", i)
	}
	return ids
}

// envelope returns an event in the form of its webhook's body, which must then
// arrive unchanged.
func envelope(id, eventType, data string) string {
	return fmt.Sprintf(`{"id":%q,"type":%q,"created_at":"2026-11-02T09:15:00.10+01:00","data":%s}`, id, eventType, data)
}

func (r *receiver) gotBody(part string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, attempts := range r.got {
		if strings.Contains(attempts[0].body, part) {
			return true
		}
	}
	return false
}

func (r *receiver) awaitAttempts(id string, n int) []webhook {
	r.site.t.Helper()
	eventually(r.site.t, fmt.Sprint(id, " to arrive ", n, " times"), func() bool { return len(r.attempts(id)) == n })
	return r.attempts(id)
}
