package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

const (
	defaultLinkLifetime = "15m"
	maxLinkLifetime     = 7 * 24 * time.Hour
	// maxFlagBytes lets a session fit in a cookie.
	maxFlagBytes = 1024
)

// Keys manages a tenant's credentials: its API keys, and its links to the portal.
type Keys subject

// APIKey is a key with which a tenant calls the API.
type APIKey struct {
	ID        string    `json:"id"`
	Tenant    string    `json:"tenant"`
	Name      string    `json:"name"`
	Scopes    []string  `json:"scopes" nullable:"false"`
	CreatedAt time.Time `json:"created_at"`
	Key       string    `json:"key,omitempty" doc:"Shown only by the call that makes it."`
}

func showKey(k *store.APIKey) APIKey {
	return APIKey{ID: k.ID, Tenant: k.Tenant, Name: k.Name, Scopes: k.Scopes, CreatedAt: k.Created.Time()}
}

// KeyOptions describes a new API key.
type KeyOptions struct {
	Name   Optional[string] `json:"name,omitzero" maxLength:"255"`
	Scopes []string         `json:"scopes" minItems:"1" maxItems:"16" nullable:"false" choices:"webhook:read,webhook:write,webhook:retry,event:write"`
}

// Create makes an API key. Its result is the only sight of the key itself.
func (s Keys) Create(ctx context.Context, by auth.Caller, tenantID string, o KeyOptions) (APIKey, error) {
	return run(ctx, s.core, by, OpCreateKey, o, func(ctx context.Context, c *call) (APIKey, error) {
		tenant, err := visibleTenant(c, tenantID)
		k := store.APIKey{Tenant: tenant}
		if err := cmp.Or(err, applyText("name", o.Name, &k.Name)); err != nil {
			return APIKey{}, err
		}
		for i, text := range o.Scopes {
			// The added space makes an empty scope wrong, and not absent.
			scope, err := choice(fmt.Sprintf("scopes[%d]", i), text+" ", auth.TenantPermissions()...)
			if err != nil {
				return APIKey{}, err
			}
			if !slices.Contains(k.Scopes, string(scope)) {
				k.Scopes = append(k.Scopes, string(scope))
			}
		}
		token, err := c.Store.APIKeys.Create(ctx, &k)
		shown := showKey(&k)
		shown.Key = token
		return shown, err
	})
}

// List returns all of a tenant's API keys.
func (s Keys) List(ctx context.Context, by auth.Caller, tenantID string) (Page[APIKey], error) {
	return run(ctx, s.core, by, OpListKeys, nil, func(ctx context.Context, c *call) (Page[APIKey], error) {
		tenant, err := visibleTenant(c, tenantID)
		if err != nil {
			return Page[APIKey]{}, err
		}
		keys, err := c.Store.APIKeys.List(ctx, tenant)
		return Page[APIKey]{Data: showAll(keys, showKey)}, err
	})
}

// Revoke ends an API key.
func (s Keys) Revoke(ctx context.Context, by auth.Caller, tenantID, keyID string) error {
	return runDelete(ctx, s.core, by, OpRevokeKey, func(ctx context.Context, c *call) error {
		tenant, err := visibleTenant(c, tenantID)
		if err != nil {
			return err
		}
		return c.Store.APIKeys.Revoke(ctx, tenant, keyID)
	})
}

// LinkMaker returns the URL that starts a portal session until a time. origin is where the call was sent.
type LinkMaker func(origin string, s auth.Session, until time.Time) string

// LinkOptions describes a new link to the portal.
type LinkOptions struct {
	ReadOnly  bool             `json:"read_only,omitempty"`
	ExpiresIn string           `json:"expires_in,omitempty" example:"15m" doc:"How long the link signs anyone in: 15m by default, up to 7d."`
	User      Optional[string] `json:"user,omitzero" maxLength:"128" doc:"Your own name for who gets it, which the audit log shows."`

	FeatureFlags Optional[[]string] `json:"feature_flags,omitzero" maxItems:"25" doc:"It also shows the event types that have one of these."`
}

// PortalLink signs whoever opens it in to a tenant's portal.
type PortalLink struct {
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}

// CreatePortalLink makes a link. origin is the scheme and host that the call was sent to.
func (s Keys) CreatePortalLink(
	ctx context.Context, by auth.Caller, tenantID, origin string, o LinkOptions,
) (PortalLink, error) {
	return run(ctx, s.core, by, OpCreatePortalLink, o, func(ctx context.Context, c *call) (PortalLink, error) {
		tenant, badTenant := visibleTenant(c, tenantID)
		lifetime, badLifetime := parseDuration("expires_in", cmp.Or(o.ExpiresIn, defaultLinkLifetime), maxLinkLifetime)
		var user string
		var flags []string
		err := cmp.Or(badTenant, badLifetime, applyText("user", o.User, &user), applyFeatureFlags(o.FeatureFlags, &flags))
		if err != nil {
			return PortalLink{}, err
		}
		now := model.MillisOf(time.Now())
		actor := portalActor(user)
		session := auth.Session{Tenant: tenant, ReadOnly: o.ReadOnly, Actor: actor, Since: now}
		session.FeatureFlags = strings.Join(flags, " ")
		if len(session.FeatureFlags) > maxFlagBytes {
			return PortalLink{}, invalidf("feature_flags", "must have at most %d bytes together", maxFlagBytes)
		}
		until := now.Add(time.Duration(lifetime)).Time()
		return PortalLink{c.PortalLink(origin, session, until), until}, c.audit(ctx, tenant, tenant, actor)
	})
}

func portalActor(user string) string { return strings.TrimSuffix("portal:"+user, ":") }

// SessionQuery selects the portal sessions of the tenant with an ID.
type SessionQuery struct {
	ID   string `path:"id"`
	User string `query:"user" maxLength:"128" doc:"Only those of the links that were made for this user."`
}

// EndPortalSessions voids the links that a tenant has had so far, and the sessions that came from them.
func (s Keys) EndPortalSessions(ctx context.Context, by auth.Caller, q SessionQuery) error {
	return runDelete(ctx, s.core, by, OpEndPortalSessions, func(ctx context.Context, c *call) error {
		tenant, err := visibleTenant(c, q.ID)
		var actor string
		if err := cmp.Or(err, applyText("user", Set(strings.ToValidUTF8(q.User, "\ufffd")), &actor)); err != nil {
			return err
		}
		if actor != "" {
			actor = portalActor(actor)
		}
		return c.Store.SignOuts.EndSessions(ctx, tenancy.Only(tenant), actor)
	})
}

// EndAllPortalSessions is EndPortalSessions for every tenant, unless the call acts for one.
func (s Keys) EndAllPortalSessions(ctx context.Context, by auth.Caller) error {
	return runDelete(ctx, s.core, by, OpEndAllPortalSessions, func(ctx context.Context, c *call) error {
		return c.Store.SignOuts.EndSessions(ctx, by.Scope(), "")
	})
}
