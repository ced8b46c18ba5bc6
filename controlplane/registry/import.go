package registry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"hooklane/internal/model"
)

// ImportRow names an endpoint of a tenant by ExternalID or, without one, by ID.
type ImportRow struct {
	Tenant, ExternalID string
	ID                 string       // of a new endpoint, if set
	Created            model.Millis // of a new endpoint, if set
	Edit               func(*Endpoint) error

	// Import sets the rest.
	Result ImportResult
	Err    error // why it failed
}

// ImportResult says what became of a row.
type ImportResult string

// The results.
const (
	ImportCreated   ImportResult = "created"
	ImportUpdated   ImportResult = "updated"
	ImportUnchanged ImportResult = "unchanged"
	ImportFailed    ImportResult = "failed"
)

var errDryRun = errors.New("dry run")

// Import makes or changes an endpoint for each row, in one transaction. A row that
// is at fault stops no other. No tenant's MaxEndpoints applies. Keep the rows to a few hundred.
func (r *Registry) Import(ctx context.Context, rows []*ImportRow, dryRun bool) error {
	err := r.change(ctx, func(ctx context.Context, tx *transaction) error {
		for _, row := range rows {
			if err := tx.importRow(ctx, row); err != nil {
				return err
			}
		}
		if dryRun {
			return errDryRun
		}
		return nil
	})
	if errors.Is(err, errDryRun) {
		return nil
	}
	return err
}

func (tx *transaction) importRow(ctx context.Context, row *ImportRow) error {
	row.Result = ImportFailed
	old, err := tx.findImported(ctx, row)
	if errors.Is(err, ErrIDTaken) {
		row.Err = err
		return nil
	} else if err != nil {
		return err
	}
	e := *old
	if row.Err = row.Edit(&e); row.Err != nil {
		return nil
	}
	row.ID = e.ID
	revision := tx.revision
	switch {
	case old.Revision == 0:
		row.Result, err = ImportCreated, tx.create(ctx, &e)
	case e.SameAs(old) && e.Status == old.Status && e.DisabledReason == old.DisabledReason:
		row.Result = ImportUnchanged
		return nil
	default:
		row.Result, err = ImportUpdated, tx.replace(ctx, old, &e)
	}
	if errors.Is(err, ErrSettingsTooLarge) { // it comes before anything is written
		row.Result, row.Err, tx.revision = ImportFailed, err, revision
		return nil
	}
	if err != nil {
		return err
	}
	return tx.Audit(ctx, e.Tenant, e.ID)
}

// findImported returns the endpoint that a row names, or a new one with no Revision.
func (tx *transaction) findImported(ctx context.Context, row *ImportRow) (_ *Endpoint, err error) {
	var found []Endpoint
	if row.ExternalID != "" {
		found, err = selectEndpoints(ctx, tx, byExternalID, row.Tenant, row.ExternalID)
	}
	if err == nil && len(found) == 0 && row.ID != "" {
		found, err = selectEndpoints(ctx, tx, `WHERE id = $1`, row.ID)
	}
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		e := &Endpoint{ID: row.ID, Tenant: row.Tenant, Status: model.StatusEnabled, Created: now()}
		if e.ID == "" {
			e.ID = model.NewID(model.EndpointPrefix, time.Now())
		}
		if row.Created != 0 {
			e.Created = min(row.Created, e.Created)
		}
		return e, nil
	}
	e := &found[0]
	if e.Tenant != row.Tenant || e.Status == model.StatusDeleted {
		return nil, fmt.Errorf("%w, and is deleted or another tenant's: leave the id out, and give an external_id", ErrIDTaken)
	}
	e.Target, err = tx.sealer.OpenTarget(e.ID, e.sealed)
	return e, err
}
