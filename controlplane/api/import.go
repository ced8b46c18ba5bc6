package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/tidwall/gjson"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
)

// importOptions holds each row as text, so that a row that cannot be decoded fails alone.
type importOptions struct {
	Rows   []string `json:"rows" minItems:"1" maxItems:"250" nullable:"false" doc:"Each is an endpoint in JSON, as a create takes it or an export gives it."`
	DryRun bool     `json:"dry_run,omitempty"`
}

// exportOnlyFields are the fields of an exported endpoint that a create does not take.
// The first line is service.ImportState. The others follow from the rest of a row, and are ignored.
var exportOnlyFields = []string{
	"id", "svix_id", "status", "disabled_reason", "created_at", "previous_secrets",
	"health", "public_key", "previous_secret_expires_at", "next_rotation_at",
	"failing_since", "disabled_at", "last_success_at", "held_by",
}

func (s *Server) importEndpoints(ctx context.Context, by auth.Caller, o importOptions) (service.ImportReport, error) {
	return s.shared.Service.Endpoints.Import(ctx, by, service.Import{Rows: s.decodeRows(o.Rows), DryRun: o.DryRun})
}

// applyOptions is service.Declaration, with endpoints as an import takes them.
type applyOptions struct {
	EventTypes []service.TypeChange     `json:"event_types,omitempty" maxItems:"250"`
	Tenants    []service.DeclaredTenant `json:"tenants,omitempty" maxItems:"250"`
	Endpoints  []string                 `json:"endpoints,omitempty" maxItems:"250" doc:"Each is a row of an import."`
	DryRun     bool                     `json:"dry_run,omitempty"`

	ReplaceSecrets bool `json:"replace_secrets,omitempty" doc:"Without it, a secret is only for an endpoint that is new, or changes its signature."`
}

func (s *Server) apply(ctx context.Context, by auth.Caller, o applyOptions) (service.ApplyReport, error) {
	return s.shared.Service.Operator.Apply(ctx, by, service.Declaration{
		EventTypes: o.EventTypes, Tenants: o.Tenants, Endpoints: s.decodeRows(o.Endpoints),
		DryRun: o.DryRun, ReplaceSecrets: o.ReplaceSecrets,
	})
}

func (s *Server) decodeRows(texts []string) []service.ImportRow {
	rows := make([]service.ImportRow, len(texts))
	for i, text := range texts {
		rows[i].Err = decodeRow(s.huma.OpenAPI().Components.Schemas, []byte(text), &rows[i])
	}
	return rows
}

// decodeRow holds a row to the schema of a create, as huma would a request's body.
func decodeRow(schemas huma.Registry, text []byte, row *service.ImportRow) error {
	for _, id := range []string{"tenant", "external_id"} { // a database's export has them as numbers
		if n := gjson.GetBytes(text, id); n.Type == gjson.Number {
			text = slices.Concat(text[:n.Index], []byte(`"`+n.Raw+`"`), text[n.Index+len(n.Raw):])
		}
	}
	var fields map[string]any // the form that huma validates
	if err := unmarshal(text, &fields); err != nil || fields == nil {
		if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped || err == nil {
			return errors.New("the row must be a JSON object")
		}
		return fmt.Errorf("the row is not valid JSON: %w", err)
	}
	schema := schemas.Schema(reflect.TypeFor[service.EndpointChange](), false, "")
	maps.DeleteFunc(fields, func(name string, _ any) bool { return slices.Contains(exportOnlyFields, strings.ToLower(name)) })
	convertCells(schemas, schema, fields)
	var result huma.ValidateResult
	huma.Validate(schemas, schema, huma.NewPathBuffer([]byte("body"), len("body")), huma.ModeWriteToServer, fields, &result)
	if detail, ok := errors.AsType[*huma.ErrorDetail](errors.Join(result.Errors...)); ok {
		return validationError(detail)
	}
	converted, err := json.Marshal(fields)
	err = cmp.Or(err, unmarshal(converted, &row.Change), unmarshal(text, &row.State))
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return service.Invalid(service.CodeInvalid, mistyped.Field, "must not be a "+mistyped.Value)
	}
	return err
}

// convertCells gives the fields of a row the types that a schema has for them. A spreadsheet that is
// converted to JSON has only text in its cells, and an empty text where a cell is empty.
func convertCells(schemas huma.Registry, schema *huma.Schema, fields map[string]any) {
	for name, value := range fields {
		want := schema.Properties[strings.ToLower(name)]
		if want != nil && want.Ref != "" {
			want = schemas.SchemaFromRef(want.Ref)
		}
		if want == nil {
			continue
		}
		if text, isText := value.(string); isText {
			fields[name] = convertCell(want, text)
		}
		if nested, isObject := fields[name].(map[string]any); isObject {
			convertCells(schemas, want, nested)
		}
	}
}

// convertCell returns the text as it is if it does not convert, so that the schema names the fault.
func convertCell(want *huma.Schema, text string) (value any) {
	trimmed := strings.TrimSpace(text)
	switch {
	case trimmed == "" && want.Nullable:
		return nil
	case want.Type == huma.TypeString || want.Type == "":
		return text
	case want.Type == huma.TypeArray && !strings.HasPrefix(trimmed, "["):
		var items []any
		for item := range strings.FieldsFuncSeq(trimmed, func(c rune) bool { return c == ',' || c == ';' || c == '\n' }) {
			items = append(items, strings.TrimSpace(item))
		}
		return items
	case want.Type == huma.TypeBoolean:
		trimmed = strings.ToLower(trimmed)
	}
	if json.Unmarshal([]byte(trimmed), &value) != nil {
		return text
	}
	return value
}
