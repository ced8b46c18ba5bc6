package service

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/controlplane/registry"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

const (
	typesPath   = "/v1/event_types"
	typePath    = typesPath + "/{name}"
	versionPath = typePath + "/versions/{api_version}"

	maxTypeBody = 1 << 20 // with its indentation
	maxVersions = 100
)

func (s *Server) routeEventTypes(api huma.API) {
	handle(s, api, op("GET "+typesPath, scopeRead, "listEventTypes", "List the catalog, newest first"), s.listEventTypes)
	handle(s, api, op("GET "+typePath, scopeRead, "getEventType", "Get an event type"), s.getEventType)
	handle(s, api, giving(http.StatusCreated, op("POST "+typesPath, scopeAdmin, "createEventType", "Add an event type")), s.createEventType)
	handle(s, api, op("PUT "+typePath, scopeAdmin, "putEventType", "Add an event type, or replace it whole"), s.putEventType)
	handle(s, api, op("PATCH "+typePath, scopeAdmin, "updateEventType", "Change an event type; null resets a field"), s.updateEventType)
	handle(s, api, op("DELETE "+typePath, scopeAdmin, "deleteEventType", "Take an event type out of the catalog"), s.deleteEventType)
	handle(s, api, op("PATCH "+versionPath, scopeAdmin, "updateEventTypeVersion", "Add a version, or change one"), s.updateVersion)
	handle(s, api, op("GET /v1/asyncapi.json", scopeRead, "getAsyncAPI", "Get the catalog as an AsyncAPI document"), s.getAsyncAPI)

	dry := answering[dryRun](api, op("POST /v1/dry_run", scopeRead, "dryRun", "Show an event in any version and form, and send nothing"))
	dry.MaxBodyBytes = int64(s.cfg.MaxEventBytes) + maxManagementBody
	handle(s, api, dry, s.dryRun)
}

// EventType is how an entry of the catalog is shown. It can be sent back as it is.
type EventType struct {
	Name        string        `json:"name"`
	Description string        `json:"description"`
	Validate    bool          `json:"validate"`
	Sunset      *model.Date   `json:"sunset" doc:"If set, it is deprecated, and support ends then."`
	Versions    []TypeVersion `json:"versions" nullable:"false" doc:"Newest first."`
}

type TypeVersion struct {
	APIVersion  model.Date      `json:"api_version"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema,omitempty"`
	Example     json.RawMessage `json:"example,omitempty"`
	Steps       []VersionStep   `json:"steps" nullable:"false"`
	Rollout     int             `json:"rollout"`
	Sunset      *model.Date     `json:"sunset"`
}

type VersionStep struct {
	Op    model.StepOp    `json:"op" doc:"rename, move, remove or default."`
	Path  string          `json:"path" example:"data.total"`
	To    string          `json:"to,omitempty" doc:"Of rename, the new name; of move, the new path."`
	Value json.RawMessage `json:"value,omitempty" doc:"Of default: what to put where there is nothing."`
}

func showEventType(t *model.EventType) EventType {
	versions := showAll(t.Versions, func(v *model.Version) TypeVersion {
		return TypeVersion{
			APIVersion: v.Date, Description: v.Description, Schema: []byte(v.Schema), Example: []byte(v.Example), Rollout: 100 - v.Withheld, Sunset: orNull(v.Sunset),
			Steps: showAll(v.Steps, func(s *model.Step) VersionStep { return VersionStep{s.Op, s.Path, s.To, []byte(s.Value)} }),
		}
	})
	slices.Reverse(versions)
	return EventType{Name: t.Name, Description: t.Description, Validate: t.Validate, Sunset: orNull(t.Sunset), Versions: versions}
}

type typeListRequest struct {
	Limit  int    `query:"limit" minimum:"1" maximum:"250" default:"50"`
	Cursor string `query:"cursor" doc:"The next_cursor of the page before."`
}

func (s *Server) listEventTypes(ctx context.Context, in *typeListRequest) (*reply[Page[EventType]], error) {
	before, err := strconv.ParseInt(cmp.Or(in.Cursor, strconv.FormatInt(math.MaxInt64, 10)), 10, 64)
	if err != nil || before <= 0 {
		return nil, badCursor()
	}
	found, err := s.cfg.Registry.EventTypes(ctx, before, in.Limit)
	list := Page[EventType]{Data: showAll(found.Rows, func(t *registry.EventType) EventType { return showEventType(t.EventType) })}
	if found.Next != nil {
		list.NextCursor = new(strconv.FormatInt(*found.Next, 10))
	}
	return &reply[Page[EventType]]{list}, err
}

type typeRequest struct {
	Name string `path:"name"`
}

type typeCall struct {
	Name string `path:"name"`
	Body TypeChange
}

func (s *Server) getEventType(ctx context.Context, in *typeRequest) (*reply[EventType], error) {
	types, err := s.cfg.Registry.Catalog(ctx)
	t := types.Type(strings.TrimSpace(in.Name))
	if t == nil || err != nil {
		return nil, cmp.Or(err, registry.ErrNoEventType)
	}
	return &reply[EventType]{showEventType(&t.EventType)}, nil
}

func (s *Server) createEventType(ctx context.Context, in *struct{ Body TypeChange }) (*reply[EventType], error) {
	return s.saveEventType(ctx, in.Body.Name, func(old *model.EventType) (*model.EventType, error) {
		if old != nil {
			return nil, refuse(http.StatusConflict, "event_type_exists", "the catalog has "+old.Name+" already: PUT replaces it").at("name")
		}
		return in.Body.applyTo(&model.EventType{Name: in.Body.Name})
	})
}

func (s *Server) putEventType(ctx context.Context, in *typeCall) (*reply[EventType], error) {
	return s.saveEventType(ctx, in.Name, func(*model.EventType) (*model.EventType, error) {
		return in.Body.applyTo(&model.EventType{Name: in.Name})
	})
}

func (s *Server) updateEventType(ctx context.Context, in *typeCall) (*reply[EventType], error) {
	return s.saveEventType(changing(ctx, &in.Body), in.Name, in.Body.applyTo)
}

type versionCall struct {
	Name       string `path:"name"`
	APIVersion string `path:"api_version"`
	Body       VersionChange
}

func (s *Server) updateVersion(ctx context.Context, in *versionCall) (*reply[EventType], error) {
	date, err := model.ParseDate(in.APIVersion)
	if named, _ := model.ParseDate(cmp.Or(in.Body.APIVersion, in.APIVersion)); err != nil || named != date {
		return nil, invalidf("api_version", "%v", cmp.Or(err, fmt.Errorf("must be %s, as in the path", date)))
	}
	return s.saveEventType(changing(ctx, &in.Body), in.Name, func(t *model.EventType) (*model.EventType, error) {
		if t == nil {
			return nil, registry.ErrNoEventType
		}
		at := slices.IndexFunc(t.Versions, func(v model.Version) bool { return v.Date == date })
		if at < 0 {
			at, t.Versions = len(t.Versions), append(t.Versions, model.Version{Date: date})
		}
		return t, in.Body.applyTo(&t.Versions[at])
	})
}

func (s *Server) saveEventType(ctx context.Context, name string, edit func(*model.EventType) (*model.EventType, error)) (*reply[EventType], error) {
	var shown EventType
	err := s.cfg.Registry.UpdateEventType(ctx, strings.TrimSpace(name), func(t *model.EventType) (_ *model.EventType, err error) {
		before := slices.Clone(cmp.Or(t, new(model.EventType)).Versions)
		if t, err = edit(t); err != nil {
			return nil, err
		}
		if len(t.Versions) > maxVersions {
			return nil, invalidf("versions", "may be at most %d", maxVersions)
		}
		if err := contract.CheckType(t); err != nil {
			return nil, err
		}
		contract.Stamp(t, before, model.MillisOf(time.Now()))
		shown = showEventType(t)
		return t, nil
	})
	return &reply[EventType]{shown}, err
}

func (s *Server) deleteEventType(ctx context.Context, in *typeRequest) (*struct{}, error) {
	return nil, s.cfg.Registry.UpdateEventType(ctx, strings.TrimSpace(in.Name), func(old *model.EventType) (*model.EventType, error) {
		if old == nil {
			return nil, registry.ErrNoEventType
		}
		return nil, nil
	})
}
