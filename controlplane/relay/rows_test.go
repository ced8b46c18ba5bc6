package relay

import (
	"slices"
	"strings"
	"testing"

	"hooklane/internal/stream"
)

func TestTheEnvelopeKeepsThePayloadsBytes(t *testing.T) {
	const payload = "{\"z\":9007199254740993,\r\n \"p\":1.10,\"a\":\"R&D <b>\",\"a\":\"\\u00e9é\",\"s\":\"x\\/\\u0000\"}"
	g := newRig(t)
	for i, field := range []string{"data", "payload"} {
		g.exec(`INSERT INTO {outbox} (id, tenant, type, ordering_key, created_at, payload)
			VALUES ('a"b', ' acme ', 'order.paid', 'A-17', '2026-11-02 10:15:00.25+01', $1)`, payload)
		g.cfg.WholeBody = field == "payload"
		_, stop := g.start(g.cfg)
		g.awaitDrained()
		stop()
		want := `{"tenant":" acme ","id":"a\"b","type":"order.paid","created_at":"2026-11-02T09:15:00.25Z","ordering_key":"A-17","` +
			field + `":` + payload + "}"
		if got := g.records()[i]; string(got.Value) != want || string(got.Key) != "acme" {
			t.Errorf("got %s under the key %q; want %s", got.Value, got.Key, want)
		}
	}
}

func TestBadRowsStayWithTheirReasonAndBlockNothing(t *testing.T) {
	g := newRig(t)
	g.exec(`ALTER TABLE {outbox} DROP payload_bytes, ALTER tenant DROP NOT NULL;
		ALTER TABLE {outbox} ALTER payload TYPE text;
		ALTER TABLE {outbox} ADD payload_bytes integer GENERATED ALWAYS AS (octet_length(payload)) STORED`)
	faults := map[string]string{
		`id = 'a.b'`:                                     `id must not hold "."`,
		`id = repeat('é', 100000)`:                       "id must be at most 128",
		`tenant = NULL`:                                  "tenant must not be empty",
		`type = 'order paid'`:                            "type must be printable ASCII",
		`ordering_key = repeat('k', 257)`:                "ordering_key must be at most 256",
		`created_at = '-infinity'`:                       "created_at must be a time",
		`created_at = '10000-06-01'`:                     "created_at must be a time",
		`payload = ''`:                                   "payload is not valid JSON",
		`payload = '1,"endpoint":"we_1"'`:                "payload is not valid JSON",
		`payload = repeat('[', 300) || repeat(']', 300)`: "levels deep",
		`payload = repeat('1', 5000000)`:                 "payload has 5000000 bytes",
		`payload = repeat('1', 1048576)`:                 "the limit is 1048576",
		`payload = repeat('1', 5000)`:                    "record too large",
	}
	var changes, good []string
	for change := range faults {
		changes, good = append(changes, change), append(good, strings.Repeat("g", len(good)+1))
		g.insert("bad")
		g.exec(`UPDATE {outbox} SET ` + change + ` WHERE seq = (SELECT max(seq) FROM {outbox})`)
		g.insert(good[len(good)-1])
	}
	r, _ := g.start(g.tap(func(records []stream.Record) error {
		if slices.ContainsFunc(records, func(r stream.Record) bool { return r.Bytes() > 4096 }) {
			return stream.ErrTooLarge
		}
		return nil
	}))
	g.expect(good...)

	var refusals []string
	must(t, g.pool.QueryRow(t.Context(), g.cfg.Table.sql(`SELECT array_agg(refusal ORDER BY seq) FROM {outbox}`)).Scan(&refusals))
	if len(refusals) != len(changes) {
		t.Fatalf("the table keeps %q", refusals)
	}
	for i, change := range changes {
		if !strings.Contains(refusals[i], faults[change]) {
			t.Errorf("%s: refused with %q; want %q", change, refusals[i], faults[change])
		}
	}
	eventually(t, "the metrics", func() bool {
		return r.backlog.refused.Get() == float64(len(faults)) && r.refused.Get() == uint64(len(faults))
	})
	g.exec(`UPDATE {outbox} SET id = 'mended', refusal = NULL WHERE id = 'a.b'`)
	g.expect(append(good, "mended")...)
}

func TestBatchesAreBounded(t *testing.T) {
	g := newRig(t)
	const fill = `INSERT INTO {outbox} (tenant, type, payload) SELECT 'acme', 'a', repeat('1', $1)::json FROM generate_series(1, $2)`
	g.exec(fill, 1_000_000, 10)
	g.exec(fill, 1, 250)
	var sizes []int
	_, stop := g.start(g.tap(func(records []stream.Record) error { sizes = append(sizes, len(records)); return nil }))
	g.awaitDrained()
	stop()
	if want := []int{5, 5, 100, 100, 50}; !slices.Equal(sizes, want) {
		t.Errorf("the batches had %v rows; want %v", sizes, want)
	}
}

func TestARowThatCommitsLateIsPublished(t *testing.T) {
	g := newRig(t)
	g.start(g.cfg)
	slow, err := g.pool.Begin(t.Context())
	must(t, err)
	defer slow.Rollback(t.Context()) //nolint:errcheck // it has committed, unless the test failed
	_, err = slow.Exec(t.Context(), g.cfg.Table.sql(insertRow), "late")
	must(t, err)
	g.insert("early")
	g.expect("early")
	must(t, slow.Commit(t.Context()))
	g.insert("next")
	g.expect("early", "late", "next")
}
