package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/json"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json/jsontext"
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
	// Each of these is the name of a claim or, if no claim has that name, a path with dots.
	TenantClaim, ScopeClaim string
}

type jwtVerifier struct {
	JWT
	algorithms []jose.SignatureAlgorithm
	keys       *keySet
}

func sharedAlgorithms() []jose.SignatureAlgorithm {
	return []jose.SignatureAlgorithm{jose.HS256, jose.HS384, jose.HS512}
}

// newJWTVerifier returns nil if the configuration accepts no JWT.
func newJWTVerifier(cfg JWT, log *slog.Logger) *jwtVerifier {
	v := &jwtVerifier{JWT: cfg}
	v.TenantClaim, v.ScopeClaim = cmp.Or(v.TenantClaim, "tenant"), cmp.Or(v.ScopeClaim, "scope")
	if v.Secret != "" {
		v.algorithms = sharedAlgorithms()
	}
	if v.KeysURL != "" {
		v.keys = newKeySet(v.KeysURL, log)
		v.algorithms = append(v.algorithms,
			jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512,
			jose.EdDSA)
	}
	if v.algorithms == nil {
		return nil
	}
	return v
}

func (v *jwtVerifier) verify(ctx context.Context, token string) (Caller, error) {
	payload, err := v.checkSignature(ctx, token)
	if err != nil {
		return Caller{}, err
	}
	var standard jwt.Claims
	// IsValid refuses a name that is given twice, at any depth, since readers would differ on its value.
	if !jsontext.Value(payload).IsValid() || json.Unmarshal(payload, &standard) != nil || standard.Expiry == nil {
		return Caller{}, Error("the JWT needs well-formed claims, with an exp")
	}
	expected := jwt.Expected{Issuer: v.Issuer}
	if v.Audience != "" {
		expected.AnyAudience = jwt.Audience{v.Audience}
	}
	switch err := standard.ValidateWithLeeway(expected, clockLeeway); {
	case errors.Is(err, jwt.ErrExpired):
		return Caller{}, Error("the JWT has expired")
	case errors.Is(err, jwt.ErrInvalidIssuer), errors.Is(err, jwt.ErrInvalidAudience):
		return Caller{}, Error("the JWT has another iss or aud than this API takes")
	case err != nil:
		return Caller{}, Error("the JWT is not valid yet")
	}
	return v.callerOf(gjson.ParseBytes(payload), standard.Subject)
}

// checkSignature returns the claims of a token that is properly signed. The algorithm picks the kind
// of key, so a public key can never serve as a shared secret.
func (v *jwtVerifier) checkSignature(ctx context.Context, token string) ([]byte, error) {
	signed, err := jose.ParseSignedCompact(token, v.algorithms)
	if err != nil {
		return nil, Error("the JWT is malformed, or signed with an algorithm that this API does not take")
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
	return nil, Error("the JWT's signature is not valid")
}

func (v *jwtVerifier) callerOf(claims gjson.Result, subject string) (Caller, error) {
	named := claim(claims, v.TenantClaim)
	tenant, err := model.ParseTenant(named.String())
	if err != nil || (named.Type != gjson.String && named.Type != gjson.Number) {
		return Caller{}, Error(fmt.Sprintf("the JWT's claim %q must name a tenant", v.TenantClaim))
	}
	var scopes []string
	for _, item := range claim(claims, v.ScopeClaim).Array() { // a string is a list of one
		scopes = append(scopes, strings.Fields(strings.ToLower(strings.ReplaceAll(item.Str, ",", " ")))...)
	}
	// The database takes only valid text with no NUL.
	subject = strings.ReplaceAll(subject[:min(len(subject), maxActorBytes)], "\x00", "")
	return Caller{actor: strings.ToValidUTF8("jwt:"+subject, ""), tenant: tenant, scopes: scopes}, nil
}

func claim(claims gjson.Result, name string) gjson.Result {
	if found := claims.Get(gjson.Escape(name)); found.Exists() {
		return found
	}
	return claims.Get(name)
}
