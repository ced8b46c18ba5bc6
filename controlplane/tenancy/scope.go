// Package tenancy says which tenants a query may see.
package tenancy

// Scope is one tenant, all tenants, or no tenant. The zero value matches nothing, so a query whose
// scope was forgotten, or made from an empty id, finds no rows rather than everyone's.
type Scope struct {
	all    bool
	tenant string
}

// All returns the scope of every tenant. It also matches the rows that belong to no tenant.
func All() Scope { return Scope{all: true} }

// Only returns the scope of one tenant. With an empty id it matches nothing.
func Only(tenant string) Scope { return Scope{tenant: tenant} }

// IsAll reports whether s is the scope of every tenant.
func (s Scope) IsAll() bool { return s.all }

// IsNone reports whether s matches nothing.
func (s Scope) IsNone() bool { return s == Scope{} }

// Tenant returns the id of the scope's only tenant. It is empty for the other scopes.
func (s Scope) Tenant() string { return s.tenant }

// Includes reports whether s matches a tenant's rows.
func (s Scope) Includes(tenant string) bool { return s.all || s.tenant != "" && s.tenant == tenant }
