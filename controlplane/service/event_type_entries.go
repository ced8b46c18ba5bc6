package service

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

// This file is the catalog as Svix's API has it. There, a type's versions are only schemas, and have names, not dates.

// CatalogEntry is an event type with its times.
type CatalogEntry struct {
	EventType
	CreatedAt, UpdatedAt time.Time
	IsNew                bool // the call has made it
}

func showEntry(t *model.EventType) CatalogEntry {
	return CatalogEntry{EventType: showEventType(t), CreatedAt: t.Created.Time(), UpdatedAt: t.Updated.Time()}
}

// Schemas returns the schema of each version that has one, by the version's name or else its date.
func (t EventType) Schemas() (schemas map[string]json.RawMessage) {
	for _, v := range t.Versions {
		if len(v.Schema) == 0 {
			continue
		}
		if schemas == nil {
			schemas = map[string]json.RawMessage{}
		}
		schemas[cmp.Or(v.Name, string(v.APIVersion))] = v.Schema
	}
	return schemas
}

// EntryChange is a TypeChange whose versions are given as EventType.Schemas has them.
type EntryChange struct {
	TypeChange
	Schemas Optional[map[string]json.RawMessage] `json:"schemas" maxProperties:"100"`
}

// Entry returns an event type.
func (s EventTypes) Entry(ctx context.Context, by auth.Caller, name string) (CatalogEntry, error) {
	return run(ctx, s.core, by, OpGetEventType, nil, func(ctx context.Context, c *call) (CatalogEntry, error) {
		t, err := visibleType(ctx, c, name)
		if err != nil {
			return CatalogEntry{}, err
		}
		return showEntry(&t.EventType), nil
	})
}

// Entries returns event types in the order of their names.
func (s EventTypes) Entries(ctx context.Context, by auth.Caller, q Scan, withArchived bool) (Part[CatalogEntry], error) {
	return run(ctx, s.core, by, OpListEventTypes, q, func(ctx context.Context, c *call) (Part[CatalogEntry], error) {
		types, err := visibleTypes(ctx, c)
		types = slices.DeleteFunc(types, func(t *contract.Type) bool { return t.Archived && !withArchived })
		nameOf := func(t **contract.Type) string { return (*t).Name }
		found, badScan := scanByName(types, q, nameOf)
		show := func(t **contract.Type) CatalogEntry { return showEntry(&(*t).EventType) }
		return showPart(found, nameOf, show), cmp.Or(err, badScan)
	})
}

// CreateEntry adds an event type, or changes one that is archived.
func (s EventTypes) CreateEntry(ctx context.Context, by auth.Caller, change EntryChange) (CatalogEntry, error) {
	return s.saveEntry(ctx, by, OpCreateEventType, change, func(old *model.EventType) error {
		if old != nil && !old.Archived {
			return NewError(KindConflict, CodeEventTypeExists, "the catalog has "+old.Name+" already").at("name")
		}
		return nil
	})
}

// PutEntry adds an event type, or changes it.
func (s EventTypes) PutEntry(ctx context.Context, by auth.Caller, change EntryChange) (CatalogEntry, error) {
	return s.saveEntry(ctx, by, OpPutEventType, change, func(*model.EventType) error { return nil })
}

// UpdateEntry changes an event type.
func (s EventTypes) UpdateEntry(ctx context.Context, by auth.Caller, change EntryChange) (CatalogEntry, error) {
	return s.saveEntry(ctx, by, OpUpdateEventType, change, func(old *model.EventType) error {
		if old == nil {
			return registry.ErrNoEventType
		}
		return nil
	})
}

// saveEntry gives check the stored type, or nil.
func (s EventTypes) saveEntry(
	ctx context.Context, by auth.Caller, op Operation, change EntryChange, check func(*model.EventType) error,
) (CatalogEntry, error) {
	return run(ctx, s.core, by, op, change, func(ctx context.Context, c *call) (CatalogEntry, error) {
		var isNew bool
		t, err := storeEventType(ctx, c, change.Name, func(old *model.EventType) (*model.EventType, error) {
			if err := check(old); err != nil {
				return nil, err
			}
			isNew = old == nil
			return change.applyTo(cmp.Or(old, &model.EventType{Name: change.Name}))
		})
		entry := showEntry(&t)
		entry.IsNew = isNew
		return entry, err
	})
}

func (c *EntryChange) applyTo(t *model.EventType) (*model.EventType, error) {
	wasDeprecated := t.Deprecated
	t, err := c.TypeChange.applyTo(t)
	if err != nil {
		return nil, err
	}
	if !c.Deprecated.Or(true) { // a type with a sunset shows as deprecated
		t.Sunset = ""
	} else if t.Sunset != "" {
		t.Deprecated = wasDeprecated
	}
	if c.Schemas.Given {
		t.Versions, err = versionsWith(c.Schemas.Value, t.Versions)
	}
	return t, err
}

// versionsWith gives a type's versions new schemas. A version that is left out goes, unless that would change
// what endpoints are sent. A new one gets a date after the others, and if possible not after today.
func versionsWith(schemas map[string]json.RawMessage, old []model.Version) (versions []model.Version, _ error) {
	added := maps.Clone(schemas)
	hasSteps := slices.ContainsFunc(old, func(v model.Version) bool { return len(v.Steps) > 0 })
	for _, v := range old {
		name := cmp.Or(v.Name, string(v.Date))
		schema, named := added[name]
		delete(added, name)
		if !named && v.Name != "" && !hasSteps {
			continue
		}
		if err := setSchema(&v, schema); err != nil {
			return nil, err
		}
		versions = append(versions, v)
	}
	day := time.Now().UTC().AddDate(0, 0, -len(added))
	if len(versions) > 0 {
		if newest, _ := time.Parse(time.DateOnly, string(versions[len(versions)-1].Date)); newest.After(day) {
			day = newest
		}
	}
	// With the shorter name first, 10 follows 9.
	byNumber := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(added), byNumber) {
		if _, err := model.ParseChannel(name); err != nil || len(name) > maxVersionNameBytes {
			return nil, invalidf("schemas", `must have names such as "1", of at most %d printable ASCII characters`, maxVersionNameBytes)
		}
		day = day.AddDate(0, 0, 1)
		v := model.Version{Name: name, Date: model.Date(day.Format(time.DateOnly))}
		if err := setSchema(&v, added[name]); err != nil {
			return nil, err
		}
		versions = append(versions, v)
	}
	return versions, nil
}

const maxVersionNameBytes = 64

// setSchema also gives the version the schema's first example, or else keeps its own, if that fits the schema.
func setSchema(v *model.Version, schema json.RawMessage) error {
	if compact(schema) == v.Schema {
		return nil
	}
	v.Schema = compact(schema)
	var err error
	for _, v.Example = range []string{cmp.Or(gjson.Get(v.Schema, "examples.0").Raw, v.Example), ""} {
		if err = contract.CheckSchema(v.Schema, v.Example); err == nil {
			return nil
		}
	}
	return invalidf("schemas", "has version %s, whose %v", cmp.Or(v.Name, string(v.Date)), err)
}
