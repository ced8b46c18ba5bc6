package auth

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hooklane/controlplane/auth/jwttest"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/internal/seal"
	"hooklane/internal/stream/streamtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestNobodyMayDoNothing(t *testing.T) {
	for _, nobody := range []Caller{{}, Session{}.Caller(), Session{Actor: "admin"}.Caller()} {
		for _, p := range append(TenantPermissions(), OperatorOnly, Identified, "") {
			if nobody.Can(p) {
				t.Errorf("%+v can %q", nobody, p)
			}
		}
		if _, err := nobody.ActingFor("acme"); err == nil || !nobody.Scope().IsNone() || nobody.IsOperator() {
			t.Errorf("%+v sees a tenant, or is the operator", nobody)
		}
	}
	if _, err := AdminCaller().ActingFor(""); err == nil {
		t.Error("an empty name stands for all tenants")
	}
}

func TestOnlyAKeyThatWasValidHasTurnsOfItsOwn(t *testing.T) {
	s, names := streamtest.Local(t)
	sealer, err := seal.New(seal.NewMasterKey())
	must(t, err)
	r, err := registry.Open(t.Context(), registry.Config{
		Path: filepath.Join(t.TempDir(), "db"), Stream: s, Names: names, Partitions: 4, Sealer: sealer,
	})
	must(t, err)
	defer r.Close()
	a, err := New(Config{AdminKeys: []string{"admin-key"}, Registry: r})
	must(t, err)
	valid, err := r.Store().APIKeys.Create(t.Context(), &store.APIKey{Tenant: "acme", Scopes: []string{string(Read)}})
	must(t, err)
	const madeUp = store.TokenPrefix + "x"

	_, err = a.Authenticate(t.Context(), valid)
	must(t, err)
	if _, err := a.Authenticate(t.Context(), madeUp); !errors.As(err, new(Error)) {
		t.Errorf("a made-up key got %v", err)
	}
	partyOf := func(token string) string { return a.partyOf(sha256.Sum256([]byte(token))) }
	if partyOf(madeUp) != partyOf("never seen") || partyOf(valid) == partyOf(madeUp) {
		t.Errorf("the parties are %q and %q", partyOf(valid), partyOf(madeUp))
	}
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
		fmt.Fprintf(w, `{"keys":[%s]}`, published.Load())
	}))
	defer issuer.Close()
	const scopeClaim = "https://shop.example/scopes"
	a, err := New(Config{JWT: JWT{KeysURL: issuer.URL, TenantClaim: "org.id", ScopeClaim: scopeClaim}})
	must(t, err)
	authenticate := func(algorithm string, key any, id string) (Caller, error) {
		return a.Authenticate(t.Context(), jwttest.Sign(t, algorithm, key, id, jwttest.Claims{
			"org": map[string]string{"id": "acme"}, scopeClaim: []Permission{Read}, "exp": time.Now().Add(time.Hour).Unix(),
		}))
	}
	accepts := func(algorithm string, key any, id string) {
		t.Helper()
		if c, err := authenticate(algorithm, key, id); err != nil || c.tenant != "acme" || !c.Can(Read) {
			t.Errorf("%s gave %+v, %v", algorithm, c, err)
		}
	}
	refuses := func(algorithm string, key any, id, words string) {
		t.Helper()
		if _, err := authenticate(algorithm, key, id); !errors.As(err, new(Error)) || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gave %v, which should speak of the %s", algorithm, err, words)
		}
	}
	age := func(d time.Duration) {
		keys := a.jwts.keys
		keys.tried, keys.fetched = keys.tried.Add(-d), keys.fetched.Add(-d)
	}

	published.Store(fmt.Sprintf(`{"kty":"new"},{"kty":"RSA","kid":"r","alg":"RS256","e":"AQAB","n":%q},`+
		`{"kty":"EC","kid":"e","crv":"P-256","x":%q,"y":%q}`, encode(rsaKey.N.Bytes()), encode(point[1:33]), encode(point[33:])))
	accepts("RS256", rsaKey, "r")
	accepts("ES256", ecKey, "e")
	refuses("PS256", rsaKey, "r", "signature")
	refuses("HS256", rsaKey.N.Bytes(), "r", "algorithm")
	refuses("EdDSA", edKey, "d", "signature")

	published.Store(fmt.Sprintf(`{"kty":"OKP","kid":"d","crv":"Ed25519","x":%q}`, encode(edPublic)))
	age(keysFetchGap)
	accepts("EdDSA", edKey, "d")
	before := fetches.Load()
	for range 20 {
		refuses("RS256", rsaKey, "r", "signature")
	}
	if n := fetches.Load() - before; n > 5 {
		t.Errorf("20 tokens with a withdrawn key made %d fetches", n)
	}

	published.Store("")
	age(keysUsableFor)
	if _, err := authenticate("EdDSA", edKey, "d"); !errors.Is(err, ErrKeysUnavailable) {
		t.Errorf("with no keys, got %v", err)
	}
}
