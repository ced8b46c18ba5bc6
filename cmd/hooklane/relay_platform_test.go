package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"hooklane/internal/testutil/pgtest"
)

// platform writes to the shipped outbox table, and knows what must come of it.
type platform struct {
	cluster
	database string
	pool     *pgxpool.Pool

	receivers map[string]*receiver // by tenant
	committed map[string][]string  // each tenant's ids, in the order of commit
	aborted   map[string][]string
	rounds    int

	mu      sync.Mutex
	arrived map[string][]string // each tenant's ids, in the order of their first arrival
}

func newPlatform(t *testing.T) *platform {
	p := &platform{
		cluster: newCluster(t), database: pgtest.URL(t), receivers: map[string]*receiver{},
		committed: map[string][]string{}, aborted: map[string][]string{}, arrived: map[string][]string{},
	}
	config, err := pgxpool.ParseConfig(p.database)
	must(t, err)
	config.MaxConns = 8
	p.pool, err = pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(p.pool.Close)
	_, err = p.pool.Exec(t.Context(), readText(t, root+"/deploy/outbox/outbox.sql"))
	must(t, err)
	return p
}

var outboxTenants = []string{"acme", "globex", "42"}

// subscribe gives each tenant a receiver that gets its events one at a time.
func (p *platform) subscribe() {
	for _, tenant := range outboxTenants {
		r := p.newReceiver()
		p.receivers[tenant] = r
		r.answerWith(func(w webhook) int {
			p.mu.Lock()
			defer p.mu.Unlock()
			if strings.HasPrefix(w.id, "row_") && !slices.Contains(p.arrived[tenant], w.id) {
				p.arrived[tenant] = append(p.arrived[tenant], w.id)
			}
			return http.StatusOK
		})
		req, err := http.NewRequestWithContext(p.t.Context(), http.MethodPost, p.api+"/v1/webhook_endpoints",
			strings.NewReader(fmt.Sprintf(`{"url":%q,"secret":%q,"ordering":"key"}`, r.url, r.secret)))
		must(p.t, err)
		req.Header = http.Header{"Authorization": {"Bearer " + p.adminKey}, "Hooklane-Tenant": {tenant}, "Content-Type": {"application/json"}}
		resp, err := p.site.client.Do(req)
		must(p.t, err)
		must(p.t, resp.Body.Close())
		if resp.StatusCode != http.StatusCreated {
			p.t.Fatalf("registering for %s: %s", tenant, resp.Status)
		}
	}
}

func outboxPayload(id string) string { return "[\"" + id + "\",\r\n " + fragileData + "]" }

// transact opens a transaction for each tenant, inserts in one order, and ends
// them in another. So low rows keep turning up after high ones were published.
func (p *platform) transact(random *rand.Rand) {
	ctx := p.t.Context()
	p.rounds++
	open, ids := map[string]pgx.Tx{}, map[string][]string{}
	for _, tenant := range outboxTenants {
		tx, err := p.pool.Begin(ctx)
		must(p.t, err)
		defer tx.Rollback(ctx) //nolint:errcheck // it has ended, unless the test failed
		open[tenant] = tx
		for i := range 1 + random.IntN(3) {
			id := fmt.Sprintf("row_%d_%s_%d", p.rounds, tenant, i)
			_, err := tx.Exec(ctx, `INSERT INTO hooklane_outbox (id, tenant, type, ordering_key, created_at, payload)
				VALUES ($1, $2, 'order.paid', 'A-17', '2026-11-02T09:15:00Z', $3)`, id, tenant, outboxPayload(id))
			must(p.t, err)
			ids[tenant] = append(ids[tenant], id)
		}
	}
	for _, i := range random.Perm(len(outboxTenants)) {
		time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
		if tenant := outboxTenants[i]; random.IntN(4) == 0 {
			must(p.t, open[tenant].Rollback(ctx))
			p.aborted[tenant] = append(p.aborted[tenant], ids[tenant]...)
		} else {
			must(p.t, open[tenant].Commit(ctx))
			p.committed[tenant] = append(p.committed[tenant], ids[tenant]...)
		}
	}
}

// verify waits for every committed row, and checks all that arrived.
func (p *platform) verify(body func(id string) string) {
	p.t.Helper()
	for tenant, r := range p.receivers {
		r.awaitDelivered(p.committed[tenant]...)
		r.expectNone(p.aborted[tenant]...)
		for _, id := range p.committed[tenant] {
			for _, w := range r.attempts(id) {
				if w.body != body(id) {
					p.t.Errorf("got %s; want %s", w.body, body(id))
				}
			}
		}
		p.mu.Lock()
		if !slices.Equal(p.arrived[tenant], p.committed[tenant]) {
			p.t.Errorf("%s got %v; want %v", tenant, p.arrived[tenant], p.committed[tenant])
		}
		p.mu.Unlock()
	}
}

func (p *platform) awaitSQL(condition string) {
	p.t.Helper()
	eventually(p.t, condition, func() (holds bool) {
		must(p.t, p.pool.QueryRow(p.t.Context(), "SELECT "+condition).Scan(&holds))
		return holds
	})
}
