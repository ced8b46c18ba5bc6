package registry

import (
	"context"
	"slices"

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

// EgressIPs returns the published list, which is empty until one is set.
func (r *Registry) EgressIPs(ctx context.Context) (model.EgressIPs, error) {
	egress, err := loadEgress(ctx, r.ready)
	return egress.Egress, err
}

// SetEgressIPs replaces the list. If that changes it, each tenant that has an address for mail is told.
func (r *Registry) SetEgressIPs(ctx context.Context, list model.EgressIPs) error {
	var egress model.Config
	err := r.change(ctx, func(ctx context.Context, tx *transaction) error {
		old, err := loadEgress(ctx, tx)
		egress = old
		if err != nil || slices.Equal(old.Egress, list) {
			return err
		}
		egress = model.Config{Kind: model.ConfigEgress, Revision: tx.nextRevision(), Egress: list}
		if err := tx.Exec(ctx, `UPDATE registry SET egress_ips = $1, egress_revision = $2`, database.JSON{Of: list}, egress.Revision); err != nil {
			return err
		}
		if err := tx.Audit(ctx, "", ""); err != nil {
			return err
		}
		if err := tx.AnnounceEgress(ctx); err != nil {
			return err
		}
		return tx.enqueue(ctx, egress, old.Revision)
	})
	if err != nil {
		return err
	}
	return r.checkPublished(egress)
}

func loadEgress(ctx context.Context, db database.Conn) (model.Config, error) {
	egress := model.Config{Kind: model.ConfigEgress}
	into := []any{database.JSON{Of: &egress.Egress}, &egress.Revision}
	err := database.Row(ctx, db, into, `SELECT egress_ips, egress_revision FROM registry`)
	return egress, err
}
