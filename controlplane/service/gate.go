package service

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

// rule is what the gate knows of a route.
type rule struct {
	action string // its name in the spec and in the audit log
	scope  string
	// remembered routes keep their answers by idempotency key. The others read,
	// or come to the same when they are repeated.
	remembered bool
}

// serveGate lets a request through the gate, and hands it to its route.
func (s *Server) serveGate(w http.ResponseWriter, r *http.Request) {
	_, pattern := s.mux.Handler(r)
	route := s.rules[pattern]
	if r.URL.Path == specPath || route.scope == scopeNone {
		s.mux.ServeHTTP(w, r)
		return
	}
	c, err := s.admit(r, route)
	if err != nil {
		s.writeProblem(w, err)
		return
	}
	ctx, done, err := s.shares.openCall(r.Context(), c.actingFor(r.Header))
	if err != nil {
		s.writeProblem(w, err)
		return
	}
	defer done()
	w.Header().Set("Cache-Control", "no-store")
	r = r.WithContext(store.WithActivity(ctx, store.Activity{Actor: c.actor, Action: route.action}))
	if route.remembered && r.Header.Get(idempotencyHeader) != "" {
		s.serveOnce(w, r)
	} else {
		s.mux.ServeHTTP(w, r)
	}
}

// admit decides who calls, and whether they may. For a tenant it sets the header
// that every handler narrows its work by, so none has to think of credentials.
func (s *Server) admit(r *http.Request, route rule) (caller, error) {
	c, err := s.authenticate(r)
	if err == nil {
		err = tidyHeaders(r.Header)
	}
	if err != nil || c.admin {
		return c, err
	}
	if named := r.Header.Get(tenantHeader); named != "" && named != c.tenant {
		return c, forbidden("only the admin key may act for another tenant").at(tenantHeader)
	}
	r.Header.Set(tenantHeader, c.tenant)
	limit := s.limits.calls
	if route.scope == scopePublish {
		limit = s.limits.publishes
	}
	if c.paid {
		limit = nil
	}
	if err := limit.take(c); err != nil || route.action == "" { // no route: the mux has only a 404, a 405 or a redirect
		return c, err
	}
	return c, c.require(route.scope)
}

// tidyHeaders checks the headers that all routes share, and leaves one spelling of each.
func tidyHeaders(h http.Header) error {
	// An empty header is refused, because no header means every tenant.
	if tenants := h[tenantHeader]; len(tenants) > 0 {
		if len(slices.Compact(slices.Clone(tenants))) > 1 {
			return invalid("tenant_invalid", tenantHeader, "is given twice, with different values")
		}
		tenant, err := model.ParseTenant(tenants[0])
		if err != nil {
			return invalid("tenant_invalid", tenantHeader, err.Error())
		}
		h.Set(tenantHeader, tenant)
	}
	if h.Get(idempotencyHeader) == "" {
		if key := h.Get("X-" + idempotencyHeader); key != "" {
			h.Set(idempotencyHeader, key)
		}
	}
	if len(h.Get(idempotencyHeader)) > maxIdempotencyKey {
		return invalid(codeInvalid, idempotencyHeader, fmt.Sprintf("must be at most %d bytes", maxIdempotencyKey))
	}
	if coding := h.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return refuse(http.StatusUnsupportedMediaType, "encoding_unsupported", "send the body uncompressed, with no Content-Encoding")
	}
	return nil
}
