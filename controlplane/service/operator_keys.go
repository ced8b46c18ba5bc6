package service

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

// OperatorKeys manages the keys of the platform's own servers and staff.
type OperatorKeys subject

// OperatorKey is a key with a role.
type OperatorKey struct {
	ID           string     `json:"id"`
	Name         string     `json:"name"`
	Role         auth.Role  `json:"role" enum:"admin,backend,publisher,support,viewer"`
	TenantPrefix *string    `json:"tenant_prefix"`
	CreatedAt    time.Time  `json:"created_at"`
	ExpiresAt    *time.Time `json:"expires_at"`
	Expired      bool       `json:"expired"`
	Key          string     `json:"key,omitempty" doc:"Shown only by the call that makes it."`
}

func showOperatorKey(k *registry.OperatorKey) OperatorKey {
	return OperatorKey{
		ID: k.ID, Name: k.Name, Role: auth.Role(k.Role), TenantPrefix: orNull(k.TenantPrefix),
		CreatedAt: k.Created.Time(), ExpiresAt: timeOrNull(k.Expires), Expired: k.Expired(model.MillisOf(time.Now())),
	}
}

// OperatorKeyOptions describes a new operator key.
type OperatorKeyOptions struct {
	Name         string            `json:"name" maxLength:"100" doc:"Who holds it. The audit log shows this."`
	Role         string            `json:"role" choices:"admin,backend,publisher,support,viewer"`
	TenantPrefix Optional[string]  `json:"tenant_prefix,omitzero" doc:"It sees only the tenants whose ids start with this, and nothing cluster-wide."`
	ExpiresAt    Optional[Instant] `json:"expires_at,omitzero" doc:"RFC 3339, a date or a Unix time. By default, never."`
}

func (o OperatorKeyOptions) key() (model.OperatorKey, error) {
	role, badRole := choice("role", o.Role+" ", auth.Roles()...) // the space makes an empty role wrong, and not absent
	prefix, badPrefix := parseTenantPrefix("tenant_prefix", o.TenantPrefix)
	expires, badTime := parseMillis("expires_at", o.ExpiresAt)
	k := model.OperatorKey{Name: strings.TrimSpace(o.Name), Role: string(role), TenantPrefix: prefix, Expires: expires}
	switch {
	case k.Name == "" || strings.ContainsFunc(k.Name, unicode.IsControl):
		return k, invalidf("name", "must be one line of text that says who holds the key")
	case badTime == nil && o.ExpiresAt.HasValue() && expires <= model.MillisOf(time.Now()):
		return k, invalidf("expires_at", "must be in the future")
	}
	return k, cmp.Or(badRole, badPrefix, badTime)
}

// parseTenantPrefix refuses an empty text, which a script's unset variable gives, and which would mean all tenants.
func parseTenantPrefix(field string, given Optional[string]) (string, error) {
	if !given.HasValue() {
		return "", nil
	}
	if strings.HasSuffix(strings.TrimSpace(given.Value), "*") {
		return "", invalidf(field, "is the start of an id, and takes no *; leave it out for all tenants")
	}
	prefix, err := model.ParseTenant(given.Value)
	if err != nil {
		return "", invalidf(field, "%v", err)
	}
	return prefix, nil
}

// Create makes a key. Its result is the only sight of the key itself.
func (s OperatorKeys) Create(ctx context.Context, by auth.Caller, o OperatorKeyOptions) (OperatorKey, error) {
	return run(ctx, s.core, by, OpCreateOperatorKey, o, func(ctx context.Context, c *call) (OperatorKey, error) {
		wanted, err := o.key()
		if err != nil {
			return OperatorKey{}, err
		}
		k, token, err := c.Registry.CreateOperatorKey(ctx, wanted)
		shown := showOperatorKey(&k)
		shown.Key = token
		return shown, err
	})
}

// List returns all the keys that are not revoked, newest first.
func (s OperatorKeys) List(ctx context.Context, by auth.Caller) (Page[OperatorKey], error) {
	return run(ctx, s.core, by, OpListOperatorKeys, nil, func(ctx context.Context, c *call) (Page[OperatorKey], error) {
		keys, err := c.Registry.OperatorKeys(ctx)
		return Page[OperatorKey]{Data: showAll(keys, showOperatorKey)}, err
	})
}

// Revoke ends a key, and the sessions that it has opened in the operator's view.
func (s OperatorKeys) Revoke(ctx context.Context, by auth.Caller, id string) error {
	return runDelete(ctx, s.core, by, OpRevokeOperatorKey, func(ctx context.Context, c *call) error {
		return c.Registry.RevokeOperatorKey(ctx, id)
	})
}
