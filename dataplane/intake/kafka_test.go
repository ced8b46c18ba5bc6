package intake

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

// platform is a rig on brokers, with an external topic of two partitions.
type platform struct {
	*rig
	broker stream.Broker
	topic  string
}

func newPlatform(t *testing.T) *platform {
	t.Parallel()
	r := &rig{Rig: catalogtest.Kafka(t), t: t}
	p := &platform{rig: r, broker: r.Broker, topic: r.Names.Events + ".orders"}
	catalogtest.Must(t, p.broker.Ensure(t.Context(), stream.Topic{Name: p.topic, Partitions: 2, Retention: 24 * time.Hour}))
	r.subscribe("we_a", "*")
	return p
}

func (p *platform) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(streamtest.Brokers(p.t)...), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	catalogtest.Must(p.t, err)
	p.t.Cleanup(client.Close)
	return client
}

func (p *platform) write(client *kgo.Client, partition int32, age time.Duration, id string) {
	catalogtest.Must(p.t, client.ProduceSync(catalogtest.Context(p.t), &kgo.Record{
		Topic: p.topic, Partition: partition, Timestamp: time.Now().Add(-age), Key: []byte("m"), Value: []byte(eventOf(id, "t")),
	}).FirstErr())
}

func (p *platform) open(choice source.Choice) {
	var err error
	p.sources, err = source.Open(catalogtest.Context(p.t), p.broker, p.Names.Events+".", []source.Topic{{Name: p.topic}}, choice)
	catalogtest.Must(p.t, err)
}

// expect compares the ids of all deliveries so far, in any order.
func (p *platform) expect(want string) {
	p.t.Helper()
	if got := string(slices.Sorted(slices.Values([]rune(p.routes()["we_a"])))); got != want {
		p.t.Errorf("delivered %q, want %q", got, want)
	}
}

func (p *platform) rewind(rw Rewind) (tally RewindStats, logged string) {
	var log strings.Builder
	cfg := p.config()
	cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	rw.Broker, rw.Progress = p.broker, func(RewindStats) {}
	tally, err := rw.Run(catalogtest.Context(p.t), cfg)
	catalogtest.Must(p.t, err)
	return tally, log.String()
}

func TestLatestSkipsOnlyWhatCameBeforeTheFirstStart(t *testing.T) {
	p := newPlatform(t)
	client := p.client()
	p.write(client, 0, 0, "x")
	p.write(client, 1, 0, "y")
	p.open(source.Latest)
	p.write(client, 0, 0, "a")
	p.drain(1)

	p.write(client, 1, 0, "b") // where nothing has been committed
	_, err := kadm.NewClient(client).CreatePartitions(t.Context(), 1, p.topic)
	catalogtest.Must(t, err)
	catalogtest.Eventually(t, "the partition is there", func() bool {
		ends, err := p.broker.Ends(t.Context(), p.topic)
		return err == nil && len(ends) == 3
	})
	p.write(p.client(), 2, time.Hour, "c")
	p.open(source.Latest)
	p.drain(2)
	p.expect("abc")
}

func TestAStartTimeMayLieAhead(t *testing.T) {
	p := newPlatform(t)
	client := p.client()
	p.open(source.Choice(time.Now().Add(10 * time.Minute).Format(time.RFC3339)))
	p.write(client, 0, 0, "x")
	p.write(client, 0, -11*time.Minute, "a")
	p.drain(2)
	p.expect("a")
}

func TestRewindRoutesWhatTheNodesHaveRoutedSinceATime(t *testing.T) {
	p := newPlatform(t)
	client, to := p.client(), time.Now().Add(-time.Hour)
	p.PutEndpoint("we_n", model.Endpoint{Tenant: "n", Status: model.StatusEnabled, Events: []string{"*"}})
	p.open(source.Earliest)
	p.write(client, 0, 2*time.Hour, "x")
	p.write(client, 0, 0, "a")
	p.write(client, 0, 2*time.Hour, "y") // out of order
	p.write(client, 0, 0, "a")
	p.publish(`{"tenant":"n","type":"t","data":1}`, `{"a":`)
	p.drain(6)
	p.write(client, 0, 0, "z") // the nodes' to route
	committed, err := p.broker.Committed(t.Context(), p.Names.IntakeGroup, p.topic)
	catalogtest.Must(t, err)

	want := RewindStats{Passed: 5, Total: 5, Deliveries: 2, Routed: 2, Repeated: 1, Unusable: 1}
	if got, _ := p.rewind(Rewind{To: to, DryRun: true}); got != want {
		t.Errorf("the dry run gave %+v, want %+v", got, want)
	}
	p.expect("axy")
	p.rewind(Rewind{To: to, Tenant: "n"})
	p.expect("axy")
	if got, logged := p.rewind(Rewind{To: to}); got != want || strings.Contains(logged, "the time is before") {
		t.Errorf("got %+v, want %+v; logged %s", got, want, logged)
	}
	p.expect("aaxy")

	others := slices.DeleteFunc(p.deliveries(), func(d model.Delivery) bool { return d.Tenant != "n" })
	if len(others) != 3 || others[0].EventID != others[2].EventID || string(others[0].Body) != string(others[2].Body) {
		t.Errorf("an event with no id or time of its own gave %+v", others)
	}
	after, err := p.broker.Committed(t.Context(), p.Names.IntakeGroup, p.topic)
	if err != nil || !maps.Equal(after, committed) || p.Count(p.Names.Dead) != 1 {
		t.Errorf("the offsets went from %v to %v, %v; %d records are dead", committed, after, err, p.Count(p.Names.Dead))
	}
}

func TestRewindPastWhatTheTopicHoldsAndUpToATransactionMarker(t *testing.T) {
	p := newPlatform(t)
	client := p.client(kgo.TransactionalID(p.topic))
	catalogtest.Must(t, client.BeginTransaction())
	p.write(client, 0, 0, "x")
	p.write(client, 0, 0, "a")
	catalogtest.Must(t, client.EndTransaction(t.Context(), kgo.TryCommit))
	catalogtest.Eventually(t, "the marker is written", func() bool { return p.Count(p.topic) == 3 })
	var deleted kadm.Offsets
	deleted.AddOffset(p.topic, 0, 1, -1)
	_, err := kadm.NewClient(client).DeleteRecords(t.Context(), deleted)
	catalogtest.Must(t, err)
	p.open(source.Latest)

	stats, logged := p.rewind(Rewind{To: time.Now().Add(-time.Hour)})
	p.expect("a")
	if stats.Passed != 2 || stats.Total != 2 {
		t.Errorf("one event and one marker gave %+v", stats)
	}
	for _, warning := range []string{"before what the topic still holds", "before where the nodes began"} {
		if !strings.Contains(logged, warning) {
			t.Errorf("no warning %q in %s", warning, logged)
		}
	}
}

func TestRewindDoesNotTakeALongSilenceForMarkers(t *testing.T) {
	const events = 16
	p := newPlatform(t)
	client := p.client(kgo.TransactionalID(p.topic))
	catalogtest.Must(t, client.BeginTransaction())
	for range events {
		p.write(client, 0, 0, "x")
	}
	p.open(source.Latest)

	// While the transaction is open its range gives no records, and the rewind must not claim to be done.
	rw := Rewind{Broker: p.broker, To: time.Now().Add(-time.Hour), Progress: func(RewindStats) {}}
	ctx, cancel := context.WithTimeout(t.Context(), 12*time.Second)
	defer cancel()
	if stats, err := rw.Run(ctx, p.config()); !errors.Is(err, context.DeadlineExceeded) || stats.Total != events {
		t.Errorf("got %+v, %v", stats, err)
	}

	catalogtest.Must(t, client.EndTransaction(t.Context(), kgo.TryAbort))
	if stats, _ := p.rewind(rw); stats != (RewindStats{Passed: events, Total: events}) {
		t.Errorf("a range of aborted records gave %+v", stats)
	}
	p.expect("")
}

// outOfDate is a broker that has yet to hear of any record.
type outOfDate struct{ stream.Broker }

func (b outOfDate) Ends(ctx context.Context, topic string) (stream.Offsets, error) {
	return b.Starts(ctx, topic)
}

func (outOfDate) Scan(context.Context, stream.Partition, int64, int64, func(*stream.Record) bool) error {
	return nil
}

func TestRewindDoesNotTakeAShortLogForMarkers(t *testing.T) {
	p := newPlatform(t)
	p.write(p.client(), 0, 0, "x")
	p.open(source.Latest)
	rw := Rewind{Broker: outOfDate{p.broker}, To: time.Now().Add(-time.Hour), Progress: func(RewindStats) {}}
	_, err := rw.Run(catalogtest.Context(t), p.config())
	if err == nil || !strings.Contains(err.Error(), "must be run again") {
		t.Errorf("got %v", err)
	}
}

// trimming is a broker whose retention runs just before each scan.
type trimming struct {
	stream.Broker
	trim func()
}

func (b trimming) Scan(ctx context.Context, p stream.Partition, from, to int64, visit func(*stream.Record) bool) error {
	b.trim()
	return b.Broker.Scan(ctx, p, from, to, visit)
}

func TestRewindReportsRecordsThatAreDeletedWhileItRuns(t *testing.T) {
	for deleted, want := range map[int64]string{2: "c", 3: ""} {
		t.Run(fmt.Sprint(deleted, " of 3"), func(t *testing.T) {
			p := newPlatform(t)
			client := p.client()
			for _, id := range []string{"a", "b", "c"} {
				p.write(client, 0, 0, id)
			}
			p.open(source.Latest)
			p.broker = trimming{p.broker, func() {
				var below kadm.Offsets
				below.AddOffset(p.topic, 0, deleted, -1)
				_, err := kadm.NewClient(client).DeleteRecords(t.Context(), below)
				catalogtest.Must(t, err)
			}}

			stats, logged := p.rewind(Rewind{To: time.Now().Add(-time.Hour)})
			p.expect(want)
			report := fmt.Sprintf(`before the rewind reached them" topic=%s partition=0 offset=0 records=%d`, p.topic, deleted)
			if strings.Count(logged, report) != 1 || stats.Passed != 3 || stats.Routed != uint64(len(want)) {
				t.Errorf("got %+v, and logged %s", stats, logged)
			}
		})
	}
}
