package main

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"hooklane/internal/testutil/cutproxy"
	"hooklane/internal/testutil/pgtest"
)

var formToken = regexp.MustCompile(`name="token" value="(\w+)"`)

// goBack presses Back, and expects the page that it leads to to say a text.
func (b *browser) goBack(text string) {
	b.t.Helper()
	b.load(chromedp.Evaluate[chromedp.Void](`history.back()`))
	b.sees(text)
}

// copyCookies returns a guest who has taken the browser's cookies.
func (s *site) copyCookies(b *browser) *guest {
	at := s.api + "/portal/operator"
	found, err := chromedp.Call(b.ctx, network.GetCookies, network.GetCookiesParams{URLs: []string{at, s.tenantsHome().String()}})
	must(s.t, err)
	address, err := url.Parse(at)
	must(s.t, err)
	g := s.newGuest()
	for _, c := range found.Cookies {
		g.client.Jar.SetCookies(address, []*http.Cookie{{Name: c.Name, Value: c.Value, Path: c.Path}})
	}
	return g
}

func (g *guest) isOperator() bool {
	g.t.Helper()
	return !strings.Contains(g.expect(http.StatusOK, "/operator/tenants"), "Admin key")
}

func TestSigningOutEndsTheOperatorsSessionAndTheTenants(t *testing.T) {
	s := portalSite(t)
	s.register(s.newReceiver())
	b := newBrowser(t)
	visitTenant := func() (thief *guest) {
		b.open(s.api + "/portal/operator/sign-in")
		b.fill("key", s.adminKey)
		b.follow("Sign in")
		b.follow("Tenants")
		b.follow(testTenant)
		b.sees("Add an endpoint")
		thief = s.copyCookies(b)
		if !thief.isOperator() {
			t.Fatal("the copied cookies do not work")
		}
		return thief
	}
	expectEnded := func(thief *guest) {
		if thief.isOperator() || strings.Contains(thief.expect(http.StatusOK, "/operator/@"+testTenant+"/"), "Add an endpoint") {
			t.Error("a copy of the operator's cookie still works")
		}
	}

	t.Log("The operator signs out of the operator's view.")
	thief := visitTenant()
	b.open(s.api + "/portal/operator")
	b.follow("Sign out")
	b.goBack("Admin key")
	b.goBack("Admin key")
	expectEnded(thief)

	t.Log("The operator signs out of the tenant's portal.")
	thief = visitTenant()
	b.follow("Sign out")
	b.goBack("Admin key")
	expectEnded(thief)

	t.Log("A page that the browser restores from memory is loaded again.")
	b.fill("key", s.adminKey)
	b.load(chromedp.Evaluate[chromedp.Void](`dispatchEvent(new PageTransitionEvent("pageshow", {persisted: true}))`))
	b.sees("Admin key")
	if typed := run(b, chromedp.Evaluate[string](`document.querySelector("[name=key]").value`)); typed != "" {
		t.Error("the admin key is still in its field")
	}
}

func TestSigningOutEndsTheLinksInTheBrowsersHistory(t *testing.T) {
	s := portalSite(t)
	b := newBrowser(t)
	links := []string{s.portalLink(`{}`), s.portalLink(`{"read_only":true}`)}
	colleague := s.enterPortal(s.portalLink(`{}`))
	for _, link := range append(links, links...) { // until then, a link works any number of times
		b.open(link)
		b.sees("No endpoints yet")
	}
	thief := s.copyCookies(b)
	b.follow("Events")
	b.follow("Sign out")
	b.goBack("You are signed out")

	s.stop()
	s.start()
	for _, link := range links {
		if status := b.open(s.api + "/portal" + pageOf(link)); status != http.StatusUnauthorized {
			t.Errorf("a link from before gave %d", status)
		}
	}
	thief.expect(http.StatusUnauthorized, "/@"+testTenant+"/")
	colleague.expect(http.StatusOK, "/")
	b.open(s.portalLink(`{}`))
	b.sees("No endpoints yet")
}

func TestASignedOutCookieSpendsNoneOfItsTenantsRateLimit(t *testing.T) {
	s := portalSite(t, "--calls-per-minute", "8")
	g, thief, colleague := s.enterPortal(s.portalLink(`{}`)), s.newGuest(), s.enterPortal(s.portalLink(`{}`))
	at := s.tenantsHome()
	thief.client.Jar.SetCookies(at, g.client.Jar.Cookies(at))
	thief.expect(http.StatusOK, "/@"+testTenant+"/")
	g.expect(http.StatusUnauthorized, "/sign-out", "")
	for range 20 {
		thief.expect(http.StatusUnauthorized, "/@"+testTenant+"/")
	}
	// Three pages have been served, so five calls are left, and each page takes one.
	for range 5 {
		colleague.expect(http.StatusOK, "/")
	}
	for range 100 { // on a slow machine, the tenant has earned a few more by now
		resp, err := colleague.client.Get(at.String())
		must(t, err)
		page, err := io.ReadAll(resp.Body)
		must(t, errors.Join(err, resp.Body.Close()))
		if resp.StatusCode == http.StatusTooManyRequests {
			if !strings.Contains(string(page), testTenant) {
				t.Error("the page about the limit does not name the tenant")
			}
			return
		}
	}
	t.Error("pages do not count toward the rate limit")
}

func TestSigningOutOfAnExpiredSessionStillEndsItsLink(t *testing.T) {
	s := portalSite(t)
	link := s.portalLink(`{}`)
	g := s.enterPortal(link)
	at := s.tenantsHome()
	g.client.Jar.SetCookies(at, []*http.Cookie{{Name: "hooklane_session", Path: "/portal/@" + testTenant, MaxAge: -1}})
	g.expect(http.StatusUnauthorized, "/sign-out", "")
	s.newGuest().expect(http.StatusUnauthorized, pageOf(link))
}

func TestWithoutTheDatabaseTheOperatorSeesOnlyTheCluster(t *testing.T) {
	s := newSite(t)
	s.giveKeys()
	database, err := url.Parse(pgtest.URL(t))
	must(t, err)
	proxy := cutproxy.Start(t, database.Host, nil)
	database.Host = proxy.Addr()
	s.start("--database", database.String()).awaitReady(s.ops)

	proxy.Cut()
	g := s.newGuest()
	page := g.expect(http.StatusOK, "/operator/sign-in", "key="+s.adminKey)
	g.token = formToken.FindStringSubmatch(page)[1]
	at, err := url.Parse(s.api + "/portal/operator")
	must(t, err)
	thief := s.newGuest()
	thief.client.Jar.SetCookies(at, g.client.Jar.Cookies(at))
	g.expect(http.StatusServiceUnavailable, "/operator/@"+testTenant+"/")
	if page := g.expect(http.StatusServiceUnavailable, "/operator/sign-out", ""); !strings.Contains(page, "could not") {
		t.Errorf("a sign-out that was not stored says %s", page)
	}
	if g.isOperator() {
		t.Error("the browser is still signed in")
	}

	// The driver checks a pooled connection before its use only once it has been idle for a second.
	// After a shorter outage, a call can still meet one that was cut.
	time.Sleep(1100 * time.Millisecond)
	proxy.Mend()
	s.awaitReady(s.ops)
	g.expect(http.StatusOK, "/operator/sign-out", "")
	if thief.isOperator() {
		t.Error("the second try did not end the session")
	}
}

func TestABrowserThatOpensManyLinksLeavesNoneWorking(t *testing.T) {
	s := portalSite(t)
	g := s.newGuest()
	var links []string
	for range 60 {
		links = append(links, pageOf(s.portalLink(`{}`)))
		g.token = formToken.FindStringSubmatch(g.expect(http.StatusOK, links[len(links)-1]))[1]
	}
	at := s.tenantsHome()
	for _, c := range g.client.Jar.Cookies(at) {
		if len(c.Value) > 2048 {
			t.Errorf("the cookie %s has grown to %d bytes", c.Name, len(c.Value))
		}
	}
	g.expect(http.StatusUnauthorized, "/sign-out", "")
	for _, link := range links {
		s.newGuest().expect(http.StatusUnauthorized, link)
	}
}
