package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/testutil/cqltest"
	"hooklane/internal/testutil/cutproxy"
	"hooklane/internal/testutil/mailtest"
	"hooklane/internal/testutil/pgtest"
)

// as returns the same site with a tenant's own credentials.
func (s *site) as(scopes string) *site {
	owner := *s
	owner.adminKey = s.post(http.StatusCreated, "/v1/tenants/"+testTenant+"/keys", `{"scopes":[`+scopes+`]}`).Get("key").Str
	return &owner
}

// awaitJSON polls a route until a path in its answer is as wanted.
func (s *site) awaitJSON(route, path, want string) (answer gjson.Result) {
	s.t.Helper()
	defer func() {
		if s.t.Failed() {
			s.t.Logf("the last answer was %.2000s", answer.Raw)
		}
	}()
	eventually(s.t, fmt.Sprintf("%s of %s to be %s", path, route, want), func() bool {
		time.Sleep(50 * time.Millisecond)
		_, text, _ := s.request(http.MethodGet, s.api+route, "")
		answer = gjson.Parse(text)
		return answer.Get(path).String() == want
	})
	return answer
}

func TestAnOutageIsMadeGood(t *testing.T) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { tellTheStory(briskSite(t)) })
	t.Run("postgres", func(t *testing.T) {
		database, c := pgtest.URL(t), newCluster(t)
		c.giveKeys()
		tellTheStory(c.site, "--database", database)
	})
	t.Run("cassandra", func(t *testing.T) {
		store := cqltest.URL(t)
		tellTheStory(newCluster(t).site, "--history", store)
	})
}

func tellTheStory(s *site, flags ...string) {
	t, inbox := s.t, mailtest.Start(s.t)
	s.start(append(flags, "--failing-after", "100ms", "--disable-after", "2s", "--calls-per-minute", "0",
		"--smtp", inbox.URL, "--mail-from", "Shop <hooks@platform.example>", "--notice-delay", "1s")...)
	owner, r, began := s.as(`"webhook:read","webhook:write","webhook:retry"`), s.newReceiver(), time.Now()
	owner.expect(http.StatusOK, http.MethodPatch, s.api+"/v1/tenants/"+testTenant, `{"emails":["ops@shop.example"]}`)
	endpoint := owner.register(r)
	operator := s.newReceiver()
	s.importRows(fmt.Sprintf(`{"tenant":"hooklane-operator","external_id":"ops","url":%q,"secret":%q}`, operator.url, operator.secret)).succeed()

	sent := map[string]string{}
	publish := func(when string) {
		for i := range 8 {
			id := fmt.Sprint(when, i)
			sent[id] = envelope(id, "order.paid", fragileData)
			s.post(http.StatusAccepted, "/v1/events", sent[id])
		}
	}
	publish("before")
	owner.awaitJSON(endpoint+"/deliveries?status=delivered", "data.#", "8")
	r.answerAll(http.StatusServiceUnavailable)
	publish("down")
	owner.awaitJSON(endpoint, "disabled_reason", "failing_too_long")
	publish("disabled")

	eventually(t, "the owner's mail", func() bool { return inbox.Holds("ops@shop.example", "so it was disabled") })
	eventually(t, "the operator's webhook", func() bool { return operator.gotBody(`"type":"endpoint.disabled"`) })
	owner.awaitJSON(endpoint+"/deliveries?status=failed", "data.#", "8")
	owner.awaitJSON("/v1/events?delivered=false", "data.#", "8")
	owner.awaitJSON(endpoint+"/attempts?status=failed", "data.0.status_code", "503")

	r.answerAll(http.StatusOK)
	owner.post(http.StatusOK, endpoint+"/enable", "")
	job := owner.post(http.StatusAccepted, endpoint+"/replay", fmt.Sprintf(`{"from":%d,"only_failed":true,"include_missing":true}`, began.Unix()))
	if done := owner.awaitJSON("/v1/replays/"+job.Get("id").Str, "status", "completed"); done.Get("sent").Int() != 16 {
		t.Errorf("the replay ended as %s", done)
	}
	for id, event := range sent {
		got, shown := r.await(id, http.StatusOK), gjson.Get(owner.get(s.api+"/v1/events/"+id), "data").Raw
		if got.body != event || shown != fragileData || strings.HasPrefix(id, "before") && len(r.attempts(id)) > 1 {
			t.Errorf("%s arrived as %+v, and is shown as %s", id, r.attempts(id), shown)
		}
	}
	owner.awaitJSON(endpoint+"/deliveries?status=delivered", "data.#", "24")
	owner.awaitJSON(endpoint+"/stats", "total.succeeded", "24")
	owner.awaitJSON("/v1/events/disabled0/attempts", "data.#.trigger", `["replay"]`)
	if n := len(inbox.Mails()); n > 4 { // at most one for each kind: failing, disabled, dead letters and recovered
		t.Errorf("the outage made %d mails", n)
	}
}

func TestTheHistoryFillsInAfterItsStoreWasDown(t *testing.T) {
	store, err := url.Parse(pgtest.URL(t))
	must(t, err)
	s := briskSite(t)
	link := cutproxy.Start(t, store.Host, nil)
	store.Host = link.Addr()
	s.start("--history", store.String())
	r := s.newReceiver()
	endpoint := s.register(r)
	s.publish("before")
	s.awaitJSON(endpoint+"/attempts", "data.#", "1")

	link.Cut()
	s.publish("during")
	r.awaitDelivered("during")
	s.expectRetryLater(http.MethodGet, endpoint+"/attempts", "", "history store")
	s.awaitReady(s.ops)
	link.Mend()
	s.awaitJSON(endpoint+"/attempts", "data.#.event_id", `["during","before"]`)
	s.awaitJSON("/v1/events/during", "data", "{}")
}

// A transaction ends in a marker, which the recorder never commits.
func TestAReplayWaitsForRecordsButNotForMarkers(t *testing.T) {
	database, c := pgtest.URL(t), newCluster(t)
	c.giveKeys()
	c.flags = append(c.flags, "--database", database)
	c.start("--roles", "api,node")
	r := c.newReceiver()
	endpoint := c.register(r)
	c.kcat(testTenant+"\t"+sampleEvent("evt_1")+"\n", "events", "-P", "-K", "\t", "-X", "transactional.id="+c.prefix)
	r.awaitDelivered("evt_1")
	job := "/v1/replays/" + c.post(http.StatusAccepted, endpoint+"/replay", `{"from":"2020-01-01","only_failed":false}`).Get("id").Str
	time.Sleep(9 * time.Second) // past its first look for gaps
	c.awaitJSON(job, "message", "waiting for the history to catch up")
	c.startApart("--roles", "recorder")
	c.awaitJSON(job, "sent", "1")
}
