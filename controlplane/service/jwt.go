package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/tidwall/gjson"

	"hooklane/internal/model"
)

const (
	// MinJWTSecretBytes is what RFC 7518 asks of a key for HS256.
	MinJWTSecretBytes = 32

	clockLeeway   = 30 * time.Second
	maxActorBytes = 255
)

// JWT says which tokens stand for a tenant. With neither a Secret nor a KeysURL, none does.
type JWT struct {
	Secret           string // for HS256, HS384 and HS512
	KeysURL          string // of a JWKS, for the algorithms with public keys
	Issuer, Audience string // empty: any
	// Each is a claim's name or, failing that, a path with dots.
	TenantClaim, ScopeClaim string
}

type tokenVerifier struct {
	JWT
	algorithms []jose.SignatureAlgorithm
	keys       *keySet
}

func sharedAlgorithms() []jose.SignatureAlgorithm {
	return []jose.SignatureAlgorithm{jose.HS256, jose.HS384, jose.HS512}
}

func newTokenVerifier(cfg Config) *tokenVerifier {
	v := &tokenVerifier{JWT: cfg.JWT}
	v.TenantClaim, v.ScopeClaim = cmp.Or(v.TenantClaim, "tenant"), cmp.Or(v.ScopeClaim, "scope")
	if v.Secret != "" {
		v.algorithms = sharedAlgorithms()
	}
	if v.KeysURL != "" {
		v.keys = newKeySet(v.KeysURL, cfg.Logger)
		v.algorithms = append(v.algorithms,
			jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA)
	}
	if v.algorithms == nil {
		return nil
	}
	return v
}

func (v *tokenVerifier) verify(ctx context.Context, token string) (caller, error) {
	payload, err := v.open(ctx, token)
	if err != nil {
		return caller{}, err
	}
	var standard jwt.Claims
	if unmarshal(payload, &standard) != nil || standard.Expiry == nil {
		return caller{}, unauthorized("the JWT needs well-formed claims, with an exp")
	}
	expected := jwt.Expected{Issuer: v.Issuer}
	if v.Audience != "" {
		expected.AnyAudience = jwt.Audience{v.Audience}
	}
	switch err := standard.ValidateWithLeeway(expected, clockLeeway); {
	case errors.Is(err, jwt.ErrExpired):
		return caller{}, unauthorized("the JWT has expired")
	case errors.Is(err, jwt.ErrInvalidIssuer), errors.Is(err, jwt.ErrInvalidAudience):
		return caller{}, unauthorized("the JWT has another iss or aud than this API takes")
	case err != nil:
		return caller{}, unauthorized("the JWT is not valid yet")
	}
	return v.callerIn(gjson.ParseBytes(payload), standard.Subject)
}

// open returns the claims of a token that is signed. The algorithm picks the kind
// of key, so a public key can never serve as a shared secret.
func (v *tokenVerifier) open(ctx context.Context, token string) ([]byte, error) {
	signed, err := jose.ParseSignedCompact(token, v.algorithms)
	if err != nil {
		return nil, unauthorized("the JWT is malformed, or signed with an algorithm that this API does not take")
	}
	header := signed.Signatures[0].Protected
	keys := []jose.JSONWebKey{{Key: []byte(v.Secret)}}
	if !slices.Contains(sharedAlgorithms(), jose.SignatureAlgorithm(header.Algorithm)) {
		if keys, err = v.keys.find(ctx, header.KeyID); err != nil {
			return nil, err
		}
	}
	for _, key := range keys {
		if key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if payload, err := signed.Verify(key.Key); err == nil {
			return payload, nil
		}
	}
	return nil, unauthorized("the JWT's signature is not valid")
}

func (v *tokenVerifier) callerIn(claims gjson.Result, subject string) (c caller, err error) {
	named := claim(claims, v.TenantClaim)
	if c.tenant, err = model.ParseTenant(named.String()); err != nil || named.Type != gjson.String && named.Type != gjson.Number {
		return caller{}, unauthorized(fmt.Sprintf("the JWT's claim %q must name a tenant", v.TenantClaim))
	}
	for _, item := range claim(claims, v.ScopeClaim).Array() { // a string is a list of one
		c.scopes = append(c.scopes, strings.Fields(strings.ToLower(strings.ReplaceAll(item.Str, ",", " ")))...)
	}
	c.actor = strings.ToValidUTF8("jwt:"+strings.ReplaceAll(subject[:min(len(subject), maxActorBytes)], "\x00", ""), "")
	return c, nil
}

func claim(claims gjson.Result, name string) gjson.Result {
	if found := claims.Get(gjson.Escape(name)); found.Exists() {
		return found
	}
	return claims.Get(name)
}
