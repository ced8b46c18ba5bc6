package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"
)

const markup = `<img src=x onerror=alert(1)><script>alert(2)</script><b id="injected">`

// shop is a merchant's server. It learns its secret only once it has one, and takes webhooks at /hooks.
type shop struct {
	url string

	mu       sync.Mutex
	secret   string
	crashing bool
	got      map[string]int // verified webhooks, by id
}

func newShop(t *testing.T) *shop {
	s := &shop{got: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		switch verifier, err := webhooks.NewWebhook(s.secret); {
		case r.URL.Path != "/hooks":
			http.NotFound(w, r)
		case s.crashing:
			http.Error(w, markup, http.StatusInternalServerError)
		case err != nil || verifier.Verify(body, r.Header) != nil:
			http.Error(w, "bad signature", http.StatusUnauthorized)
		default:
			s.got[r.Header.Get("webhook-id")]++
		}
	}))
	t.Cleanup(server.Close)
	s.url = strings.Replace(server.URL, "127.0.0.1", "shop.hooks.example", 1) + "/hooks"
	return s
}

func (s *shop) set(secret string, crashing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secret, s.crashing = secret, crashing
}

func (s *shop) await(t *testing.T, id string, times int) {
	t.Helper()
	eventually(t, fmt.Sprint(id, " to arrive ", times, " times"), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.got[id] == times
	})
}

func portalSite(t *testing.T, flags ...string) *site {
	return newSite(t, append([]string{
		"--allow-cidr", "127.0.0.1/32", "--allow-http", "--retry-schedule", "100ms", "--probe-interval", "200ms", "--recover-step", "200ms",
		"--portal-name", "Tallyho Pay", "--portal-color", "#0F766E",
	}, flags...)...).start()
}

func (s *site) portalLink(options string) string {
	s.t.Helper()
	return s.post(http.StatusCreated, "/v1/tenants/"+testTenant+"/portal_link", options).Get("url").Str
}

func TestAMerchantsDay(t *testing.T) {
	s := portalSite(t)
	b, shop := newBrowser(t), newShop(t)
	b.open(s.portalLink(`{"user":"ada"}`))
	if at := b.location(); at != s.api+"/portal/@m_42/" {
		t.Errorf("the link left the browser at %s", at)
	}
	b.sees("Tallyho Pay", "No endpoints yet")
	b.inspect("no-endpoints")

	t.Log("She adds an endpoint: wrongly at first, and by keyboard.")
	b.follow("Add an endpoint")
	b.fill("url", "https://10.0.0.8/hooks")
	b.fill("description", "Orders "+markup)
	b.fill("events", " order.*,refund.created ")
	b.follow("Add the endpoint")
	b.sees("private or reserved")
	b.click("#form summary")
	b.click("#limits summary")
	b.inspect("new-endpoint")
	b.fill("url", "")
	b.load(chromedp.SendKeys(chromedp.CSS("[name=url]"), " "+shop.url+kb.Enter))
	b.sees("It will not be shown again", "It is not enabled yet", "401 Unauthorized")
	b.inspect("secret")
	secret := b.text("#secret")
	shop.set(secret, false)
	if b.load(chromedp.Reload()); strings.Contains(run(b, chromedp.Evaluate[string](`document.body.innerHTML`)), secret) {
		t.Error("a reload showed the secret again")
	}
	endpoint := b.location()
	b.follow("Enable")
	b.sees("The endpoint is enabled", "Orders "+markup)
	s.publish("evt_before")
	shop.await(t, "evt_before", 1)

	t.Log("Her server breaks, and she reads why.")
	shop.set(secret, true)
	const data = `{"total":9007199254740993,"price":1.10,"note":"</pre><b id=\"injected\">"}`
	s.post(http.StatusAccepted, "/v1/events", envelope("evt/1?#", "order.paid", data))
	s.publish("evt_2")
	eventually(t, "both to fail for good", func() bool {
		return gjson.Get(s.get(s.api+"/v1/webhook_endpoints/"+endpoint[strings.LastIndex(endpoint, "/")+1:]+"/deliveries?status=failed"), "data.#").Int() == 2
	})
	b.reloadUntil("#diagnosis", "500 Internal Server Error")
	b.sees("Look in its logs", markup)
	b.fill("status", "failed")
	b.fill("since", time.Now().In(time.FixedZone("", 5*3600+1800)).Add(-time.Hour).Format("2006-01-02T15:04")) // her time
	b.follow("Filter")
	if results := b.text(".result"); strings.Count(results, "500") != 4 || strings.Contains(results, "200") {
		t.Errorf("the failed attempts of the last hour are %q", results)
	}
	run(b, chromedp.SendKeys(chromedp.JSPath(`[...document.querySelectorAll("summary")].findLast(e => e.innerText.includes("evt/1"))`), kb.Enter))
	b.await("[open] .payload", `"total": 9007199254740993`)
	b.sees("Next try", `"price": 1.10`)
	if got := strings.TrimSpace(b.text("[open] .response")); got != markup || b.text("#injected, main img, main script") != "" {
		t.Errorf("the response shows as %q", got)
	}
	b.inspect("endpoint")
	b.follow("Send a test")
	b.sees("The test failed")

	t.Log("She fixes it. A wrong URL is refused on the way.")
	shop.set(secret, false)
	b.follow("Settings")
	b.fill("url", shop.url+"/typo")
	b.follow("Save")
	b.sees("Nothing was changed", "404 Not Found", "Check the URL")
	b.inspect("settings")
	b.fill("url", shop.url)
	b.fill("description", "Orders")
	b.fill("timeout", "20")
	b.fill("headers", "X-Shop: north\n\n")
	b.follow("Save")
	b.follow("Send a test")
	b.sees("The test was delivered")

	t.Log("She replays what she missed, and resends one.")
	b.follow("Replay")
	b.inspect("new-replay")
	b.follow("Start the replay")
	b.await("#live", "Completed")
	if b.text("#sent") != "2" || run(b, chromedp.Evaluate[float64](`document.querySelector("progress").position`)) != 1 {
		t.Errorf("the replay ended as %q", b.text("#live"))
	}
	b.inspect("replay")
	shop.await(t, "evt/1?#", 1)
	shop.await(t, "evt_2", 1)
	b.follow("Events")
	b.inspect("events")
	b.fill("id", "evt_none")
	b.follow("Find")
	b.sees("No such event")
	b.fill("id", " evt/1?# ")
	b.follow("Find")
	b.follow("Resend")
	shop.await(t, "evt/1?#", 2)
	b.await(".attempts", "Resend, try")
	b.inspect("event")
	if got := run(b, chromedp.Evaluate[string](`fetch(location.pathname + "/payload").then(r => r.text())`, chromedp.EvalAwaitPromise)); got != envelope("evt/1?#", "order.paid", data) {
		t.Errorf("the download is %s", got)
	}

	t.Log("She rotates the secret. Both work, and then only the new one.")
	b.open(endpoint + "/settings")
	b.follow("Rotate the secret")
	rotated := b.text("#secret")
	for i, held := range []string{secret, rotated} {
		shop.set(held, false)
		s.publish(fmt.Sprint("evt_rotated_", i))
		shop.await(t, fmt.Sprint("evt_rotated_", i), 1)
	}
	b.open(endpoint + "/settings")
	b.follow("Stop using it now")
	shop.set(secret, false)
	b.follow("Send a test")
	b.sees("401 Unauthorized", "current secret")
	shop.set(rotated, false)

	t.Log("She pauses it for a while, copies the addresses, and leaves.")
	b.follow("Pause")
	b.sees("This endpoint is paused")
	s.publish("evt_paused")
	b.follow("Resume")
	shop.await(t, "evt_paused", 1)
	b.follow("Endpoints")
	b.inspect("endpoints")
	s.expect(http.StatusOK, http.MethodPut, s.api+"/v1/egress_ips", `{"data":[{"ip":"203.0.113.10","region":"eu-west"},{"ip":"2001:db8::7","status":"upcoming"}]}`)
	b.follow("Addresses")
	b.click("[data-copy]")
	if got := run(b, chromedp.Evaluate[string](`getSelection().toString()`)); got != "203.0.113.10\n2001:db8::7" {
		t.Errorf("copied %q", got)
	}
	b.inspect("addresses")
	if acts := gjson.Get(s.get(s.api+"/v1/audit_log?limit=250"), `data.#(action=="updateEndpoint")`); acts.Get("actor").Str != "portal:ada" || acts.Get("detail").Str != "description headers timeout" {
		t.Errorf("her change was audited as %s", acts)
	}
	if b.follow("Sign out"); b.open(endpoint) != http.StatusUnauthorized {
		t.Error("she is still signed in")
	}
	b.inspect("signed-out")
}

func TestOnlyNamedSitesMayFrameThePortal(t *testing.T) {
	var s *site
	platform := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<!doctype html><iframe src="%s"></iframe>`, r.URL.Query().Get("show"))
	}))
	t.Cleanup(platform.Close)
	named, other := strings.Replace(platform.URL, "127.0.0.1", "app.example", 1), strings.Replace(platform.URL, "127.0.0.1", "other.example", 1)
	s = portalSite(t, "--portal-frame-origin", " "+strings.ToUpper(named)+"/")
	b := newBrowser(t, chromedp.Flag("disable-site-isolation-trials", true), chromedp.Flag("test-third-party-cookie-phaseout", true))

	b.open(named + "/?show=" + s.portalLink(`{}`))
	frame := run(b, chromedp.Nodes(chromedp.CSS("iframe")))[0]
	run(b, chromedp.WaitReady(chromedp.CSS(`a[href$="/endpoints/new"]`), chromedp.FromNode(frame))) // so the cookie was kept

	for _, url := range []string{other + "/?show=" + s.portalLink(`{}`), named + "/?show=" + s.api + "/portal/operator/sign-in"} {
		b.open(url)
		eventually(t, "the frame to be refused", func() bool { return strings.Contains(b.takeComplaints(), "frame-ancestors") })
	}
}

func TestTheOperatorsView(t *testing.T) {
	s := portalSite(t)
	b, shop := newBrowser(t), newShop(t)
	created := s.post(http.StatusCreated, "/v1/webhook_endpoints", fmt.Sprintf(`{"url":%q,"verify":false}`, shop.url))
	s.publish("evt_dead")
	s.post(http.StatusAccepted, "/v1/events", `{"id":"evt_astray","type":"order.paid","endpoint":"we_none","data":"<b id=\"injected\">"}`)
	s.awaitMetric("hooklane_dead_letters_total", 1)
	path := "/v1/webhook_endpoints/" + created.Get("id").Str
	s.post(http.StatusOK, path+"/pause", "")
	s.publish(eventIDs(3)...)

	b.open(s.api + "/portal/operator")
	b.fill("key", s.post(http.StatusCreated, "/v1/tenants/"+testTenant+"/keys", `{"scopes":["webhook:read"]}`).Get("key").Str)
	b.follow("Sign in")
	b.sees("That is not the admin key")
	b.inspect("sign-in")
	b.fill("key", s.adminKey+" ")
	b.follow("Sign in")
	b.await("#live", shop.url)
	b.sees("Ready", "0–3", "Paused")
	b.inspect("cluster")

	shop.set(created.Get("secret").Str, false)
	s.post(http.StatusOK, path+"/resume", "")
	b.follow("Dead letters")
	b.inspect("dead-letters")
	b.follow("order.paid evt_dead")
	b.inspect("dead-delivery")
	letter := b.location()
	b.follow("Go to the endpoint")
	b.sees(shop.url, "Attempts")
	b.open(letter)
	b.follow("Send it again")
	shop.await(t, "evt_dead", 1)
	b.load(chromedp.Click(chromedp.JSPath(`[...document.querySelectorAll(".letters a")].find(e => e.innerText.includes("offset"))`)))
	b.inspect("dead-letter")
	record := run(b, chromedp.Evaluate[string](`document.querySelector("textarea").value`))
	b.fill("value", record[1:])
	if b.follow("Send it again") != http.StatusBadRequest {
		t.Error("a broken record was taken")
	}
	b.fill("value", strings.Replace(record, `"endpoint":"we_none",`, "", 1))
	b.follow("Send it again")
	shop.await(t, "evt_astray", 1)

	b.follow("Tenants")
	b.inspect("tenants")
	b.follow(testTenant)
	b.sees(shop.url)
}
