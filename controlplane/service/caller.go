package service

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"slices"
	"strings"

	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/fair"
	"hooklane/internal/model"
)

// The scopes of a tenant's credentials.
const (
	scopeRead    = "webhook:read"
	scopeWrite   = "webhook:write"
	scopeRetry   = "webhook:retry"
	scopePublish = "event:write"
	// scopeAdmin is one that no tenant can have.
	scopeAdmin = "admin"
	// scopeNone marks a route that takes no credentials.
	scopeNone = "none"
)

func tenantScopes() []string { return []string{scopeRead, scopeWrite, scopeRetry, scopePublish} }

// caller is whoever a request's credentials stand for. Its zero value may do nothing.
type caller struct {
	admin  bool
	actor  string // for the audit log
	tenant string // empty for the admin
	party  string // whose shares the call uses: the tenant, or the one that the admin acts for, or none
	scopes []string
	paid   bool // the call has been counted toward the tenant's limit

	visiting bool // it is the operator, in a tenant's portal and with that tenant's scopes
}

// isOperator reports whether what the caller disables stays so until the operator enables it.
func (c caller) isOperator() bool { return c.admin || c.visiting }

// actingFor returns c with its party.
func (c caller) actingFor(h http.Header) caller {
	c.party = c.tenant
	if c.admin {
		c.party, _ = model.ParseTenant(h.Get(tenantHeader)) // the gate refuses a bad one
	}
	return c
}

type callerKey struct{}

func callerOf(ctx context.Context) caller {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c
}

func (c caller) require(scope string) error {
	switch {
	case c.admin:
		return nil
	case scope == scopeAdmin:
		return forbidden("this call takes the admin key")
	case !slices.Contains(c.scopes, scope):
		return forbidden("these credentials lack the scope " + scope)
	}
	return nil
}

// adminOnly refuses a tenant that has given a field of the operator's.
func adminOnly(ctx context.Context, field string, given bool) error {
	if given && !callerOf(ctx).admin {
		return forbidden("only the admin key may set " + field).at(field)
	}
	return nil
}

func forbidden(message string) *problem { return refuse(http.StatusForbidden, "forbidden", message) }

func unauthorized(message string) *problem {
	return refuse(http.StatusUnauthorized, "unauthorized", message)
}

func (s *Server) authenticate(r *http.Request) (caller, error) {
	if visitor, ok := r.Context().Value(visitKey{}).(func() (caller, error)); ok {
		return visitor()
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return caller{}, unauthorized("send a key or a JWT in the header Authorization: Bearer KEY")
	}
	token = strings.TrimSpace(token)
	switch sum := sha256.Sum256([]byte(token)); {
	case subtle.ConstantTimeCompare(sum[:], s.adminKey[:]) == 1:
		return caller{admin: true, actor: "admin"}, nil
	case strings.HasPrefix(token, store.TokenPrefix):
		key, err := s.cfg.Store.APIKeys.ByToken(fair.WithParty(r.Context(), s.keys.partyOf(sum)), token)
		if err == nil {
			s.keys.add(sum)
		}
		if !errors.Is(err, store.ErrNotFound) {
			return caller{actor: key.ID, tenant: key.Tenant, scopes: key.Scopes}, err
		}
	case s.tokens != nil && strings.Count(token, ".") == 2:
		return s.tokens.verify(r.Context(), token)
	}
	return caller{}, unauthorized("the key is not valid")
}

// scopeOf returns the scope of a call's tenant header, which only the admin may leave empty.
func scopeOf(tenant string) tenancy.Scope {
	if tenant == "" {
		return tenancy.All()
	}
	return tenancy.Only(tenant)
}
