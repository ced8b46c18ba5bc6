//go:build !race

package main

import (
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// operatorsDesk returns a function that runs commands of the docs in a shell that is set up as they say.
func (s *site) operatorsDesk(env ...string) (d desk, run func(text string) string) {
	d = newDesk(s.t, append(env, "HOOKLANE_API="+s.api)...)
	d.write("hooklane-data/admin.key", s.adminKey)
	define, _, _ := strings.Cut(codeBlocks(s.t, "docs/reference/api.md", "API reference", "sh")[0], "\n")
	return d, func(text string) string {
		s.t.Helper()
		return d.run(strings.ReplaceAll(define, "http://127.0.0.1:8080", s.api) + "\n" + text)
	}
}

const runbook = "docs/operations/runbook.md"

func TestTheRunbookForABadDeploy(t *testing.T) {
	onBothSetups(t, func(t *testing.T, s *site) {
		s.start()
		r := s.newReceiver()
		endpoint := s.register(r)
		s.publishAs("invoice.paid", "too_late")
		s.awaitDelivery("too_late", "delivered")
		r.answerAll(http.StatusInternalServerError)
		s.publishAs("invoice.paid", "retrying")
		s.awaitDelivery("retrying", "pending")
		s.post(http.StatusOK, endpoint+"/pause", "")
		r.answerAll(http.StatusOK)
		s.publishAs("invoice.paid", "parked")
		s.publishAs("invoice.sent", "innocent")
		s.publishAs("order.paid", "good")
		s.awaitDelivery("parked", "pending")
		s.awaitDelivery("innocent", "pending")

		_, run := s.operatorsDesk()
		steps := codeBlocks(t, runbook, "A bad deploy has published wrong events", "sh")
		printed := run(steps[0] + "echo id=$id")
		expectMatch(t, printed, "covers 4 events, with these deliveries: 3 waiting, 0 failed, 1 delivered")
		id := expectMatch(t, printed, `id=(cxl_\w+)`)[0]
		tried := len(r.attempts("retrying"))
		s.post(http.StatusOK, endpoint+"/resume", "")
		s.publishAs("invoice.paid", "after_the_rollback")
		r.awaitDelivered("good", "after_the_rollback")
		for _, event := range []string{"retrying", "parked", "innocent"} {
			s.awaitDelivery(event, "cancelled")
		}

		t.Log("Neither a replay, a resend nor the feed has them.")
		s.awaitDelivery("after_the_rollback", "delivered")
		s.says(`completed: \d+ scanned, 2 sent, 0 expired, 4 left out`, "replay", path.Base(endpoint), "--since", "1h", "--delivered-too")
		s.post(http.StatusConflict, "/v1/events/parked/resend", `{"endpoint":"`+path.Base(endpoint)+`"}`)
		s.awaitAnswer("/v1/events?order=asc", "data.#.id", `["good","after_the_rollback"]`)
		r.expectNone("parked", "innocent")

		t.Log("It holds across a restart, and is then narrowed.")
		s.stop()
		s.start()
		_, run = s.operatorsDesk()
		expectMatch(t, run("id="+id+"\n"+steps[1]), `is undone(?s:.*)completed: \d+ scanned, 1 sent`)
		r.awaitDelivered("innocent")
		s.awaitDelivery("innocent", "delivered")
		if r.expectNone("parked"); len(r.attempts("retrying")) != tried || len(r.attempts("too_late")) != 1 {
			t.Errorf("sent again: %v, %v", r.attempts("retrying")[tried:], r.attempts("too_late"))
		}
		s.awaitAnswer("/v1/dead_letters", "data", "[]")
		expectMatch(t, run("hooklane cancellations list"), `undone .*invoice\.\*.*\n.*active .*invoice\.paid`)
	})
}

func TestALargeCancellationAndAnUndoThatIsRepeated(t *testing.T) {
	s := briskSite(t).start()
	endpoint := s.register(s.newReceiver())
	s.post(http.StatusOK, endpoint+"/pause", "")
	s.publishAs("order.paid", eventIDs(10_000)...)
	s.awaitAnswer("/v1/cluster", "backlog.waiting", "10000")
	s.says("covers no event", "cancel", "--event-id", "evt_a,evt_b")
	s.says("covers 2 events", "cancel", "--event-id", "evt_1,evt_2", "--dry-run")
	id := s.cliJSON("cancel", "--type", "order.paid").Get("id").Str
	s.awaitMetric("hooklane_deliveries_cancelled_total", 10_000)

	s.post(http.StatusOK, endpoint+"/disable", "")
	s.says(`left out, as disabled or deleted: 1(?s:.*) 0 sent`, "cancellations", "undo", id)
	s.post(http.StatusOK, endpoint+"/enable", "")
	job := "/v1/replays/" + gjson.Get(s.expect(http.StatusOK, http.MethodDelete, s.api+"/v1/cancellations/"+id, ""), "replay_id").Str
	eventually(t, "some progress before the end", func() bool {
		share := gjson.Get(s.get(s.api+job), "progress").Float()
		return share > 0 && share < 1
	})
}

func TestTheRunbookForErasure(t *testing.T) {
	onBothSetups(t, func(t *testing.T, s *site) {
		s.start()
		working, refusing, paused := s.newReceiver(), s.newReceiver(), s.newReceiver()
		first := path.Base(s.register(working))
		s.registerWith(refusing, `"retry":{"on_4xx":false}`)
		waiting := s.register(paused)
		refusing.answerAll(http.StatusBadRequest)
		s.post(http.StatusOK, waiting+"/pause", "")
		s.post(http.StatusAccepted, "/v1/events", `{"id":"hers","type":"order.paid","tags":["customer_7"],"data":{"name":"Private Person"}}`)
		s.publishAs("order.paid", "other")
		s.awaitAnswer("/v1/events/hers/deliveries", `data.#(status!="pending")#|#`, "2")
		s.awaitAnswer("/v1/dead_letters", "data.#", "2")
		letter := gjson.Get(s.get(s.api+"/v1/dead_letters"), `data.#(event_id=="hers").id`).Str
		attempt := gjson.Get(s.get(s.api+"/v1/events/hers/attempts"), "data.0.id").Str

		_, run := s.operatorsDesk()
		step := strings.ReplaceAll(codeBlocks(t, runbook, "Someone asks for erasure", "sh")[0], "evt_…", "hers")
		expectMatch(t, run(step), `(?s)Private Person.*hers is erased`)
		expectMatch(t, run("hooklane find hers"), `m_42 +hers +order.paid`)
		s.cli("erase", "mistyped").fail("no such event")
		for _, route := range []string{
			"/v1/events", "/v1/events?order=asc", "/v1/events/hers", "/v1/events/hers/attempts/" + attempt + "/body",
			"/v1/dead_letters", "/v1/dead_letters/" + letter,
		} {
			if _, answer, err := s.request(http.MethodGet, s.api+route, ""); err != nil || strings.Contains(answer, "Private") {
				t.Errorf("%s shows %s, %v", route, answer, err)
			}
		}
		for route, body := range map[string]string{
			"/v1/events/hers/resend": `{"endpoint":"` + first + `"}`, "/v1/dead_letters/" + letter + "/resend": "",
			"/v1/dry_run": `{"event_id":"hers"}`,
		} {
			if code := s.post(http.StatusGone, route, body).Get("error.code").Str; code != "payload_erased" {
				t.Errorf("%s gave %s", route, code)
			}
		}
		s.awaitAnswer(waiting+"/deliveries?status=cancelled", "data.#.[event_id,failure_reason]", `[["hers","payload_erased"]]`)
		s.post(http.StatusOK, waiting+"/resume", "")
		paused.awaitDelivered("other")
		paused.expectNone("hers")
		s.awaitAnswer("/v1/events", "data.#.[id,payload_erased,data.private]", `[["other",false,"of-other"],["hers",true]]`)
	})
}

func TestTheRunbookForALeakedKey(t *testing.T) {
	s := briskSite(t).start()
	merchant := s.enterPortal(s.portalLink(`{}`))
	id, key := s.operatorKey("billing-service", "backend")
	thief := s.actingAs(key, testTenant)
	thief.register(s.newReceiver())
	link := thief.portalLink(`{}`)
	inView := s.newGuest()
	inView.expect(http.StatusOK, "/operator/sign-in", "key="+key)

	_, run := s.operatorsDesk()
	steps := codeBlocks(t, runbook, "A key has leaked", "sh")
	printed := run(strings.ReplaceAll(steps[0], "opk_…", id))
	expectMatch(t, printed, `"actor":"billing-service \(`+id+`\)","action":"createEndpoint"`)
	thief.post(http.StatusUnauthorized, "/v1/events", sampleEvent("forged"))
	if inView.isOperator() {
		t.Error("the key's session goes on")
	}
	s.actingAs(expectMatch(t, printed, `(hlo_\w+)`)[0], testTenant).publish("real")
	merchant.expect(http.StatusOK, "/")
	run(steps[1])
	merchant.expect(http.StatusUnauthorized, "/")
	merchant = s.enterPortal(s.portalLink(`{}`))
	merchant.expect(http.StatusUnauthorized, pageOf(link))
	merchant.expect(http.StatusOK, "/")

	ada, bob := s.enterPortal(s.portalLink(`{"user":"ada"}`)), s.enterPortal(s.portalLink(`{"user":"bob"}`))
	run("hooklane sessions end --tenant m_42 --user ada")
	ada.expect(http.StatusUnauthorized, "/")
	bob.expect(http.StatusOK, "/")

	t.Log("The admin key is rotated with an overlap, which signs no merchant out.")
	old, next := s.adminKey, strings.Repeat("n", 40)
	for _, keys := range []string{next + " , " + old, next} {
		s.stop()
		s.start("--admin-key", keys)
		s.actingAs(next, testTenant).publish("by_the_new_key")
		if status, _, _ := s.request(http.MethodGet, s.api+"/v1/cluster", ""); (status == http.StatusOK) != (keys != next) {
			t.Errorf("with %s, the old key gets %d", keys, status)
		}
		bob.expect(http.StatusOK, "/")
	}
}

func TestABroadcastReachesEachTenantOnceAcrossARestart(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	const tenants = 900
	var rows strings.Builder
	for i := range tenants + 5 {
		fmt.Fprintf(&rows, `{"tenant":"%s:%d","external_id":"a","url":%q,"secret":%q}`+"\n", []string{"live", "test"}[i/tenants], i, r.url, r.secret)
	}
	_, run := s.operatorsDesk()
	run("hooklane endpoints import " + tempFile(t, rows.String()))
	s.actingAs(s.adminKey, "").post(http.StatusBadRequest, "/v1/events", `{"tenant":"*","type":"a","data":1}`)
	expectMatch(t, run(codeBlocks(t, "docs/guides/operating.md", "Broadcast an event", "sh")[0]), `completed: event \w+ is published for 900 tenants`)

	all := s.actingAs(s.adminKey, "")
	all.post(http.StatusBadRequest, "/v1/broadcasts", `{"type":"a","data":1,"tenantPrefix":"test:"}`)
	job := "/v1/broadcasts/" + all.post(http.StatusAccepted, "/v1/broadcasts", `{"id":"news","type":"a","data":{"n": 1.10}}`).Get("id").Str
	r.awaitDelivered("news")
	s.stop()
	s.start()
	s.awaitAnswer(job, "[status,published]", `["completed",905]`)
	eventually(t, "every tenant to get it", func() bool { return len(r.attempts("news")) >= tenants+5 })
	if got := r.attempts("news"); len(got) != tenants+5 || !strings.Contains(got[0].body, `{"n": 1.10}`) {
		t.Errorf("%d arrived, the first as %s", len(got), got[0].body)
	}
}

func TestDeadLettersInBulk(t *testing.T) {
	s := briskSite(t).start()
	r, theirs := s.newReceiver(), s.newReceiver()
	other := s.actingAs(s.adminKey, "m_other")
	endpoint := path.Base(s.registerWith(r, `"retry":{"on_4xx":false}`))
	other.registerWith(theirs, `"retry":{"on_4xx":false}`)
	r.answerAll(http.StatusTeapot)
	theirs.answerAll(http.StatusTeapot)
	ids := eventIDs(12)
	s.publishAs("order.paid", ids...)
	other.publishAs("order.paid", "theirs")
	s.awaitAnswer("/v1/dead_letters?state=open", "data.#(last_attempt.status_code==418)#|#", "12")
	other.awaitAnswer("/v1/dead_letters", "data.#.event_id", `["theirs"]`)

	r.answerAll(http.StatusOK)
	s.says("1 dismissed", "dead", "dismiss", gjson.Get(s.get(s.api+"/v1/dead_letters"), `data.#(event_id=="evt_0").id`).Str)
	s.says("0 sent again", "dead", "resend", "--reason", "gone")
	s.cli("dead", "resend", "--reason", "rejectd").fail("must be one of")
	s.cli("dead", "dismiss").fail("give ids, a filter or --all-open")
	s.says("11 sent again", "dead", "resend", "--endpoint", endpoint, "--since", "1h")
	r.awaitDelivered(ids[1:]...)
	s.awaitAnswer("/v1/dead_letters?state=delivered", "data.#", "11")
	s.says(`dismissed +rejected +418 +m_42 .*evt_0\n$`, "dead", "list", "--state", "dismissed")
	s.says("no dead letters", "dead", "list", "--state", "open")
	_, run := s.operatorsDesk()
	s.awaitAnswer("/v1/cluster", "open_dead_letters", "1")
	expectMatch(t, run("hooklane dead dismiss --all-open"), "^1 dismissed")
	if len(r.attempts("evt_0")) != 1 || len(theirs.attempts("theirs")) != 1 {
		t.Error("what was not selected was sent")
	}
	s.says("is erased", "dead", "erase", s.cliJSON("dead", "list", "--state", "dismissed").Get("id").Str)
	s.awaitAnswer("/v1/events/evt_0", "[payload_erased,data]", "[true]")

	t.Log("Erasing a record's letter takes no good event with the same id along.")
	s.post(http.StatusAccepted, "/v1/events", `{"id":"evt_1","type":"a","endpoint":"we_none","data":1}`)
	s.awaitAnswer("/v1/dead_letters?reason=event_invalid", "data.#", "1")
	s.cli("dead", "erase", s.cliJSON("dead", "list", "--reason", "event_invalid").Get("id").Str).fail("erase the event evt_1")
	s.awaitAnswer("/v1/events/evt_1", "payload_erased", "false")
}

func TestDeadLettersOnOneMachineHaveASizeLimit(t *testing.T) {
	s := briskSite(t, "--max-dead-bytes", "1MiB").start()
	r := s.newReceiver()
	s.registerWith(r, `"retry":{"on_4xx":false}`)
	r.answerAll(http.StatusBadRequest)
	for _, id := range eventIDs(10) {
		s.post(http.StatusAccepted, "/v1/events", envelope(id, "a", `"`+strings.Repeat("x", 300<<10)+`"`))
		r.await(id, http.StatusBadRequest)
	}
	eventually(t, "only the newest to be left", func() bool {
		left := gjson.Get(s.get(s.api+"/v1/dead_letters"), "data.#.event_id").Array()
		return len(left) > 0 && len(left) <= 3 && left[0].Str == "evt_9"
	})
}

func TestApply(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	merchants := s.register(s.newReceiver())
	d, run := s.operatorsDesk("SHOP_SECRET=" + r.secret)
	const guide, heading = "docs/guides/operating.md", "Keep settings in a file"
	file := strings.ReplaceAll(codeBlocks(t, guide, heading, "yaml")[0], "https://shop.example/hooks", r.url)
	d.write("hooklane.yaml", file)
	printed := run(codeBlocks(t, guide, heading, "sh")[0])
	expectMatch(t, printed, `(?s)\+ event type order.paid.*~ tenant m_42\n +name: "" -> "North Shop"\n +weight: 1 -> 5\n\+ endpoint orders of m_42.*`+
		`dry run, nothing was changed: 2 created, 1 updated.*\n2 created, 1 updated, 0 deleted, 0 unchanged`)
	if strings.Contains(printed, r.secret) {
		t.Error("the secret was printed")
	}
	s.publish("applied")
	r.awaitDelivered("applied")
	s.awaitAnswer("/v1/event_types/order.paid", "versions.0.example", `{"order":"A-17","total":12.10}`)
	s.expectNoChange(func() {
		for _, saved := range []string{file, "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"), strings.ReplaceAll(file, "external_id", "External-ID")} {
			d.write("again.yaml", saved)
			expectMatch(t, run("hooklane apply again.yaml --prune"), `^0 created, 0 updated, 0 deleted, 3 unchanged\n$`)
		}
		for fault, text := range map[string]string{
			`bad.yaml:12: endpoint orders of m_42: url`: strings.Replace(strings.Replace(file, "weight: 5", "weight: 6", 1), "https://", "ftp://", 1),
			`bad.yaml:8: tenant m_42: weight`:           strings.Replace(file, "weight: 5", "weight: heavy", 1),
			`bad.yaml:8: tenant m_42: wieght`:           strings.Replace(file, "weight", "wieght", 1),
			`bad.yaml:2: event type order.paid: `:       strings.Replace(file, "2026-11-02", "soon", 1),
			"${NO_SUCH} is empty":                       strings.Replace(file, "SHOP_SECRET", "NO_SUCH", 1),
			`"tenant" is not one of`:                    strings.Replace(file, "tenants:", "tenant:", 1),
			"is on line 8 too":                          file + "  - id: m_42\n",
			"needs an external_id":                      strings.Replace(file, "external_id", "description", 1),
			"with no default":                           strings.Replace(file, "SHOP_SECRET", "SHOP_SECRET:-x", 1),
			"events has no value":                       strings.Replace(file, "[order.*]", "", 1),
			"has no event_types":                        "# nothing\n",
			"nested too deeply":                         "tenants: [{id: a, emails: &a [*a]}]",
		} {
			d.write("bad.yaml", text)
			d.start("hooklane apply bad.yaml --prune").fail(fault)
		}
	})

	t.Log("A file that has not kept up undoes no rotation, and one that lists no endpoints prunes none.")
	s.post(http.StatusOK, "/v1/webhook_endpoints/orders/rotate_secret", `{"keep_old_for":"0s"}`)
	expectMatch(t, run("hooklane apply hooklane.yaml"), `keeps it.*orders of m_42\n0 created, 0 updated`)
	expectMatch(t, run("hooklane apply hooklane.yaml --replace-secrets"), `secret: a new value`)
	d.write("weight.yaml", "tenants:\n  - id: m_42\n    endpoints:\n#      - external_id: orders\n")
	expectMatch(t, run("hooklane apply weight.yaml --prune"), `0 deleted`)

	d.write("next.yaml", `
x-usual: &usual {url: "`+r.url+`", events: order.*, headers: {X-Version: 1.10}}
event_types: [{name: refund.made}]
endpoints:
  - {<<: *usual, tenant: m_42, external_id: 007, timeout: 5s}
`)
	expectMatch(t, run("hooklane apply next.yaml --prune --dry-run"), `- endpoint orders of m_42\n- event type order.paid\n.*nobody sees.*\n.*2 deleted`)
	s.get(s.api + "/v1/webhook_endpoints/orders")
	expectMatch(t, run("hooklane apply next.yaml --prune --json"), `"kind":"endpoint","name":"orders".*"result":"deleted"`)
	s.awaitAnswer("/v1/endpoint_export", "data.[#,1.id]", fmt.Sprintf(`[2,%q]`, path.Base(merchants)))
	s.awaitAnswer("/v1/endpoint_export", "data.0.[external_id,headers.X-Version,events]", `["007","1.10",["order.*"]]`)
	s.awaitAnswer("/v1/event_types", "data.#.name", `["refund.made"]`)
}

func TestTheQuickStartWithGeneratedClients(t *testing.T) {
	clients := foreignClients(t)
	s := briskSite(t).start()
	r := s.newReceiver()
	d := newDesk(t, "API="+s.api, "KEY="+s.adminKey, "URL="+r.url, "SECRET="+r.secret)
	d.env = append(d.env, "PATH="+clients+"/python/bin:"+os.Getenv("PATH"), "npm_config_offline=true", "npm_config_update_notifier=false")
	must(t, os.Symlink(filepath.Join(clients, "node_modules"), filepath.Join(d.dir, "node_modules")))
	for _, name := range []string{"quick_start.py", "quick_start.mts"} {
		d.write(name, readText(t, "testdata/"+name))
	}
	generate := strings.ReplaceAll(codeBlocks(t, "docs/reference/api.md", "Generated clients", "sh")[0], "http://127.0.0.1:8080", s.api)
	if printed := d.run(generate); strings.Contains(printed, "WARNING") {
		t.Errorf("a generator has left something out: %s", printed)
	}
	d.run("npx tsc --strict --skipLibCheck --target es2022 --module nodenext quick_start.mts")
	for tenant, program := range map[string]string{"python": "python3 quick_start.py", "typescript": `node quick_start.mjs "$API" "$KEY" "$URL" "$SECRET"`} {
		id := expectMatch(t, d.run(program), `(?s)enabled.*(evt_\w+).*url_blocked`)[0]
		if body := r.await(id, http.StatusOK).body; !strings.Contains(body, `"A-17"`) {
			t.Errorf("from %s came %s", tenant, body)
		}
	}
}
