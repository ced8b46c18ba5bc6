package sign

import (
	"bufio"
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/textproto"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"hooklane/internal/model"
)

func headers(t *testing.T, s *Signer, id string, now time.Time, body []byte) http.Header {
	t.Helper()
	lines := append(s.AppendHeaders([]byte("Kept: yes\r\n"), id, now, body), "\r\n"...)
	h, err := textproto.NewReader(bufio.NewReader(bytes.NewReader(lines))).ReadMIMEHeader()
	if err != nil || len(h) != 4 || h.Get("Kept") != "yes" {
		t.Fatalf("%q parsed as %v, %v", lines, h, err)
	}
	return http.Header(h)
}

func signer(t testing.TB, scheme model.Scheme, secret string, previous ...model.Retired) *Signer {
	t.Helper()
	s, err := New(model.Signing{Scheme: scheme, Secret: secret, Previous: previous})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func official(t *testing.T, secret model.Secret) *standardwebhooks.Webhook {
	t.Helper()
	w, err := standardwebhooks.NewWebhook(secret.String())
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func randomBytes(seed byte, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func TestStandardMatchesTheOfficialLibrary(t *testing.T) {
	now := time.Now()
	for i := range 200 {
		secret, body := model.Secret(randomBytes(byte(i), 24+i%41)), randomBytes(byte(i+1), i*i)
		id := strings.Repeat("e", 1+i)
		h := headers(t, signer(t, "", secret.String()), id, now, body)
		want, err := official(t, secret).Sign(id, now, body)
		if got := h.Get("webhook-signature"); err != nil || got != want {
			t.Fatalf("case %d: got %s, want %s (%v)", i, got, want, err)
		}
		if err := official(t, secret).Verify(body, h); err != nil {
			t.Fatalf("case %d: %v", i, err)
		}
	}
}

func TestEachSecretVerifiesUntilItsOverlapEnds(t *testing.T) {
	secrets, now, body := []model.Secret{model.NewSecret(), model.NewSecret(), model.NewSecret()}, time.Now(), []byte(`{}`)
	s := signer(t, "", secrets[0].String(),
		model.Retired{Secret: secrets[1].String(), Until: model.MillisOf(now.Add(2 * time.Second))},
		model.Retired{Secret: secrets[2].String(), Until: model.MillisOf(now.Add(time.Second))})
	for seconds := range 4 {
		h := headers(t, s, "evt_1", now.Add(time.Duration(seconds)*time.Second), body)
		for age, secret := range secrets {
			if got, want := official(t, secret).Verify(body, h) == nil, age == 0 || age+seconds < 3; got != want {
				t.Errorf("after %d s, secret %d verified: %v", seconds, age, got)
			}
		}
	}
}

func TestSHA256KeepsTheOldSecretUntilTheOverlapEnds(t *testing.T) {
	now, body := time.Now(), []byte(`{}`)
	const old = " old\n"
	s := signer(t, model.SchemeSHA256, "new", model.Retired{Secret: old, Until: model.MillisOf(now) + 1})
	for secret, at := range map[string]time.Time{old: now, "new": now.Add(time.Millisecond)} {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write(body)
		if got, want := headers(t, s, "evt_1", at, body).Get("X-Hub-Signature-256"), fmt.Sprintf("sha256=%x", mac.Sum(nil)); got != want {
			t.Errorf("%q: got %s, want %s", secret, got, want)
		}
	}
}

func TestASchemeOfALaterVersionIsRefused(t *testing.T) {
	if _, err := New(model.Signing{Scheme: "rsa", Secret: model.NewSecret().String()}); err == nil {
		t.Error("it would have signed with another scheme")
	}
}

func TestMACMatchesTheStandardLibrary(t *testing.T) {
	for n := range 3 * sha256.BlockSize {
		secret, message := randomBytes(1, n), randomBytes(2, 2*n)
		want := hmac.New(sha256.New, secret)
		want.Write(message)
		key := newMACKey(secret)
		if got := key.sum(message[:n], message[n:]); !bytes.Equal(got[:], want.Sum(nil)) {
			t.Errorf("differs for a key of %d bytes", n)
		}
	}
}

func TestMACsAllocateNothing(t *testing.T) {
	id, dst, body := strings.Repeat("e", model.MaxNameBytes), make([]byte, 0, 512), make([]byte, 2048)
	for _, scheme := range []model.Scheme{model.SchemeStandard, model.SchemeTimestamped, model.SchemeSHA256} {
		s := signer(t, scheme, scheme.NewSecret(), model.Retired{Secret: scheme.NewSecret(), Until: model.Never})
		if n := testing.AllocsPerRun(100, func() { s.AppendHeaders(dst, id, time.Now(), body) }); n != 0 {
			t.Errorf("%s: %v allocations", scheme, n)
		}
	}
}

func BenchmarkSign(b *testing.B) {
	now, dst, body := time.Now(), make([]byte, 0, 512), make([]byte, 2048)
	for _, scheme := range []model.Scheme{model.SchemeStandard, model.SchemeEd25519} {
		s := signer(b, scheme, scheme.NewSecret())
		b.Run(string(scheme), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				s.AppendHeaders(dst, "evt_01", now, body)
			}
		})
	}
}
