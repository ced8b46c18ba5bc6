//go:build !race

package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// oldReceiver knows only the scheme of the sender that is being replaced.
type oldReceiver struct {
	down   atomic.Bool
	bodies sync.Map // that it accepted, by id
}

func (o *oldReceiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a part of it does not verify
	mac := hmac.New(sha256.New, []byte("the one they have"))
	mac.Write(body)
	if o.down.Load() || r.Header.Get("X-Shop-Signature") != fmt.Sprintf("sha256=%x", mac.Sum(nil)) {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	o.bodies.Store(r.Header.Get("webhook-id"), string(body))
}

func (o *oldReceiver) has(id string) bool {
	_, found := o.bodies.Load(id)
	return found
}

// TestTheStepsOfAMigration runs every command of the page. Addresses, ids and the time of the move differ.
func TestTheStepsOfAMigration(t *testing.T) {
	const page, early = "docs/guides/migrating.md", `hooklane_events_total{result="early"}`
	s := briskSite(t, "--allow-http", "--egress-ip", "127.0.0.1=203.0.113.7").start()
	var receiver oldReceiver
	server := httptest.NewServer(&receiver)
	t.Cleanup(server.Close)
	d := newDesk(t, "HOOKLANE_API="+s.api)
	d.write("hooklane-data/admin.key", s.adminKey)
	d.write("tenants.txt", "m_41\nm_42\n")
	d.write("endpoints.jsonl", strings.Replace(codeBlocks(t, page, "", "json")[0], "https://shop.example", server.URL, 1))

	blocks := codeBlocks(t, page, "", "sh")
	define, blocks := strings.Replace(blocks[0], "http://127.0.0.1:8080", s.api, 1), blocks[1:]
	var endpoint string
	moved := time.Now()
	next := func(step string) string {
		t.Helper()
		if len(blocks) == 0 || !strings.Contains(blocks[0], step) {
			t.Fatalf("the page's next commands do not hold %q", step)
		}
		block := strings.NewReplacer("we_…", endpoint, "2026-11-02T09:00:00Z", moved.UTC().Format(time.RFC3339Nano)).Replace(blocks[0])
		blocks = blocks[1:]
		return d.run(define + block)
	}

	next("egress_ips")
	next("tenants.txt")
	next("import")
	endpoint = gjson.Get(s.get(s.api+"/v1/webhook_endpoints"), "data.0.id").Str
	next(`"payload"`)
	s.awaitMetric(early, 1)
	if printed := next("/test"); !strings.Contains(printed, `"external_id":"1017"`) || !strings.Contains(printed, `"status":"succeeded"`) {
		t.Errorf("the test printed %s", printed)
	}
	if receiver.has("1001") {
		t.Error("an event was sent before the move")
	}

	// The time is set too late for one event, which only the replay can then bring.
	s.publish("passed-over")
	s.awaitMetric(early, 2)
	next("deliver_from")
	receiver.down.Store(true)
	s.publish("moved")
	attempts := "/v1/webhook_endpoints/" + endpoint + "/attempts"
	s.awaitJSON(attempts, "data.0.event_id", "moved")
	if printed := next("status=failed"); !strings.Contains(printed, `"status_code":403`) {
		t.Errorf("the failed attempts are %s", printed)
	}
	receiver.down.Store(false)
	next("/replay")
	eventually(t, "the retry and the replay", func() bool { return receiver.has("moved") && receiver.has("passed-over") && receiver.has("1001") })
	if body, _ := receiver.bodies.Load("1001"); body != `{"event":"order.paid","order":"A-17"}` {
		t.Errorf("the body is %s", body)
	}

	receiver.down.Store(true)
	s.publish("waiting")
	s.awaitJSON("/v1/events/waiting/deliveries", "data.0.status", "pending")
	next("export")
	if exported := readText(t, d.dir+"/m_42.jsonl"); gjson.Get(exported, "secret").Str != "the one they have" {
		t.Errorf("the export is %s", exported)
	}
	receiver.down.Store(false)
	s.publish("moved-back")
	s.awaitMetric(early, 3)
	eventually(t, "what waited to drain", func() bool { return receiver.has("waiting") })
	if len(blocks) > 0 {
		t.Errorf("these were not run: %q", blocks)
	}
}
