// Package auth turns credentials into a Caller: who makes a call, for which tenants, and with what permissions.
//
// The operator's credentials are the admin key and operator keys, which have a role. A tenant's are an API key,
// a JWT that names the tenant, or a portal session, which have permissions.
// This package only says who the caller is. Package service decides what each operation needs.
package auth

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// Permission is what an operation needs of a tenant's credentials. Keys and JWTs list their permissions as "scopes".
type Permission string

// The permissions that a tenant's credentials can have.
const (
	Read    Permission = "webhook:read"
	Write   Permission = "webhook:write"
	Retry   Permission = "webhook:retry"
	Publish Permission = "event:write"
)

// The permissions that follow from who the caller is. No key or JWT can grant them.
const (
	// OperatorOnly is no tenant's.
	OperatorOnly Permission = "admin"
	// Identified is that of every caller with valid credentials.
	Identified Permission = "identified"
	// Public is everybody's, even without credentials.
	Public Permission = "none"
)

// TenantPermissions returns the permissions that a tenant's credentials can have.
func TenantPermissions() []Permission { return []Permission{Read, Write, Retry, Publish} }

// ErrOtherTenant refuses a caller that tries to act for a tenant outside its scope.
var ErrOtherTenant = errors.New("these credentials may not act for another tenant")

// Caller is whoever a call's credentials stand for. The zero Caller is nobody, and sees no tenant.
type Caller struct {
	actor  string
	tenant string // its own or, for an operator, the tenant that it acts for, if any

	// Of an operator.
	role   Role
	prefix string // of the only tenants that it sees
	keyID  string

	// Of a tenant.
	scopes       []string // the permissions, as a key or a JWT lists them
	signedInAt   model.Millis
	featureFlags []string // of a portal session
}

// AdminCaller returns the admin. Use it only for someone who has shown the admin key.
func AdminCaller() Caller { return Caller{actor: "admin", role: RoleAdmin} }

// Actor returns the caller's name in the audit log.
func (c Caller) Actor() string { return c.actor }

// Credential is like Actor, but tells apart the portal links that were made under one name.
func (c Caller) Credential() string {
	if c.signedInAt == 0 {
		return c.actor
	}
	return c.actor + "@" + strconv.FormatInt(int64(c.signedInAt), 10)
}

// Can reports whether the caller has a permission. An operator has only the last two, and goes by its role otherwise.
func (c Caller) Can(p Permission) bool {
	switch p {
	case Public:
		return true
	case Identified:
		return c.IsOperator() || c.tenant != ""
	case OperatorOnly:
		return false
	}
	return c.tenant != "" && slices.Contains(c.scopes, string(p))
}

// IsOperator reports whether the caller runs the platform, in any role.
func (c Caller) IsOperator() bool { return c.role != "" }

// Role is empty for a tenant's credentials.
func (c Caller) Role() Role { return c.role }

// TenantPrefix returns what an operator key is limited to, or "".
func (c Caller) TenantPrefix() string { return c.prefix }

// KeyID names an operator's key, for Authenticator.Resume. It is empty for other credentials.
func (c Caller) KeyID() string { return c.keyID }

// Tenant returns the one tenant that the caller is, or acts for. ok is false if there is no such tenant.
func (c Caller) Tenant() (id string, ok bool) { return c.tenant, c.tenant != "" }

// Scope returns the tenants whose objects the caller sees. The objects of other tenants do not exist for it.
func (c Caller) Scope() tenancy.Scope {
	if c.IsOperator() && c.tenant == "" {
		return tenancy.Prefixed(c.prefix)
	}
	return tenancy.Only(c.tenant)
}

// SignedInAt returns when the caller's portal session was granted. ok is false for other credentials.
func (c Caller) SignedInAt() (at model.Millis, ok bool) { return c.signedInAt, c.signedInAt != 0 }

// HasFeatureFlag reports whether the caller's portal link was made with a flag.
func (c Caller) HasFeatureFlag(flag string) bool { return slices.Contains(c.featureFlags, flag) }

// ActingFor narrows an operator to one of its tenants. A tenant may name only itself.
func (c Caller) ActingFor(tenant string) (Caller, error) {
	switch {
	case tenant != "" && c.Scope().Includes(tenant):
		c.tenant = tenant
		return c, nil
	case c.prefix != "":
		return Caller{}, fmt.Errorf("%w: the key is for those that start with %q", ErrOtherTenant, c.prefix)
	}
	return Caller{}, ErrOtherTenant
}
