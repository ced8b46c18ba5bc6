package registry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

func TestWhichChangesReviseAndRenew(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, _ := start(t, cfg)
		must(t, r.CreateEndpoint(t.Context(), draft("we_1")))
		if c := newest(t, cfg, "we_1"); c.Endpoint.Renewed != c.Revision {
			t.Errorf("created at %d, but renewed at %d", c.Revision, c.Endpoint.Renewed)
		}
		for _, step := range []struct {
			name            string
			edit            func(*Endpoint)
			revises, renews bool
		}{
			{"nothing", func(*Endpoint) {}, false, false},
			{"description", func(e *Endpoint) { e.Description = "orders" }, false, false},
			{"events", func(e *Endpoint) { e.Events = []string{"order.*"} }, true, false},
			{"no retries", func(e *Endpoint) { e.Policy.Schedule = []model.Duration{} }, true, false},
			{"default retries", func(e *Endpoint) { e.Policy.Schedule = nil }, true, false},
			{"url", func(e *Endpoint) { e.Target.URL += "2" }, true, true},
			{"secret", func(e *Endpoint) { e.Target.Secret = model.NewSecret().String() }, true, true},
			{"pause", func(e *Endpoint) { e.Status = model.StatusPaused }, true, false},
			{"resume", func(e *Endpoint) { e.Status = model.StatusEnabled }, true, true},
			{"disable", func(e *Endpoint) { e.Status = model.StatusDisabled }, true, false},
			{"enable", func(e *Endpoint) { e.Status = model.StatusEnabled }, true, true},
		} {
			before := newest(t, cfg, "we_1")
			update(t, r, "we_1", step.edit)
			after := newest(t, cfg, "we_1")
			renewed := before.Endpoint.Renewed
			if step.renews {
				renewed = after.Revision
			}
			if (after.Revision > before.Revision) != step.revises || after.Endpoint.Renewed != renewed {
				t.Errorf("%s: revision %d to %d, renewed at %d", step.name, before.Revision, after.Revision, after.Endpoint.Renewed)
			}
		}
	})
}

func TestEndpointLimitHoldsUnderConcurrentCreates(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, _ := start(t, cfg)
		var created atomic.Int32
		var group sync.WaitGroup
		for i := range 2 * DefaultMaxEndpoints {
			group.Go(func() {
				if err := r.CreateEndpoint(t.Context(), draft(fmt.Sprint("we_", i))); err == nil {
					created.Add(1)
				} else if !is[*TenantFullError](err) {
					t.Error(err)
				}
			})
		}
		group.Wait()
		if created.Load() != DefaultMaxEndpoints {
			t.Fatalf("created %d", created.Load())
		}
	})
}

func TestTextThatCannotBeStoredNamesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, _ := start(t, cfg)
		for _, text := range []string{"we_\x00", "caf\xe9"} {
			if _, err := r.Endpoint(t.Context(), tenancy.All(), text); !errors.Is(err, store.ErrNotFound) {
				t.Errorf("%q gives %v", text, err)
			}
			_, err := r.Endpoints(t.Context(), EndpointFilter{Scope: tenancy.All(), ExternalID: text, Limit: 1})
			must(t, err)
			_, err = r.ApplyOutcomes(t.Context(), []model.Outcome{{Kind: model.OutcomeHealth, Endpoint: text}})
			must(t, err)
		}
	})
}

func TestSQLiteSyncsEachCommit(t *testing.T) {
	r, _ := start(t, sqliteConfig(t))
	var journal string
	var synchronous int
	must(t, r.db.Writer.QueryRow(`SELECT * FROM pragma_journal_mode, pragma_synchronous`).Scan(&journal, &synchronous))
	if journal != "wal" || synchronous != 2 {
		t.Fatalf("journal_mode %s, synchronous %d", journal, synchronous)
	}
}

func BenchmarkCreateEndpoint(b *testing.B) {
	r, _ := start(b, sqliteConfig(b))
	var n atomic.Int64
	b.SetParallelism(16)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			e := draft(fmt.Sprint("we_", n.Add(1)))
			e.Tenant = e.ID
			if err := r.CreateEndpoint(b.Context(), e); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkApplyHealthOf5000(b *testing.B) {
	r, _ := start(b, sqliteConfig(b))
	outcomes := make([]model.Outcome, 5000)
	_, err := r.db.write(b.Context(), func(ctx context.Context, tx *transaction) (err error) {
		for i := range outcomes {
			e := draft(fmt.Sprint("we_", i))
			e.Position, e.sealed = int64(i), make([]byte, 160)
			outcomes[i] = model.Outcome{Kind: model.OutcomeHealth, Endpoint: e.ID, Health: model.Failing}
			endpointRows.Save(ctx, tx, e)
		}
		return err
	})
	must(b, err)
	for b.Loop() {
		_, err := r.ApplyOutcomes(b.Context(), outcomes)
		must(b, err)
	}
}
