package service

import (
	"cmp"
	"context"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

// PreviousSecret is an older secret that still signs, during a rotation.
type PreviousSecret struct {
	Secret    string    `json:"secret"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Export lists endpoints with their secrets, as rows that an import takes.
func (s Endpoints) Export(ctx context.Context, by auth.Caller, q EndpointQuery) (Page[Endpoint], error) {
	return run(ctx, s.core, by, OpExportEndpoints, q, func(ctx context.Context, c *call) (Page[Endpoint], error) {
		if err := c.audit(ctx, c.tenant, "", ""); err != nil {
			return Page[Endpoint]{}, err
		}
		found, err := q.find(ctx, c)
		return showPage(found, showWithSecrets), err
	})
}

func showWithSecrets(e *registry.Endpoint) Endpoint {
	shown := showEndpoint(e)
	shown.Secret, shown.Headers, shown.Auth = e.Target.Secret, e.Target.Headers, authOf(e.Target.Auth)
	for _, older := range e.Target.Overlapping(model.MillisOf(time.Now())) {
		shown.PreviousSecrets = append(shown.PreviousSecrets, PreviousSecret{older.Secret, older.Until.Time()})
	}
	return shown
}

// Import holds endpoints to create or change. A row that is at fault stops no other row.
type Import struct {
	Rows   []ImportRow `json:"rows" minItems:"1" maxItems:"250"`
	DryRun bool
}

// ImportRow is one endpoint of an import.
type ImportRow struct {
	Change EndpointChange
	State  ImportState
	Err    error // why the front end could not decode the row, which is then reported as failed

	keepsSecret   bool // the row's secret is only for a new endpoint
	secretDiffers bool // and the endpoint has another
}

// ImportState is what a row may hold beyond the fields of a create.
type ImportState struct {
	ID              string            `json:"id"`
	SvixID          string            `json:"svix_id"`
	Status          string            `json:"status"`
	DisabledReason  string            `json:"disabled_reason"`
	CreatedAt       Optional[Instant] `json:"created_at"`
	PreviousSecrets []PreviousSecret  `json:"previous_secrets"`
}

// ImportReport says what became of each row.
type ImportReport struct {
	Rows []ImportedRow `json:"rows" nullable:"false" doc:"In the order of the request."`
}

// ImportedRow says what became of one row.
type ImportedRow struct {
	Result  registry.ImportResult `json:"result" enum:"created,updated,unchanged,failed"`
	ID      string                `json:"id,omitempty"`
	Message string                `json:"message,omitempty" doc:"Why it failed."`
}

// Import creates or changes endpoints, and pings none of them.
func (s Endpoints) Import(ctx context.Context, by auth.Caller, in Import) (ImportReport, error) {
	return run(ctx, s.core, by, OpImportEndpoints, in, func(ctx context.Context, c *call) (ImportReport, error) {
		rows, err := importRows(ctx, c, in.Rows, in.DryRun)
		return ImportReport{showAll(rows, showImportedRow)}, err
	})
}

func importRows(ctx context.Context, c *call, given []ImportRow, dryRun bool) ([]registry.ImportRow, error) {
	rows := make([]registry.ImportRow, len(given))
	var wellFormed []*registry.ImportRow
	for i := range rows {
		rows[i].Err = given[i].prepare(c, &rows[i])
		if rows[i].Err == nil {
			wellFormed = append(wellFormed, &rows[i])
		}
	}
	return rows, c.Registry.Import(ctx, wellFormed, dryRun)
}

func showImportedRow(row *registry.ImportRow) ImportedRow {
	if row.Err != nil {
		return ImportedRow{Result: registry.ImportFailed, Message: row.Err.Error()}
	}
	return ImportedRow{Result: row.Result, ID: row.ID}
}

// prepare checks a row, and fills in the registry's form of it.
func (r *ImportRow) prepare(c *call, row *registry.ImportRow) (err error) {
	row.ID, row.SvixID = strings.TrimSpace(r.State.ID), strings.TrimSpace(r.State.SvixID)
	row.Tenant, err = c.chooseValidTenant(r.Change.Tenant)
	err = cmp.Or(r.Err, checkLimits(r.Change), err, applyText("external_id", r.Change.ExternalID, &row.ExternalID))
	switch {
	case err != nil:
		return err
	case row.ID != "" && !model.IsEndpointID(row.ID):
		return invalidf("id", "must be one that Hooklane made; give your own as external_id")
	case row.SvixID != "" && !model.IsSvixID(model.SvixEndpointPrefix, row.SvixID):
		return invalidf("svix_id", "must be one that Svix made; give your own as external_id")
	case row.ID == "" && row.SvixID == "" && row.ExternalID == "":
		return invalidf("external_id", "is required, so that importing the row again makes no second endpoint")
	}
	row.Edit = func(e *registry.Endpoint) error {
		if r.Change.Retry.Given { // a row holds the whole retry policy, not a change to it
			e.Policy.Schedule, e.Policy.Final4xx, e.Backoff = nil, false, nil
		}
		e.SvixID = cmp.Or(row.SvixID, e.SvixID)
		change, state := r.Change, r.State
		if r.keepsSecret && e.Revision != 0 {
			wanted := e.Target.Signing
			if applySigning(&change, &wanted) == nil && wanted.Scheme == e.Target.Scheme {
				change.Secret, r.secretDiffers = Optional[string]{}, wanted.Secret != e.Target.Secret
				state.PreviousSecrets = nil
			}
		}
		return cmp.Or(applyChange(c.urls, &change, e), state.applyStatus(e), state.applySecrets(&e.Target.Signing))
	}
	row.Created, err = parseMillis("created_at", r.State.CreatedAt)
	return err
}

func (r *ImportState) applyStatus(e *registry.Endpoint) error {
	status, err := parseStatus(r.Status)
	e.Status = cmp.Or(status, e.Status)
	if err != nil || e.Status != model.StatusDisabled {
		return err
	}
	reason, err := choice("disabled_reason", r.DisabledReason,
		model.ReasonOwner, model.ReasonAdmin, model.ReasonGone, model.ReasonFailing, model.ReasonSettingsTooLarge)
	e.DisabledReason = cmp.Or(reason, e.DisabledReason, model.ReasonOwner)
	return err
}

func (r *ImportState) applySecrets(s *model.Signing) error {
	const field = "previous_secrets"
	if r.PreviousSecrets == nil {
		return nil
	}
	if len(r.PreviousSecrets) > maxPreviousSecrets {
		return invalidf(field, "may have at most %d items", maxPreviousSecrets)
	}
	s.Previous = nil
	latest := time.Now().Add(registry.MaxScheduledOverlap)
	for _, older := range r.PreviousSecrets {
		secret, err := s.Scheme.ParseSecret(older.Secret)
		if err != nil {
			return invalidf(field, "has a secret that %v", err)
		}
		if older.ExpiresAt.IsZero() || older.ExpiresAt.After(latest) {
			return invalidf(field, "must each have an expires_at within 7 days, the latest first")
		}
		s.Previous = append(s.Previous, model.Retired{Secret: secret, Until: model.MillisOf(older.ExpiresAt)})
		latest = older.ExpiresAt
	}
	return nil
}
