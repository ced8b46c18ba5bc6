//go:build !race

package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"hooklane/internal/model"
)

// Each store method here has the old release store one kind of data, and waits until the history has it.
// It returns the check that the data still works, which runs once all processes have been upgraded.

// storeEndpoints stores the catalog, a tenant's settings, endpoints of every kind, and their history.
func (in *installation) storeEndpoints() (check func()) {
	t, c := in.t, in.admin(formsTenant)
	in.admin("").post(http.StatusCreated, "/v1/event_types", `{"name":"order.paid","description":"Paid <in full>.","versions":[
		{"api_version":"2020-01-01","sunset":"2099-03-01"},
		{"api_version":"2020-06-01","steps":[{"op":"rename","path":"data.p","to":"price"}],
		 "schema":{"type":"object"},"example":{"p":9.90}}]}`)
	in.admin("").post(http.StatusCreated, "/v1/event_types", `{"name":"order.checked","validate":true,"versions":[
		{"api_version":"2020-01-01","schema":{"type":"object","required":["total"]}}]}`)
	c.expect(http.StatusOK, http.MethodPatch, "/v1/tenants/"+formsTenant,
		`{"emails":["ops@shop.example"],"weight":3,"max_endpoints":30,"max_concurrency_ceiling":80,"deliver_from":"2020-01-01"}`)

	receivers := map[string]*receiver{} // by the endpoint's path
	register := func(members string) (*receiver, string) {
		r := in.newReceiver()
		endpoint := c.register(r, members)
		receivers[endpoint] = r
		return r, endpoint
	}
	whole, wholeEndpoint := register(`"external_id":"1017","description":"R&D","max_concurrency":60,"rate_limit":500,"timeout":"20s"`)
	register(`"events":["order.*"],"api_version":"2020-01-01","retry":{"max_retries":3,"initial_delay":"1s","factor":3,"on_4xx":false}`)
	register(`"events":["order.paid"],"fields":["z","a"]`)
	register(`"events":["order.*"],"payload":"thin"`)
	filtered, _ := register(`"events":["order.paid"],"filter":"!has(data.skip)"`)
	_, rotated := register(`"events":["order.*"]`) // whose receiver knows only the previous secret
	c.post(http.StatusOK, rotated+"/rotate_secret", `{"keep_old_for":"24h"}`)
	gateway, gatewayEndpoint := in.registerGateway(c)
	receivers[gatewayEndpoint] = gateway
	in.storeIdleEndpoints(c)

	publish := func(suffix string) (ids []string) {
		c.publish(envelope("paid"+suffix, "order.paid", fragileData))
		c.publish(envelope("skipped"+suffix, "order.paid", `{"skip": true}`))
		c.publish(`{"id":"raw` + suffix + `","type":"note.added","payload":[ 1.0, "\u00e9" ]}`)
		return []string{"paid" + suffix, "skipped" + suffix, "raw" + suffix}
	}
	oldIDs := publish("_old")
	takes := func(r *receiver) []string {
		switch r {
		case whole, gateway:
			return oldIDs
		case filtered:
			return oldIDs[:1]
		}
		return oldIDs[:2]
	}
	for endpoint, r := range receivers {
		r.awaitDelivered(takes(r)...)
		c.awaitDeliveries(endpoint, "delivered", len(takes(r)))
		c.await(endpoint+"/stats?interval=day", "total.succeeded", strconv.Itoa(len(takes(r))))
	}
	c.await("/v1/events", "data.#", "3")
	feed, feedEnd := c.readFeed("")
	feedMiddle := c.get("/v1/events?order=asc&limit=1").Get("next_cursor").Str

	return func() {
		// A replay sends the bytes that the old release sent.
		jobs := map[string]string{}
		for endpoint := range receivers {
			job := c.post(http.StatusAccepted, endpoint+"/replay", `{"from":"2020-01-01","only_failed":false}`)
			jobs[endpoint] = "/v1/replays/" + job.Get("id").Str
		}
		for endpoint, r := range receivers {
			c.await(jobs[endpoint], "[status,sent]", fmt.Sprintf(`["completed",%d]`, len(takes(r))))
			for _, id := range takes(r) {
				eventually(t, "the replay of "+id+" to "+endpoint, func() bool { return len(r.attempts(id)) > 1 })
				want := r.attempts(id)[0]
				want.attempt = "2"
				if got := r.attempts(id)[1]; got != want {
					t.Errorf("the replay to %s is %+v; want %+v", endpoint, got, want)
				}
			}
		}

		// New events get the same forms, signatures and credentials.
		newIDs := publish("_new")
		for endpoint, r := range receivers {
			for i, id := range takes(r) {
				want := r.attempts(id)[0]
				want.id, want.body = newIDs[i], strings.Replace(want.body, id, newIDs[i], 1)
				if got := r.await(want.id, http.StatusOK); got != want {
					t.Errorf("%s got %+v; want %+v", endpoint, got, want)
				}
			}
		}
		filtered.expectNone("skipped_new")
		c.post(http.StatusBadRequest, "/v1/events", `{"type":"order.checked","data":{}}`)
		c.awaitDeliveries(wholeEndpoint, "delivered", len(oldIDs)+len(newIDs))

		c.await("/v1/events", "data.#", "6")
		for cursor, want := range map[string][]string{feedMiddle: slices.Concat(feed[1:], newIDs), feedEnd: newIDs} {
			if got, _ := c.readFeed(cursor); !slices.Equal(got, want) {
				t.Errorf("the feed goes on with %v; want %v", got, want)
			}
		}
	}
}

// registerGateway makes an endpoint whose receiver insists on its own authority, a method, a password, a header
// and GitHub's kind of signature.
func (in *installation) registerGateway(c apiCaller) (r *receiver, endpoint string) {
	r = &receiver{site: in.site, secret: "the one they have", got: map[string][]webhook{}}
	r.answerAll(http.StatusOK)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return // the sender was stopped
		}
		mac := hmac.New(sha256.New, []byte(r.secret))
		mac.Write(body)
		user, password, _ := req.BasicAuth()
		got := []string{req.Method, user, password, req.Header.Get("X-Api-Key"), req.Header.Get("X-Proof")}
		want := []string{http.MethodPut, "ada", "pässword", "k-17", fmt.Sprintf("sha256=%x", mac.Sum(nil))}
		if !slices.Equal(got, want) {
			in.t.Errorf("the gateway got %q; want %q", got, want)
		}
		w.WriteHeader(r.record(req.Header, string(body)))
	}))
	in.t.Cleanup(server.Close)
	r.url = server.URL
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return r, c.register(r, fmt.Sprintf(`"method":"PUT","headers":{"X-Api-Key":"k-17"},"ca_certificate":%q,
		"auth":{"type":"basic","username":"ada","password":"pässword"},"signature":"sha256","signature_header":"X-Proof"`, authority))
}

// storeIdleEndpoints makes those that are sent nothing, and are checked by what the API and the export show of them.
func (in *installation) storeIdleEndpoints(c apiCaller) {
	url := in.newReceiver().url
	for action, members := range map[string]string{
		"pause":   fmt.Sprintf(`"url":%q,"signature":"ed25519"`, url),
		"disable": fmt.Sprintf(`"url":%q,"auth":{"type":"oauth2","token_url":%[1]q,"client_id":"shop","client_secret":"s3","scope":"a b"}`, url),
		"resume": fmt.Sprintf(`"destination":{"type":"sqs","queue_url":"%s/123456789012/orders","region":"eu-west-1",
			"credentials":{"access_key_id":"AKIAEXAMPLE","secret_access_key":"s3"}}`, strings.TrimSuffix(url, "/in")),
	} {
		created := c.post(http.StatusCreated, "/v1/webhook_endpoints", `{"verify":false,"events":["never.published"],`+members+`}`)
		c.post(http.StatusOK, "/v1/webhook_endpoints/"+created.Get("id").Str+"/"+action, "")
	}
}

// storeKeys stores API keys, and the answer that an idempotency key stands for.
func (in *installation) storeKeys() (check func()) {
	const keys, scopes = "/v1/tenants/" + formsTenant + "/keys", `{"name":"dashboard","scopes":["webhook:read"]}`
	c := in.admin("")
	once := c.with("Idempotency-Key", "first-key")
	kept, revoked := once.post(http.StatusCreated, keys, scopes), c.post(http.StatusCreated, keys, scopes)
	c.expect(http.StatusNoContent, http.MethodDelete, keys+"/"+revoked.Get("id").Str, "")

	return func() {
		holder := c.with("Authorization", "Bearer "+kept.Get("key").Str)
		holder.get("/v1/events/paid_old")
		holder.post(http.StatusForbidden, "/v1/events", sampleEvent("out_of_scope"))
		c.with("Authorization", "Bearer "+revoked.Get("key").Str).expect(http.StatusUnauthorized, http.MethodGet, "/v1/events", "")
		if again := once.post(http.StatusCreated, keys, scopes); again.Raw != kept.Raw {
			in.t.Errorf("the repeated call got %s; want %s", again.Raw, kept.Raw)
		}
	}
}

// storeDeadLetters stores failed deliveries and, in a cluster, a record that is no event.
func (in *installation) storeDeadLetters() (check func()) {
	t, c, r := in.t, in.admin(deadTenant), in.newReceiver()
	endpoint := c.register(r, `"retry":{"schedule":[]}`)
	r.answerAll(http.StatusInternalServerError)
	for _, id := range []string{"resent", "retried", "replayed"} {
		c.publish(envelope(id, "note.added", fragileData))
	}
	c.awaitDeliveries(endpoint, "failed", 3)
	c.await("/v1/events", "data.#", "3")
	letterID := func(query string) string {
		in.admin("").await("/v1/dead_letters", "data.#("+query+")#|#", "1")
		return in.admin("").get("/v1/dead_letters").Get("data.#(" + query + ").id").Str
	}
	letters := map[string]string{}
	for _, id := range []string{"resent", "retried", "replayed"} {
		letters[id] = letterID(`event_id=="` + id + `"`)
	}
	if in.cluster != nil {
		in.cluster.kcat(`{"broken":`+"\n", "events", "-P", "-k", deadTenant)
		letters["mended"] = letterID(`kind=="record"`)
	}

	return func() {
		r.answerAll(http.StatusOK)
		expectSecondAttempt := func(id string) {
			if got := r.await(id, http.StatusOK); got.body != envelope(id, "note.added", fragileData) || got.attempt != "2" {
				t.Errorf("%s came again as %+v", id, got)
			}
			c.await("/v1/events/"+id+"/deliveries", "data.0.status", "delivered")
		}
		in.admin("").post(http.StatusAccepted, "/v1/dead_letters/"+letters["resent"]+"/resend", "")
		expectSecondAttempt("resent")
		c.post(http.StatusAccepted, "/v1/deliveries/"+c.get("/v1/events/retried/deliveries").Get("data.0.id").Str+"/retry", "")
		expectSecondAttempt("retried")
		c.post(http.StatusAccepted, endpoint+"/replay", `{"from":"2020-01-01"}`)
		expectSecondAttempt("replayed")
		if in.cluster != nil {
			mended := fmt.Sprintf(`{"id":"mended","tenant":%q,"type":"note.added","data":{}}`, deadTenant)
			in.admin("").post(http.StatusAccepted, "/v1/dead_letters/"+letters["mended"]+"/resend", fmt.Sprintf(`{"value":%q}`, mended))
			r.awaitDelivered("mended")
		}
	}
}

// storeDeletedTenant leaves a dead letter and a history whose tenant has been deleted.
func (in *installation) storeDeletedTenant() (check func()) {
	c, r := in.admin(deletedTenant), in.newReceiver()
	endpoint := c.register(r, `"retry":{"schedule":[]}`)
	r.answerAll(http.StatusInternalServerError)
	c.publish(envelope("erased", "note.added", `"private"`))
	c.awaitDeliveries(endpoint, "failed", 1)
	c.await("/v1/events", "data.#", "1")
	ofEndpoint := `data.#(endpoint_id=="` + path.Base(endpoint) + `")`
	in.admin("").await("/v1/dead_letters", ofEndpoint+".event_id", "erased")
	in.admin("").expect(http.StatusNoContent, http.MethodDelete, "/v1/tenants/"+deletedTenant, "")

	return func() {
		c.expect(http.StatusNotFound, http.MethodGet, "/v1/events/erased", "")
		id := in.admin("").get("/v1/dead_letters").Get(ofEndpoint + ".id").Str
		if letter := in.admin("").get("/v1/dead_letters/" + id); strings.Contains(letter.Raw, "private") {
			in.t.Errorf("a deleted tenant's payload is shown: %s", letter.Raw)
		}
	}
}

// storeTenantWithoutEndpoints also checks that each tenant has become an application of Svix's API.
func (in *installation) storeTenantWithoutEndpoints() (check func()) {
	c := in.admin("")
	c.expect(http.StatusOK, http.MethodPatch, "/v1/tenants/only_settings", `{"weight":3}`)

	return func() {
		tenants := c.get("/v1/tenants?limit=250").Get("data.#.id").Array()
		for _, tenant := range tenants {
			id := c.get("/api/v1/app/" + url.PathEscape(tenant.Str)).Get("id").Str
			if !model.IsSvixID(model.ApplicationPrefix, id) || c.get("/api/v1/app/"+id).Get("tenant").Str != tenant.Str {
				in.t.Errorf("%s is the application %s", tenant.Str, id)
			}
		}
		c.get("/api/v1/app/only_settings")
		c.expect(http.StatusNotFound, http.MethodGet, "/api/v1/app/"+deletedTenant, "")
	}
}
