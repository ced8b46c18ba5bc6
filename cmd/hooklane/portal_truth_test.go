//go:build !race

package main

// These tests hold the merchant's pages to what is true: with a slow receiver, two tabs and a double click.

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/tidwall/gjson"
)

// inBrowsers is onBothSetups for a site that is started, with a merchant's browser that is signed in to it.
func inBrowsers(t *testing.T, flags []string, test func(*testing.T, *site, *browser)) {
	onBothSetups(t, func(t *testing.T, s *site) {
		b := newBrowser(t)
		s.flags = append(append(s.flags, "--allow-http", "--pings-per-minute", "1000"), flags...)
		s.start()
		b.open(s.portalLink(`{}`))
		test(t, s, b)
	})
}

func (s *site) pageOf(endpoint string) string {
	return s.api + "/portal/endpoints/" + path.Base(endpoint)
}

func (b *browser) value(name string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector("main [name='%s']:not([type=hidden])").value`, name)))
}

func (b *browser) doesNotSee(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		if shown := b.text("body"); strings.Contains(shown, text) {
			b.t.Fatalf("%q is on a page that says:\n%s", text, shown)
		}
	}
}

// doubleClick clicks a button twice, the second time while the first is under way. Without
// the guard it is as in a browser with no script, which shows the answer to the second.
func (b *browser) doubleClick(text string, guarded bool) {
	b.t.Helper()
	b.load(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`{
		const button = [...document.querySelectorAll("button")].find(e => e.innerText.trim() == %q);
		button.click();
		setTimeout(() => %t ? button.click() : button.form.submit(), 100);
	}`, text, guarded)))
}

var kolkata = time.FixedZone("", 5*3600+1800) // the browser's zone

func inHerTime(t time.Time) string { return t.In(kolkata).Format("2006-01-02T15:04") }

func TestThePortalSaysSinceWhenAndWhatIsHeld(t *testing.T) {
	inBrowsers(t, []string{"--failing-after", "1s", "--probe-interval", "1h"}, func(t *testing.T, s *site, b *browser) {
		r, second := s.newReceiver(), s.newReceiver()
		endpoint := s.registerWith(r, `"headers":{"X-Token":"hunter2"}`)
		other := s.registerWith(second, `"events":["none"]`)
		s.publish("fine")
		s.awaitDelivery("fine", "delivered")
		r.answerAll(http.StatusServiceUnavailable)
		s.publish(eventIDs(25)...)
		s.awaitField(endpoint, "health", "failing")
		since := gjson.Get(s.get(s.api+endpoint), "failing_since").Time()

		b.open(s.pageOf(endpoint))
		b.reloadUntil(".attempts details:first-child", "503")
		b.reloadUntil("#since", "Its last success was on")
		b.sees("It has failed since")
		if shown := run(b, chromedp.Evaluate[string](`document.querySelector("#since time").dateTime`)); shown != since.UTC().Format(time.RFC3339) {
			t.Errorf("it says %s, not %s", shown, since)
		}
		b.click(".attempts summary")
		b.sees("It is held until the endpoint answers again", "POST "+r.url, "webhook-id: evt_", "X-Token: ********")
		b.doesNotSee("hunter2")
		tip := run(b, chromedp.Evaluate[string](`[...document.querySelectorAll(".chart title")].at(-1).textContent`))
		if strings.Contains(tip, "UTC") || !strings.Contains(tip, ":30") {
			t.Errorf("a chart's tip says %q", tip)
		}
		b.inspect("failing")
		b.follow("Replay")
		if from := b.value("from"); from != inHerTime(since.Add(-time.Minute)) {
			t.Errorf("the replay starts at %s, and the outage at %s", from, inHerTime(since))
		}

		s.awaitDelivery("evt_24", "pending")
		b.open(s.api + "/portal/events/evt_24")
		b.sees("held until the endpoint answers again")
		b.follow("Resend")
		b.sees("It is queued, and is held until the endpoint answers again")
		s.post(http.StatusOK, other+"/pause", "")
		b.fill("endpoint", path.Base(other))
		b.follow("Resend")
		if b.sees("is held until the endpoint is resumed"); b.value("endpoint") != path.Base(other) {
			t.Error("the chooser has jumped")
		}
		b.inspect("event-held")
		s.post(http.StatusOK, "/v1/sending/pause", "")
		s.post(http.StatusOK, other+"/resume", "")
		b.follow("Resend")
		b.sees("is held while we have paused all sending")

		s.post(http.StatusOK, endpoint+"/disable", "")
		b.open(s.pageOf(endpoint))
		b.sees("It was disabled on")
		b.click(".attempts summary")
		b.doesNotSee("It is held")
	})
}

func TestThePortalFindsOldEventsAndFollowsAReplay(t *testing.T) {
	inBrowsers(t, []string{"--replay-rate", "20"}, func(t *testing.T, s *site, b *browser) {
		s.post(http.StatusAccepted, "/v1/events", `{"id":"rare","type":"refund.made","resource_id":"A-17","created_at":"`+
			time.Now().Add(-3*time.Hour).Format(time.RFC3339)+`","data":1}`)
		r := s.newReceiver()
		endpoint := s.registerWith(r, `"events":["none"],"rate_limit":5`)
		s.publishAs("cart.seen", eventIDs(5300)...)
		s.publishAs("order.paid", "a", "b")
		s.awaitAnswer("/v1/events/b", "routing", "unmatched")

		b.follow("Events")
		for field, text := range map[string]string{"type": "refund.*", "until": inHerTime(time.Now().Add(-2 * time.Hour))} {
			b.follow("Events")
			b.fill(field, text)
			b.follow("Find")
			if found := b.text(".events code"); found != `rare · "A-17"` {
				t.Errorf("by %s it finds %q", field, b.text("main"))
			}
		}
		if age := time.Since(gjson.Parse(`"` + run(b, chromedp.Evaluate[string](`document.querySelector(".events time").dateTime`)) + `"`).Time()); age < 2*time.Hour {
			t.Errorf("it is sorted by a time three hours ago, and labelled with one %s ago", age)
		}
		b.inspect("events-filtered")
		b.follow("Events")
		b.fill("id", "A-17")
		b.follow("Find")
		b.sees("refund.made")
		b.fill("type", "order.*")
		b.follow("Find")
		b.sees("No event matches")

		s.expect(http.StatusOK, http.MethodPatch, s.api+endpoint, `{"events":["*"]}`)
		b.open(s.pageOf(endpoint) + "/replay")
		b.fill("types", "cart.*")
		b.follow("Start the replay")
		b.await("#share", "of 5,300")
		b.await("#queued", "have not been tried yet")
		expectMatch(t, b.text("#share"), `^\d(\.\d)?% `)
		b.follow("Go to the endpoint")
		b.sees("A replay is running")
		b.follow("Replays")
		b.inspect("replays")
		b.follow(r.url)

		t.Log("The button stays the same one, and keeps the focus, while the page refreshes.")
		run(b, chromedp.Evaluate[bool](`window.cancel = document.querySelector("#live button"); cancel.focus({focusVisible: true}); true`))
		before := b.text("#sent")
		eventually(t, "the count to rise", func() bool { return b.text("#sent") != before })
		if !run(b, chromedp.Evaluate[bool](`cancel.isConnected && document.activeElement === cancel`)) {
			t.Error("the button was replaced")
		}
		b.follow("Cancel the replay")
		b.sees("Cancelled", "have not been tried yet, and will still be sent")
		expectMatch(t, b.text("#share"), `^\d(\.\d)?% `)
		b.inspect("replay-cancelled")
	})
}

// slowShop answers after 400 ms, with a status that can be changed.
type slowShop struct {
	url      string
	status   atomic.Int32
	requests atomic.Int32
	last     atomic.Pointer[http.Header]
}

func newSlowShop(t *testing.T) *slowShop {
	shop := new(slowShop)
	shop.status.Store(http.StatusOK)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		shop.requests.Add(1)
		shop.last.Store(&r.Header)
		time.Sleep(400 * time.Millisecond)
		w.WriteHeader(int(shop.status.Load()))
		if r.Header.Get("X-Amz-Target") != "" {
			_, _ = io.WriteString(w, `{"Successful":[{"Id":"0","MessageId":"17"}]}`)
		}
	}))
	t.Cleanup(server.Close)
	shop.url = server.URL + "/hooks"
	return shop
}

func TestADoubleClickActsOnceAndTwoTabsUndoNothing(t *testing.T) {
	inBrowsers(t, nil, func(t *testing.T, s *site, b *browser) {
		shop := newSlowShop(t)
		for i, guarded := range []bool{true, false} {
			b.open(s.api + "/portal/endpoints/new")
			b.fill("url", shop.url)
			b.doubleClick("Add the endpoint", guarded)
			b.sees("The endpoint is added", "whsec_")
			s.awaitAnswer("/v1/webhook_endpoints", "data.#", fmt.Sprint(i+1))
		}
		b.follow("Go to the endpoint")
		endpoint := "/v1/webhook_endpoints/" + path.Base(b.location())
		b.follow("Settings")
		b.fill("url", shop.url+"/2")
		b.doubleClick("Save", false)
		b.sees("Your changes are saved")
		b.follow("Settings")
		b.follow("Disable")
		b.doubleClick("Enable", false)
		if b.sees("The endpoint is enabled"); shop.requests.Load() != 4 {
			t.Errorf("four changes made %d pings", shop.requests.Load())
		}

		t.Log("A colleague saves while her form is open.")
		colleague := func(change string) { s.expect(http.StatusOK, http.MethodPatch, s.api+endpoint, change) }
		b.follow("Settings")
		colleague(`{"url":"` + shop.url + `/3","headers":{"X-Token":"new"},"signature":"sha256","events":["b","a"]}`)
		b.fill("description", "Hers")
		b.follow("Save")
		s.awaitAnswer("/v1/endpoint_export", "data.0.[description,url,headers,signature,events]",
			`["Hers","`+shop.url+`/3",{"X-Token":"new"},"sha256",["b","a"]]`)
		b.follow("Settings")
		colleague(`{"description":"His","timeout":"7s"}`)
		b.fill("description", "Hers again")
		b.follow("Save")
		b.sees("Nothing was saved", "Description is now “His”")
		b.inspect("settings-clash")
		b.follow("Save")
		s.awaitAnswer(endpoint, "[description,timeout]", `["Hers again","7s"]`)

		b.follow("Settings")
		b.follow("Rotate the secret")
		b.sees("only the old one signs")
		b.open(s.pageOf(endpoint) + "/settings")
		b.sees("only the older one signs")
		b.doesNotSee("also signs until")
		for field, try := range map[string][2]string{
			"headers":  {"X-Token: *******", "Headers "},
			"filter":   {"data.total >", "Filter is not valid at line 1, column 13: it ends too early"},
			"template": {"{text: 1}", "text is not known"},
			"timeout":  {"99", "Timeout must be from 1ms to 30s"},
		} {
			b.open(s.pageOf(endpoint) + "/settings")
			b.fill(field, try[0])
			b.follow("Save")
			if problem := b.text("#problem"); !strings.Contains(problem, try[1]) || strings.ContainsAny(problem, "_<") {
				t.Errorf("%s gives %q", field, problem)
			}
		}
		s.awaitAnswer("/v1/endpoint_export", "data.0.headers", `{"X-Token":"new"}`)
	})
}

func TestThePortalsFormsAndBadges(t *testing.T) {
	inBrowsers(t, nil, func(t *testing.T, s *site, b *browser) {
		s.describeOrders()
		s.post(http.StatusCreated, "/v1/event_types", `{"name":"refund.made","description":"Money went back."}`)
		shop := newSlowShop(t)
		shop.status.Store(http.StatusNotFound)
		b.follow("Add an endpoint")
		b.fill("url", shop.url)
		b.click(`#picker [value="order.paid"]`)
		b.fill("events", "cart.*")
		b.inspect("picker")
		b.follow("Add the endpoint")
		b.sees("It is not enabled yet", "404 Not Found")
		b.doesNotSee("needs the secret first")
		b.follow("Go to the endpoint")
		b.doesNotSee("secret")
		endpoint := "/v1/webhook_endpoints/" + path.Base(b.location())
		shop.status.Store(http.StatusOK)
		b.follow("Send a test")
		b.sees("The test was delivered", "The endpoint is enabled")
		s.awaitAnswer(endpoint, "[status,events]", `["enabled",["cart.*","order.paid"]]`)

		b.follow("Event types")
		b.follow("order.paid")
		b.follow("Send a test")
		if got := *shop.last.Load(); got.Get("webhook-test") != "true" || !strings.HasPrefix(got.Get("webhook-id"), "evt_test_") {
			t.Errorf("the example came with %v", got)
		}

		b.follow("Settings")
		b.fill("filter", "data.total > 1")
		b.follow("Save")
		s.publishAs("cart.seen", "no_total")
		b.follow("Endpoints")
		b.reloadUntil(".state", "Filter failed")
		b.follow(shop.url)
		b.sees("kept its last event from being sent")
		b.doesNotSee("Healthy")

		t.Log("The newer fields are saved, and a batch's attempt names its request.")
		b.follow("Settings")
		for field, text := range map[string]string{
			"filter": "", "channels": "eu, us", "rotate_every": "90", "http2": "off", `'batch.max_events'`: "2", `'batch.max_wait'`: "0.1", "template": "slack",
		} {
			b.fill(field, text)
		}
		b.follow("Save")
		b.sees("Batching cannot be used with a template, which makes the whole body.")
		b.fill("template", "")
		b.follow("Save")
		s.awaitAnswer(endpoint, "[channels,rotate_every,http2,batch,events]", `[["eu","us"],"90d","off",{"max_events":2,"max_wait":"100ms"},["cart.*","order.paid"]]`)
		s.post(http.StatusAccepted, "/v1/events", `{"id":"evt_test_real","type":"cart.seen","channels":["eu"],"data":1}`)
		b.reloadUntil("h1", "Healthy")
		b.click(".attempts summary")
		if got := *shop.last.Load(); got.Get("webhook-test") != "" {
			t.Errorf("a real event came with %v", got)
		} else {
			b.sees("Batch", "webhook-id: "+got.Get("webhook-id"))
		}
		b.follow("Settings")
		b.fill(`'batch.max_events'`, "")
		b.fill("template", `{"text": "Seen"}`)
		b.follow("Save")
		s.awaitAnswer(endpoint, "[batch,template]", `["{\"text\": \"Seen\"}"]`)

		t.Log("She adds a queue.")
		queue := strings.TrimSuffix(shop.url, "hooks") + "123456789012/orders"
		b.open(s.api + "/portal/endpoints/new")
		for _, kind := range []string{"Kafka", "EventBridge", "Pub/Sub", "SQS"} {
			b.follow(kind)
			b.inspect("new-" + strings.ReplaceAll(kind, "/", ""))
		}
		for _, region := range []string{"", "eu-west-1"} {
			b.fill("region", region)
			b.fill("access_key_id", "AKIAEXAMPLE")
			b.fill("secret_access_key", "secret")
			if region == "" {
				b.fill("queue_url", queue)
			} else {
				b.sees("Region must be an AWS region")
			}
			b.follow("Add the endpoint")
		}
		b.sees("The endpoint is added", queue)
		s.awaitAnswer("/v1/webhook_endpoints", "data.0.[status,destination.type]", `["enabled","sqs"]`)
	})
}
