package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"
)

func TestEventsInABatchKeepTheirOwnHistoryAndOrder(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	endpoint := s.register(r, `"batch":{"max_events":10,"max_wait":"500ms"},"ordering":"key"`)
	var accepted []string // in the order of arrival
	largest, batchOf := 0, map[string]string{}
	r.answerWith(func(w webhook) int {
		var ids []string
		for _, id := range gjson.Get(w.body, "events.#.id").Array() {
			ids, batchOf[id.Str] = append(ids, id.Str), w.id
		}
		if largest = max(largest, len(ids)); slices.Contains(ids, "bad") {
			return http.StatusBadRequest
		}
		accepted = append(accepted, ids...)
		return http.StatusOK
	})
	events := []string{sampleEvent("bad")}
	for i := range 24 {
		events = append(events, fmt.Sprintf(`{"id":"%c%d","type":"order.paid","ordering_key":"%[1]c","data":{}}`, 'a'+i%8, i/8))
	}
	s.post(http.StatusAccepted, "/v1/events/batch", strings.Join(events, "\n"))
	s.awaitJSON(endpoint+"/deliveries?status=delivered", "data.#", "24")
	attempt := s.awaitJSON("/v1/events/a2/attempts", "data.0.status_code", "200").Get("data.0")
	sent := s.awaitJSON("/v1/events/a2/attempts/"+attempt.Get("id").Str+"/body", "body.id", "a2")
	s.awaitJSON("/v1/events/bad/attempts", "data.2.status_code", "400")
	s.stop()

	r.answerAll(http.StatusOK) // whose lock makes it safe to read on
	if want := batchOf["a2"]; attempt.Get("batch_id").Str != want || sent.Get("batch_id").Str != want {
		t.Errorf("it went in %s, but the history has %s and %s", want, attempt, sent)
	}
	for _, key := range "abcdefgh" {
		got := slices.DeleteFunc(slices.Clone(accepted), func(id string) bool { return rune(id[0]) != key })
		if want := strings.Fields(fmt.Sprintf("%c0 %[1]c1 %[1]c2", key)); !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	}
	if largest < 2 || largest > 10 {
		t.Errorf("the largest batch had %d events", largest)
	}
}

func TestEachEndpointGetsItsOwnFormAndChannels(t *testing.T) {
	s := briskSite(t).start()
	chat, cloud, europe := s.newReceiver(), s.newReceiver(), s.newReceiver()
	chatPath := s.register(chat, `"template":"{'text': 'Paid ' + data.order}"`)
	s.register(cloud, `"payload":"cloudevents"`)
	s.register(europe, `"channels":["eu"]`)
	s.post(http.StatusAccepted, "/v1/events", `{"id":"us","type":"order.paid","channels":["us"],"data":{"order":"\"A\""}}`)
	s.post(http.StatusAccepted, "/v1/events", `{"id":"eu","type":"order.paid","channels":["uk","eu"],"data":{}}`)

	if got := chat.await("us", http.StatusOK).body; got != `{"text":"Paid \"A\""}` {
		t.Errorf("the template gave %s", got)
	}
	got := cloud.await("us", http.StatusOK)
	if gjson.Get(got.body, "[specversion,id,data.order]").Raw != `["1.0","us","\"A\""]` || !strings.HasPrefix(got.contentType, "application/cloudevents+json") {
		t.Errorf("the CloudEvent was %+v", got)
	}
	europe.awaitDelivered("eu")
	europe.expectNone("us")
	if failed := s.awaitJSON(chatPath+"/attempts?status=failed", "data.0.event_id", "eu"); !strings.Contains(failed.Raw, "the event has no order") {
		t.Errorf("the attempt does not say why: %s", failed)
	}
	s.stop()
}

func TestAScheduledRotationBreaksNoReceiver(t *testing.T) {
	s := briskSite(t, "--allow-http").start()
	type request struct {
		header http.Header
		body   []byte
	}
	var latest atomic.Pointer[request]
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a part of it fails the check
		latest.Store(&request{r.Header, body})
	}))
	defer server.Close()
	operator := s.newReceiver()
	s.tenant = "hooklane-operator"
	s.register(operator)
	s.tenant = testTenant
	created := s.post(http.StatusCreated, "/v1/webhook_endpoints", `{"url":"`+server.URL+`","rotate_every":"12s"}`)
	endpoint := "/v1/webhook_endpoints/" + created.Get("id").Str
	fetched := s.awaitJSON(endpoint+"/secret", "id", created.Get("id").Str)
	signers := func() (names string) {
		s.post(http.StatusOK, endpoint+"/test", "")
		for i, shown := range []gjson.Result{created, fetched} {
			verifier, err := webhooks.NewWebhook(shown.Get("secret").Str)
			if must(t, err); verifier.Verify(latest.Load().body, latest.Load().header) == nil {
				names += []string{"old ", "new"}[i]
			}
		}
		return names
	}
	s.expect(http.StatusOK, http.MethodPatch, s.api+endpoint, `{"rotate_every":"90d"}`)
	if got := signers(); got != "old new" {
		t.Errorf("during the overlap it is signed by %q", got)
	}
	eventually(t, "the notice", func() bool { return operator.gotBody(`"endpoint.secret_rotated"`) })
	if operator.gotBody(fetched.Get("secret").Str) {
		t.Error("the notice holds the secret")
	}
	s.awaitJSON(endpoint, "previous_secret_expires_at", "")
	if got := signers(); got != "new" {
		t.Errorf("after the overlap it is signed by %q", got)
	}
	s.stop()
}
