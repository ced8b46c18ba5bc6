package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

// Declaration says how some objects should be. A field that an object leaves out keeps its value.
type Declaration struct {
	EventTypes []TypeChange     `json:"event_types" maxItems:"250"`
	Tenants    []DeclaredTenant `json:"tenants" maxItems:"250"`
	Endpoints  []ImportRow      `json:"endpoints" maxItems:"250"`
	DryRun     bool
	// ReplaceSecrets lets a secret replace that of an endpoint that exists. Without it, a
	// declaration that has not kept up does not undo a rotation, and bring back a leaked secret.
	ReplaceSecrets bool
}

// DeclaredTenant is a tenant's settings, with its id.
type DeclaredTenant struct {
	ID string `json:"id"`
	TenantChange
}

// ApplyReport says what became of each object.
type ApplyReport struct {
	Objects []AppliedObject `json:"objects" nullable:"false" doc:"Event types, tenants and endpoints, in the order of the request."`
}

// AppliedObject says what became of one object.
type AppliedObject struct {
	ImportedRow
	Differences []Difference `json:"differences,omitempty"`
	SecretKept  bool         `json:"secret_kept,omitempty" doc:"The endpoint has another secret than the one given, and keeps it."`
}

func appliedAs(result registry.ImportResult, id string, differences []Difference, err error) AppliedObject {
	switch {
	case err != nil:
		return AppliedObject{ImportedRow: ImportedRow{Result: registry.ImportFailed, Message: err.Error()}}
	case len(differences) == 0 && result == registry.ImportUpdated:
		result = registry.ImportUnchanged
	}
	return AppliedObject{ImportedRow: ImportedRow{Result: result, ID: id}, Differences: differences}
}

// Apply makes objects as they are declared, and writes only those that differ. An object
// that is at fault stops no other. Like an import, it pings no endpoint.
func (s Operator) Apply(ctx context.Context, by auth.Caller, d Declaration) (ApplyReport, error) {
	return run(ctx, s.core, by, OpApply, d, func(ctx context.Context, c *call) (ApplyReport, error) {
		report := ApplyReport{Objects: []AppliedObject{}}
		if err := OpPutEventType.authorize(by); err != nil && len(d.EventTypes) > 0 {
			return report, err
		}
		for i := range d.EventTypes {
			applied, err := applyEventType(ctx, c, &d.EventTypes[i], d.DryRun)
			if err != nil {
				return report, err
			}
			report.Objects = append(report.Objects, applied)
		}
		for _, t := range d.Tenants {
			applied, err := applyTenant(ctx, c, t, d.DryRun)
			if err != nil {
				return report, err
			}
			report.Objects = append(report.Objects, applied)
		}
		endpoints, err := applyEndpoints(ctx, c, d)
		report.Objects = append(report.Objects, endpoints...)
		return report, err
	})
}

// applyEventType returns only an error that is not the type's own fault, and so ends the call.
func applyEventType(ctx context.Context, c *call, change *TypeChange, dryRun bool) (AppliedObject, error) {
	types, err := c.Registry.Catalog(ctx)
	if err != nil {
		return AppliedObject{}, err
	}
	name := strings.TrimSpace(change.Name)
	edit := func(old *model.EventType) (*model.EventType, error) {
		return change.applyTo(cmp.Or(old, &model.EventType{Name: name}))
	}
	result, draft := registry.ImportCreated, model.EventType{}
	if stored := types.Type(name); stored != nil {
		result, draft = registry.ImportUpdated, stored.EventType
		draft.Versions = slices.Clone(draft.Versions)
	}
	before := showEventType(&draft)
	draft.Name = cmp.Or(draft.Name, name)
	after, err := checkedEdit(edit, &draft)
	if err != nil {
		return appliedAs(result, name, nil, c.explain(err)), nil
	}
	applied := appliedAs(result, after.Name, differences(before, showEventType(after)), nil)
	if !dryRun && applied.Result != registry.ImportUnchanged {
		_, err = saveEventType(auditFields(ctx, change), c, name, edit)
	}
	return applied, err
}

// applyTenant is like applyEventType. No tenant is ever created, since each exists as soon as anything names it.
func applyTenant(ctx context.Context, c *call, declared DeclaredTenant, dryRun bool) (AppliedObject, error) {
	id, badID := visibleTenant(c, declared.ID)
	edit, badChange := declared.edit(c)
	if err := cmp.Or(badID, badChange); err != nil {
		return appliedAs("", id, nil, err), nil
	}
	draft, err := c.Registry.Tenant(ctx, id)
	if err != nil {
		return AppliedObject{}, err
	}
	stored, before := draft, showTenant(c, draft)
	edit(&draft)
	applied := appliedAs(registry.ImportUpdated, id, differences(before, showTenant(c, draft)), nil)
	if draft.RegionOnly && draft.Region == "" {
		return appliedAs("", id, nil, invalidf("region_only", "needs a region")), nil
	}
	if err := checkRegion(ctx, c, &stored, &draft); err != nil {
		return appliedAs("", id, nil, err), nil
	}
	if !dryRun && applied.Result != registry.ImportUnchanged {
		_, err = c.Registry.UpdateTenant(auditFields(ctx, &declared.TenantChange), id, edit)
	}
	return applied, err
}

func applyEndpoints(ctx context.Context, c *call, d Declaration) (all []AppliedObject, _ error) {
	if len(d.Endpoints) == 0 {
		return nil, nil
	}
	for i := range d.Endpoints {
		d.Endpoints[i].keepsSecret = !d.ReplaceSecrets
	}
	rows, err := importRows(ctx, c, d.Endpoints, d.DryRun)
	for i := range rows {
		applied := AppliedObject{ImportedRow: showImportedRow(&rows[i]), SecretKept: d.Endpoints[i].secretDiffers}
		if applied.Result == registry.ImportCreated || applied.Result == registry.ImportUpdated {
			applied.Differences = endpointDifferences(&rows[i].Before, &rows[i].After)
		}
		all = append(all, applied)
	}
	return all, err
}
