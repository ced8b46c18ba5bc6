package service

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const jwtSecret = "a-shared-secret-of-32-bytes-long"

// token is made by another library than the one that checks it. A nil claim is left out.
func token(t *testing.T, method jwt.SigningMethod, key any, keyID string, changes jwt.MapClaims) []string {
	claims := jwt.MapClaims{"tenant": "acme", "scope": "openid webhook:read", "sub": "ada", "iss": "shop", "aud": "hooks", "exp": time.Now().Add(time.Hour).Unix()}
	for name, value := range changes {
		if claims[name] = value; value == nil {
			delete(claims, name)
		}
	}
	unsigned := jwt.NewWithClaims(method, claims)
	unsigned.Header["kid"] = keyID
	text, err := unsigned.SignedString(key)
	must(t, err)
	return bearer(text)
}

func TestJWTWithASharedSecret(t *testing.T) {
	f := newFixture(t, func(c *Config) { c.JWT = JWT{Secret: jwtSecret, Issuer: "shop", Audience: "hooks"} })
	_, path := f.create("")
	signed := func(changes jwt.MapClaims) []string {
		return token(t, jwt.SigningMethodHS256, []byte(jwtSecret), "", changes)
	}
	f.call("GET", path, "", signed(nil)...).is(200)
	f.call("GET", path, "", signed(jwt.MapClaims{"tenant": 42})...).is(404)
	f.call("GET", "/v1/tenants/9007199254740993", "", signed(jwt.MapClaims{"tenant": 9007199254740993})...).is(200)
	f.call("POST", path+"/pause", "", signed(nil)...).is(403)
	f.call("GET", "/v1/sending", "", signed(jwt.MapClaims{"scope": "admin"})...).is(403)
	f.call("POST", path+"/pause", "", signed(jwt.MapClaims{"scope": []string{"webhook:write"}})...).is(200)
	f.call("GET", "/v1/audit_log", "").is(200, "data.0.actor", "jwt:ada")

	for _, c := range []struct {
		claims jwt.MapClaims
		words  string
	}{
		{jwt.MapClaims{"exp": time.Now().Add(-time.Hour).Unix()}, "expired"}, {jwt.MapClaims{"exp": nil}, "exp"},
		{jwt.MapClaims{"nbf": time.Now().Add(time.Hour).Unix()}, "not valid yet"},
		{jwt.MapClaims{"iss": "other"}, "iss"}, {jwt.MapClaims{"aud": nil}, "aud"},
		{jwt.MapClaims{"tenant": nil}, "tenant"}, {jwt.MapClaims{"tenant": ""}, "tenant"}, {jwt.MapClaims{"tenant": true}, "tenant"},
	} {
		f.call("GET", path, "", signed(c.claims)...).fails(401, "unauthorized", "", c.words)
	}
	f.call("GET", path, "", token(t, jwt.SigningMethodHS256, []byte(strings.ToUpper(jwtSecret)), "", nil)...).fails(401, "unauthorized", "", "signature")
	f.call("GET", path, "", token(t, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, "", nil)...).fails(401, "unauthorized", "", "algorithm")
	newFixture(t).call("GET", path, "", token(t, jwt.SigningMethodHS256, []byte{}, "", nil)...).is(401)
}

func TestJWTWithAKeySet(t *testing.T) {
	encode := base64.RawURLEncoding.EncodeToString
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	ecKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	point, err := ecKey.PublicKey.Bytes()
	must(t, err)
	edPublic, edKey, err := ed25519.GenerateKey(nil)
	must(t, err)
	var published atomic.Value
	var fetches atomic.Int32
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		writeJSON(w, http.StatusOK, json.RawMessage(`{"keys":[`+published.Load().(string)+`]}`))
	}))
	defer issuer.Close()
	f := newFixture(t, func(c *Config) {
		c.JWT = JWT{KeysURL: issuer.URL, TenantClaim: "org.id", ScopeClaim: "https://shop.example/scopes"}
	})
	call := func(method jwt.SigningMethod, key any, id string) response {
		return f.call("GET", "/v1/tenants/acme", "", token(t, method, key, id,
			jwt.MapClaims{"org": map[string]string{"id": "acme"}, "https://shop.example/scopes": []string{scopeRead}, "tenant": nil, "scope": nil})...)
	}
	age := func(d time.Duration) {
		keys := f.server.tokens.keys
		keys.tried, keys.fetched = keys.tried.Add(-d), keys.fetched.Add(-d)
	}

	published.Store(fmt.Sprintf(`{"kty":"new"},{"kty":"RSA","kid":"r","alg":"RS256","e":"AQAB","n":%q},{"kty":"EC","kid":"e","crv":"P-256","x":%q,"y":%q}`,
		encode(rsaKey.N.Bytes()), encode(point[1:33]), encode(point[33:])))
	call(jwt.SigningMethodRS256, rsaKey, "r").is(200)
	call(jwt.SigningMethodES256, ecKey, "e").is(200)
	call(jwt.SigningMethodPS256, rsaKey, "r").fails(401, "unauthorized", "", "signature")
	call(jwt.SigningMethodHS256, rsaKey.N.Bytes(), "r").fails(401, "unauthorized", "", "algorithm")
	call(jwt.SigningMethodEdDSA, edKey, "d").is(401)

	published.Store(fmt.Sprintf(`{"kty":"OKP","kid":"d","crv":"Ed25519","x":%q}`, encode(edPublic)))
	age(keysFetchGap)
	call(jwt.SigningMethodEdDSA, edKey, "d").is(200)
	before := fetches.Load()
	for range 20 {
		call(jwt.SigningMethodRS256, rsaKey, "r").is(401)
	}
	if n := fetches.Load() - before; n > 5 {
		t.Errorf("20 tokens with a withdrawn key made %d fetches", n)
	}

	published.Store("")
	age(keysUsableFor)
	call(jwt.SigningMethodEdDSA, edKey, "d").fails(503, "unavailable", "", "cannot be fetched")
}
