package node

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// outage is a broker that holds each record until it is back, as a client does.
type outage struct {
	stream.Stream
	back chan struct{}
	got  chan stream.Record
}

func (o outage) Produce(ctx context.Context, records []stream.Record) error {
	o.got <- records[0]
	select {
	case <-o.back:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestAnOutagePilesUpNoReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broker, start := outage{back: make(chan struct{}), got: make(chan stream.Record, 1000)}, model.MillisOf(time.Now())
		r := reporter{
			Stream: broker, Logger: slog.New(slog.DiscardHandler),
			Describe:   func() model.NodeStatus { return model.NodeStatus{Name: "n"} },
			OverLimit:  func() []model.TenantLimit { return nil },
			Rebalances: func() int64 { return 0 },
			Cancelled:  func() int64 { return 0 },
		}
		time.AfterFunc(602*time.Second, func() { close(broker.back) })
		ctx, cancel := context.WithTimeout(t.Context(), 611*time.Second)
		defer cancel()
		if err := r.Run(ctx); err != nil {
			t.Fatal(err)
		}
		r.Leave(ctx)

		close(broker.got)
		var seconds []float64
		for record := range broker.got {
			s, err := model.DecodeNodeStatus(record.Value)
			if err != nil || string(record.Key) != "node/n" || s.Leaving != (len(broker.got) == 0) {
				t.Errorf("%s: %s, %v", record.Key, record.Value, err)
			}
			seconds = append(seconds, s.Time.Sub(start).Seconds())
		}
		if want := []float64{0, 602, 605, 610, 611}; !slices.Equal(seconds, want) {
			t.Errorf("reports were made after %v s, want %v", seconds, want)
		}
	})
}
