package recorder

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"hooklane/controlplane/history"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/testutil/cqltest"
	"hooklane/internal/testutil/pgtest"
)

// traffic writes events of 2 KB for 1,000 tenants, and three attempts for every two of them.
func (f *fixture) traffic(attempts int) (records uint64) {
	var out stream.RecordBuffer
	for i := range attempts {
		now, event := time.Now(), i*2/3
		tenant, id := fmt.Sprint("m_", event%1000), model.DeriveID(model.EventPrefix, fmt.Sprint(event))
		if i == 0 || event != (i-1)*2/3 {
			var items strings.Builder
			for n := 0; items.Len() < 1900; n++ {
				fmt.Fprintf(&items, `{"sku":%q,"name":"Item number %d","quantity":%d,"currency":"EUR","taxable":true},`, rand.Text(), i%977+n, n)
			}
			out.Add(f.Names.Events, tenant, func(dst []byte) []byte {
				return fmt.Appendf(dst, `{"id":%q,"type":"order.paid","data":[%s{}]}`, id, &items)
			})
			records++
		}
		o := model.Outcome{
			Kind: model.OutcomeAttempt, Time: model.MillisOf(now), Tenant: tenant, Endpoint: model.DeriveID(model.EndpointPrefix, tenant, fmt.Sprint(i%3 == 1)),
			EventID: id, EventType: "order.paid", EventTime: model.MillisOf(now), Attempts: 1, Trigger: model.TriggerEvent, Status: model.DeliveryDelivered,
			Result: model.Result{StartedAt: now, Duration: 300 * time.Millisecond, StatusCode: 200, Snippet: "ok"},
		}
		out.Add(f.Names.Outcomes, o.Endpoint, o.Append)
		if records++; i%200 == 0 || i == attempts-1 {
			must(f.t, out.Flush(f.t.Context(), f.Stream))
		}
	}
	return records
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkRecorder runs both consumers over a backlog of b.N attempts. Its CPU
// includes SQLite's, but not that of a server.
func BenchmarkRecorder(b *testing.B) {
	for _, store := range []struct {
		name string
		url  func(testing.TB) string
	}{{"sqlite", func(testing.TB) string { return "" }}, {"postgres", pgtest.URL}, {"cassandra", cqltest.URL}} {
		b.Run(store.name, func(b *testing.B) {
			f := newFixture(b)
			h, err := history.Open(history.Config{URL: store.url(b), Path: filepath.Join(b.TempDir(), "h"), KeepAttempts: time.Hour, KeepPayloads: time.Hour})
			must(b, err)
			defer h.Close()
			eventually(b, "the tables being made", func() bool { return h.Expire(b.Context()) == nil })
			f.History, f.MaxEventBytes = h, 1<<20
			records, stored := f.traffic(b.N), f.Metrics.GetOrCreateCounter("hooklane_history_records_total")

			before := cpuTime(b)
			b.ResetTimer()
			defer f.start()()
			defer background(b, func(ctx context.Context) error { return RunHistory(ctx, f.Config) })()
			for stored.Get() < records || f.count("outcomes") < uint64(b.N) {
				time.Sleep(10 * time.Millisecond)
			}
			b.StopTimer()
			b.ReportMetric(float64((cpuTime(b)-before).Microseconds())/float64(b.N), "cpu-µs/attempt")
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "attempts/s")
			b.ReportMetric(float64(2*records)/b.Elapsed().Seconds(), "rows/s") // an event and its payload; an attempt and its delivery
		})
	}
}
