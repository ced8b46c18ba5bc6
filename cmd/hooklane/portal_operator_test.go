//go:build !race

package main

import (
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"hooklane/internal/testutil/chtest"
	"hooklane/internal/testutil/cutproxy"
	"hooklane/internal/testutil/pgtest"
)

func (b *browser) signIn(s *site, key string) {
	b.t.Helper()
	b.open(s.api + "/portal/operator/sign-in")
	b.fill("key", key)
	b.follow("Sign in")
}

func TestTheOperatorActsForTenantsInTheirOwnAddresses(t *testing.T) {
	inBrowsers(t, []string{"--failing-after", "1s"}, func(t *testing.T, s *site, b *browser) {
		const odd = "../a&+;%2f/@?#"
		r := s.newReceiver()
		s.register(s.newReceiver())
		s.publish("evt_1")
		failing := s.actingAs(s.adminKey, "m_failing")
		endpoint := failing.register(r)
		r.answerAll(http.StatusServiceUnavailable)
		failing.publish(eventIDs(25)...)
		s.actingAs(s.adminKey, "").post(http.StatusAccepted, "/v1/events", `{"tenant":"`+odd+`","id":"lonely","type":"a","data":1}`)
		failing.awaitField(endpoint, "health", "failing")
		s.awaitDelivery("evt_1", "delivered")
		failing.awaitAnswer("/v1/events", "data.#", "25")
		s.actingAs(s.adminKey, odd).awaitAnswer("/v1/events", "data.#", "1")

		t.Log("A merchant's second sign-in leaves the first tab as it was.")
		b.open(s.api + "/portal/events/evt_1")
		firstTab := b.location()
		b.open(s.actingAs(s.adminKey, "").post(http.StatusCreated, "/v1/tenants/"+url.PathEscape(odd)+"/portal_link", `{}`).Get("url").Str)
		b.sees(odd, "No endpoints yet")
		b.open(firstTab)
		b.follow("Resend")
		b.sees(testTenant, "It is queued to be sent again")
		if status := b.open(s.api + "/portal/@m_failing/"); status != http.StatusUnauthorized {
			t.Errorf("another tenant's address gives %d", status)
		}

		b.signIn(s, s.adminKey)
		b.await("#failing", "1")
		b.follow("Tenants")
		b.fill("order", "failing")
		b.follow("Find")
		if listed := b.text("tbody a"); listed != "m_failing" {
			t.Errorf("the tenants in trouble are %q", listed)
		}
		b.follow("m_failing")
		b.sees("You are acting for m_failing, as admin", r.url)
		b.inspect("acting")
		firstTab = b.location()
		b.follow("Back to the operator’s view")
		b.fill("prefix", odd)
		b.follow("Find")
		b.follow("Open the portal of " + odd)
		b.follow("Events")
		b.sees("acting for "+odd, "lonely")
		b.open(firstTab)
		b.sees(r.url)

		b.follow("Back to the operator’s view")
		b.follow("Find an event")
		b.fill("id", " evt_1 ")
		b.follow("Find")
		if found := b.text(".events a"); found != "m_42\nm_failing" {
			t.Errorf("it is found at %q", found)
		}
		b.inspect("event-search")
		b.follow(testTenant)
		b.follow("Erase the payload")
		b.sees("It has been erased")
		b.doesNotSee("Resend\n")

		t.Log("Support may resend, and is offered no change.")
		b.open(s.api + "/portal/operator/keys")
		b.fill("name", "Ada <b>")
		b.fill("role", "support")
		b.fill("tenant_prefix", "m_f")
		b.follow("Make the key")
		b.inspect("keys")
		b.signIn(s, b.text("#secret"))
		if b.sees("m_failing"); b.open(s.api+"/portal/operator/@m_42/") != http.StatusNotFound || b.open(s.api+"/portal/operator/keys") != http.StatusForbidden {
			t.Error("the key reaches beyond its prefix or its role")
		}
		b.open(s.api + "/portal/operator/@m_failing/endpoints/" + path.Base(endpoint))
		b.sees("as Ada <b>", "Replay")
		b.doesNotSee("Pause", "Send a test", "Sign its users out")
		b.follow("Events")
		b.follow("order.paid")
		b.follow("Resend")
		if log := failing.get(s.api + "/v1/audit_log"); !strings.Contains(log, `"action":"resendEvent"`) || !strings.Contains(log, "Ada <b> (opk_") {
			t.Errorf("the log has %s", log)
		}
	})
}

func TestTheOperatorsJobsInTheBrowser(t *testing.T) {
	inBrowsers(t, nil, func(t *testing.T, s *site, b *browser) {
		r := s.newReceiver()
		endpoint := s.registerWith(r, `"retry":{"on_4xx":false}`)
		r.answerAll(http.StatusTeapot)
		s.publish("a", "b", "c")
		s.post(http.StatusAccepted, "/v1/events", `{"id":"astray","type":"order.paid","endpoint":"we_none","data":"as it came"}`)
		s.awaitAnswer("/v1/dead_letters", "data.#(last_attempt.status_code==418)#|#", "3")
		s.awaitAnswer("/v1/events/astray", "routing", "unusable")
		r.answerAll(http.StatusOK)

		b.signIn(s, s.adminKey)
		b.await("#dead", "4")
		b.follow("Dead letters")
		b.sees("418 I'm a teapot", "For m_42")
		b.inspect("dead-letters")
		b.load(chromedp.Click(chromedp.JSPath(`[...document.querySelectorAll(".letters a")].find(e => e.innerText.includes("offset"))`)))
		b.fill("value", strings.NewReplacer(`"endpoint":"we_none",`, "", "as it came", "corrected").Replace(b.value("value")))
		letter := b.location()
		b.follow("Send it again")
		s.awaitDelivery("astray", "delivered")
		b.open(letter)
		b.sees("Delivered")
		b.follow("Go to the event")
		b.sees("corrected")
		b.doesNotSee("as it came")

		b.open(s.api + "/portal/operator/dead")
		b.fill("reason", "rejected")
		b.follow("Filter")
		b.click("[name=letter]")
		b.follow("Dismiss the ticked")
		b.sees("1 dismissed")
		b.follow("Resend all that match")
		b.sees("2 queued to be sent again", "None matches")
		s.awaitAnswer("/v1/dead_letters?state=delivered", "data.#", "3")

		s.post(http.StatusOK, endpoint+"/pause", "")
		s.publishAs("invoice.paid", "wrong")
		s.awaitDelivery("wrong", "pending")
		b.follow("Cancellations")
		b.fill("types", "invoice.*")
		b.follow("Count them")
		b.sees("That covers 1 event", "1 waiting")
		b.follow("Cancel them")
		b.sees("They are cancelled")
		b.inspect("cancellations")
		s.post(http.StatusOK, endpoint+"/resume", "")
		s.awaitDelivery("wrong", "cancelled")
		b.open(s.api + "/portal/@m_42/events/wrong")
		b.sees("has cancelled this event", "Cancelled")
		b.inspect("event-cancelled")
		r.expectNone("wrong")
		b.open(s.api + "/portal/operator/cancellations")
		b.follow("Undo")
		b.await("#live", "Completed")
		r.awaitDelivered("wrong")

		b.follow("Broadcasts")
		b.fill("type", "news")
		b.fill("data", `1,"tenant":"x"`)
		b.follow("Broadcast")
		b.sees("must be one JSON value")
		b.fill("data", `"for all"`)
		b.follow("Broadcast")
		b.await("#live", "Completed")
		b.inspect("broadcasts")
		eventually(t, "the broadcast to arrive", func() bool { return r.gotBody("for all") })

		t.Log("The cluster's page refreshes while it has the focus, and says when the server is dead.")
		b.follow("Cluster")
		b.sees("Ready", "Updated")
		run(b, chromedp.Evaluate[bool](`document.querySelector("#dead a").focus({focusVisible: true}); true`))
		s.post(http.StatusOK, "/v1/sending/pause", "")
		b.await("#live", "All sending is paused")
		if !run(b, chromedp.Evaluate[bool](`document.activeElement.matches("#dead a")`)) {
			t.Error("the focus is lost")
		}
		s.kill()
		b.await("main", "This page is out of date")
		b.await("#age", "seconds ago")
		b.inspect("cluster-dead")
	})
}

func TestTheOperatorsViewWhileTheDatabaseIsDown(t *testing.T) {
	database, err := url.Parse(pgtest.URL(t))
	must(t, err)
	history, c := chtest.URL(t), newCluster(t)
	b := newBrowser(t)
	c.giveKeys()
	proxy := cutproxy.Start(t, database.Host, nil)
	database.Host = proxy.Addr()
	c.start("--database", database.String(), "--history", history)
	c.register(c.newReceiver())
	_, key := c.operatorKey("on call", "viewer")
	c.post(http.StatusOK, "/v1/sending/pause", "")
	b.signIn(c.site, key)
	b.await("#live", "Sending paused")

	proxy.Cut()
	b.await("#live", "The database does not answer")
	b.sees("All sending is paused", "Unknown")
	b.inspect("cluster-no-database")
	if b.follow("Tenants") != http.StatusServiceUnavailable {
		t.Error("the list of tenants is shown")
	}
	b.doesNotSee("No tenant")
}
