package history

import (
	"cmp"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/oklog/ulid/v2"

	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/testutil/chtest"
)

var (
	storedAttempts = flag.Int("attempts", 100_000, "about how many attempts BenchmarkReads stores")
	benchDays      = flag.Int("days", 30, "how many days they are spread over")
	benchStore     = flag.String("store", "", "the URL of a database that BenchmarkReads fills once, and keeps")
)

const (
	benchTenants    = 40_000
	benchPartitions = 16
)

// benchEvent is one of the events of the load that Hooklane is sized for. Each follows from its number.
type benchEvent struct {
	random     *rand.Rand
	at         time.Time
	tenant     int // one event in twenty is the first tenant's; every second tenant has two endpoints
	id, ofWhat string
}

func benchEvents() int { return *storedAttempts * 2 / 3 }

func benchEventAt(end time.Time, n int) benchEvent {
	e := benchEvent{random: rand.New(rand.NewPCG(uint64(n), 1)), ofWhat: "ord_" + strconv.Itoa(n)}
	e.at = end.Add(-time.Duration(float64(*benchDays) * float64(day) * (1 - float64(n)/float64(benchEvents())))).Truncate(time.Millisecond)
	if share := e.random.Float64(); n%20 != 0 {
		e.tenant = int(share * share * benchTenants)
	}
	var id ulid.ULID
	binary.BigEndian.PutUint64(id[:], uint64(e.at.UnixMilli())<<16|e.random.Uint64N(1<<16))
	binary.BigEndian.PutUint64(id[8:], e.random.Uint64())
	e.id = model.EventPrefix + id.String()
	return e
}

func benchTenant(n int) string { return "m_" + strconv.Itoa(n) }

func benchEndpoint(tenant, n int) string {
	return model.DeriveID(model.EndpointPrefix, benchTenant(tenant), strconv.Itoa(n))
}

// grow stores the events, without payloads, and their attempts, of which 3% fail.
func (f *fixture) grow(end time.Time) (attempts int) {
	w, egress := f.writer, netip.MustParseAddr("192.0.2.7")
	var eventOffsets, outcomeOffsets [benchPartitions]int64
	for n := range benchEvents() {
		e := benchEventAt(end, n)
		f.readAt(e.at.Add(time.Second))
		tenant, p, stamp := benchTenant(e.tenant), e.tenant%benchPartitions, model.MillisOf(e.at)
		parsed, err := event.Parse([]byte(`{"id":"`+e.id+`","type":"order.paid","resource_id":"`+e.ofWhat+`","data":1}`), 1<<20)
		must(f.t, err)
		parsed.Tenant = tenant
		eventOffsets[p]++
		full := w.Add(w.ReadEvent(&parsed, &stream.Record{Time: e.at, Offset: eventOffsets[p]}, int64(1+p)))
		for endpoint := range 1 + e.tenant%2 {
			started := e.at.Add(time.Duration(20_000+e.random.IntN(40_000)) * time.Microsecond)
			took := time.Duration(100+e.random.IntN(400)) * time.Millisecond
			o := model.Outcome{
				Kind: model.OutcomeAttempt, Time: model.MillisOf(started.Add(took)), Tenant: tenant, Endpoint: benchEndpoint(e.tenant, endpoint),
				EventID: e.id, EventType: "order.paid", EventTime: stamp, Routed: stamp + 10, Deadline: (stamp + model.Millis(e.random.IntN(20))).Add(3 * day),
				AttemptID: model.NewID(model.AttemptPrefix, started), Attempts: 1, Trigger: model.TriggerEvent, Status: model.DeliveryDelivered,
				Result: model.Result{StartedAt: started, Duration: took, StatusCode: 200, Snippet: "ok", EgressIP: egress, Checksum: e.random.Uint32()},
			}
			if e.random.IntN(100) < 3 {
				o.Status, o.Next = model.DeliveryPending, o.Time+15_000
				o.Result.StatusCode, o.Result.Snippet = 503, "<html><body><h1>503 Service Unavailable</h1></body></html>"
			}
			p := (e.tenant + endpoint) % benchPartitions
			outcomeOffsets[p]++
			full, attempts = w.Add(w.ReadOutcome(&o, int64(100+p), outcomeOffsets[p])), attempts+1
		}
		if full {
			patiently(f.t, func() error { return w.Flush(f.t.Context()) })
		}
	}
	f.flush()
	return attempts
}

// fill returns the end of the days that the store holds, and the number of their attempts. Two checkpoints remember those.
func fill(b *testing.B, f *fixture) (end time.Time, attempts int64) {
	name := fmt.Sprint("bench", *storedAttempts)
	saved, err := f.Checkpoints(b.Context(), name)
	must(b, err)
	if len(saved) == 0 {
		saved = map[int64]int64{1: f.now.Unix(), 2: int64(f.grow(f.now))}
		must(b, f.SaveCheckpoints(b.Context(), []Checkpoint{{name, 1, saved[1]}, {name, 2, saved[2]}}))
	}
	return time.Unix(saved[1], 0), saved[2]
}

func timeEach(b *testing.B, name string, read func() (rows int, err error)) {
	b.Run(name, func(b *testing.B) {
		var took []time.Duration
		found := 0
		for b.Loop() {
			start := time.Now()
			rows, err := read()
			must(b, err)
			took, found = append(took, time.Since(start)), found+rows
		}
		slices.Sort(took)
		b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
		b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
		b.ReportMetric(float64(found)/float64(len(took)), "rows")
	})
}

// BenchmarkReads reads pages of 50 rows, for the tenants and the ids of random events.
func BenchmarkReads(b *testing.B) {
	for _, store := range storeNames() {
		b.Run(store, func(b *testing.B) {
			cfg := configOf(b, store)
			cfg.URL, cfg.KeepAttempts, cfg.KeepPayloads = cmp.Or(*benchStore, cfg.URL), time.Duration(*benchDays+5)*day, 20*time.Second
			f := newFixture(b, open(b, cfg))
			end, attempts := fill(b, f)
			if store == "clickhouse" {
				mergeAndMeasure(b, cfg.URL, end, attempts)
			}
			benchmarkReads(b, f, end)
		})
	}
}

// mergeAndMeasure merges the finished days in ClickHouse, and prints what they take.
func mergeAndMeasure(b *testing.B, store string, end time.Time, attempts int64) {
	u, err := url.Parse(store)
	must(b, err)
	db := chtest.Database{URL: u}
	// The server does this by itself, an hour after a day's last insert.
	finished, err := db.Run(b.Context(), fmt.Sprintf(`SELECT table, partition_id FROM system.parts WHERE active AND database = '%s'
		AND toInt64(partition_id) BETWEEN 1 AND %d GROUP BY ALL HAVING count() > 1`, db.Name(), end.UnixMicro()/dayMicros-1))
	must(b, err)
	for line := range strings.Lines(finished) {
		table, day, _ := strings.Cut(strings.TrimSpace(line), "\t")
		_, err := db.Run(b.Context(), fmt.Sprintf("OPTIMIZE TABLE %s.%s PARTITION ID '%s' FINAL", db.Name(), table, day))
		must(b, err)
	}
	sizes, err := db.Run(b.Context(), fmt.Sprintf(`SELECT table, count(), round(sum(bytes_on_disk) / %d, 1) FROM system.parts
		WHERE active AND database = '%s' AND table != 'payloads' GROUP BY table WITH ROLLUP ORDER BY 3 DESC LIMIT 6`, attempts, db.Name()))
	must(b, err)
	fmt.Printf("%d attempts; parts, and bytes for an attempt, in all and by table:\n%s\n", attempts, sizes)
}

func benchmarkReads(b *testing.B, f *fixture, end time.Time) {
	ctx, page := b.Context(), model.Everything(50)
	pick := func() (benchEvent, Tenant) {
		e := benchEventAt(end, rand.IntN(benchEvents()))
		return e, Tenant{h: f.History, id: benchTenant(e.tenant)}
	}
	for name, status := range map[string]AttemptStatus{"attempts_of_endpoint": "", "failed_of_endpoint": Failed} {
		timeEach(b, name, func() (int, error) {
			e, _ := pick()
			found, err := f.Attempts(ctx, benchEndpoint(e.tenant, 0), status, page)
			return len(found.Rows), err
		})
	}
	timeEach(b, "attempts_of_event", func() (int, error) {
		e, tenant := pick()
		if _, err := tenant.Event(ctx, e.id); err != nil { // as the API does
			return 0, err
		}
		found, err := tenant.EventAttempts(ctx, e.id, func(*Attempt) bool { return true }, page)
		return len(found.Rows), err
	})
	timeEach(b, "events_of_resource", func() (int, error) {
		e, tenant := pick()
		found, err := tenant.ByCreation(ctx, EventFilter{ResourceID: e.ofWhat}, page)
		return len(found.Rows), err
	})
	timeEach(b, "events_of_tenant", func() (int, error) {
		_, tenant := pick()
		found, err := tenant.ByCreation(ctx, EventFilter{}, page)
		return len(found.Rows), err
	})
	timeEach(b, "deliveries_of_endpoint", func() (int, error) {
		e, _ := pick()
		found, err := f.Deliveries(ctx, benchEndpoint(e.tenant, 0), "", page)
		return len(found.Rows), err
	})
}
