package model

// Status says whether an endpoint collects events and is sent to.
type Status string

// The statuses of an endpoint. Deleted appears only on the config topic, where
// it stays so that a late write of an older revision cannot revive the endpoint.
const (
	StatusPending  Status = "pending"
	StatusEnabled  Status = "enabled"
	StatusPaused   Status = "paused"
	StatusDisabled Status = "disabled"
	StatusDeleted  Status = "deleted"
)

// Collects reports whether new events are routed to an endpoint in this status.
func (s Status) Collects() bool { return s == StatusEnabled || s == StatusPaused }

// Endpoint is what a node knows of an endpoint.
type Endpoint struct {
	Tenant string   `json:"tenant"`
	Status Status   `json:"status"`
	Events []string `json:"events,omitempty"` // as ParsePattern returns them
	Target []byte   `json:"target,omitempty"` // a sealed Target
}

// Target is the part of an endpoint that is only ever stored sealed. The URL
// is in it because paths and queries often carry tokens.
type Target struct {
	URL    string `json:"url"`
	Secret string `json:"secret"` // as Secret.String writes it
}
