package window_test

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/window"
)

const (
	partitions = 4
	leastRoom  = 100 // deliveries
)

var cost = window.Cost(0)

func newWindow(s stream.Stream, replies string) *window.Window {
	return window.New(window.Config{
		Stream: s, Replies: replies, MinBytes: leastRoom * cost,
		Metrics: metrics.NewSet(), Logger: slog.New(slog.DiscardHandler),
	})
}

func deliveries(n int) []stream.Record {
	records := make([]stream.Record, n)
	for i := range records {
		records[i].Key = []byte(strconv.Itoa(i))
		records[i].Partition = new(stream.Partitioner).Of(records[i].Key, partitions)
	}
	return records
}

// flood writes for 10 s to a reader that takes a delivery each gap, and hears of it after a delay.
// It returns how many were read, and the most that waited.
func flood(t *testing.T, gap, delay time.Duration) (read, mostWaiting int) {
	synctest.Test(t, func(t *testing.T) {
		w := newWindow(nil, "")
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		topic := make(chan stream.Record, 200_000)
		var parts sync.WaitGroup
		parts.Go(func() {
			for time.Sleep(gap); ctx.Err() == nil; time.Sleep(gap) {
				select {
				case r := <-topic:
					read++
					parts.Go(func() {
						time.Sleep(delay)
						w.Answer(window.MarksOf([]stream.Record{r}))
					})
				default:
				}
			}
		})
		_ = w.Produce(ctx, deliveries(cap(topic)), func(part []stream.Record) error {
			for _, r := range part {
				topic <- r
			}
			mostWaiting = max(mostWaiting, len(topic))
			return ctx.Err()
		})
		parts.Wait()
	})
	return read, mostWaiting
}

func TestTheTopicStaysShortAndItsReaderBusy(t *testing.T) {
	for _, c := range []struct {
		gap, delay  time.Duration
		mostWaiting int
	}{
		{10 * time.Millisecond, 0, leastRoom},
		{100 * time.Microsecond, 0, 1000},                     // a tenth of a second
		{100 * time.Microsecond, 30 * time.Millisecond, 1000}, // the least room would carry a third of that
	} {
		read, waited := flood(t, c.gap, c.delay)
		if could := int(10 * time.Second / c.gap); read < could*9/10 || waited > c.mostWaiting {
			t.Errorf("%+v: %d of %d were read, and up to %d waited", c, read, could, waited)
		}
	}
}

func TestAPartitionWithNoReaderSlowsAWriterButDoesNotStopIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		err := newWindow(nil, "").Produce(t.Context(), deliveries(10*leastRoom), func([]stream.Record) error { return nil })
		if took := time.Since(began); err != nil || took < 2*time.Second || took > 5*time.Second {
			t.Errorf("ten windows took %v: %v", took, err)
		}
	})
}

func TestReceiptsReachAnotherProcess(t *testing.T) {
	s, names := streamtest.Local(t)
	set := metrics.NewSet()
	writer := window.New(window.Config{Stream: s, Replies: names.Replies, MinBytes: leastRoom * cost, Metrics: set})
	reader := newWindow(s, names.Replies)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = writer.Run(ctx) })
	running.Go(func() { _ = reader.Run(ctx) })

	// The first receipts may come before the writer listens, and their marks then expire.
	unanswered := set.GetOrCreateCounter("hooklane_window_unanswered_total")
	for range 20 {
		before := unanswered.Get()
		err := writer.Produce(ctx, deliveries(5*leastRoom), func(part []stream.Record) error {
			reader.Answer(window.MarksOf(part))
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		if unanswered.Get() == before {
			return
		}
	}
	t.Error("the window never moved without giving up on marks")
}
