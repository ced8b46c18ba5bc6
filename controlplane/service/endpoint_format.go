package service

import (
	"cmp"
	"fmt"
	"slices"

	"hooklane/controlplane/registry"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

const (
	payloadFull = "full"
	payloadThin = "thin"
)

// applyPayloadFormat replaces *dst, which others may share.
func applyPayloadFormat(version, payload Optional[string], fields Optional[[]string], filter Optional[string], dst **model.Form) error {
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

func (e *Endpoint) showForm(f *model.Form) {
	f = cmp.Or(f, new(model.Form))
	if e.APIVersion, e.Payload, e.Fields, e.Filter = orNull(f.Version), payloadFull, f.Fields, orNull(f.Filter); f.Thin {
		e.Payload = payloadThin
	}
}

// showWithWarnings warns of nothing on a platform that keeps no catalog.
func (s *Server) showWithWarnings(e *registry.Endpoint) Endpoint {
	shown, types := showEndpoint(e), s.cfg.Registry.RecentCatalog().Types()
	if len(types) == 0 {
		return shown
	}
	for _, pattern := range e.Events {
		ours := model.Matches([]string{pattern}, pingType) || model.Matches([]string{pattern}, testType)
		if !ours && !slices.ContainsFunc(types, func(t *contract.Type) bool { return model.Matches([]string{pattern}, t.Name) }) {
			shown.Warnings = append(shown.Warnings, fmt.Sprintf("the catalog has no event type that matches %s", pattern))
		}
	}
	if pin := shown.APIVersion; pin != nil && !slices.ContainsFunc(types, func(t *contract.Type) bool {
		return slices.ContainsFunc(t.Versions, func(v model.Version) bool { return v.Date == *pin })
	}) {
		shown.Warnings = append(shown.Warnings, fmt.Sprintf("no event type has a version of %s, so each comes in the last one before that date, or else in its first", *pin))
	}
	return shown
}
