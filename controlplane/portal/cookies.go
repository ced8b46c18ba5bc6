package portal

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

func (as purpose) cookieName() string { return "hooklane_" + string(as) }

// cookie returns "" if there is none.
func (v *visit) cookie(as purpose) string {
	c, err := v.r.Cookie(as.cookieName())
	if err != nil {
		return ""
	}
	return c.Value
}

// newCookie gives a merchant's session the path of its tenant, so that a browser can keep one for each.
func (v *visit) newCookie(as purpose, token string) *http.Cookie {
	c := &http.Cookie{
		Name: as.cookieName(), Value: token, Path: Prefix, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: v.r.TLS != nil || strings.HasPrefix(v.cfg.Tokens.origin, "https:"),
	}
	if as == asSession {
		c.Path = place{tenant: v.tenant}.base()
	}
	if as == asOperator {
		c.Path = operatorPrefix
	} else if len(v.cfg.FrameOrigins) > 0 { // browsers keep no other kind for a frame of another site
		c.SameSite, c.Secure, c.Partitioned = http.SameSiteNoneMode, true, true
	}
	return c
}

func (v *visit) clearCookie(as purpose) {
	c := v.newCookie(as, "")
	c.MaxAge = -1
	http.SetCookie(v.w, c)
}

// maxOpenTenants keeps their list within a cookie.
const maxOpenTenants = 8

// openTenants returns the tenants that the browser has signed in to, the latest first.
func (v *visit) openTenants() []string {
	list, _ := url.ParseQuery(v.cookie(asTenants)) // what is damaged is left out
	return slices.DeleteFunc(list["t"], func(tenant string) bool { return tenant == "" })
}

// rememberTenant puts the place's tenant first in the browser's list, and closes the sessions that drop off it.
func (v *visit) rememberTenant() {
	others := slices.DeleteFunc(v.openTenants(), func(tenant string) bool { return tenant == v.tenant })
	kept := min(len(others), maxOpenTenants-1)
	v.closeSessions(others[kept:])
	http.SetCookie(v.w, v.newCookie(asTenants, url.Values{"t": append([]string{v.tenant}, others[:kept]...)}.Encode()))
}

func (v *visit) closeSessions(tenants []string) {
	for _, tenant := range tenants {
		c := v.newCookie(asSession, "")
		c.Path, c.MaxAge = place{tenant: tenant}.base(), -1
		http.SetCookie(v.w, c)
	}
}
