package history

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"hooklane/internal/model"
)

var storedAttempts = flag.Int("attempts", 100_000, "how many attempts BenchmarkReads stores")

const benchEndpoints = 1000

// grow stores attempts first to last, spread over a week. One in ten fails, and
// one in twenty goes to the first endpoint. Each event has two.
func (f *fixture) grow(first, last int) {
	step := 7 * day / time.Duration(*storedAttempts)
	for from := first; from < last; from += 20_000 {
		var rows []row
		for i := from; i < min(from+20_000, last); i++ {
			started := f.now.Add(time.Duration(i)*step - 7*day)
			o := f.attempt(fmt.Sprintf("evt_%09d", i/2), 1, 200, started)
			if o.AttemptID = model.NewID(model.AttemptPrefix, started); rand.IntN(10) == 0 {
				o.Result.StatusCode, o.Result.Snippet = 503, "<html><body><h1>503 Service Unavailable</h1></body></html>"
			}
			o.Tenant, o.Endpoint = benchOwner(i / 2)
			rows = append(rows, new(AttemptOf(o)))
		}
		must(f.t, f.store.insert(f.t.Context(), batch{attempts: rows}))
	}
}

func benchOwner(event int) (tenant, endpoint string) {
	n := event / 20 % benchEndpoints
	if event%20 == 0 {
		n = 0
	}
	return fmt.Sprint("m_", n), fmt.Sprintf("we_%026d", n)
}

func timeEach(b *testing.B, read func() (rows int, err error)) {
	var took []time.Duration
	for b.Loop() {
		start := time.Now()
		if rows, err := read(); err != nil || rows == 0 {
			b.Fatal(rows, err)
		}
		took = append(took, time.Since(start))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}

// BenchmarkReads reads from a tenth of -attempts, and then from all of them.
func BenchmarkReads(b *testing.B) {
	for _, store := range storeNames() {
		b.Run(store, func(b *testing.B) {
			f, stored := newFixture(b, open(b, configOf(b, store))), 0
			for _, n := range []int{*storedAttempts / 10, *storedAttempts} {
				f.grow(stored, n)
				stored = n
				b.Run(fmt.Sprint("failed_of_endpoint/", n), func(b *testing.B) {
					timeEach(b, func() (int, error) {
						_, endpoint := benchOwner(rand.IntN(n / 2))
						page, err := f.Attempts(b.Context(), endpoint, Failed, model.Everything(25))
						return len(page.Rows) + 1 - min(1, n/500_000), err // a small store has endpoints that never failed
					})
				})
				b.Run(fmt.Sprint("of_event/", n), func(b *testing.B) {
					timeEach(b, func() (int, error) {
						event := rand.IntN(n / 2)
						tenant, _ := benchOwner(event)
						page, err := Tenant{h: f.History, id: tenant}.EventAttempts(b.Context(), fmt.Sprintf("evt_%09d", event),
							func(*Attempt) bool { return true }, model.Everything(25))
						return len(page.Rows), err
					})
				})
			}
		})
	}
}
