package service

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

const (
	defaultOverlap     = 24 * time.Hour
	maxOverlap         = 7 * 24 * time.Hour
	maxPreviousSecrets = 4
)

// applySigning keeps the secret across a change of scheme if it suits the new one.
func applySigning(c *EndpointChange, s *model.Signing) (err error) {
	was := *s
	if c.Signature.Given {
		s.Scheme = model.Scheme(keyword(c.Signature.Value))
		switch {
		case c.Signature.Null || s.Scheme == model.SchemeStandard:
			s.Scheme = ""
		case s.Scheme != model.SchemeEd25519 && !s.Scheme.KeyedByText():
			return invalidf("signature", "must be standard, ed25519, timestamped, sha256, sha256_base64 or outpost")
		}
	}
	switch {
	case c.Secret.HasValue():
		if s.Secret, err = s.Scheme.ParseSecret(c.Secret.Value); err != nil {
			return Invalid("secret_invalid", "secret", err.Error())
		}
	case was.Scheme != s.Scheme && (was.Scheme == model.SchemeEd25519 || s.Scheme == model.SchemeEd25519):
		s.Secret = s.Scheme.NewSecret()
	default:
		if s.Secret, err = s.Scheme.ParseSecret(was.Secret); err != nil {
			s.Secret = s.Scheme.NewSecret()
		}
	}
	if s.Scheme != was.Scheme || s.Secret != was.Secret {
		s.Previous, s.Scheduled = nil, false
	}
	return applySignatureHeader(c.SignatureHeader, s)
}

func applySignatureHeader(name Optional[string], s *model.Signing) error {
	const field = "signature_header"
	name.Value = strings.TrimSpace(name.Value)
	name.assignTo(&s.Header)
	switch {
	case name.HasValue() && !s.Scheme.KeyedByText():
		return invalidf(field, "is not for the signatures standard and ed25519, whose header has a fixed name")
	case name.HasValue() && !httpguts.ValidHeaderFieldName(name.Value):
		return invalidf(field, "must be the name of a header, such as X-Signature")
	case reservedHeader(name.Value):
		return invalidf(field, "must not be a header that Hooklane sets, or one that steers HTTP")
	case !s.Scheme.KeyedByText():
		s.Header = ""
	}
	return nil
}

// sharedSecret returns the secret that the receiver must be told. A receiver never gets a private key.
func sharedSecret(s model.Signing) string {
	if s.Scheme == model.SchemeEd25519 {
		return ""
	}
	return s.Secret
}

// RotateOptions says how to rotate an endpoint's secret.
type RotateOptions struct {
	KeepOldFor string           `json:"keep_old_for,omitempty" example:"24h" doc:"How long older secrets go on signing: 24h by default, up to 7d."`
	Secret     Optional[string] `json:"secret,omitzero" doc:"Your own new secret. By default one is made."`
}

// RotateSecret makes an endpoint sign with a new secret, and for a while with its older secrets too.
func (s Endpoints) RotateSecret(ctx context.Context, by auth.Caller, id string, o RotateOptions) (Endpoint, error) {
	return run(ctx, s.core, by, OpRotateSecret, o, func(ctx context.Context, c *call) (Endpoint, error) {
		overlap, err := model.ParseDuration(cmp.Or(o.KeepOldFor, defaultOverlap.String()))
		if err != nil {
			return Endpoint{}, invalidf("keep_old_for", "is not valid: %v", err)
		}
		if overlap > maxOverlap {
			return Endpoint{}, invalidf("keep_old_for", "must be at most 7d")
		}
		e, err := c.Registry.UpdateEndpoint(ctx, by.Scope(), id, func(e *registry.Endpoint) error {
			return rotate(&e.Target.Signing, o.Secret, overlap)
		})
		shown := showEndpoint(&e)
		shown.Secret = sharedSecret(e.Target.Signing)
		return shown, err
	})
}

func rotate(s *model.Signing, own Optional[string], overlap time.Duration) (err error) {
	secret := s.Scheme.NewSecret()
	if own.HasValue() {
		if secret, err = s.Scheme.ParseSecret(own.Value); err != nil {
			return Invalid("secret_invalid", "secret", err.Error())
		}
	}
	if secret == s.Secret { // the call is being repeated
		return nil
	}
	now := model.MillisOf(time.Now())
	*s = s.Rotated(secret, now, now.Add(overlap))
	if len(s.Previous) > maxPreviousSecrets {
		return NewError(KindConflict, CodeSecretLimitReached, fmt.Sprintf(
			"%d older secrets still sign: wait for one to expire, or end them with /expire_previous_secret",
			maxPreviousSecrets))
	}
	return nil
}

// ExpirePreviousSecrets ends a rotation now.
func (s Endpoints) ExpirePreviousSecrets(ctx context.Context, by auth.Caller, id string) (Endpoint, error) {
	return s.edit(ctx, by, OpExpirePreviousSecret, id, func(e *registry.Endpoint) error {
		e.Target.Previous = nil
		return nil
	})
}

const (
	maxRotateEvery = 10 * 365 * 24 * time.Hour
	// Each rotation is a change that every node reads, and a notice. Only the operator may have them more often.
	minTenantRotateEvery = time.Hour
	minRotateEvery       = time.Second
)

func applyRotateEvery(given Optional[string], every *model.Duration) (err error) {
	if !given.HasValue() {
		if given.Null {
			*every = 0
		}
		return nil
	}
	d, err := model.ParseDuration(given.Value)
	if err != nil || d < minRotateEvery || d > maxRotateEvery {
		return invalidf("rotate_every", "must be a duration such as 90d, from 1s to 3650d")
	}
	*every = model.Duration(d)
	return nil
}

// checkRotationRate checks only a value that is being changed.
func checkRotationRate(c *call, before, after model.Duration) error {
	if after != before && after != 0 && time.Duration(after) < minTenantRotateEvery && !c.caller.IsOperator() {
		return invalidf("rotate_every", "must be at least 1h")
	}
	return nil
}

func checkRotation(e *registry.Endpoint) error {
	if e.RotateEvery != 0 && e.Target.Scheme.HasOneSignature() {
		return invalidf("rotate_every", "cannot be used with the signature %s, which has no room for a second secret", e.Target.Scheme)
	}
	return nil
}

// ScheduledSecret returns an endpoint with the secret that rotate_every has made.
// Any other secret was shown by the call that set it, and is never shown again.
func (s Endpoints) ScheduledSecret(ctx context.Context, by auth.Caller, id string) (Endpoint, error) {
	return run(ctx, s.core, by, OpGetScheduledSecret, nil, func(ctx context.Context, c *call) (Endpoint, error) {
		e, err := c.Registry.Endpoint(ctx, by.Scope(), id)
		if err != nil {
			return Endpoint{}, err
		}
		if !e.Target.Scheduled {
			return Endpoint{}, NewError(KindConflict, CodeSecretNotScheduled,
				"only a secret that rotate_every has made can be fetched; this one was shown when it was set")
		}
		if err := c.audit(ctx, e.Tenant, e.ID, ""); err != nil {
			return Endpoint{}, err
		}
		shown := showEndpoint(&e)
		shown.Secret = sharedSecret(e.Target.Signing)
		return shown, nil
	})
}
