package api

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

// tenant is how a tenant is shown: with the defaults filled in.
type tenant struct {
	ID           string `json:"id"`
	Weight       int    `json:"weight"`
	Ceiling      int    `json:"max_concurrency_ceiling"`
	MaxEndpoints int    `json:"max_endpoints"`

	DeliverFrom *time.Time `json:"deliver_from"`
}

type tenantChange struct {
	Weight       optional[int] `json:"weight,omitzero" minimum:"1" maximum:"1000" doc:"Its share of the turns when a node is busy."`
	Ceiling      optional[int] `json:"max_concurrency_ceiling,omitzero" minimum:"1" maximum:"10000" doc:"The most that its endpoints' max_concurrency may be."`
	MaxEndpoints optional[int] `json:"max_endpoints,omitzero" minimum:"1" maximum:"100000"`

	DeliverFrom instant `json:"deliver_from,omitzero" doc:"Events recorded before this are not routed. RFC 3339, a date or a Unix time."`
}

// instant is an optional time, as a string or a number.
type instant struct{ optional[json.RawMessage] }

// Schema implements huma.SchemaProvider.
func (instant) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Examples: []any{"2026-11-02T09:15:00Z"}}
}

// millis rounds up, so that no event from before the time is routed. Null is zero.
func (i instant) millis(field string) (model.Millis, error) {
	if !i.holds() {
		return 0, nil
	}
	var text string
	if json.Unmarshal(i.value, &text) != nil {
		text = string(i.value)
	}
	t, err := model.ParseInstant(text)
	if err != nil {
		return 0, invalid(codeInvalid, field, err.Error())
	}
	if t = t.Add(time.Millisecond - 1); t.Year() > 9999 {
		return 0, invalid(codeInvalid, field, "must be before the year 10000")
	}
	return max(model.MillisOf(t), 0), nil
}

type tenantRequest struct {
	Tenant string `header:"Hooklane-Tenant" doc:"If given, it must be the same as id."`
	ID     string `path:"id"`
}

type tenantUpdate struct {
	Tenant string `header:"Hooklane-Tenant" doc:"If given, it must be the same as id."`
	ID     string `path:"id"`
	Body   tenantChange
}

func (s *Server) getTenant(ctx context.Context, in *tenantRequest) (*reply[tenant], error) {
	id, err := tenantInPath(in.Tenant, in.ID)
	if err != nil {
		return nil, err
	}
	t, err := s.cfg.Registry.Tenant(ctx, id)
	return s.showTenant(t), err
}

func (s *Server) updateTenant(ctx context.Context, in *tenantUpdate) (*reply[tenant], error) {
	id, err := tenantInPath(in.Tenant, in.ID)
	if err != nil {
		return nil, err
	}
	from, err := in.Body.DeliverFrom.millis("deliver_from")
	if err != nil {
		return nil, err
	}
	t, err := s.cfg.Registry.UpdateTenant(ctx, id, func(t *registry.Tenant) {
		in.Body.Weight.assignTo(&t.Weight)
		in.Body.Ceiling.assignTo(&t.Ceiling)
		in.Body.MaxEndpoints.assignTo(&t.MaxEndpoints)
		if in.Body.DeliverFrom.given {
			t.DeliverFrom = from
		}
	})
	return s.showTenant(t), err
}

func tenantInPath(header, path string) (string, error) {
	id, err := model.ParseTenant(path)
	if err != nil {
		return "", invalid("tenant_invalid", "id", err.Error())
	}
	if header != "" && header != id {
		return "", invalid("tenant_mismatch", tenantHeader, "names another tenant than the path does")
	}
	return id, nil
}

func (s *Server) showTenant(t registry.Tenant) *reply[tenant] {
	shown := tenant{
		ID: t.ID, Weight: cmp.Or(t.Weight, 1), Ceiling: cmp.Or(t.Ceiling, s.cfg.MaxConcurrency),
		MaxEndpoints: cmp.Or(t.MaxEndpoints, registry.DefaultMaxEndpoints),
	}
	if t.DeliverFrom != 0 {
		shown.DeliverFrom = new(t.DeliverFrom.Time())
	}
	return &reply[tenant]{shown}
}
