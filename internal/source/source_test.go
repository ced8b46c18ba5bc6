package source

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTopicSpellings(t *testing.T) {
	r := &stream.Record{
		Key: []byte(`"key"`), Value: []byte(`{"id":"inner","type":"inner","data":{"shop":7}}`),
		Headers: []stream.Header{{Key: "id", Value: []byte("outer")}, {Key: "type", Value: []byte("outer")}},
	}
	for text, want := range map[string]string{
		"Orders":        "Orders key inner inner",
		" Orders : RAW": "Orders key outer outer",
		"o:raw; Tenant = $.data.shop; ordering-key=key;types=*;": "o 7 outer outer",
		"id=$.id;name=o;Types= a.* | Outer":                      "o key inner outer",
	} {
		var topic Topic
		must(t, topic.UnmarshalText([]byte(text)))
		var again Topic
		written := topic.String()
		if must(t, again.UnmarshalText([]byte(written))); !reflect.DeepEqual(again, topic) {
			t.Errorf("%q is written as %q, which is another topic", text, written)
		}
		e, err := topic.Read(t.Context(), r, 1<<10)
		if got := strings.Join([]string{topic.Name, e.Tenant, e.ID, e.Type}, " "); err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"id=key":                     "needs a name",
		"o;id=key":                   "topic o: types is required with a mapping",
		"o;types=":                   "topic o: types has \"\", which must not be empty",
		"o;types=a.*|!a.b":           "no type can be negated",
		"o;types=[a.*|b]":            "brackets or quotes",
		`o;types="a.*|b"`:            "brackets or quotes",
		"o;types=a.":                 `a prefix is written as "order.*"`,
		"o;types=a.%":                `a prefix is written as "order.*"`,
		"o;types=a|.*":               "topic o: types has \".*\"",
		"o;format=xml":               "format must be json, cloudevents, avro or protobuf",
		"o;types=*;data=key":         "data must be a JSON path",
		"o;types=*;tenant=$":         "tenant must name a field",
		"o;types=*;id=const:1":       "id cannot be a constant",
		"o;types=*;type=schema_name": "needs format: avro",
		"o;data=$.body":              "types is required",
		"my orders":                  "not a topic's name",
		"o:avro":                     `topic o: only raw may follow the colon, not "avro"`,
		"tennant=key;o":              "topic o: tennant is not one of",
		"o;id=key;ID=key":            "topic o: ID is given twice",
		"o:raw;type=$.a[*]":          "topic o: type must be a path to one value",
	} {
		if err := new(Topic).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestChoiceSpellings(t *testing.T) {
	for text, want := range map[string]Choice{
		" Latest": Latest, "EARLIEST": Earliest, "2026-11-02 10:15+01": "2026-11-02T09:15:00Z", "2026-11-02T09:15:00": "", "newest": "",
	} {
		var got Choice
		if err := got.UnmarshalText([]byte(text)); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

// fixture is a topic of one partition, with a record for each of the last three hours.
type fixture struct {
	stream.Broker
	t             *testing.T
	prefix, topic string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	b, err := kafka.Open(t.Context(), kafka.Config{Brokers: streamtest.Brokers(t)})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	f := &fixture{Broker: b, t: t, prefix: streamtest.Prefix(t)}
	f.topic = f.prefix + "orders"
	must(t, b.Ensure(t.Context(), stream.Topic{Name: f.topic, Partitions: 1, Retention: 24 * time.Hour}))
	for hours := 3; hours > 0; hours-- {
		f.add(time.Duration(hours) * time.Hour)
	}
	return f
}

func (f *fixture) add(age time.Duration) {
	must(f.t, f.Produce(f.t.Context(), []stream.Record{{Topic: f.topic, Value: []byte("{}"), Time: time.Now().Add(-age)}}))
}

// start returns where a process that is given the choice begins a partition.
func (f *fixture) start(choice Choice, index int32) (int64, error) {
	set, err := Open(f.t.Context(), f.Broker, f.prefix, []Topic{{Name: f.topic}}, choice)
	if err != nil {
		return 0, err
	}
	offset, _, err := set.Start(f.t.Context(), stream.Partition{Topic: f.topic, Index: index})
	return offset, err
}

func (f *fixture) expect(choice Choice, index int32, want int64) {
	f.t.Helper()
	if got, err := f.start(choice, index); err != nil || got != want {
		f.t.Errorf("with %q, partition %d begins at %d, %v; want %d", choice, index, got, err, want)
	}
}

func ago(d time.Duration) Choice { return Choice(time.Now().Add(-d).Format(time.RFC3339)) }

func TestTheFirstChoiceHolds(t *testing.T) {
	for want, choice := range map[int64]Choice{0: Earliest, 2: ago(90 * time.Minute), 3: Latest} {
		t.Run(string(choice), func(t *testing.T) {
			f := newFixture(t)
			if _, err := f.start("", 0); !errors.As(err, new(*UnchosenError)) {
				t.Errorf("with no choice: %v", err)
			}
			f.expect(choice, 0, want)
			f.add(0)
			for _, later := range []Choice{"", Earliest, Latest} {
				f.expect(later, 0, want)
			}
			f.expect("", 1, 0) // as if added since
		})
	}
}

// together holds each proposal until all have been made.
type together struct {
	stream.Broker
	proposals *sync.WaitGroup
}

func (b together) Produce(ctx context.Context, records []stream.Record) error {
	b.proposals.Done()
	b.proposals.Wait()
	return b.Broker.Produce(ctx, records)
}

func TestProcessesThatStartTogetherAgree(t *testing.T) {
	f, choices := newFixture(t), []Choice{Earliest, ago(90 * time.Minute), Latest}
	var proposals, processes sync.WaitGroup
	proposals.Add(len(choices))
	f.Broker = together{f.Broker, &proposals}
	offsets, errs := make([]int64, len(choices)), make([]error, len(choices))
	for i, choice := range choices {
		processes.Go(func() { offsets[i], errs[i] = f.start(choice, 0) })
	}
	processes.Wait()
	must(t, errors.Join(errs...))
	for _, offset := range offsets {
		f.expect("", 0, offset)
	}
}

// copied is the same topic on another cluster, where its offsets are lower.
type copied struct{ stream.Broker }

func (copied) Identity(context.Context, string) (string, error) { return "another", nil }

func (b copied) OffsetsAt(ctx context.Context, topic string, at time.Time) (stream.Offsets, error) {
	offsets, err := b.Broker.OffsetsAt(ctx, topic, at)
	for p := range offsets {
		offsets[p] -= 2
	}
	return offsets, err
}

func TestOffsetsAreNotUsedOnAnotherTopicOfTheSameName(t *testing.T) {
	f := newFixture(t)
	f.expect(Latest, 0, 3)
	f.Broker = copied{f.Broker}
	f.expect("", 0, 1)
}
