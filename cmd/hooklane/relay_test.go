package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"hooklane/internal/testutil/cutproxy"
)

// startRelay uses small batches, so that a kill is likely to fall inside one.
func (p *platform) startRelay(flags ...string) *child {
	cmd := hooklane(p.t, append([]string{
		"relay", "--brokers", p.brokers, "--topic-prefix", p.prefix, "--ops-listen", "0", "--partitions", "4",
		"--config", tempFile(p.t, "lease: 300ms\nbatch_rows: 2"),
	}, flags...)...)
	cmd.Env = append(cmd.Env, "HOOKLANE_DATABASE="+p.database)
	return spawn(p.t, cmd)
}

func relayedBody(id string) string {
	return fmt.Sprintf(`{"id":%q,"type":"order.paid","created_at":"2026-11-02T09:15:00Z","data":%s}`, id, outboxPayload(id))
}

const outboxIsEmpty = `NOT EXISTS (SELECT FROM hooklane_outbox)`

func TestRelaysKilledAtRandomDeliverWhatWasCommitted(t *testing.T) {
	p := newPlatform(t)
	p.start()
	p.subscribe()
	random := rand.New(rand.NewPCG(1, 0))
	relays := []*child{p.startRelay(), p.startRelay()}
	publisher := func() (i int) {
		eventually(t, "a relay to publish", func() bool {
			i = (i + 1) % len(relays)
			output := relays[i].output()
			return strings.LastIndex(output, "msg=publishing") > strings.LastIndex(output, `msg="standing by"`)
		})
		return i
	}
	for range 12 {
		for range 5 { // a backlog for the next to work on, while the lease runs out
			p.transact(random)
		}
		victim := publisher()
		for range random.IntN(3) {
			p.transact(random)
		}
		relays[victim].kill()
		relays[victim] = p.startRelay()
	}

	frozen := relays[publisher()].cmd.Process
	must(t, frozen.Signal(syscall.SIGSTOP))
	for range 5 {
		p.transact(random)
	}
	p.awaitSQL(outboxIsEmpty)
	must(t, frozen.Signal(syscall.SIGCONT))
	p.transact(random)
	p.awaitSQL(outboxIsEmpty)
	p.verify(relayedBody)
	for _, relay := range relays {
		relay.await("msg=starting")
		relay.stop()
	}
}

func TestTheRelayWaitsOutItsDatabase(t *testing.T) {
	p := newPlatform(t)
	database, err := url.Parse(p.database)
	must(t, err)
	proxy := cutproxy.Start(t, database.Host, nil)
	password, set := database.User.Password()
	if !set {
		password = "a-password-that-is-not-asked-for"
	}
	database.Host, database.User = proxy.Addr(), url.UserPassword(database.User.Username(), password)
	proxy.Cut()
	relay := p.startRelay("--database", database.String())
	p.ops = "http://" + relay.await(`msg=starting .* ops=(\S+)\n`)[0]
	relay.await("cannot publish")

	for published := range 2 {
		proxy.Cut()
		_, err := p.pool.Exec(t.Context(), `INSERT INTO hooklane_outbox (tenant, type, payload) VALUES ('acme', 'order.paid', '{}')`)
		must(t, err)
		p.expect(http.StatusServiceUnavailable, http.MethodGet, p.ops+"/ready", "")
		p.get(p.ops + "/health")
		proxy.Mend()
		p.awaitMetric(`hooklane_relay_rows_total{result="published"}`, float64(published+1))
		p.awaitReady(p.ops)
	}
	p.awaitMetric("hooklane_relay_backlog_age_seconds", 0)
	relay.stop()
	if !set && strings.Contains(relay.output(), password) || strings.Contains(relay.output(), ":"+password+"@") {
		t.Error("the log holds the password")
	}
}

func TestTheShippedDDLIsWhatTheRelayPrints(t *testing.T) {
	printer := spawn(t, hooklane(t, "relay", "--print-ddl"))
	printer.succeed()
	if printer.output() != readText(t, root+"/deploy/outbox/outbox.sql") {
		t.Error("the relay prints something other than deploy/outbox/outbox.sql")
	}
}

func TestTheRelayNamesABadFlag(t *testing.T) {
	const required = "--database postgres://127.0.0.1/db --brokers 127.0.0.1 "
	for flags, want := range map[string]string{
		"":                                   "--database is required",
		"--database postgres://127.0.0.1/db": "--brokers is required",
		required + "--table a;b":             "--table: must be NAME",
		required + "--batch-rows 0":          "--batch-rows must be",
		required + "--lease 1ms":             "--lease must be",
	} {
		_, err := newParser(new(commands)).Parse(strings.Fields("relay " + flags))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %s", flags, err, want)
		}
	}
}
