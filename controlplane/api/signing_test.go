package api

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestRotation(t *testing.T) {
	f := newFixture(t)
	id, path := f.create("")
	first := f.publishedTarget(id).Secret
	rotated := f.call("POST", path+"/rotate_secret", "").is(200)
	until, err := time.Parse(time.RFC3339, rotated.get("previous_secret_expires_at"))
	must(t, err)
	got := f.publishedTarget(id)
	if got.Secret != rotated.get("secret") || got.Secret == first || len(got.Previous) != 1 || got.Previous[0].Secret != first ||
		time.Until(until).Round(time.Hour) != 24*time.Hour {
		t.Fatalf("published %+v after %s", got, rotated.body)
	}
	f.call("GET", path, "").is(200, "secret", "")

	// A caller that lost the answer rotates again, and the receiver still holds the first secret.
	const maxPreviousSecrets = 4
	for range maxPreviousSecrets - 1 {
		f.call("POST", path+"/rotate_secret", `{"keep_old_for":" 3D "}`).is(200)
	}
	if oldest := f.publishedTarget(id).Previous[maxPreviousSecrets-1]; oldest != got.Previous[0] {
		t.Errorf("the oldest is %+v", oldest)
	}
	f.call("POST", path+"/rotate_secret", "").fails(409, "secret_limit_reached", "", "expire_previous_secret")
	f.call("POST", path+"/rotate_secret", `{"keep_old_for":"169h"}`).fails(400, "request_invalid", "keep_old_for", "7d")
	f.call("POST", path+"/rotate_secret", `{"secret":"whsec_"}`).fails(400, "secret_invalid", "secret", "not 0")

	for _, end := range []struct{ method, route, body string }{
		{"POST", "/rotate_secret", `{"keep_old_for":"0s"}`},
		{"POST", "/expire_previous_secret", ""},
		{"PATCH", "", fmt.Sprintf(`{"secret":%q}`, first)},
	} {
		f.call(end.method, path+end.route, end.body).is(200, "previous_secret_expires_at", "null")
		if left := f.publishedTarget(id).Previous; left != nil {
			t.Errorf("%v left %v", end, left)
		}
		f.call("POST", path+"/rotate_secret", "").is(200)
	}
	f.call("PATCH", path, `{"description":"x","signature":"standard"}`).is(200, "secret", "")
	if len(f.publishedTarget(id).Previous) != 1 {
		t.Error("another change ended the overlap")
	}
}

func TestSecretsAcrossSchemes(t *testing.T) {
	f := newFixture(t)
	const text = " any téxt\n"
	id, path := f.create(fmt.Sprintf(`,"signature":" SHA256","signature_header":"X-Shop-Hmac ","secret":%q`, text))
	f.call("PATCH", path, `{"signature":"timestamped"}`).is(200, "secret", "", "signature_header", "X-Shop-Hmac")
	if got := f.publishedTarget(id).Secret; got != text {
		t.Errorf("published %q", got)
	}
	made := f.call("PATCH", path, `{"signature":null,"url":"https://hooks.example/new"}`).
		is(200, "signature", "standard", "signature_header", "null").get("secret")
	if pinged := (<-f.pings).target.Secret; !strings.HasPrefix(made, "whsec_") || pinged != made || f.publishedTarget(id).Secret != made {
		t.Errorf("showed %q, pinged with %q, published %q", made, pinged, f.publishedTarget(id).Secret)
	}

	public := f.call("PATCH", path, `{"signature":"ed25519"}`).is(200, "secret", "").get("public_key")
	if next := f.call("POST", path+"/rotate_secret", "").is(200, "secret", "").get("public_key"); next == public || !strings.HasPrefix(next, "whpk_") {
		t.Errorf("the public key went from %q to %q", public, next)
	}
	if shown := f.call("PATCH", path, `{"signature":"sha256"}`).is(200, "public_key", "").get("secret"); !strings.HasPrefix(shown, "whsec_") {
		t.Errorf("after ed25519 the secret is %q", shown)
	}
}

func TestOwnPrivateKeys(t *testing.T) {
	f := newFixture(t)
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	encode := base64.StdEncoding.EncodeToString
	create := func(secret string) response {
		return f.call("POST", endpointsPath, fmt.Sprintf(`{"url":"https://hooks.example","signature":"ed25519","secret":%q}`, secret))
	}
	for _, given := range []string{"whsk_" + encode(private), encode(private.Seed()), "WHSK_" + base64.RawURLEncoding.EncodeToString(private) + "\n"} {
		create(given).is(201, "public_key", "whpk_"+encode(public), "secret", "")
	}
	for given, cause := range map[string]string{
		"whpk_" + encode(public): "not the public", "whsec_" + encode(public): "could sign", encode(private[:40]): "not 40",
		encode(append(private.Seed(), private.Seed()...)): "must end in",
	} {
		create(given).fails(400, "secret_invalid", "secret", cause)
	}
}

func TestSignatureHeaders(t *testing.T) {
	f := newFixture(t)
	_, path := f.create("")
	f.call("PATCH", path, `{"signature_header":"X-A"}`).fails(400, "request_invalid", "signature_header", "is not for")
	for _, name := range []string{"", "X-A\r\nB", "X A", "X-A:", "Host", "content-length", "Transfer-Encoding", "Webhook-Id", "Connection"} {
		f.call("PATCH", path, fmt.Sprintf(`{"signature":"sha256","signature_header":%q}`, name)).fails(400, "request_invalid", "signature_header", "header")
	}
}
