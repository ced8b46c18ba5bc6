package api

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

type endpointList struct {
	Data       []endpoint `json:"data" nullable:"false"`
	NextCursor *string    `json:"next_cursor" doc:"Null on the last page."`
}

func (in *listRequest) filter() (f registry.Filter, err error) {
	f = registry.Filter{
		Tenant: in.Tenant, ExternalID: strings.TrimSpace(in.ExternalID),
		Status: model.Status(keyword(in.Status)), Health: model.Health(keyword(in.Health)),
		Limit: in.Limit + 1, // the extra one shows that there is another page
	}
	switch f.Status {
	case "", model.StatusPending, model.StatusEnabled, model.StatusPaused, model.StatusDisabled:
	default:
		return f, invalidf("status", "must be pending, enabled, paused or disabled")
	}
	switch f.Health {
	case "", model.Healthy, model.Degraded, model.Failing, model.Recovering:
	default:
		return f, invalidf("health", "must be healthy, degraded, failing or recovering")
	}
	if in.Cursor != "" {
		if f.Before, err = strconv.ParseInt(in.Cursor, 10, 64); err != nil || f.Before <= 0 {
			return f, invalidf("cursor", "must be the next_cursor of an earlier page")
		}
	}
	return f, nil
}

func (s *Server) listEndpoints(ctx context.Context, in *listRequest) (*reply[endpointList], error) {
	filter, err := in.filter()
	if err != nil {
		return nil, err
	}
	found, err := s.cfg.Registry.Endpoints(ctx, filter)
	list := endpointList{Data: make([]endpoint, min(len(found), in.Limit))}
	for i := range list.Data {
		list.Data[i] = showEndpoint(&found[i])
	}
	if len(found) > in.Limit {
		list.NextCursor = new(strconv.FormatInt(found[in.Limit-1].Position, 10))
	}
	return &reply[endpointList]{list}, err
}
