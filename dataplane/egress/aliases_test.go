package egress

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"
	"time"

	"hooklane/dataplane/conns"
	"hooklane/internal/model"
)

func TestReceiversOfOtherSendersFindTheirHeaders(t *testing.T) {
	body := []byte(`{"a":1}`)
	mac := func(key string) []byte {
		h := hmac.New(sha256.New, []byte(key))
		h.Write(body)
		return h.Sum(nil)
	}
	bothSchemes(t, conns.Config{}, func(t *testing.T, r *rig, secure *tls.Config) {
		r.Client = must(New(r.pool, Config{SvixHeaders: true}))
		requests, done := make(chan received, 1), make(results, 1)
		url := r.serve(secure, record(requests)).url
		send := func(signing model.Signing, own map[string]string) http.Header {
			target := must(r.Prepare(model.Target{URL: url, Signing: signing, Headers: own}, testTimeout))
			r.Send(Request{Target: target, EventID: "evt_1", EventType: "order.paid", Attempt: 1, Body: body}, done)
			done.next(t)
			return (<-requests).Header
		}
		expect := func(got http.Header, name string, want ...string) {
			t.Helper()
			if fmt.Sprint(got.Values(name)) != fmt.Sprint(want) {
				t.Errorf("%s is %q, want %q", name, got.Values(name), want)
			}
		}

		got := send(model.Signing{Secret: secret}, map[string]string{"Svix-Id": "its own"})
		expect(got, "svix-id", "evt_1")
		expect(got, "svix-timestamp", got["Webhook-Timestamp"][0])
		expect(got, "svix-signature", got["Webhook-Signature"][0])

		rotating := []model.Retired{{Secret: "old", Until: model.Never}}
		got = send(model.Signing{Scheme: model.SchemeBase64, Secret: "new", Previous: rotating}, nil)
		expect(got, "X-Shopify-Hmac-Sha256", base64.StdEncoding.EncodeToString(mac("old")))
		expect(got, "svix-signature")

		for header, prefix := range map[string]string{"": "x-outpost-", "X-Acme-Signature": "x-acme-"} {
			got = send(model.Signing{Scheme: model.SchemeOutpost, Header: header, Secret: "whsec_new", Previous: rotating}, nil)
			expect(got, prefix+"signature", fmt.Sprintf("v0=%x,%x", mac("whsec_new"), mac("old")))
			expect(got, prefix+"event-id", "evt_1")
			expect(got, prefix+"topic", "order.paid")
			if at, err := time.Parse(time.RFC3339, got.Get(prefix+"timestamp")); err != nil || fmt.Sprint(at.Unix()) != got.Get("webhook-timestamp") {
				t.Errorf("the timestamp is %v: %v", at, err)
			}
		}
	})
}
