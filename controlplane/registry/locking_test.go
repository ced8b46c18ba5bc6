package registry

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
	"hooklane/internal/seal"
)

// onReplicas runs a test on one SQLite registry, and on three replicas that share PostgreSQL.
func onReplicas(t *testing.T, test func(*testing.T, []*Registry)) {
	onBoth(t, func(t *testing.T, cfg Config) {
		count := 3
		if cfg.URL == "" {
			count = 1
		}
		test(t, startReplicas(t, cfg, count))
	})
}

// successes makes 20 calls at once on all replicas, and counts those that succeed. The rest must fail with refusal.
func successes(t *testing.T, replicas []*Registry, refusal error, call func(*store.Store) error) int {
	var count atomic.Int64
	var group sync.WaitGroup
	for i := range 20 {
		group.Go(func() {
			if err := call(replicas[i%len(replicas)].Store()); err == nil {
				count.Add(1)
			} else if !errors.Is(err, refusal) {
				t.Error(err)
			}
		})
	}
	group.Wait()
	return int(count.Load())
}

func TestAHeldRevisionLockBlocksNoWriteOfTheStore(t *testing.T) {
	t.Parallel()
	r, _ := start(t, postgresConfig(t))
	mustCreate(t, r, "we_1")
	s, call := r.Store(), store.Call{ID: "call", Tenant: "acme"}
	key, job := store.APIKey{Tenant: "acme"}, store.Replay{Scope: tenancy.Only("acme"), Endpoint: "we_1"}
	var jobs []store.Replay
	var notices []store.Notice
	ctx := store.WithActivity(t.Context(), store.Activity{Actor: "admin"})
	for i, write := range []func() error{
		func() error { _, err := s.APIKeys.Create(ctx, &key); return err },
		func() error { return s.APIKeys.Revoke(ctx, "acme", key.ID) },
		func() error { _, err := s.Idempotency.Begin(ctx, call); return err },
		func() error { return s.Idempotency.End(ctx, call, &store.Response{Status: 200}) },
		func() error { return s.Audit.Record(ctx, "acme", "we_1", "") },
		func() error { _, err := s.DataKeys.Ensure(ctx, []string{"acme"}); return err },
		func() error { return s.SignOuts.SignOut(ctx, map[string]model.Millis{"link": now()}) },
		func() error { return s.Replays.Create(ctx, &job) },
		func() (err error) { jobs, err = s.Replays.Claim(ctx, 1, time.Minute); return err },
		func() error { return s.Replays.SaveStep(ctx, &jobs[0], nil) },
		func() error { _, err := s.Replays.Cancel(ctx, tenancy.All(), job.ID); return err },
		func() error {
			return s.Notices.Raise(ctx, []store.Report{
				{Kind: store.NoticeSuspect, Time: now(), Count: 1},
				{Kind: store.NoticeFailing, Endpoint: "we_1", Time: now(), Count: 1},
			})
		},
		func() (err error) {
			notices, err = s.Notices.Claim(ctx, store.NoticeRules{Channel: store.ChannelMail}, 1)
			return err
		},
		func() error {
			return s.Notices.Confirm(ctx, notices[:1], func(store.NoticeKind) time.Duration { return 0 })
		},
	} {
		// The change holds the lock, and the registry's own connection, until the write has returned.
		if err := r.change(ctx, func(context.Context, *transaction) error { return write() }); err != nil {
			t.Fatalf("write %d: %v", i, err)
		}
	}
}

func TestTheStoresLimitsHoldUnderConcurrentWrites(t *testing.T) {
	onReplicas(t, func(t *testing.T, replicas []*Registry) {
		ctx := t.Context()
		createKey := func(s *store.Store) error {
			_, err := s.APIKeys.Create(ctx, &store.APIKey{Tenant: "acme"})
			return err
		}
		for range 95 {
			must(t, createKey(replicas[0].Store()))
		}
		keys := successes(t, replicas, store.ErrTooManyKeys, createKey)
		replays := successes(t, replicas, store.ErrTooManyReplays, func(s *store.Store) error {
			return s.Replays.Create(ctx, &store.Replay{Scope: tenancy.Only("acme"), Endpoint: "we_1"})
		})
		errNoneDue := errors.New("no replay is due")
		claims := successes(t, replicas, errNoneDue, func(s *store.Store) error {
			jobs, err := s.Replays.Claim(ctx, 1, time.Hour)
			if err == nil && len(jobs) == 0 {
				return errNoneDue
			}
			return err
		})
		calls := successes(t, replicas, store.ErrCallRunning, func(s *store.Store) error {
			_, err := s.Idempotency.Begin(ctx, store.Call{ID: "call"})
			return err
		})
		if keys != 5 || replays != 3 || claims != 3 || calls != 1 {
			t.Errorf("%d more keys, %d replays, %d claims and %d calls", keys, replays, claims, calls)
		}
	})
}

// whileLocked runs other while a transaction of the store is open that holds a table's lock and has run a statement.
// It commits once other waits for that lock.
func whileLocked(t *testing.T, r *Registry, table string, other func() error, statement string, args ...any) {
	done := make(chan error, 1)
	must(t, r.db.Transact(t.Context(), func(ctx context.Context, tx *database.Tx) error {
		tx.Lock(ctx, table)
		tx.Exec(ctx, statement, args...)
		go func() { done <- other() }()
		eventually(t, "a wait for the table's lock", func() bool {
			waiting, err := database.Value[int](ctx, tx, `
				SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database
				WHERE locktype = 'advisory' AND NOT granted AND datname = current_database()`)
			must(t, err)
			return waiting > 0
		})
		return nil
	}))
	must(t, <-done)
}

func TestADeletionWaitsForAWriteOfTheStoreAndErasesIt(t *testing.T) {
	t.Parallel()
	replicas := startReplicas(t, postgresConfig(t), 2)
	whileLocked(t, replicas[0], "api_keys", func() error { return replicas[1].DeleteTenant(t.Context(), "acme") },
		`INSERT INTO api_keys VALUES ('key_1', 'acme', '', '', '', 0)`)
	if left, err := replicas[0].Store().APIKeys.List(t.Context(), "acme"); err != nil || len(left) > 0 {
		t.Errorf("got %v, %v", left, err)
	}
}

func TestARotationWaitsForAWriteWithTheOldKeyAndResealsIt(t *testing.T) {
	t.Parallel()
	cfg, oldKey, newKey := postgresConfig(t), seal.NewMasterKey(), seal.NewMasterKey()
	startWith := func(keys string) (r *Registry) {
		var err error
		cfg.Sealer, err = seal.New(keys)
		must(t, err)
		r, _ = start(t, cfg)
		return r
	}
	writer, rotator := startWith(oldKey), startWith(newKey+","+oldKey)
	rotate := func() error { _, err := rotator.RotateMasterKey(t.Context()); return err }
	whileLocked(t, writer, "data_keys", rotate,
		`INSERT INTO data_keys VALUES ('acme', $1, 0)`, writer.cfg.Sealer.Seal("data key/acme", seal.NewDataKeyBytes()))
	if key, err := startWith(newKey).Store().DataKeys.Get(t.Context(), "acme"); err != nil || key.DataKey == nil {
		t.Errorf("without the old key: %v, %v", key, err)
	}
}

func TestAZeroScopeFindsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, _ := start(t, cfg)
		ctx := store.WithActivity(t.Context(), store.Activity{Actor: "admin"})
		job := store.Replay{Scope: tenancy.All()}
		must(t, errors.Join(r.CreateEndpoint(ctx, draft("we_1")), r.Store().Replays.Create(ctx, &job)))
		var none tenancy.Scope
		_, endpointErr := r.Endpoint(ctx, none, "we_1")
		_, replayErr := r.Store().Replays.Get(ctx, none, job.ID)
		_, ownerErr := r.OwnedID(ctx, none, "we_1")
		for _, err := range []error{endpointErr, replayErr, ownerErr} {
			if !errors.Is(err, store.ErrNotFound) {
				t.Errorf("got %v", err)
			}
		}
		endpoints, err := r.Endpoints(ctx, EndpointFilter{Limit: 9})
		must(t, err)
		entries, err := r.Store().Audit.List(ctx, none, model.Everything(9))
		must(t, err)
		if len(endpoints.Rows)+len(entries.Rows) > 0 || r.Store().Replays.Create(ctx, &store.Replay{}) == nil {
			t.Errorf("found %v and %v, or saved a replay", endpoints.Rows, entries.Rows)
		}
	})
}

// Each edit makes a change of its own, which could not finish if the edit held the lock.
func TestEditsRunOutsideTheLockAndLoseNoChange(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, _ := start(t, cfg)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		must(t, r.CreateEndpoint(ctx, draft("we_1")))
		add := func(text string) func(*Endpoint) error {
			return func(e *Endpoint) error { e.Description += text; return nil }
		}
		overtaken := func(text string) func(*Endpoint) error {
			first := sync.OnceValue(func() error {
				_, err := r.UpdateEndpoint(ctx, tenancy.All(), "we_1", add("-"))
				return err
			})
			return func(e *Endpoint) error { return errors.Join(first(), add(text)(e)) }
		}
		_, err := r.UpdateEndpoint(ctx, tenancy.All(), "we_1", overtaken("a"))
		must(t, err)
		must(t, r.Import(ctx, []*ImportRow{
			{Tenant: "acme", ID: "we_1", Edit: overtaken("b")},
			{Tenant: "acme", ID: "we_1", Edit: add("c")},
		}, false))
		if e, err := r.Endpoint(ctx, tenancy.All(), "we_1"); err != nil || e.Description != "-a-bc" {
			t.Errorf("got %q, %v", e.Description, err)
		}

		create := sync.OnceValue(func() error {
			return r.UpdateEventType(ctx, "a.b", func(*model.EventType) (*model.EventType, error) {
				return &model.EventType{Name: "a.b", Description: "first"}, nil
			})
		})
		must(t, r.UpdateEventType(ctx, "a.b", func(old *model.EventType) (*model.EventType, error) {
			if old != nil {
				old.Description += ", second"
			}
			return old, create()
		}))
		if page, err := r.EventTypes(ctx, 0, 1); err != nil || page.Rows[0].Description != "first, second" {
			t.Errorf("got %+v, %v", page.Rows, err)
		}
	})
}

func TestAReportOfHealthDuringAnEditIsKept(t *testing.T) {
	r, _ := start(t, sqliteConfig(t))
	mustCreate(t, r, "we_1")
	failing := model.Outcome{Kind: model.OutcomeHealth, Endpoint: "we_1", Health: model.Failing, Time: now()}
	edits := 0
	e := update(t, r, "we_1", func(e *Endpoint) {
		_, err := r.ApplyOutcomes(t.Context(), []model.Outcome{failing})
		must(t, err)
		e.Description = "orders"
		edits++
	})
	if e.Health != model.Failing || e.Description != "orders" || edits != 1 {
		t.Errorf("after %d edits: %+v", edits, e)
	}
}

func TestRepeatedRowsOfAnImportAreEditedOnce(t *testing.T) {
	r, _ := start(t, sqliteConfig(t))
	var rows []*ImportRow
	var edits, results []string
	for i := range 3 {
		rows = append(rows, &ImportRow{Tenant: "acme", ExternalID: "shop", Edit: func(e *Endpoint) error {
			e.ExternalID, e.Description = "shop", fmt.Sprint(min(i, 1))
			edits = append(edits, e.Description)
			return nil
		}})
	}
	must(t, r.Import(t.Context(), rows, false))
	for _, row := range rows {
		results = append(results, string(row.Result))
	}
	if got := strings.Join(results, " "); got != "created updated unchanged" || len(edits) != 3 || rows[0].ID != rows[2].ID {
		t.Errorf("%s, after the edits %v", got, edits)
	}
}

func TestAnEditMayWriteIntoASlice(t *testing.T) {
	cfg := sqliteConfig(t)
	r, _ := start(t, cfg)
	mustCreate(t, r, "we_1")
	update(t, r, "we_1", func(e *Endpoint) { e.Events[0] = "order.*" })
	if got := newest(t, cfg, "we_1").Endpoint.Events; got[0] != "order.*" {
		t.Errorf("the nodes have %v", got)
	}
}

// The rival changes the endpoint during every edit that leaves it the lock.
func TestAnEndpointThatKeepsChangingHoldsUpNoEdit(t *testing.T) {
	r, _ := start(t, sqliteConfig(t))
	mustCreate(t, r, "we_1")
	edits := 0
	overtaken := func(unlockedEdits int, status model.Status) func(*Endpoint) error {
		edits = 0
		return func(e *Endpoint) error {
			edits++
			if edits <= unlockedEdits {
				update(t, r, "we_1", func(e *Endpoint) { e.Description += "-" })
			} else if r.db.Writer.Stats().InUse == 0 {
				t.Errorf("edit %d could be overtaken too", edits)
			}
			e.Status = status
			return nil
		}
	}
	e, err := r.UpdateEndpoint(t.Context(), tenancy.All(), "we_1", overtaken(maxUnlockedEdits, model.StatusPaused))
	if err != nil || e.Status != model.StatusPaused || len(e.Description) != maxUnlockedEdits {
		t.Errorf("after %d edits: %+v, %v", edits, e, err)
	}
	row := ImportRow{Tenant: "acme", ID: "we_1", Edit: overtaken(1, model.StatusDisabled)}
	must(t, r.Import(t.Context(), []*ImportRow{&row}, false))
	e, err = r.Endpoint(t.Context(), tenancy.All(), "we_1")
	if err != nil || e.Status != model.StatusDisabled || len(e.Description) != maxUnlockedEdits+1 {
		t.Errorf("after %d edits of the import: %+v, %v", edits, e, err)
	}
}
