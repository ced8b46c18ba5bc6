package auth

import (
	"strings"

	"hooklane/internal/model"
)

// Session says whom a portal link signs in. The portal seals it, as JSON, into links and cookies,
// so the names of its fields are a stored format.
type Session struct {
	Tenant       string
	ReadOnly     bool
	Actor        string       // for the audit log
	Since        model.Millis // when the link was made
	FeatureFlags string       `json:",omitempty"` // separated by spaces
}

// Caller returns the caller of a session whose seal has been checked. A session with no tenant is nobody's.
func (s Session) Caller() Caller {
	if s.Tenant == "" {
		return Caller{}
	}
	scopes := []string{string(Read)}
	if !s.ReadOnly {
		scopes = append(scopes, string(Write), string(Retry))
	}
	return Caller{
		actor: s.Actor, tenant: s.Tenant, scopes: scopes, signedInAt: max(s.Since, 1), featureFlags: strings.Fields(s.FeatureFlags),
	}
}
