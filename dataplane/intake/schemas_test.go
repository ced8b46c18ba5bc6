package intake

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/schema"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/testutil/registrytest"
)

const paymentMapping = ";types=payment.*;id=$.meta.event_id;type=$.meta.kind;tenant=$.meta.merchant;created_at=$.meta.ts;data=$.body"

// avroRig reads a topic of payments in Avro, which has one partition.
type avroRig struct {
	*rig
	registry *registrytest.Server
	topic    string
	payment  registrytest.ID
}

func newAvroRig(t testing.TB, base *catalogtest.Rig) *avroRig {
	r := &avroRig{rig: &rig{Rig: base, t: t}, registry: registrytest.Start(t), topic: base.Names.Events + "-payments"}
	r.payment = r.registry.Add(sr.TypeAvro, registrytest.PaymentSchema)
	catalogtest.Must(t, r.Stream.Ensure(t.Context(), stream.Topic{Name: r.topic, Partitions: 1, Retention: time.Hour, MaxRecordBytes: 1 << 20}))
	r.forgetSchemas()
	return r
}

// forgetSchemas makes the next start that of another process.
func (r *avroRig) forgetSchemas() {
	schemas, err := schema.New(schema.Config{URLs: []string{r.registry.URL}})
	catalogtest.Must(r.t, err)
	r.t.Cleanup(func() { schemas.Close() })
	r.sources = source.Set{r.topic: sourceOf(r.t, r.topic+";format=avro"+paymentMapping)}.WithSchemas(schemas)
}

func sourceOf(t testing.TB, definition string) *source.Source {
	s := new(source.Source)
	catalogtest.Must(t, s.UnmarshalText([]byte(definition)))
	return s
}

func (r *avroRig) payments(tenant string, from, to, bytes int) (records []stream.Record) {
	for n := from; n < to; n++ {
		value := r.payment.Frame(registrytest.Payment(tenant, strconv.Itoa(n), bytes))
		records = append(records, stream.Record{Topic: r.topic, Value: value, Time: time.Now()})
	}
	return records
}

func TestARegistryThatIsDownPausesOnlyItsTopic(t *testing.T) {
	t.Parallel()
	catalogtest.OnBoth(t, func(t *testing.T, base *catalogtest.Rig) {
		r := newAvroRig(t, base)
		r.addTenant("avro", 1)
		r.addTenant("json", 1)
		r.registry.Status.Store(http.StatusBadGateway)
		r.Produce(r.payments("avro", 0, 5, 100)...)
		for round := range 2 { // what is held is not committed, so a stop loses none of it
			task := r.start()
			catalogtest.Eventually(t, "the records are held", func() bool { return r.intake.Lag() >= 5 })
			r.Produce(r.numbered("json", round, round+1, 10)...)
			r.awaitDeliveries(round + 1)
			task.Stop()
		}
		r.start()
		r.Produce(r.payments("avro", 5, 10, 100)...)
		r.registry.Status.Store(0)
		r.awaitDeliveries(12)
		r.wantAllInOrder(2, map[string]int{"avro": 10, "json": 2})
		if dead := r.Count(r.Names.Dead); dead != 0 {
			t.Errorf("%d dead letters", dead)
		}
	})
}

func TestDeferredRecordsWaitForTheRegistryAfterATakeover(t *testing.T) {
	t.Parallel()
	r := newAvroRig(t, catalogtest.Local(t))
	r.closed.Store(true)
	r.addTenant("heavy", 2)
	r.addTenant("quiet", 1)
	r.Produce(slices.Concat(r.payments("heavy", 0, 10, 70_000), r.payments("quiet", 0, 1, 100))...)
	task := r.start()
	r.awaitDeliveries(1)
	task.Stop()

	r.forgetSchemas()
	r.closed.Store(false)
	r.registry.Status.Store(http.StatusServiceUnavailable)
	asked := r.registry.Requests.Load()
	r.start()
	catalogtest.Eventually(t, "the reread has been tried again", func() bool { return r.registry.Requests.Load() >= asked+2 })
	r.registry.Status.Store(0)
	r.AwaitCommit(r.topic)
	if repeated := r.wantAllInOrder(3, map[string]int{"heavy": 10, "quiet": 1}); len(repeated) > 0 {
		t.Errorf("repeated %v", repeated)
	}
}

func TestARecordThatNoSchemaReadsBlocksNothing(t *testing.T) {
	t.Parallel()
	r := newAvroRig(t, catalogtest.Local(t))
	r.addTenant("m", 1)
	old := time.Now().Add(-time.Hour)
	for _, value := range [][]byte{[]byte("{}"), registrytest.ID(99).Frame(make([]byte, 100_000)), r.payment.Frame([]byte{1})} {
		r.Produce(stream.Record{Topic: r.topic, Value: value, Time: old})
	}
	r.Produce(r.payments("m", 0, 1, 100)...)
	r.drain(4)
	r.wantAllInOrder(1, map[string]int{"m": 1})
	var messages []string
	for _, record := range r.All(r.Names.Dead) {
		head, _ := splitDead(record)
		messages = append(messages, head.Get("message").Str)
	}
	for _, says := range []string{"no schema-registry prefix", "names the schema 99", "ends too soon"} {
		if !strings.Contains(strings.Join(messages, "\n"), says) {
			t.Errorf("none of %q says %q", messages, says)
		}
	}
}

func TestALargeRecordWithNoTenantIsLeftToTheWorkers(t *testing.T) {
	t.Parallel()
	r := newAvroRig(t, catalogtest.Local(t))
	r.closed.Store(true) // so the workers do nothing
	r.addTenant("quiet", 1)
	r.Produce(slices.Concat(r.payments("", 0, 3, 70_000), r.payments("quiet", 0, 1, 100))...)
	r.start()
	r.awaitDeliveries(1)
	if dead := r.Count(r.Names.Dead); dead != 0 {
		t.Errorf("a reader decoded %d of them", dead)
	}
	r.closed.Store(false)
	catalogtest.Eventually(t, "they are dead letters", func() bool { return r.Count(r.Names.Dead) == 3 })
}

func TestDecodingCountsAgainstTheTenantsShare(t *testing.T) {
	r := newAvroRig(t, catalogtest.Local(t))
	// A few bytes that take long to decode, since they stand for 100,000 nulls.
	id := r.registry.Add(sr.TypeAvro, `{"type":"record","name":"R","fields":[{"name":"nulls","type":{"type":"array","items":"null"}}]}`)
	schemas := r.sources[r.topic].Raw.Schemas
	r.sources = source.Set{r.topic: sourceOf(t, r.topic+";format=avro;types=*;type=const:t;tenant=key")}.WithSchemas(schemas)
	record := &stream.Record{Topic: r.topic, Key: []byte("m"), Value: id.Frame([]byte{0xc0, 0x9a, 0x0c, 0})}
	rt := r.router()
	rt.begin(time.Now())
	var x expansion
	var b budget
	catalogtest.Must(t, rt.open(t.Context(), &x, record))
	spent := x.unpaid
	b.payForOpening(&x)
	if want := int64(len(record.Value)) + openingBytes + costOf(spent); spent == 0 || b.paid != want || x.bytes() < 500_000 {
		t.Errorf("paid %d for %v and %d bytes, want %d", b.paid, spent, x.bytes(), want)
	}
}

// BenchmarkIntake routes payments to one endpoint, from the record to the encoded delivery.
func BenchmarkIntake(b *testing.B) {
	r := newAvroRig(b, catalogtest.Local(b))
	r.addTenant("m", 1)
	r.sources["mapped"] = sourceOf(b, "mapped"+paymentMapping)
	// What the Avro becomes is over twice its size. So the sizes are 2 KB of JSON, and 2 KB of Avro.
	for _, avroBytes := range []int{860, 2048, 40_000} {
		avro := r.payments("m", 0, 1, avroBytes)[0]
		catalogtest.Must(b, r.sources[r.topic].Await(b.Context(), &avro))
		frame, _ := schema.ValueOf(&avro)
		decoded, err := r.sources[r.topic].Raw.Schemas.Decode(frame, schema.Options{MaxBytes: 1 << 20})
		catalogtest.Must(b, err)
		e, err := r.sources[r.topic].Read(b.Context(), &avro, 1<<20)
		catalogtest.Must(b, err)
		for _, record := range []stream.Record{
			{Topic: r.Names.Events, Key: []byte("m"), Value: e.AppendBody(nil, time.Now())}, {Topic: "mapped", Value: decoded.JSON}, avro,
		} {
			kind := map[string]string{r.Names.Events: "envelope", "mapped": "mapped-json", r.topic: "avro"}[record.Topic]
			b.Run(fmt.Sprint(len(decoded.JSON), "-json-bytes/", kind), func(b *testing.B) {
				rt := r.router()
				rt.cfg.Stream = dryRunStream{window: rt.cfg.Window}
				rt.repeats = newRepeatTable(RepeatLimits{Window: time.Nanosecond, Events: 1000})
				rt.repeats.shards[0].all.window, rt.repeats.shards[0].reserve.window = 0, 0 // it hashes each, and finds no repeat
				records := slices.Repeat([]stream.Record{record}, b.N)
				b.ResetTimer()
				catalogtest.Must(b, rt.route(b.Context(), records))
				if rt.deliveries.Get() != uint64(b.N) {
					b.Fatalf("%d deliveries of %d events", rt.deliveries.Get(), b.N)
				}
				b.ReportMetric(float64(len(record.Value)), "record-bytes")
			})
		}
	}
}
