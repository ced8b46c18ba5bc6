package service

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

// TypeChange creates or changes an event type. Package contract checks what the tags cannot.
type TypeChange struct {
	Name        string                    `json:"name,omitempty" example:"order.paid" doc:"Required to create."`
	Description Optional[string]          `json:"description,omitzero" maxLength:"4096"`
	Validate    Optional[bool]            `json:"validate,omitzero" doc:"Refuse events that break their version's schema."`
	Sunset      Optional[string]          `json:"sunset,omitzero" doc:"Deprecates it: the date on which support ends."`
	Versions    Optional[[]VersionChange] `json:"versions,omitzero" doc:"In place of those it had, in any order."`
}

// VersionChange creates or changes one version of an event type.
type VersionChange struct {
	APIVersion  string                  `json:"api_version,omitempty" example:"2026-11-02" doc:"Required, unless it is in the path."`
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
	return t, applyText("description", c.Description, &t.Description)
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
	return applyText("description", c.Description, &v.Description)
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
