package service

import (
	"context"
	"strconv"
	"strings"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

type listRequest struct {
	Tenant     string `header:"Hooklane-Tenant" doc:"Without it, the endpoints of every tenant are listed."`
	Limit      int    `query:"limit" minimum:"1" maximum:"250" default:"50"`
	Cursor     string `query:"cursor" doc:"The next_cursor of the page before."`
	Status     string `query:"status" doc:"pending, enabled, paused or disabled."`
	Health     string `query:"health" doc:"healthy, degraded, failing or recovering."`
	ExternalID string `query:"external_id"`
}

func (in *listRequest) filter() (f registry.EndpointFilter, err error) {
	f = registry.EndpointFilter{Scope: scopeOf(in.Tenant), ExternalID: strings.TrimSpace(in.ExternalID), Limit: in.Limit}
	if f.Status, err = choice("status", in.Status, model.StatusPending, model.StatusEnabled, model.StatusPaused, model.StatusDisabled); err != nil {
		return f, err
	}
	if f.Health, err = choice("health", in.Health, model.Healthy, model.Degraded, model.Failing, model.Recovering); err != nil {
		return f, err
	}
	if in.Cursor != "" {
		if f.Before, err = strconv.ParseInt(in.Cursor, 10, 64); err != nil || f.Before <= 0 {
			return f, badCursor()
		}
	}
	return f, nil
}

func (s *Server) listEndpoints(ctx context.Context, in *listRequest) (*reply[Page[Endpoint]], error) {
	return s.pageOfEndpoints(ctx, in, showEndpoint)
}

func (s *Server) pageOfEndpoints(ctx context.Context, in *listRequest, show func(*registry.Endpoint) Endpoint) (*reply[Page[Endpoint]], error) {
	filter, err := in.filter()
	if err != nil {
		return nil, err
	}
	found, err := s.cfg.Registry.Endpoints(ctx, filter)
	list := Page[Endpoint]{Data: showAll(found.Rows, show)}
	if found.Next != nil {
		list.NextCursor = new(strconv.FormatInt(*found.Next, 10))
	}
	return &reply[Page[Endpoint]]{list}, err
}
