package service

import (
	"cmp"
	"slices"

	"hooklane/controlplane/registry"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

const (
	payloadFull = "full"
	payloadThin = "thin"
)

// applyPayloadFormat makes a new *dst, and does not change the old format, which other copies of the endpoint may share.
func applyPayloadFormat(
	version, payload Optional[string], fields Optional[[]string], filter Optional[string], dst **model.Form,
) error {
	if !version.Given && !payload.Given && !fields.Given && !filter.Given {
		return nil
	}
	f := *cmp.Or(*dst, new(model.Form))
	version.assignTo((*string)(&f.Version))
	fields.assignTo(&f.Fields)
	filter.assignTo(&f.Filter)
	kind, err := choice("payload", payload.Value, payloadFull, payloadThin)
	if payload.Given {
		f.Thin = kind == payloadThin
	}
	if fields.HasValue() && len(fields.Value) == 0 { // it could mean all, or none
		err = invalidf("fields", `must list at least one path; null sends all, and "payload":"thin" none`)
	}
	if err == nil {
		*dst, err = contract.CheckForm(f)
	}
	return err
}

// showWithWarnings also says what the endpoint names that the catalog lacks, unless the platform keeps no catalog.
func showWithWarnings(c *call, e *registry.Endpoint) Endpoint {
	shown, types := showEndpoint(e), c.Registry.RecentCatalog().Types()
	if len(types) == 0 {
		return shown
	}
	names := []string{pingType, testType}
	isPinned := func(v model.Version) bool { return v.Date == *shown.APIVersion }
	pinExists := shown.APIVersion == nil
	for _, t := range types {
		names = append(names, t.Name)
		pinExists = pinExists || slices.ContainsFunc(t.Versions, isPinned)
	}
	for _, pattern := range e.Events {
		if !slices.ContainsFunc(names, func(name string) bool { return model.Matches([]string{pattern}, name) }) {
			shown.Warnings = append(shown.Warnings, "the catalog has no event type that matches "+pattern)
		}
	}
	if !pinExists {
		shown.Warnings = append(shown.Warnings, "no event type has a version of "+string(*shown.APIVersion)+
			", so each comes in the last one before that date, or else in its first")
	}
	return shown
}
