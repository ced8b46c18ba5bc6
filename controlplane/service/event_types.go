package service

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

const maxVersions = 100

// EventTypes manages the catalog of event types, which all tenants share.
type EventTypes subject

// EventType is an entry of the catalog. It can be sent back as a TypeChange.
type EventType struct {
	Name        string        `json:"name"`
	Description string        `json:"description"`
	Validate    bool          `json:"validate"`
	Sunset      *model.Date   `json:"sunset" doc:"If set, it is deprecated, and support ends then."`
	Versions    []TypeVersion `json:"versions" nullable:"false" doc:"Newest first."`

	Deprecated   bool     `json:"deprecated,omitempty"`
	Archived     bool     `json:"archived,omitempty"`
	FeatureFlags []string `json:"feature_flags,omitempty"`
	Group        string   `json:"group,omitempty"`
}

// TypeVersion is one version of an event type's data.
type TypeVersion struct {
	APIVersion  model.Date      `json:"api_version"`
	Name        string          `json:"name,omitempty"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema,omitempty"`
	Example     json.RawMessage `json:"example,omitempty"`
	Steps       []VersionStep   `json:"steps" nullable:"false"`
	Rollout     int             `json:"rollout"`
	Sunset      *model.Date     `json:"sunset"`
}

// VersionStep is one step that turns data of a version into that of the version before.
type VersionStep struct {
	Op    model.StepOp    `json:"op" choices:"rename,move,remove,default"`
	Path  string          `json:"path" example:"data.total"`
	To    string          `json:"to,omitempty" doc:"Of rename, the new name; of move, the new path."`
	Value json.RawMessage `json:"value,omitempty" doc:"Of default: what to put where there is nothing."`
}

func showEventType(t *model.EventType) EventType {
	showStep := func(s *model.Step) VersionStep { return VersionStep{s.Op, s.Path, s.To, []byte(s.Value)} }
	versions := showAll(t.Versions, func(v *model.Version) TypeVersion {
		return TypeVersion{
			APIVersion: v.Date, Name: v.Name, Description: v.Description, Schema: []byte(v.Schema), Example: []byte(v.Example),
			Steps: showAll(v.Steps, showStep), Rollout: 100 - v.Withheld, Sunset: orNull(v.Sunset),
		}
	})
	slices.Reverse(versions)
	return EventType{
		Name: t.Name, Description: t.Description, Validate: t.Validate, Sunset: orNull(t.Sunset), Versions: versions,
		Deprecated: t.Deprecated, Archived: t.Archived, FeatureFlags: t.FeatureFlags, Group: t.Group,
	}
}

// sees reports whether the catalog shows a type to a caller.
func sees(by auth.Caller, t *model.EventType) bool {
	return by.IsOperator() || !t.Archived && (t.FeatureFlags == nil || slices.ContainsFunc(t.FeatureFlags, by.HasFeatureFlag))
}

// visibleTypes returns the types that the caller sees, by name.
func visibleTypes(ctx context.Context, c *call) ([]*contract.Type, error) {
	types, err := c.Registry.Catalog(ctx)
	return slices.DeleteFunc(types.Types(), func(t *contract.Type) bool { return !sees(c.caller, &t.EventType) }), err
}

// visibleType returns registry.ErrNoEventType for a type that the caller does not see.
func visibleType(ctx context.Context, c *call, name string) (*contract.Type, error) {
	types, err := c.Registry.Catalog(ctx)
	t := types.Type(strings.TrimSpace(name))
	if t == nil || err != nil || !sees(c.caller, &t.EventType) {
		return nil, cmp.Or(err, registry.ErrNoEventType)
	}
	return t, nil
}

// List returns the catalog, newest first.
func (s EventTypes) List(ctx context.Context, by auth.Caller, q PageQuery) (Page[EventType], error) {
	return run(ctx, s.core, by, OpListEventTypes, q, func(ctx context.Context, c *call) (Page[EventType], error) {
		before, err := decodeCursor[int64](q.Cursor)
		if err != nil {
			return Page[EventType]{}, err
		}
		found, err := c.Registry.EventTypes(ctx, before, q.rows())
		found.Rows = slices.DeleteFunc(found.Rows, func(t registry.EventType) bool { return !sees(by, t.EventType) })
		return showPage(found, func(t *registry.EventType) EventType { return showEventType(t.EventType) }), err
	})
}

// Get returns an event type.
func (s EventTypes) Get(ctx context.Context, by auth.Caller, name string) (EventType, error) {
	return run(ctx, s.core, by, OpGetEventType, nil, func(ctx context.Context, c *call) (EventType, error) {
		t, err := visibleType(ctx, c, name)
		if err != nil {
			return EventType{}, err
		}
		return showEventType(&t.EventType), nil
	})
}

// Create adds an event type.
func (s EventTypes) Create(ctx context.Context, by auth.Caller, change TypeChange) (EventType, error) {
	return run(ctx, s.core, by, OpCreateEventType, change, func(ctx context.Context, c *call) (EventType, error) {
		return saveEventType(ctx, c, change.Name, func(old *model.EventType) (*model.EventType, error) {
			if old != nil {
				message := "the catalog has " + old.Name + " already: PUT replaces it"
				return nil, NewError(KindConflict, CodeEventTypeExists, message).at("name")
			}
			return change.applyTo(&model.EventType{Name: change.Name})
		})
	})
}

// Put adds an event type, or replaces it whole.
func (s EventTypes) Put(ctx context.Context, by auth.Caller, name string, change TypeChange) (EventType, error) {
	return run(ctx, s.core, by, OpPutEventType, change, func(ctx context.Context, c *call) (EventType, error) {
		return saveEventType(ctx, c, name, func(*model.EventType) (*model.EventType, error) {
			return change.applyTo(&model.EventType{Name: name})
		})
	})
}

// Update changes an event type.
func (s EventTypes) Update(ctx context.Context, by auth.Caller, name string, change TypeChange) (EventType, error) {
	return run(ctx, s.core, by, OpUpdateEventType, change, func(ctx context.Context, c *call) (EventType, error) {
		return saveEventType(auditFields(ctx, &change), c, name, change.applyTo)
	})
}

// UpdateVersion adds a version to an event type, or changes one.
func (s EventTypes) UpdateVersion(
	ctx context.Context, by auth.Caller, name, apiVersion string, change VersionChange,
) (EventType, error) {
	return run(ctx, s.core, by, OpUpdateEventTypeVersion, change, func(ctx context.Context, c *call) (EventType, error) {
		date, err := model.ParseDate(apiVersion)
		if err != nil {
			return EventType{}, invalidf("api_version", "%v", err)
		}
		if named, _ := model.ParseDate(cmp.Or(change.APIVersion, apiVersion)); named != date {
			return EventType{}, invalidf("api_version", "must be %s, as in the path", date)
		}
		return saveEventType(auditFields(ctx, &change), c, name, func(t *model.EventType) (*model.EventType, error) {
			if t == nil {
				return nil, registry.ErrNoEventType
			}
			at := slices.IndexFunc(t.Versions, func(v model.Version) bool { return v.Date == date })
			if at < 0 {
				at = len(t.Versions)
				t.Versions = append(t.Versions, model.Version{Date: date})
			}
			return t, change.applyTo(&t.Versions[at])
		})
	})
}

// typeEdit gets the stored event type, or nil, and returns the one to store.
type typeEdit func(old *model.EventType) (*model.EventType, error)

func saveEventType(ctx context.Context, c *call, name string, edit typeEdit) (EventType, error) {
	t, err := storeEventType(ctx, c, name, edit)
	return showEventType(&t), err
}

func storeEventType(ctx context.Context, c *call, name string, edit typeEdit) (stored model.EventType, _ error) {
	err := c.Registry.UpdateEventType(ctx, strings.TrimSpace(name), func(old *model.EventType) (*model.EventType, error) {
		now := model.MillisOf(time.Now())
		before := *cmp.Or(old, &model.EventType{Created: now})
		before.Versions = slices.Clone(before.Versions)
		t, err := checkedEdit(edit, old)
		if err != nil {
			return nil, err
		}
		contract.Stamp(t, before.Versions, now)
		t.Created, t.Updated = before.Created, now
		stored = *t
		return t, nil
	})
	return stored, err
}

func checkedEdit(edit typeEdit, old *model.EventType) (*model.EventType, error) {
	t, err := edit(old)
	if err != nil {
		return nil, err
	}
	if len(t.Versions) > maxVersions {
		return nil, invalidf("versions", "may be at most %d", maxVersions)
	}
	named := map[string]bool{}
	for _, v := range t.Versions {
		if v.Name != "" && named[v.Name] {
			return nil, invalidf("versions", "has two with the name %q", v.Name)
		}
		named[v.Name] = true
	}
	return t, contract.CheckType(t)
}

// Delete takes an event type out of the catalog.
func (s EventTypes) Delete(ctx context.Context, by auth.Caller, name string) error {
	return runDelete(ctx, s.core, by, OpDeleteEventType, func(ctx context.Context, c *call) error {
		return c.Registry.UpdateEventType(ctx, strings.TrimSpace(name), func(old *model.EventType) (*model.EventType, error) {
			if old == nil {
				return nil, registry.ErrNoEventType
			}
			return nil, nil
		})
	})
}

// TypeChange creates or changes an event type. Package contract checks what the tags cannot.
type TypeChange struct {
	Name        string                    `json:"name,omitempty" example:"order.paid" doc:"Required to create."`
	Description Optional[string]          `json:"description,omitzero" maxLength:"4096"`
	Validate    Optional[bool]            `json:"validate,omitzero" doc:"Refuse events that break their version's schema."`
	Sunset      Optional[string]          `json:"sunset,omitzero" doc:"Deprecates it: the date on which support ends."`
	Versions    Optional[[]VersionChange] `json:"versions,omitzero" doc:"In place of those it had, in any order."`

	Deprecated   Optional[bool]     `json:"deprecated,omitzero" doc:"Marks it so in the catalog, with no sunset yet."`
	Archived     Optional[bool]     `json:"archived,omitzero" doc:"Hides it from tenants. Its events are still sent."`
	FeatureFlags Optional[[]string] `json:"feature_flags,omitzero" maxItems:"25" doc:"With any, only a portal link that has one of them shows it to a tenant."`
	Group        Optional[string]   `json:"group,omitzero" maxLength:"256" doc:"Your own name for related types."`
}

// VersionChange creates or changes one version of an event type.
type VersionChange struct {
	APIVersion  string                  `json:"api_version,omitempty" example:"2026-11-02" doc:"Required, unless it is in the path."`
	Name        Optional[string]        `json:"name,omitzero" maxLength:"64" doc:"Such as 1. Svix's API shows it in place of the date."`
	Description Optional[string]        `json:"description,omitzero" maxLength:"4096"`
	Schema      json.RawMessage         `json:"schema,omitempty" doc:"A JSON Schema of data."`
	Example     json.RawMessage         `json:"example,omitempty" doc:"Of data; tests send it."`
	Steps       Optional[[]VersionStep] `json:"steps,omitzero" maxItems:"100" doc:"They turn data of this version into that of the one before."`
	Rollout     Optional[int]           `json:"rollout,omitzero" minimum:"0" maximum:"100" doc:"The percentage of unpinned endpoints that get it; 100 by default."`
	Sunset      Optional[string]        `json:"sunset,omitzero" doc:"Deprecates it: the date on which support ends."`
}

func (c *TypeChange) applyTo(t *model.EventType) (*model.EventType, error) {
	if t == nil {
		return nil, registry.ErrNoEventType
	}
	if c.Name != "" && !strings.EqualFold(strings.TrimSpace(c.Name), strings.TrimSpace(t.Name)) {
		return nil, invalidf("name", "cannot be changed")
	}
	t.Name = cmp.Or(c.Name, t.Name)
	c.Validate.assignTo(&t.Validate)
	c.Deprecated.assignTo(&t.Deprecated)
	c.Archived.assignTo(&t.Archived)
	c.Sunset.assignTo((*string)(&t.Sunset))
	if c.Versions.Given {
		t.Versions = make([]model.Version, len(c.Versions.Value))
	}
	for i, v := range c.Versions.Value {
		t.Versions[i].Date = model.Date(v.APIVersion)
		if err := v.applyTo(&t.Versions[i]); err != nil {
			return nil, err
		}
	}
	return t, cmp.Or(
		applyText("description", c.Description, &t.Description),
		applyText("group", c.Group, &t.Group),
		applyFeatureFlags(c.FeatureFlags, &t.FeatureFlags),
	)
}

func applyFeatureFlags(given Optional[[]string], flags *[]string) error {
	if given.Given {
		*flags = nil
	}
	for i, text := range given.Value {
		flag, err := model.ParseChannel(text)
		if err != nil {
			return invalidf(fmt.Sprintf("feature_flags[%d]", i), "%v", err)
		}
		if !slices.Contains(*flags, flag) {
			*flags = append(*flags, flag)
		}
	}
	return nil
}

func (c *VersionChange) applyTo(v *model.Version) error {
	c.Sunset.assignTo((*string)(&v.Sunset))
	assignJSON(c.Schema, &v.Schema)
	assignJSON(c.Example, &v.Example)
	if c.Rollout.Given {
		v.Withheld = 100 - c.Rollout.Or(100)
	}
	if c.Steps.Given {
		v.Steps = showAll(c.Steps.Value, func(s *VersionStep) model.Step {
			return model.Step{Op: s.Op, Path: s.Path, To: s.To, Value: compact(s.Value)}
		})
	}
	return cmp.Or(applyText("name", c.Name, &v.Name), applyText("description", c.Description, &v.Description))
}

func assignJSON(given json.RawMessage, dst *string) {
	if string(given) == "null" {
		*dst = ""
	} else if given != nil {
		*dst = compact(given)
	}
}

// compact drops only the space between tokens.
func compact(value json.RawMessage) string {
	var text bytes.Buffer
	_ = json.Compact(&text, value) // it has just been parsed, or is absent
	return text.String()
}
