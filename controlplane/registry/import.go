package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

// ImportRow names an endpoint of a tenant by the first of SvixID, ExternalID and ID that finds one.
type ImportRow struct {
	Tenant, SvixID, ExternalID string
	ID                         string                // of a new endpoint, if set
	Created                    model.Millis          // of a new endpoint, if set
	Edit                       func(*Endpoint) error // as for UpdateEndpoint

	// Import sets the rest.
	Result        ImportResult
	Err           error    // why it failed
	Before, After Endpoint // unless it failed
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

// plannedRow is a row whose Edit has run, outside the revision lock.
type plannedRow struct {
	*ImportRow
	id            string   // the row's ID as it was given, or a new id
	before, after Endpoint // Edit's input and output
}

// Import creates or changes an endpoint for each row, in one transaction. A row that fails
// stops no other row. No tenant's MaxEndpoints applies. Keep the rows to a few hundred.
//
// Each Edit runs outside the revision lock. If a row's endpoint changes meanwhile, that row's Edit runs again under
// the lock. Starting again instead would let one busy endpoint hold up the whole import.
func (r *Registry) Import(ctx context.Context, rows []*ImportRow, dryRun bool) error {
	plan, err := r.planImport(ctx, rows)
	if err != nil {
		return err
	}
	err = r.change(ctx, func(ctx context.Context, tx *transaction) error {
		for _, row := range plan {
			if err := r.importRow(ctx, tx, row); err != nil {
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

// planImport runs each row's Edit on the state that the row will probably find.
// For a row that repeats an earlier row's name, that is the earlier row's result.
func (r *Registry) planImport(ctx context.Context, rows []*ImportRow) (plan []*plannedRow, err error) {
	type name struct{ tenant, svixID, externalID, id string }
	earlier := map[name]Endpoint{}
	for _, given := range rows {
		row := &plannedRow{ImportRow: given, id: cmp.Or(given.ID, model.NewID(model.EndpointPrefix, time.Now()))}
		key := name{row.Tenant, row.SvixID, row.ExternalID, row.ID}
		row.before, err = r.findImported(ctx, r.ready, row)
		if err != nil && !errors.Is(err, ErrIDTaken) { // the transaction finds that again, and reports it
			return nil, err
		}
		if result, repeated := earlier[key]; repeated {
			row.before = result
		}
		row.after, row.Err = row.before.edited(row.Edit)
		if row.Err == nil {
			earlier[key] = row.after
		}
		plan = append(plan, row)
	}
	return plan, nil
}

// importRow returns only the errors that end the whole import. It puts the others in the row.
func (r *Registry) importRow(ctx context.Context, tx *transaction, row *plannedRow) error {
	row.Result = ImportFailed
	old, err := r.findImported(ctx, tx, row)
	if errors.Is(err, ErrIDTaken) {
		row.Err = err
		return nil
	}
	if err == nil && !old.sameWithStatus(&row.before) {
		row.after, row.Err = old.edited(row.Edit)
	}
	if err != nil || row.Err != nil {
		return err
	}

	e, revision := old.withEdits(&row.after), tx.revision
	if old.Revision != 0 && e.ExternalID != old.ExternalID {
		err = checkExternalID(ctx, tx, &e)
		if _, taken := errors.AsType[*ExternalIDTakenError](err); taken {
			row.Err = err
			return nil
		} else if err != nil {
			return err
		}
	}
	row.ID, row.Before, row.After = e.ID, old, e
	switch {
	case old.Revision == 0:
		row.Result, err = ImportCreated, tx.create(ctx, &e)
	case e.sameWithStatus(&old):
		row.Result = ImportUnchanged
		return nil
	default:
		row.Result, err = ImportUpdated, tx.replace(ctx, &old, &e)
	}
	if errors.Is(err, ErrSettingsTooLarge) { // this is found before anything is written
		row.Result, row.Err, tx.revision = ImportFailed, err, revision
		return nil
	}
	tx.Audit(ctx, e.Tenant, e.ID)
	return err
}

// findImported returns the endpoint that a row names, or a new endpoint with no Revision.
func (r *Registry) findImported(ctx context.Context, db database.Conn, row *plannedRow) (e Endpoint, err error) {
	if row.SvixID != "" {
		e, err = findByAlias(ctx, db, row.Tenant, row.SvixID)
	}
	if err == nil && e.ID == "" && row.ExternalID != "" {
		e, err = endpointRows.First(ctx, db, e, byExternalID, row.Tenant, row.ExternalID)
	}
	if err == nil && e.ID == "" && row.ID != "" {
		e, err = endpointRows.First(ctx, db, e, `WHERE id = $1`, row.id)
	}
	if e.ID == "" {
		created := min(cmp.Or(row.Created, model.Never), now())
		return Endpoint{ID: row.id, Tenant: row.Tenant, Status: model.StatusEnabled, Created: created}, err
	}
	if e.Tenant != row.Tenant || e.Status == model.StatusDeleted {
		return Endpoint{}, fmt.Errorf(
			"%w, and is deleted or another tenant's: leave the id out, and give an external_id", ErrIDTaken)
	}
	err = r.openTarget(&e)
	return e, err
}
