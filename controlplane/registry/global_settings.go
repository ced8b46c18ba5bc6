package registry

import (
	"cmp"
	"context"
	"slices"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

// globalSettings are the two config objects of which there is only one. They are columns of the registry table.
type globalSettings struct{ sending, egress model.Config }

func loadGlobalSettings(ctx context.Context, db database.Conn) (g globalSettings, err error) {
	g.sending.Kind, g.egress.Kind = model.ConfigSending, model.ConfigEgress
	into := []any{&g.sending.Paused, &g.sending.Revision, database.JSON{Of: &g.egress.Egress}, &g.egress.Revision}
	err = database.Row(ctx, db, into, `SELECT sending_paused, sending_revision, egress_ips, egress_revision FROM registry`)
	return g, err
}

// saveGlobalSetting gives c a new revision, runs the statement that stores its value and revision, and publishes it.
func (tx *transaction) saveGlobalSetting(ctx context.Context, c *model.Config, statement string, value any) error {
	supersedes := c.Revision
	c.Revision = tx.nextRevision()
	tx.Exec(ctx, statement, value, c.Revision)
	tx.Audit(ctx, "", "")
	return tx.enqueue(ctx, *c, supersedes)
}

// SendingPaused reports whether all sending is paused.
func (r *Registry) SendingPaused(ctx context.Context) (bool, error) {
	g, err := loadGlobalSettings(ctx, r.ready)
	return g.sending.Paused, err
}

// PauseSending pauses all sending, or resumes it.
func (r *Registry) PauseSending(ctx context.Context, paused bool) error {
	return r.change(ctx, func(ctx context.Context, tx *transaction) error {
		g, err := loadGlobalSettings(ctx, tx)
		if err != nil || g.sending.Paused == paused {
			return err
		}
		g.sending.Paused = paused
		return tx.saveGlobalSetting(ctx, &g.sending, `UPDATE registry SET sending_paused = $1, sending_revision = $2`, paused)
	})
}

// EgressIPs returns the published list of egress addresses, which is empty until a list is set.
func (r *Registry) EgressIPs(ctx context.Context) (model.EgressIPs, error) {
	g, err := loadGlobalSettings(ctx, r.ready)
	return g.egress.Egress, err
}

// SetEgressIPs replaces the list. If that changes it, each tenant that has a mail address is told.
func (r *Registry) SetEgressIPs(ctx context.Context, list model.EgressIPs) error {
	var g globalSettings
	err := r.change(ctx, func(ctx context.Context, tx *transaction) (err error) {
		g, err = loadGlobalSettings(ctx, tx)
		if err != nil || slices.Equal(g.egress.Egress, list) {
			return err
		}
		tx.AnnounceEgress(ctx)
		g.egress.Egress = list
		const statement = `UPDATE registry SET egress_ips = $1, egress_revision = $2`
		return tx.saveGlobalSetting(ctx, &g.egress, statement, database.JSON{Of: list})
	})
	return cmp.Or(err, r.checkPublished(g.egress))
}
