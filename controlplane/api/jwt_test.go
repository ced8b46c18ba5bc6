package api

import (
	"crypto/ed25519"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/auth/jwttest"
)

const jwtSecret = "a-shared-secret-of-32-bytes-long"

// token returns the headers of a JWT for the tenant acme. A claim whose change is nil is left out.
func token(t *testing.T, algorithm string, key any, keyID string, changes jwttest.Claims) []string {
	claims := jwttest.Claims{
		"tenant": "acme", "scope": "openid webhook:read", "sub": "ada",
		"iss": "shop", "aud": "hooks", "exp": time.Now().Add(time.Hour).Unix(),
	}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return bearer(jwttest.Sign(t, algorithm, key, keyID, claims))
}

func TestJWTWithASharedSecret(t *testing.T) {
	f := newFixture(t, func(c *config) { c.JWT = auth.JWT{Secret: jwtSecret, Issuer: "shop", Audience: "hooks"} })
	_, path := f.create("")
	signed := func(changes jwttest.Claims) []string {
		return token(t, "HS256", []byte(jwtSecret), "", changes)
	}
	f.call("GET", path, "", signed(nil)...).is(200)
	f.call("GET", path, "", signed(jwttest.Claims{"tenant": 42})...).is(404)
	f.call("GET", "/v1/tenants/9007199254740993", "", signed(jwttest.Claims{"tenant": 9007199254740993})...).is(200)
	f.call("POST", path+"/pause", "", signed(nil)...).is(403)
	f.call("GET", "/v1/sending", "", signed(jwttest.Claims{"scope": "admin"})...).is(403)
	f.call("POST", path+"/pause", "", signed(jwttest.Claims{"scope": []string{"webhook:write"}})...).is(200)
	f.call("GET", "/v1/audit_log", "").is(200, "data.0.actor", "jwt:ada")

	for _, c := range []struct {
		claims jwttest.Claims
		words  string
	}{
		{jwttest.Claims{"exp": time.Now().Add(-time.Hour).Unix()}, "expired"}, {jwttest.Claims{"exp": nil}, "exp"},
		{jwttest.Claims{"nbf": time.Now().Add(time.Hour).Unix()}, "not valid yet"},
		{jwttest.Claims{"iss": "other"}, "iss"}, {jwttest.Claims{"aud": nil}, "aud"},
		{jwttest.Claims{"tenant": nil}, "tenant"}, {jwttest.Claims{"tenant": ""}, "tenant"}, {jwttest.Claims{"tenant": true}, "tenant"},
	} {
		f.call("GET", path, "", signed(c.claims)...).fails(401, "unauthorized", "", c.words)
	}
	f.call("GET", path, "", token(t, "HS256", []byte(strings.ToUpper(jwtSecret)), "", nil)...).fails(401, "unauthorized", "", "signature")
	f.call("GET", path, "", token(t, "none", nil, "", nil)...).fails(401, "unauthorized", "", "algorithm")
	newFixture(t).call("GET", path, "", token(t, "HS256", []byte{}, "", nil)...).is(401)
}

func TestAnIssuerThatDoesNotAnswerIsAnOutage(t *testing.T) {
	issuer := httptest.NewServer(http.NotFoundHandler())
	defer issuer.Close()
	f := newFixture(t, func(c *config) { c.JWT = auth.JWT{KeysURL: issuer.URL} })
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	f.call("GET", endpointsPath, "", token(t, "EdDSA", key, "d", nil)...).fails(503, "unavailable", "", "cannot be fetched")
}

func TestJWTWithAmbiguousClaims(t *testing.T) {
	f := newFixture(t, func(c *config) { c.JWT = auth.JWT{Secret: jwtSecret, TenantClaim: "app.tenant"} })
	list := func(app string) response {
		claims := jwttest.Claims{"app": json.RawMessage(app)}
		return f.call("GET", endpointsPath, "", token(t, "HS256", []byte(jwtSecret), "", claims)...)
	}
	list(`{"tenant":"acme"}`).is(200)
	list(`{"tenant":"acme","tenant":"other"}`).fails(401, "unauthorized", "", "well-formed")
	list("{\"tenant\":\"acme\",\"name\":\"\xff\"}").fails(401, "unauthorized", "", "well-formed")
}
