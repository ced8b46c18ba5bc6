package service

import (
	"encoding/json"
	"strings"

	"hooklane/controlplane/registry"
)

// EndpointPatch is a change, and the other fields of an endpoint as it is shown. With those, a
// client can get an endpoint, edit it and send it back.
type EndpointPatch struct {
	EndpointChange

	ID     string `json:"id,omitempty" doc:"If given, it must be the endpoint's."`
	Status string `json:"status,omitempty" doc:"If given, it must be the endpoint's: /pause, /resume, /disable and /enable change it."`

	DisabledReason json.RawMessage `json:"disabled_reason,omitempty" doc:"Ignored, as are the fields after it."`
	SvixID         json.RawMessage `json:"svix_id,omitempty"`
	Health         json.RawMessage `json:"health,omitempty"`
	CreatedAt      json.RawMessage `json:"created_at,omitempty"`
	FailingSince   json.RawMessage `json:"failing_since,omitempty"`
	DisabledAt     json.RawMessage `json:"disabled_at,omitempty"`
	LastSuccessAt  json.RawMessage `json:"last_success_at,omitempty"`
	PublicKey      json.RawMessage `json:"public_key,omitempty"`
	PreviousUntil  json.RawMessage `json:"previous_secret_expires_at,omitempty"`
	NextRotation   json.RawMessage `json:"next_rotation_at,omitempty"`
	HeldBy         json.RawMessage `json:"held_by,omitempty"`
	Warnings       []string        `json:"warnings,omitempty"`
	Ping           json.RawMessage `json:"ping,omitempty"`
	PendingReason  json.RawMessage `json:"pending_reason,omitempty"`
}

// checkUnchanged refuses what a caller may mean as a change, so that a 200 never hides that it had no effect.
func (p *EndpointPatch) checkUnchanged(e *registry.Endpoint) error {
	if id := strings.TrimSpace(p.ID); id != "" && id != e.ID {
		return invalidf("id", "is not this endpoint's, and cannot be changed")
	}
	if status := keyword(p.Status); status != "" && status != string(e.Status) {
		return invalidf("status", "is %s now, and only /pause, /resume, /disable and /enable change it", e.Status)
	}
	return nil
}
