package relay

import (
	"context"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/pgtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// awkwardName breaks any statement that does not quote it.
const awkwardName = `"Out ""box""; -- $1 {lease}"`

// rig is a platform's database, and a stream for its relays.
type rig struct {
	t    *testing.T
	pool *pgxpool.Pool
	cfg  Config
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	url := pgtest.URL(t)
	pool, err := pgxpool.New(t.Context(), url)
	must(t, err)
	t.Cleanup(pool.Close)
	s, names := streamtest.Local(t)
	g := &rig{t, pool, Config{
		Database: url, Stream: s, Topic: names.Events,
		MaxEventBytes: 1 << 20, BatchRows: 100, PollInterval: 10 * time.Millisecond, Lease: 400 * time.Millisecond,
	}}
	must(t, g.cfg.Table.UnmarshalText([]byte("Public."+awkwardName)))
	schema, err := os.ReadFile("../../deploy/outbox/outbox.sql")
	must(t, err)
	_, err = pool.Exec(t.Context(), g.cfg.Table.DDL(string(schema)))
	must(t, err)
	return g
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (g *rig) exec(sql string, args ...any) {
	g.t.Helper()
	_, err := g.pool.Exec(g.t.Context(), g.cfg.Table.sql(sql), args...)
	must(g.t, err)
}

const insertRow = `INSERT INTO {outbox} (id, tenant, type, payload) VALUES ($1, 'acme', 'order.paid', '{}')`

func (g *rig) insert(ids ...string) {
	g.t.Helper()
	for _, id := range ids {
		g.exec(insertRow, id)
	}
}

func (g *rig) awaitDrained() {
	g.t.Helper()
	eventually(g.t, "the table to drain", func() (drained bool) {
		must(g.t, g.pool.QueryRow(g.t.Context(), g.cfg.Table.sql(`SELECT count(*) = 0 FROM {outbox} WHERE refusal IS NULL`)).Scan(&drained))
		return drained
	})
}

func (g *rig) open(cfg Config) *Relay {
	r, err := New(g.t.Context(), cfg)
	must(g.t, err)
	g.t.Cleanup(r.Close)
	return r
}

func (g *rig) start(cfg Config) (r *Relay, stop func()) {
	r = g.open(cfg)
	ctx, cancel := context.WithCancel(g.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			g.t.Error(err)
		}
	})
	g.t.Cleanup(stop)
	return r, stop
}

// records returns all that the topic holds.
func (g *rig) records() []stream.Record {
	g.t.Helper()
	ends, err := g.cfg.Stream.Ends(g.t.Context(), g.cfg.Topic)
	must(g.t, err)
	var n int64
	for _, end := range ends {
		n += end
	}
	return streamtest.Read(g.t, g.cfg.Stream, g.cfg.Topic, int(n))
}

// expect checks the ids on the topic once the table has drained.
func (g *rig) expect(want ...string) {
	g.t.Helper()
	g.awaitDrained()
	var got []string
	for _, r := range g.records() {
		got = append(got, gjson.GetBytes(r.Value, "id").Str)
	}
	if !slices.Equal(got, want) {
		g.t.Fatalf("the topic holds %q; want %q", got, want)
	}
}

// tapped is a stream that asks before it produces.
type tapped struct {
	stream.Stream
	before func([]stream.Record) error
}

func (s tapped) Produce(ctx context.Context, records []stream.Record) error {
	if err := s.before(records); err != nil {
		return err
	}
	return s.Stream.Produce(ctx, records)
}

func (g *rig) tap(before func([]stream.Record) error) Config {
	cfg := g.cfg
	cfg.Stream = tapped{cfg.Stream, before}
	return cfg
}

// startFrozen returns a relay that has read a batch, and holds it until thaw.
func (g *rig) startFrozen() (r *Relay, thaw func()) {
	frozen, thawed := make(chan struct{}), make(chan struct{})
	freeze := sync.OnceFunc(func() { close(frozen); <-thawed })
	r, _ = g.start(g.tap(func([]stream.Record) error { freeze(); return nil }))
	thaw = sync.OnceFunc(func() { close(thawed) })
	g.t.Cleanup(thaw)
	select {
	case <-frozen:
	case <-time.After(time.Minute):
		g.t.Fatal("the relay read nothing")
	}
	return r, thaw
}
