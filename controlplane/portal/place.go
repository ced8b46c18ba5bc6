package portal

import (
	"net/http"
	"net/url"
	"strings"
)

// tenantMark comes before a tenant's id in an address. With it, no id can be taken for a page's name, or for "..".
const tenantMark = "@"

// place is the part of the portal that an address is in:
//
//	/portal/@m_42/…            a merchant's pages
//	/portal/operator/…         the operator's view
//	/portal/operator/@m_42/…   the merchant's pages, for an operator who acts for the tenant
//
// The tenant is in the address, and not only in a cookie, so that two tabs can show two tenants.
type place struct {
	operator bool
	tenant   string
}

func placeOf(r *http.Request) (at place) {
	rest := strings.TrimPrefix(r.URL.EscapedPath(), Prefix)
	first := func() string {
		segment, after, _ := strings.Cut(strings.TrimPrefix(rest, "/"), "/")
		segment, _ = url.PathUnescape(segment) // EscapedPath gives only what is valid
		rest = after
		return segment
	}
	segment := first()
	if segment == "operator" {
		at.operator = true
		segment = first()
	}
	if tenant, marked := strings.CutPrefix(segment, tenantMark); marked {
		at.tenant = validText(tenant)
	}
	return at
}

// base returns what the addresses of the place's pages start with.
func (at place) base() string {
	base := Prefix
	if at.operator {
		base = operatorPrefix
	}
	if at.tenant != "" {
		base += "/" + tenantMark + url.PathEscape(at.tenant)
	}
	return base
}

// page returns the address of a page about one object, such as "endpoints" and an id.
func (at place) page(list, id string) string {
	return at.base() + "/" + list + "/" + url.PathEscape(id)
}

// actingFor returns the start of the addresses at which the operator sees a tenant's pages.
func actingFor(tenant string) string { return place{operator: true, tenant: tenant}.base() }
