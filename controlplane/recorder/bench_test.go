package recorder

import (
	"context"
	crand "crypto/rand"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"syscall"
	"testing"
	"time"

	"hooklane/controlplane/history"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/chtest"
	"hooklane/internal/testutil/cqltest"
	"hooklane/internal/testutil/pgtest"
)

var benchEndpoints = flag.Int("endpoints", 60_000, "how many endpoints BenchmarkRecorder sends to")

// preload writes the load that Hooklane is sized for, as it would have come at 77,000 attempts a second: events of 2 KB, each
// with a resource id, and three attempts for every two of them. A few tenants have many events, and 3% of attempts fail.
func (f *fixture) preload(attempts int) (records uint64) {
	var out stream.RecordBuffer
	random, corpus, began := rand.New(rand.NewPCG(1, 2)), benchCorpus(), time.Now().Add(-time.Minute)
	for made, event := 0, 0; made < attempts; event++ {
		now := began.Add(time.Duration(made) * time.Second / 77_000)
		number := int(math.Pow(random.Float64(), 2) * float64(*benchEndpoints) * 2 / 3)
		tenant, id := fmt.Sprint("m_", number), model.NewID(model.EventPrefix, now)
		out.Add(f.Names.Events, tenant, func(dst []byte) []byte {
			return fmt.Appendf(dst, `{"id":%q,"type":"order.paid","resource_id":"ord_%d","data":%s}`, id, event, corpus[event%len(corpus)])
		})
		out.Records()[len(out.Records())-1].Time = now
		for endpoint := range 1 + number%2 {
			o := model.Outcome{
				Kind: model.OutcomeAttempt, Time: model.MillisOf(now) + 340, Tenant: tenant, Endpoint: model.DeriveID(model.EndpointPrefix, tenant, fmt.Sprint(endpoint)),
				EventID: id, EventType: "order.paid", EventTime: model.MillisOf(now), Routed: model.MillisOf(now) + 20, Deadline: model.MillisOf(now).Add(72 * time.Hour),
				Attempts: 1, Trigger: model.TriggerEvent, Status: model.DeliveryDelivered,
				Result: model.Result{
					StartedAt: now.Add(40 * time.Millisecond), Duration: time.Duration(100+random.IntN(400)) * time.Millisecond, StatusCode: 200,
					Snippet: "ok", EgressIP: netip.MustParseAddr("192.0.2.7"), Checksum: random.Uint32(),
				},
			}
			if random.IntN(100) < 3 {
				o.Status, o.Next, o.Result.StatusCode, o.Result.Snippet = model.DeliveryPending, o.Time+15_000, 503, "<h1>Service Unavailable</h1>"
			}
			out.Add(f.Names.Outcomes, o.Endpoint, o.Append)
			made, records = made+1, records+1
		}
		if records++; out.Bytes() > 8<<20 || made >= attempts {
			must(f.t, out.Flush(f.t.Context(), f.Stream))
		}
	}
	return records
}

// benchCorpus returns data that compresses about as well as real orders do, to a little over half.
func benchCorpus() (corpus []string) {
	for i := range 1009 {
		var items strings.Builder
		for n := 0; items.Len() < 1850; n++ {
			fmt.Fprintf(&items, `{"id":"li_%s","image":"https://cdn.example.com/%s.jpg","quantity":%d},`, crand.Text(), crand.Text(), i%977+n)
		}
		corpus = append(corpus, "["+items.String()+"{}]")
	}
	return corpus
}

// empty gives the gigabytes of a run back to the broker's disk.
func empty(b *testing.B, s stream.Broker, topics ...string) {
	for _, topic := range topics {
		ends, err := s.Ends(b.Context(), topic)
		must(b, err)
		must(b, s.Trim(b.Context(), ends))
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkRecorder runs both consumers over a backlog of b.N attempts on Kafka, until its offsets are committed.
// Its CPU includes SQLite's, but not that of a server.
func BenchmarkRecorder(b *testing.B) {
	for _, store := range []struct {
		name string
		url  func(testing.TB) string
	}{{"sqlite", func(testing.TB) string { return "" }}, {"postgres", pgtest.URL}, {"clickhouse", chtest.URL}, {"cassandra", cqltest.URL}} {
		b.Run(store.name, func(b *testing.B) {
			s, names := openKafka(b), stream.NamesFor(streamtest.Prefix(b))
			must(b, s.Ensure(b.Context(), names.Topics(16, 1<<20)...))
			defer empty(b, s, names.Events, names.Outcomes)
			f := newFixtureOn(b, s, names)
			h, err := history.Open(history.Config{URL: store.url(b), Path: filepath.Join(b.TempDir(), "h"), KeepAttempts: 48 * time.Hour, KeepPayloads: 48 * time.Hour})
			must(b, err)
			defer h.Close()
			eventually(b, "the tables being made", func() bool { return h.Expire(b.Context()) == nil })
			f.History, f.MaxEventBytes = h, 1<<20
			// Tenants get their keys once, with their first event.
			tenants := make([]string, min(b.N, *benchEndpoints*2/3))
			for i := range tenants {
				tenants[i] = fmt.Sprint("m_", i)
			}
			_, err = f.Store.DataKeys.Ensure(b.Context(), tenants)
			must(b, err)
			records, stored := f.preload(b.N), f.Metrics.GetOrCreateCounter("hooklane_history_records_total")

			before := cpuTime(b)
			b.ResetTimer()
			pprof.Do(b.Context(), pprof.Labels("part", "recorder"), func(context.Context) {
				defer f.start()()
				defer background(b, func(ctx context.Context) error { return RunHistory(ctx, f.Config) })()
				for stored.Get() < records || f.count("outcomes") < uint64(b.N) {
					time.Sleep(10 * time.Millisecond)
				}
			})
			b.StopTimer()
			b.ReportMetric(float64((cpuTime(b)-before).Microseconds())/float64(b.N), "cpu-µs/attempt")
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "attempts/s")
		})
	}
}
