package sign

import (
	"bufio"
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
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
		h := headers(t, Standard(secret), id, now, body)
		want, err := official(t, secret).Sign(id, now, body)
		if got := h.Get("webhook-signature"); err != nil || got != want {
			t.Fatalf("case %d: got %s, want %s (%v)", i, got, want, err)
		}
		if err := official(t, secret).Verify(body, h); err != nil {
			t.Fatalf("case %d: %v", i, err)
		}
	}
}

func TestEitherSecretVerifiesDuringARotation(t *testing.T) {
	current, previous, body := model.NewSecret(), model.NewSecret(), []byte(`{}`)
	h := headers(t, Standard(current, previous), "evt_1", time.Now(), body)
	for _, secret := range []model.Secret{current, previous} {
		if err := official(t, secret).Verify(body, h); err != nil {
			t.Error(err)
		}
	}
	if official(t, model.NewSecret()).Verify(body, h) == nil {
		t.Error("a third secret verified")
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

func TestSigningAllocatesNothing(t *testing.T) {
	s, id := Standard(model.NewSecret(), model.NewSecret()), strings.Repeat("e", model.MaxNameBytes)
	dst, body := make([]byte, 0, 512), make([]byte, 2048)
	if n := testing.AllocsPerRun(100, func() { s.AppendHeaders(dst, id, time.Now(), body) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkStandard(b *testing.B) {
	s, now := Standard(model.NewSecret()), time.Now()
	dst, body := make([]byte, 0, 512), make([]byte, 2048)
	b.ReportAllocs()
	for b.Loop() {
		s.AppendHeaders(dst, "evt_01", now, body)
	}
}
