package local_test

import (
	"testing"

	"go.uber.org/goleak"

	"hooklane/internal/stream"
	"hooklane/internal/stream/local"
	"hooklane/internal/stream/streamtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	streamtest.Run(t, func(t *testing.T) stream.Stream { return open(t, t.TempDir(), local.Options{}) })
}

func BenchmarkProduceAndConsume(b *testing.B) {
	streamtest.Bench(b, open(b, b.TempDir(), local.Options{}))
}

func open(t testing.TB, dir string, o local.Options) *local.Stream {
	t.Helper()
	s, err := local.Open(dir, o)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
