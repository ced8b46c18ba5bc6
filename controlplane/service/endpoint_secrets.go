package service

import (
	"context"
	"time"

	"hooklane/controlplane/auth"
)

// This file reads back what an endpoint keeps secret. Hooklane's own API shows a secret only to the call that sets
// it, and in an export. Svix's API shows it to no such call, and has a route to read it.

// ownSecretWindow is as long as a repeat of the call that set a secret would show it.
const ownSecretWindow = repeatCreateWindow

// maySeeSecrets reports whether a caller may read any endpoint's credentials, which is all that an export is.
func maySeeSecrets(by auth.Caller) bool { return OpExportEndpoints.Allows(by) }

// Secret returns what verifies an endpoint's signatures. That is the public key, if it signs with a private one.
// A caller that may not export reads only a secret that it has set itself, and not for long.
func (s Endpoints) Secret(ctx context.Context, by auth.Caller, id string) (string, error) {
	return run(ctx, s.core, by, OpGetSecret, nil, func(ctx context.Context, c *call) (string, error) {
		e, err := c.Registry.Endpoint(ctx, by.Scope(), id)
		if public := e.Target.PublicKey(); err != nil || public != "" {
			return public, err
		}
		isOwn := e.SecretSetBy == by.Credential() && time.Since(e.SecretSetAt.Time()) < ownSecretWindow
		if !isOwn && !e.Target.Scheduled && !maySeeSecrets(by) {
			return "", forbidden("only the role admin may read any secret back; other credentials may read " +
				"one that they have set themselves, for 24 hours. Rotate it to get a new one")
		}
		return e.Target.Secret, c.audit(ctx, e.Tenant, e.ID, "")
	})
}

// Headers returns an endpoint's headers. Each value is HeaderMask, unless the caller may export.
func (s Endpoints) Headers(ctx context.Context, by auth.Caller, id string) (map[string]string, error) {
	return run(ctx, s.core, by, OpGetHeaders, nil, func(ctx context.Context, c *call) (map[string]string, error) {
		e, err := c.Registry.Endpoint(ctx, by.Scope(), id)
		if err != nil || len(e.Target.Headers) == 0 || !maySeeSecrets(by) {
			return maskHeaders(e.Target.Headers), err
		}
		return e.Target.Headers, c.audit(ctx, e.Tenant, e.ID, "")
	})
}
