package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// oldSvix answers each path under /api/v1 with a text, as far as an import reads it.
type oldSvix struct {
	answers sync.Map
	busy    atomic.Bool // the next call is told to wait
}

func (o *oldSvix) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer, found := o.answers.Load(strings.TrimPrefix(r.URL.Path, "/api/v1") + r.URL.Query().Get("iterator"))
	switch {
	case r.Method != http.MethodGet || r.Header.Get("Authorization") != "Bearer svix-key":
		http.Error(w, `{"code":"authentication_failed","detail":"Invalid token"}`, http.StatusUnauthorized)
	case o.busy.Swap(false):
		w.WriteHeader(http.StatusTooManyRequests)
	case !found:
		http.Error(w, `{"code":"not_found","detail":"Entity not found"}`, http.StatusNotFound)
	default:
		_, _ = fmt.Fprint(w, answer)
	}
}

func (o *oldSvix) list(path string, rows ...string) {
	o.answers.Store(path, `{"done":true,"data":[`+strings.Join(rows, ",")+`]}`)
}

func TestImportingFromSvix(t *testing.T) {
	s := briskSite(t).start()
	c, r := s.svix(), s.newReceiver()
	var old oldSvix
	server := httptest.NewServer(&old)
	defer server.Close()

	id := func(prefix string, n int) string { return fmt.Sprintf("%s_2%026d", prefix, n) }
	shop, nameless := "/app/"+id("app", 1), "/app/"+id("app", 2)
	old.list("/event-type", `{"name":"order.paid","description":"Paid","archived":false,"deprecated":true,"featureFlag":"early",
		"schemas":{"1":{"type":"object"}}}`)
	old.answers.Store("/app", `{"done":false,"iterator":"+1","data":[{"id":"`+id("app", 1)+`","uid":"shop","name":"Shop","rateLimit":900}]}`)
	old.list("/app+1", `{"id":"`+id("app", 2)+`","name":"Nameless","metadata":{"a":"b"}}`)
	old.list(nameless + "/endpoint")
	var endpoints, paths []string
	for n, fields := range []string{
		fmt.Sprintf(`"url":%q,"uid":"main","filterTypes":["order.paid"]`, r.url),
		fmt.Sprintf(`"url":%q,"disabled":true`, strings.Replace(r.url, "//", "//user:pass@", 1)),
		fmt.Sprintf(`"url":%q,"uid":"transformed"`, r.url),
		`"url":"https://127.0.0.2/in"`,
	} {
		path := shop + "/endpoint/" + id("ep", n)
		endpoints, paths = append(endpoints, fmt.Sprintf(`{"id":%q,"description":"",%s}`, id("ep", n), fields)), append(paths, path)
		old.answers.Store(path+"/secret", fmt.Sprintf(`{"key":%q}`, r.secret))
		old.answers.Store(path+"/headers", `{"headers":{},"sensitive":[]}`)
	}
	old.list(shop+"/endpoint", endpoints...)
	old.answers.Store(paths[0]+"/headers", `{"headers":{"X-Shop":"1"},"sensitive":["X-Api-Key"]}`)
	old.answers.Store(paths[2]+"/transformation", `{"enabled":true,"code":"function handler() {}"}`)

	run := func(patterns []string, flags ...string) {
		t.Helper()
		importer := s.cli(append([]string{"import", "svix", "--url", server.URL + "/", "--token", "svix-key"}, flags...)...)
		importer.fail("1 of the objects could not be copied")
		for _, pattern := range patterns {
			expectMatch(t, importer.output(), pattern)
		}
	}
	s.cli("import", "svix", "--url", server.URL, "--token", "wrong").fail("check --token")
	firstRun := []string{
		`event types: 1 created`, `applications: 2 created`, `endpoints: 3 created.* 1 failed`,
		`main .*X-Api-Key`, `transformed .*starts paused`, id("ep", 3) + `.* failed: destination not allowed`,
	}
	run(firstRun, "--dry-run")
	c.get("/app").has("data", "[]")
	c.get("/event-type").has("data", "[]")
	old.busy.Store(true)
	run(firstRun)

	c.get("/event-type/order.paid").has("deprecated", "true", "featureFlags", `["early"]`, "schemas", `{"1":{"type":"object"}}`)
	c.get(shop).has("uid", "shop", "throttleRate", "900")
	c.get(nameless).has("metadata.a", "b")
	c.get(paths[0]).has("id", id("ep", 0), "uid", "main", "eventTypes", `["order.paid"]`)
	c.get(paths[1]).has("url", r.url, "disabled", "true")
	if r.gotBody("") {
		t.Error("the import has sent something")
	}
	sent := c.send(shop)
	r.awaitDelivered(sent)
	c.await(paths[2]+"/msg", "data.#.statusText", `["pending"]`)

	// A second run takes over what has changed, and keeps what was mended by hand.
	c.expect(http.StatusNoContent, "PATCH "+paths[0]+"/headers", `{"headers":{"X-Api-Key":"hush"}}`)
	endpoints[1] = strings.Replace(endpoints[1], `"disabled":true`, `"uid":"second"`, 1)
	old.list(shop+"/endpoint", endpoints...)
	run([]string{`event types: .*1 unchanged`, `applications: .*2 unchanged`, `endpoints: .*1 updated, 2 unchanged`})
	c.get(paths[0]+"/headers").has("headers.X-Shop", "1", "sensitive", `["X-Api-Key"]`)
	c.get(shop+"/endpoint/second").has("id", id("ep", 1), "disabled", "false")

	// What its owner has deleted in Svix must not get webhooks after the move.
	madeHere := c.addEndpoint(shop, r)
	old.list(shop+"/endpoint", endpoints[1:]...)
	old.list("/app+1")
	run([]string{`main .*no longer has it`, id("app", 2) + `: this Svix does not have it`})
	c.get(paths[0]).has("disabled", "true")
	c.get(madeHere).has("disabled", "false")
}
