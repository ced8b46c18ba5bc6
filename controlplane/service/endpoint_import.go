package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/tidwall/gjson"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

const maxImportBody = 16 << 20

var endpointIDPattern = regexp.MustCompile(`^we_[0-9A-Z]{26}$`)

type PreviousSecret struct {
	Secret    string    `json:"secret"`
	ExpiresAt time.Time `json:"expires_at"`
}

// exportEndpoints lists endpoints with their secrets, as rows that an import takes.
func (s *Server) exportEndpoints(ctx context.Context, in *listRequest) (*reply[Page[Endpoint]], error) {
	if err := s.cfg.Store.Audit.Record(ctx, in.Tenant, "", ""); err != nil {
		return nil, err
	}
	return s.pageOfEndpoints(ctx, in, func(e *registry.Endpoint) Endpoint {
		shown := showEndpoint(e)
		shown.Secret, shown.Headers, shown.Auth = e.Target.Secret, e.Target.Headers, orNull(Auth(e.Target.Auth))
		for _, older := range e.Target.Overlapping(model.MillisOf(time.Now())) {
			shown.PreviousSecrets = append(shown.PreviousSecrets, PreviousSecret{older.Secret, older.Until.Time()})
		}
		return shown
	})
}

type importRequest struct {
	Tenant string `header:"Hooklane-Tenant" doc:"The tenant of rows that name none."`
	Body   importOptions
}

type importOptions struct {
	Rows   []string `json:"rows" minItems:"1" maxItems:"250" nullable:"false" doc:"Each is an endpoint in JSON, as a create takes it or an export gives it."`
	DryRun bool     `json:"dry_run,omitempty"`
}

type importReport struct {
	Rows []importedRow `json:"rows" nullable:"false" doc:"In the order of the request."`
}

type importedRow struct {
	Result  registry.ImportResult `json:"result" enum:"created,updated,unchanged,failed"`
	ID      string                `json:"id,omitempty"`
	Message string                `json:"message,omitempty" doc:"Why it failed."`
}

func (s *Server) importEndpoints(ctx context.Context, in *importRequest) (*reply[importReport], error) {
	rows := make([]registry.ImportRow, len(in.Body.Rows))
	var wellFormed []*registry.ImportRow
	for i, text := range in.Body.Rows {
		if rows[i].Err = s.readRow(in.Tenant, []byte(text), &rows[i]); rows[i].Err == nil {
			wellFormed = append(wellFormed, &rows[i])
		}
	}
	err := s.cfg.Registry.Import(ctx, wellFormed, in.Body.DryRun)
	return &reply[importReport]{importReport{showAll(rows, func(row *registry.ImportRow) importedRow {
		if row.Err != nil {
			return importedRow{Result: registry.ImportFailed, Message: row.Err.Error()}
		}
		return importedRow{Result: row.Result, ID: row.ID}
	})}}, err
}

// rowState is what a row may hold beyond the fields of a create.
type rowState struct {
	ID              string           `json:"id"`
	Status          string           `json:"status"`
	DisabledReason  string           `json:"disabled_reason"`
	CreatedAt       instant          `json:"created_at"`
	PreviousSecrets []PreviousSecret `json:"previous_secrets"`
}

func isRowState(field string) bool {
	switch strings.ToLower(field) {
	case "id", "status", "disabled_reason", "created_at", "previous_secrets":
	case "health", "public_key", "previous_secret_expires_at": // an export shows them, but they follow from the rest
	default:
		return false
	}
	return true
}

func (s *Server) readRow(headerTenant string, text []byte, row *registry.ImportRow) (err error) {
	var c EndpointChange
	var state rowState
	if err := s.decodeRow(text, &c, &state); err != nil {
		return err
	}
	if row.Tenant, err = tenantOfNew(headerTenant, c.Tenant); err != nil {
		return err
	}
	row.ID = strings.TrimSpace(state.ID)
	switch err := applyText("external_id", c.ExternalID, &row.ExternalID); {
	case err != nil:
		return err
	case row.ID != "" && !endpointIDPattern.MatchString(row.ID):
		return invalidf("id", "must be one that Hooklane made; give your own as external_id")
	case row.ID == "" && row.ExternalID == "":
		return invalidf("external_id", "is required, so that importing the row again makes no second endpoint")
	}
	row.Edit = func(e *registry.Endpoint) error {
		if c.Retry.Given { // a row is the whole policy, not a change to it
			e.Policy.Schedule, e.Policy.Final4xx, e.Backoff = nil, false, nil
		}
		return cmp.Or(s.apply(&c, e), state.applyStatus(e), state.applySecrets(&e.Target.Signing))
	}
	row.Created, err = state.CreatedAt.millis("created_at")
	return err
}

// decodeRow holds a row to the schema of a create.
func (s *Server) decodeRow(text []byte, c *EndpointChange, state *rowState) error {
	for _, id := range []string{"tenant", "external_id"} { // a database's export has them as numbers
		if n := gjson.GetBytes(text, id); n.Type == gjson.Number {
			text = slices.Concat(text[:n.Index], []byte(`"`+n.Raw+`"`), text[n.Index+len(n.Raw):])
		}
	}
	var fields map[string]any // as huma validates
	if err := unmarshal(text, &fields); err != nil || fields == nil {
		if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped || err == nil {
			return errors.New("the row must be a JSON object")
		}
		return fmt.Errorf("the row is not valid JSON: %w", err)
	}
	for field := range fields {
		if isRowState(field) {
			delete(fields, field)
		}
	}
	var result huma.ValidateResult
	path := huma.NewPathBuffer([]byte("body"), len("body"))
	huma.Validate(s.schemas, s.schemas.Schema(reflect.TypeFor[EndpointChange](), false, ""), path, huma.ModeWriteToServer, fields, &result)
	for _, complaint := range result.Errors {
		if detail, ok := errors.AsType[*huma.ErrorDetail](complaint); ok {
			return translate(&huma.ErrorModel{Status: http.StatusUnprocessableEntity, Errors: []*huma.ErrorDetail{detail}})
		}
	}
	err := cmp.Or(unmarshal(text, c), unmarshal(text, state))
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalidf(mistyped.Field, "must not be a %s", mistyped.Value)
	}
	return err
}

func (r *rowState) applyStatus(e *registry.Endpoint) error {
	status, err := choice("status", r.Status, model.StatusPending, model.StatusEnabled, model.StatusPaused, model.StatusDisabled)
	if e.Status = cmp.Or(status, e.Status); err != nil || e.Status != model.StatusDisabled {
		return err
	}
	reason, err := choice("disabled_reason", r.DisabledReason,
		registry.DisabledByOwner, registry.DisabledByAdmin, model.ReasonGone, model.ReasonFailing, registry.DisabledForSize)
	e.DisabledReason = cmp.Or(reason, e.DisabledReason, registry.DisabledByOwner)
	return err
}

func (r *rowState) applySecrets(s *model.Signing) error {
	const field = "previous_secrets"
	if r.PreviousSecrets == nil {
		return nil
	}
	if len(r.PreviousSecrets) > maxPreviousSecrets {
		return invalidf(field, "may have at most %d items", maxPreviousSecrets)
	}
	s.Previous = nil
	latest := time.Now().Add(maxOverlap)
	for _, older := range r.PreviousSecrets {
		secret, err := s.Scheme.ParseSecret(older.Secret)
		if err != nil {
			return invalidf(field, "has a secret that %v", err)
		}
		if older.ExpiresAt.IsZero() || older.ExpiresAt.After(latest) {
			return invalidf(field, "must each have an expires_at within 72h, the latest first")
		}
		s.Previous, latest = append(s.Previous, model.Retired{Secret: secret, Until: model.MillisOf(older.ExpiresAt)}), older.ExpiresAt
	}
	return nil
}
