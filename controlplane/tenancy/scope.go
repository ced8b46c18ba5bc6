// Package tenancy says which tenants a query may see.
package tenancy

import "strings"

// Scope is one tenant, the tenants whose ids have a prefix, all tenants, or no tenant. The zero value matches
// nothing, so a query whose scope was forgotten, or made from an empty id, finds no rows rather than everyone's.
type Scope struct {
	many bool
	text string // the tenant's id or, if many is set, the prefix
}

// All returns the scope of every tenant. It also matches the rows that belong to no tenant.
func All() Scope { return Scope{many: true} }

// Only returns the scope of one tenant. With an empty id it matches nothing.
func Only(tenant string) Scope { return Scope{text: tenant} }

// Prefixed returns the scope of the tenants whose ids start with a text. With an empty text that is All.
func Prefixed(prefix string) Scope { return Scope{many: true, text: prefix} }

// IsAll reports whether s is the scope of every tenant.
func (s Scope) IsAll() bool { return s == All() }

// IsNone reports whether s matches nothing.
func (s Scope) IsNone() bool { return s == Scope{} }

// IsMany reports whether s may match more than one tenant.
func (s Scope) IsMany() bool { return s.many }

// Tenant returns the id of the scope's only tenant. It is empty for the other scopes.
func (s Scope) Tenant() string {
	if s.many {
		return ""
	}
	return s.text
}

// Prefix returns the text that Prefixed was given. It is empty for the other scopes.
func (s Scope) Prefix() string {
	if s.many {
		return s.text
	}
	return ""
}

// Includes reports whether s matches a tenant's rows.
func (s Scope) Includes(tenant string) bool {
	if s.many {
		return strings.HasPrefix(tenant, s.text)
	}
	return s.text != "" && s.text == tenant
}

// Covers reports whether s matches all that another scope does.
func (s Scope) Covers(other Scope) bool { return (s.many || !other.many) && s.Includes(other.text) }

// Within returns the part of s whose ids have a prefix.
func (s Scope) Within(prefix string) Scope {
	switch narrower := Prefixed(prefix); {
	case narrower.Covers(s):
		return s
	case s.Covers(narrower):
		return narrower
	default:
		return Scope{}
	}
}

// prefixMark ends the stored form of a prefix. No tenant's id holds a space.
const prefixMark = " *"

// Encode returns the stored form of a scope other than none: the tenant's id, a marked prefix, or nothing for all.
func (s Scope) Encode() string {
	if s.Prefix() != "" {
		return s.text + prefixMark
	}
	return s.text
}

// Decode reads what Encode wrote.
func Decode(stored string) Scope {
	text, marked := strings.CutSuffix(stored, prefixMark)
	return Scope{many: marked || text == "", text: text}
}
