package svix

import (
	"cmp"
	"encoding/json"
	"net/http"
	"time"

	"hooklane/controlplane/service"
)

// schemas holds JSON Schemas by the name of their version.
type schemas = map[string]json.RawMessage

type eventTypeIn struct {
	Name         string             `json:"name"`
	Description  optional[string]   `json:"description"`
	Archived     optional[bool]     `json:"archived"`
	Deprecated   optional[bool]     `json:"deprecated"`
	Schemas      optional[schemas]  `json:"schemas"`
	GroupName    optional[string]   `json:"groupName"`
	FeatureFlags optional[[]string] `json:"featureFlags"`
	FeatureFlag  optional[string]   `json:"featureFlag"` // its older form
	Rest         rest               `json:",embed"`
}

type eventTypeOut struct {
	Name         string    `json:"name"`
	Description  string    `json:"description"`
	Archived     bool      `json:"archived"`
	Deprecated   bool      `json:"deprecated"`
	Schemas      schemas   `json:"schemas"`
	GroupName    string    `json:"groupName,omitzero"`
	FeatureFlags []string  `json:"featureFlags,omitzero"`
	FeatureFlag  *string   `json:"featureFlag"`
	CreatedAt    time.Time `json:"createdAt"`
	UpdatedAt    time.Time `json:"updatedAt"`
}

func showEventType(t service.CatalogEntry) eventTypeOut {
	return eventTypeOut{
		Name: t.Name, Description: t.Description, Archived: t.Archived, Deprecated: t.Deprecated || t.Sunset != nil,
		Schemas: showSchemas(t), GroupName: t.Group, FeatureFlags: t.FeatureFlags, FeatureFlag: orNull(cmp.Or(t.FeatureFlags...)),
		CreatedAt: t.CreatedAt, UpdatedAt: t.UpdatedAt,
	}
}

// showSchemas writes the schemas true and false as objects, which is all that the SDKs can decode.
func showSchemas(t service.CatalogEntry) schemas {
	shown := t.Schemas()
	for version, schema := range shown {
		switch string(schema) {
		case "true":
			shown[version] = json.RawMessage(`{}`)
		case "false":
			shown[version] = json.RawMessage(`{"not":{}}`)
		}
	}
	return shown
}

// patch returns the change that the fields which are given make to the type with a name.
func (in eventTypeIn) patch(name string) (service.EntryChange, error) {
	oneFlag := optional[[]string]{Given: in.FeatureFlag.Given, Null: in.FeatureFlag.Null}
	if in.FeatureFlag.HasValue() {
		oneFlag.Value = []string{in.FeatureFlag.Value}
	}
	change := service.EntryChange{Schemas: in.Schemas, TypeChange: service.TypeChange{
		Name: name, Description: in.Description, Archived: in.Archived, Deprecated: in.Deprecated,
		Group: in.GroupName, FeatureFlags: either(in.FeatureFlags, oneFlag),
	}}
	err := cmp.Or(in.Rest.check("createdAt", "updatedAt"), plainName.check("featureFlags", change.FeatureFlags.Value...))
	if in.GroupName.HasValue() {
		err = cmp.Or(err, plainName.check("groupName", in.GroupName.Value))
	}
	if in.Name != "" && in.Name != name {
		err = invalid("name", "cannot be changed")
	}
	return change, err
}

// whole is patch for a create or a PUT.
func (in eventTypeIn) whole(name string) (service.EntryChange, error) {
	in.Archived, in.Deprecated = service.Set(in.Archived.Value), service.Set(in.Deprecated.Value)
	in.Schemas, in.GroupName, in.FeatureFlags = orReset(in.Schemas), orReset(in.GroupName), orReset(in.FeatureFlags)
	change, err := in.patch(name)
	return change, cmp.Or(plainName.check("name", name), required("description", in.Description.HasValue()), err)
}

func listEventTypes(x *exchange) error {
	q := x.query()
	p, withArchived, withSchemas := q.orderedPager(true), q.flag("include_archived", false), q.flag("with_content", false)
	if q.err != nil {
		return q.err
	}
	found, err := x.service.EventTypes.Entries(x.ctx, x.by, p.Scan, withArchived)
	return answer(x, http.StatusOK, showList(p, found, func(t service.CatalogEntry) eventTypeOut {
		if !withSchemas {
			t.Versions = nil
		}
		return showEventType(t)
	}), err)
}

func createEventType(x *exchange) error {
	in, badBody := decode[eventTypeIn](x)
	change, err := in.whole(in.Name)
	if err := cmp.Or(badBody, err); err != nil {
		return err
	}
	t, err := x.service.EventTypes.CreateEntry(x.once(), x.by, change)
	return answer(x, http.StatusCreated, showEventType(t), err)
}

func getEventType(x *exchange) error {
	t, err := x.service.EventTypes.Entry(x.ctx, x.by, x.r.PathValue("name"))
	return answer(x, http.StatusOK, showEventType(t), err)
}

func putEventType(x *exchange) error {
	in, badBody := decode[eventTypeIn](x)
	change, err := in.whole(x.r.PathValue("name"))
	if err := cmp.Or(badBody, err); err != nil {
		return err
	}
	t, err := x.service.EventTypes.PutEntry(x.ctx, x.by, change)
	return answer(x, createdOrOK(t.IsNew), showEventType(t), err)
}

func patchEventType(x *exchange) error {
	in, badBody := decode[eventTypeIn](x)
	change, err := in.patch(x.r.PathValue("name"))
	if err := cmp.Or(badBody, err); err != nil {
		return err
	}
	t, err := x.service.EventTypes.UpdateEntry(x.ctx, x.by, change)
	return answer(x, http.StatusOK, showEventType(t), err)
}

// deleteEventType only archives, unless it is told to expunge.
func deleteEventType(x *exchange) error {
	q, name := x.query(), x.r.PathValue("name")
	switch expunge := q.flag("expunge", false); {
	case q.err != nil:
		return q.err
	case expunge:
		return x.noContent(x.service.EventTypes.Delete(x.ctx, x.by, name))
	}
	_, err := x.service.EventTypes.Update(x.ctx, x.by, name, service.TypeChange{Archived: service.Set(true)})
	return x.noContent(err)
}
