//go:build !race

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"hooklane/internal/testutil/pubsubtest"
)

func TestAMerchantRenewsTheKeyOfAQueue(t *testing.T) {
	sqs := new(atomic.Int32) // counts what it takes
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "Credential=AKIARENEWED/") {
			http.Error(w, `{"__type":"com.amazonaws.sqs#InvalidClientTokenId","message":"The security token is invalid."}`, http.StatusForbidden)
			return
		}
		sqs.Add(1)
		_, _ = io.WriteString(w, `{"Successful":[{"Id":"0","MessageId":"17"}]}`)
	}))
	t.Cleanup(server.Close)
	s, queue := portalSite(t), server.URL+"/123456789012/orders-of-the-northern-shop"
	s.describeOrders()
	s.post(http.StatusCreated, "/v1/webhook_endpoints", `{"destination":`+sqsAt(queue)+`}`)
	b := newBrowser(t)
	b.open(s.portalLink(`{}`))
	b.follow(queue)
	b.sees("Send a test to see why")
	b.follow("Send a test")
	b.sees("The queue did not take the event", "AWS refused the credentials")
	b.inspect("queue")

	b.follow("Settings")
	settings := b.location()
	const secret = "the/new+secret"
	for _, try := range [][2]string{{"AKIA RENEWED", "an access key's id"}, {"AKIAMISTYPED", "Nothing was changed"}} {
		b.fill("access_key_id", try[0])
		b.fill("secret_access_key", secret)
		b.follow("Replace the credentials")
		b.sees(try[1], queue)
		if at := b.location(); at != settings || strings.Contains(run(b, chromedp.Evaluate[string](`document.body.innerHTML`)), secret) {
			t.Errorf("the refusal is at %s, or repeats the secret", at)
		}
	}
	b.inspect("queue-settings")
	b.fill("access_key_id", " AKIARENEWED ")
	b.fill("secret_access_key", secret)
	b.follow("Replace the credentials")
	b.sees("The credentials are replaced", "Enabled")
	b.follow("Event types")
	b.follow("order.paid")
	b.sees(queue)
	b.follow("Send a test")
	if b.sees("The queue took it"); sqs.Load() != 2 {
		t.Errorf("the queue has %d messages, not a ping and a test", sqs.Load())
	}

	web := "/endpoints/" + path.Base(s.register(s.newReceiver()))
	g := s.enterPortal(s.portalLink(`{}`))
	if strings.Contains(g.expect(http.StatusOK, web+"/settings"), "credentials") {
		t.Error("an endpoint with a URL is offered a queue's credentials")
	}
	g.expect(http.StatusNotFound, web+"/credentials", "password=x")
	s.enterPortal(s.portalLink(`{"read_only":true}`)).expect(http.StatusForbidden,
		strings.TrimSuffix(pageOf(settings), "settings")+"credentials", "access_key_id=AKIARENEWED&secret_access_key=x")
}

func TestEachKindOfQueueIsPingedWithNewCredentials(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	s := portalSite(t)
	g := s.enterPortal(s.portalLink(`{}`))
	_, key := pubsubtest.NewKey(t)
	_, nextKey := pubsubtest.NewKey(t)
	for destination, form := range map[string]url.Values{
		fmt.Sprintf(`{"type":"kafka","brokers":[%q],"topic":"orders","tls":false,"sasl":"PLAIN","credentials":{"username":"a","password":"b"}}`, server.Listener.Addr()): {
			"username": {"a"}, "password": {"b "},
		},
		fmt.Sprintf(`{"type":"eventbridge","service_url":%q,%s}`, server.URL, awsCredentials): {
			"access_key_id": {"ASIANEW"}, "secret_access_key": {"b"}, "session_token": {"c"},
		},
		fmt.Sprintf(`{"type":"pubsub","topic":%q,"service_url":%q,"credentials":{"service_account_key":%s}}`, pubsubtest.Topic, server.URL, key): {
			"service_account_key": {nextKey + "\r\n"},
		},
	} {
		at := "/endpoints/" + s.post(http.StatusCreated, "/v1/webhook_endpoints", `{"verify":false,"timeout":"1s","destination":`+destination+`}`).Get("id").Str
		page := g.expect(http.StatusBadRequest, at+"/credentials", form.Encode())
		g.reads(page, "did not accept our test request")
		for name := range form {
			g.reads(page, `name="`+name+`"`)
		}
	}
}
