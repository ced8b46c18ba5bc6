package intake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/dataplane/catalog"
	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

// lagging follows topics late, so that an event always overtakes its config.
type lagging struct{ stream.Stream }

type laggingReader struct{ stream.Reader }

func (s lagging) Follow(ctx context.Context, topic string, start stream.Start) (stream.Reader, error) {
	r, err := s.Stream.Follow(ctx, topic, start)
	return laggingReader{r}, err
}

func (r laggingReader) Poll(ctx context.Context) ([]stream.Record, error) {
	defer time.Sleep(2 * maxGatherTime)
	return r.Reader.Poll(ctx)
}

func TestEventIsRoutedWithTheConfigPublishedBeforeIt(t *testing.T) {
	t.Parallel()
	catalogtest.OnBoth(t, func(t *testing.T, base *catalogtest.Rig) {
		r := &rig{Rig: base, t: t}
		r.Catalog = catalog.New(catalog.Config{
			Stream: lagging{r.Stream}, Topic: r.Names.Config, MasterKeys: r.Sealer.Fingerprints(),
		})
		t.Cleanup(func() { catalogtest.Must(t, r.Catalog.Close()) })
		catalogtest.Start(t, r.Catalog.Run)
		r.start()
		for round := range 40 {
			name := fmt.Sprint("round", round)
			r.subscribe("we_a", name)
			r.publish(eventOf(name, name))
			catalogtest.Eventually(t, "the event is read", func() bool { return r.counted("routed")+r.counted("unmatched") > round })
			if r.counted("unmatched") > 0 {
				t.Fatalf("%s was routed with old config", name)
			}
		}
		streamtest.Read(t, r.Stream, r.Names.Deliveries, 40)
	})
}

func TestBadRecordsAreBuriedOnceAcrossARestart(t *testing.T) {
	t.Parallel()
	catalogtest.OnBoth(t, func(t *testing.T, base *catalogtest.Rig) {
		r := &rig{Rig: base, t: t}
		r.subscribe("we_a", "*")
		r.publish(eventOf("a", "t"), `{"a":`, "")
		r.Produce(stream.Record{Topic: r.Names.Events, Key: []byte("m")})
		r.publish(eventOf("b", "t"), "[]")
		r.drain(5)
		r.publish(eventOf("c", "t"))
		r.drain(1)

		if got := r.routes()["we_a"]; got != "abc" {
			t.Errorf("delivered %q", got)
		}
		var got []string
		for _, record := range r.All(r.Names.Dead) {
			head, value := splitDead(record)
			got = append(got, head.Get("offset").Raw+" "+string(value))
		}
		if want := []string{`1 {"a":`, "2 ", "5 []"}; !slices.Equal(got, want) {
			t.Errorf("buried %q, want %q", got, want)
		}
	})
}

func TestRereadEventsKeepTheirDerivedIDsAndBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.subscribe("we_a", "*")
	same := stream.Record{Topic: r.Names.Events, Key: []byte("m"), Value: []byte(`{"type":"t","data":1}`), Time: time.Now()}
	r.Produce(same, same)
	r.Stream.FailCommits(errors.New("no coordinator"))
	r.drain(2)
	r.drain(2)

	d := r.deliveries()
	if len(d) != 4 || d[0].EventID == d[1].EventID || !strings.HasPrefix(d[0].EventID, model.EventPrefix) {
		t.Fatalf("got %+v", d)
	}
	for i := range 2 {
		if first, again := d[i], d[i+2]; first.EventID != again.EventID || string(first.Body) != string(again.Body) {
			t.Errorf("read as %s, and then as %s", first.Body, again.Body)
		}
	}
}

func TestNothingIsCommittedBeforeItsDeliveriesAreAcknowledged(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.subscribe("we_a", "*")
	task := r.start()
	r.publish(eventOf("a", "t"))
	r.AwaitCommit(r.Names.Events)

	fault := errors.New("the broker refused")
	r.Stream.BeforeProduce(func(context.Context, []stream.Record) error {
		time.Sleep(stream.CommitInterval * 3 / 2)
		return fault
	})
	r.publish(eventOf("b", "t"))
	if err := task.Wait(); !errors.Is(err, fault) {
		t.Errorf("Run returned %v", err)
	}
	if n := r.Stream.CommittedRecords(r.Names.Events); n != 1 {
		t.Fatalf("%d events are committed, but one has its delivery", n)
	}

	r.Stream.BeforeProduce(nil)
	r.drain(1)
	if got := r.routes()["we_a"]; got != "ab" {
		t.Errorf("delivered %q", got)
	}
}
