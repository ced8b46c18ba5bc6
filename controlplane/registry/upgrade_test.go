package registry

import (
	"errors"
	"log/slog"
	"testing"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/seal"
)

// duringWrite runs other while a transaction is open that has run a statement without a table's lock, as the
// previous release does. It commits once other waits for the row, and returns other's error.
func duringWrite(t *testing.T, r *Registry, statement string, other func() error) error {
	tx, err := r.db.Writer.Begin()
	must(t, err)
	_, err = tx.Exec(statement)
	must(t, err)
	done := make(chan error, 1)
	go func() { done <- other() }()
	eventually(t, "a wait for the row", func() bool {
		waiting, err := database.Value[bool](t.Context(), r.db, `
			SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'`)
		must(t, err)
		return waiting
	})
	must(t, tx.Commit())
	return <-done
}

func TestACallIsClaimedOnceWithoutTheTablesLock(t *testing.T) {
	t.Parallel()
	r, _ := start(t, postgresConfig(t))
	begin := func() error {
		_, err := r.Store().Idempotency.Begin(t.Context(), store.Call{ID: "call"})
		return err
	}
	err := duringWrite(t, r, `INSERT INTO answers VALUES ('call', '', '', 0, '', 9e15)`, begin)
	if !errors.Is(err, store.ErrCallRunning) {
		t.Errorf("beside another claim: %v", err)
	}

	must(t, r.db.Exec(t.Context(), `UPDATE answers SET expires_ms = 1`))
	must(t, duringWrite(t, r, `UPDATE answers SET expires_ms = 9e15`, func() error {
		r.Store().DeleteExpired(t.Context(), 0, slog.Default())
		return nil
	}))
	if err := begin(); !errors.Is(err, store.ErrCallRunning) {
		t.Errorf("after an expired key was claimed again during the clean-up: %v", err)
	}

	must(t, r.db.Exec(t.Context(), `UPDATE answers SET expires_ms = 1`))
	must(t, begin())
}

func TestResealingBringsNoDestroyedKeyBack(t *testing.T) {
	t.Parallel()
	cfg, oldKey := postgresConfig(t), seal.NewMasterKey()
	oldSealer, err := seal.New(oldKey)
	must(t, err)
	cfg.Sealer, err = seal.New(seal.NewMasterKey() + "," + oldKey)
	must(t, err)
	r, _ := start(t, cfg)
	ctx := t.Context()
	sealed := oldSealer.Seal("data key/acme", seal.NewDataKeyBytes())
	must(t, r.db.Exec(ctx, `INSERT INTO data_keys VALUES ('acme', $1, 0)`, sealed))
	must(t, duringWrite(t, r, `UPDATE data_keys SET sealed = ''`, func() error { return r.Store().Reseal(ctx) }))
	if key, err := r.Store().DataKeys.Get(ctx, "acme"); err != nil || key.DataKey != nil {
		t.Errorf("got %v, %v", key, err)
	}
}

func TestThePreviousReleaseSeesASuspicion(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, _ := start(t, cfg)
		late, early := model.Outcome{Kind: model.OutcomeSuspect, Time: 7}, model.Outcome{Kind: model.OutcomeSuspect, Time: 5}
		_, err := r.ApplyOutcomes(t.Context(), []model.Outcome{late, early})
		must(t, err)
		if at, err := database.Value[int](t.Context(), r.db, `SELECT suspect_ms FROM registry`); err != nil || at != 7 {
			t.Errorf("got %d, %v", at, err)
		}
	})
}
