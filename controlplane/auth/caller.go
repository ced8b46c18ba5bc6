// Package auth turns credentials into a Caller: who makes a call, for which tenants, and with what permissions.
//
// The credentials are the admin key, a tenant's API key, a JWT that names a tenant, or a portal session.
// This package only says who the caller is. Package service decides what each operation needs.
package auth

import (
	"errors"
	"slices"

	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// Permission is what an operation needs of its caller. Keys and JWTs list their permissions as "scopes".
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
	// Admin is only the admin's.
	Admin Permission = "admin"
	// Identified is that of every caller with valid credentials.
	Identified Permission = "identified"
	// Public is everybody's, even without credentials.
	Public Permission = "none"
)

// TenantPermissions returns the permissions that a tenant's credentials can have.
func TenantPermissions() []Permission { return []Permission{Read, Write, Retry, Publish} }

// ErrOtherTenant refuses a tenant that tries to act for another tenant.
var ErrOtherTenant = errors.New("only the admin key may act for another tenant")

// Caller is whoever a call's credentials stand for. The zero Caller is nobody, and sees no tenant.
type Caller struct {
	actor      string
	admin      bool
	operator   bool     // the operator, in a tenant's portal and with only that tenant's permissions
	tenant     string   // its own or, for the admin, the tenant that it acts for, if any
	scopes     []string // the permissions, as a key or a JWT lists them
	signedInAt model.Millis
}

// AdminCaller returns the admin. Use it only for someone who has shown the admin key.
func AdminCaller() Caller { return Caller{actor: "admin", admin: true} }

// Actor returns the caller's name in the audit log.
func (c Caller) Actor() string { return c.actor }

// Can reports whether the caller has a permission.
func (c Caller) Can(p Permission) bool {
	switch {
	case p == Public, c.admin:
		return true
	case p == Admin, c.tenant == "":
		return false
	}
	return p == Identified || slices.Contains(c.scopes, string(p))
}

// IsOperator reports whether the caller runs the platform: it is the admin, or the admin in a tenant's portal.
func (c Caller) IsOperator() bool { return c.admin || c.operator }

// Tenant returns the one tenant that the caller is, or acts for. ok is false if there is no such tenant.
func (c Caller) Tenant() (id string, ok bool) { return c.tenant, c.tenant != "" }

// Scope returns the tenants whose objects the caller sees. The objects of other tenants do not exist for it.
func (c Caller) Scope() tenancy.Scope {
	if c.admin && c.tenant == "" {
		return tenancy.All()
	}
	return tenancy.Only(c.tenant)
}

// SignedInAt returns when the caller's portal session was granted. ok is false for other credentials.
func (c Caller) SignedInAt() (at model.Millis, ok bool) { return c.signedInAt, c.signedInAt != 0 }

// ActingFor narrows the admin to one tenant. A tenant may name only itself.
func (c Caller) ActingFor(tenant string) (Caller, error) {
	if tenant == "" || (!c.admin && tenant != c.tenant) {
		return Caller{}, ErrOtherTenant
	}
	c.tenant = tenant
	return c, nil
}
