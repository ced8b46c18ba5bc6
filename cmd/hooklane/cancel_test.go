package main

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"hooklane/internal/testutil/cutproxy"
	"hooklane/internal/testutil/pgtest"
)

// actingAs returns the site as another caller sees it.
func (s *site) actingAs(key, tenant string) *site {
	other := *s
	other.adminKey, other.tenant = key, tenant
	if tenant == "" {
		other.client = &http.Client{Transport: withoutTenant{s.client.Transport}}
	}
	return &other
}

func (s *site) operatorKey(name, role string) (id, key string) {
	s.t.Helper()
	made := s.post(http.StatusCreated, "/v1/operator_keys", fmt.Sprintf(`{"name":%q,"role":%q}`, name, role))
	return made.Get("id").Str, made.Get("key").Str
}

func (s *site) publishAs(eventType string, ids ...string) {
	s.t.Helper()
	var events []string
	for _, id := range ids {
		events = append(events, fmt.Sprintf(`{"id":%q,"type":%q,"data":{"private":"of-%[1]s"}}`, id, eventType))
	}
	for some := range slices.Chunk(events, 1000) {
		s.post(http.StatusAccepted, "/v1/events/batch", "["+strings.Join(some, ",")+"]")
	}
}

func (s *site) awaitDelivery(eventID, status string) {
	s.t.Helper()
	s.awaitAnswer("/v1/events/"+eventID+"/deliveries", "data.0.status", status)
}

func TestACancellationReachesWhatIsNotYetRouted(t *testing.T) {
	c := newCluster(t)
	c.giveKeys()
	c.start("--roles", "api,recorder")
	r := c.newReceiver()
	endpoint := c.post(http.StatusCreated, "/v1/webhook_endpoints", fmt.Sprintf(`{"url":%q,"secret":%q,"verify":false}`, r.url, r.secret)).Get("id").Str
	c.publishAs("order.paid", "bad", "erased", "good")
	id := c.post(http.StatusCreated, "/v1/cancellations", `{"event_ids":["bad"],"endpoint":"`+endpoint+`"}`).Get("id").Str
	c.expect(http.StatusNoContent, http.MethodDelete, c.api+"/v1/events/erased/payload", "")
	c.runNode()
	r.awaitDelivered("good")
	c.awaitDelivery("bad", "cancelled")
	c.awaitDelivery("erased", "cancelled")
	r.expectNone("bad", "erased")
	c.expect(http.StatusOK, http.MethodDelete, c.api+"/v1/cancellations/"+id, "")
	r.awaitDelivered("bad")
}

func TestNoAttemptStartsOnceACancellationHasReturned(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	endpoint := s.register(r, `"rate_limit":200,"max_concurrency":1,"ordering":"key"`)
	ids := eventIDs(3000)
	s.publishAs("order.paid", ids...)
	r.awaitDelivered(ids[5])
	s.post(http.StatusCreated, "/v1/cancellations", `{"types":["order.*"]}`)
	arrived := func() (n int) {
		for _, id := range ids {
			n += len(r.attempts(id))
		}
		return n
	}
	before := arrived()
	s.publishAs("order.paid", "later")
	r.awaitDelivered("later")
	s.awaitAnswer(endpoint+"/deliveries?status=pending", "data.#", "0")
	after := arrived()
	if after > before+1 || after == len(ids) { // one may have been under way
		t.Errorf("%d had arrived when the call returned, and %d in the end", before, after)
	}
	s.awaitMetric("hooklane_deliveries_cancelled_total", float64(len(ids)-after))
	s.awaitAnswer("/v1/cluster", "backlog.[waiting,deliveries]", "[0,0]")
}

func TestAnOperatorKeyPublishesWhileTheDatabaseIsDown(t *testing.T) {
	database, err := url.Parse(pgtest.URL(t))
	must(t, err)
	s := briskSite(t)
	s.giveKeys()
	proxy := cutproxy.Start(t, database.Host, nil)
	database.Host = proxy.Addr()
	s.flags = append(s.flags, "--database", database.String())
	s.start()
	r := s.newReceiver()
	s.register(r)
	_, key := s.operatorKey("billing", "publisher")
	revokedID, revoked := s.operatorKey("old", "publisher")
	s.expect(http.StatusNoContent, http.MethodDelete, s.api+"/v1/operator_keys/"+revokedID, "")

	proxy.Cut()
	for _, id := range []string{"running", "restarted"} {
		if id == "restarted" {
			s.stop()
			s.start()
		}
		eventually(t, "the key to be accepted", func() bool {
			status, answer, _ := s.actingAs(key, testTenant).request(http.MethodPost, s.api+"/v1/events", sampleEvent(id))
			if status != http.StatusAccepted && (id == "running" || status != http.StatusServiceUnavailable) {
				t.Fatalf("%s: %d %s", id, status, answer)
			}
			return status == http.StatusAccepted
		})
		r.awaitDelivered(id)
		if status, _, _ := s.actingAs(revoked, testTenant).request(http.MethodPost, s.api+"/v1/events", sampleEvent("x")); status == http.StatusAccepted {
			t.Error("a revoked key has published")
		}
	}
}
