package schema

import (
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"hooklane/internal/stream"
	"hooklane/internal/testutil/registrytest"
)

const limit = 1 << 20

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type rig struct {
	*registrytest.Server
	t        testing.TB
	registry *Registry
}

func newRig(t testing.TB) *rig {
	r := &rig{Server: registrytest.Start(t), t: t}
	r.registry = must(New(Config{URLs: []string{r.URL}}))
	t.Cleanup(func() { r.registry.Close() })
	return r
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// decode returns the JSON of a record that was written long ago, or else the error's text.
func (r *rig) decode(value []byte, headers ...stream.Header) string {
	r.t.Helper()
	return r.decodeWith(Options{MaxBytes: limit}, value, headers...)
}

func (r *rig) decodeWith(o Options, value []byte, headers ...stream.Header) string {
	r.t.Helper()
	f, err := ValueOf(&stream.Record{Value: value, Headers: headers})
	if err != nil {
		return err.Error()
	}
	eventually(r.t, "the schema is fetched", func() bool { return r.registry.Ready(f, time.Time{}) })
	decoded, err := r.registry.Decode(f, o)
	if err != nil {
		return err.Error()
	}
	return string(decoded.JSON)
}

func expect(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %.500s\nwant %s", got, want)
	}
}

func expectSays(t testing.TB, got, words string) {
	t.Helper()
	if !strings.Contains(got, words) {
		t.Errorf("got %.300q, which does not say %q", got, words)
	}
}
