package registry

import (
	"context"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

// SendingPaused reports whether all sending is paused.
func (r *Registry) SendingPaused(ctx context.Context) (bool, error) {
	sending, err := loadSending(ctx, r.ready)
	return sending.Paused, err
}

// PauseSending pauses all sending, or resumes it.
func (r *Registry) PauseSending(ctx context.Context, paused bool) error {
	return r.change(ctx, func(ctx context.Context, tx *transaction) error {
		old, err := loadSending(ctx, tx)
		if err != nil || old.Paused == paused {
			return err
		}
		sending := model.Config{Kind: model.ConfigSending, Revision: tx.nextRevision(), Paused: paused}
		if err := tx.Exec(ctx, `UPDATE registry SET sending_paused = $1, sending_revision = $2`, paused, sending.Revision); err != nil {
			return err
		}
		if err := tx.Audit(ctx, "", ""); err != nil {
			return err
		}
		return tx.enqueue(ctx, sending, old.Revision)
	})
}

func loadSending(ctx context.Context, db database.Conn) (model.Config, error) {
	sending := model.Config{Kind: model.ConfigSending}
	err := database.Row(ctx, db, []any{&sending.Paused, &sending.Revision},
		`SELECT sending_paused, sending_revision FROM registry`)
	return sending, err
}
