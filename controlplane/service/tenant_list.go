package service

import (
	"context"
	"encoding/base64"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

type tenantSummary struct {
	ID        string `json:"id"`
	Endpoints int    `json:"endpoints" doc:"Those that are not deleted."`
	Failing   int    `json:"failing" doc:"Of them, by health."`
	Disabled  int    `json:"disabled" doc:"Of them, by status."`
}

type tenantsRequest struct {
	Limit  int    `query:"limit" minimum:"1" maximum:"250" default:"50"`
	Cursor string `query:"cursor" doc:"The next_cursor of the page before."`
	Prefix string `query:"prefix" doc:"Only ids that start with this. Letter case matters."`
}

func (s *Server) listTenants(ctx context.Context, in *tenantsRequest) (*reply[Page[tenantSummary]], error) {
	prefix, err := model.ParseTenant(in.Prefix)
	if err != nil && in.Prefix != "" {
		return nil, invalid(codeInvalid, "prefix", err.Error())
	}
	after, err := base64.RawURLEncoding.DecodeString(in.Cursor)
	if _, unlike := model.ParseTenant(string(after)); err != nil || unlike != nil && in.Cursor != "" {
		return nil, badCursor()
	}
	found, err := s.cfg.Registry.Tenants(ctx, prefix, string(after), in.Limit)
	var list Page[tenantSummary]
	if found.Next != nil {
		list.NextCursor = new(base64.RawURLEncoding.EncodeToString([]byte(*found.Next)))
	}
	list.Data = showAll(found.Rows, func(t *registry.TenantSummary) tenantSummary { return tenantSummary(*t) })
	return &reply[Page[tenantSummary]]{list}, err
}
