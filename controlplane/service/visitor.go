package service

import (
	"cmp"
	"context"
	"sync"

	"hooklane/internal/model"
)

// Visitor is someone whom the portal has signed in.
type Visitor struct {
	Tenant   string // empty for the operator
	ReadOnly bool
	Operator bool   // in a tenant's portal: it is the operator who visits
	Actor    string // for the audit log
	Since    model.Millis
}

type visitKey struct{}

// OpenVisit counts a page among its tenant's open calls, until done. ok is false if the tenant is at its share.
func (s *Server) OpenVisit(ctx context.Context, v Visitor) (_ context.Context, done func(), ok bool) {
	ctx, done, err := s.shares.openCall(ctx, caller{party: v.Tenant})
	return ctx, done, err == nil
}

// Visit returns a context whose requests act for v, and need no credentials.
// They make up one page, and so count as one call toward the tenant's limit.
func (s *Server) Visit(ctx context.Context, v Visitor) context.Context {
	return context.WithValue(ctx, visitKey{}, sync.OnceValues(func() (caller, error) {
		c := caller{admin: v.Tenant == "", actor: v.Actor, tenant: v.Tenant, scopes: []string{scopeRead}, paid: true}
		c.visiting = v.Operator
		if c.admin {
			return c, nil
		}
		if !v.ReadOnly {
			c.scopes = append(c.scopes, scopeWrite, scopeRetry)
		}
		if err := s.limits.calls.take(c); err != nil {
			return c, err
		}
		key, err := s.cfg.Store.DataKeys.Get(ctx, v.Tenant)
		if v.Since <= key.Deleted { // the id may be another's by now
			return c, cmp.Or[error](err, unauthorized("the tenant has been deleted"))
		}
		return c, err
	}))
}
