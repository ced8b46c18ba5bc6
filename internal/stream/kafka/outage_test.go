package kafka_test

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/kafkatest"
)

// outage is twice the session timeout. The broker's start adds to it.
const outage = 20 * time.Second

// testOutage makes every call before, while and after the broker is down.
func testOutage(t *testing.T, b *kafkatest.Broker) {
	const busy, idle = "outage.busy", "outage.idle"
	b.Allow("outage.", kadm.OpCreate, kadm.OpDescribeConfigs, kadm.OpRead, kadm.OpWrite)
	config, log := asUser(b, "SCRAM-SHA-256"), &recordedLog{}
	config.Wait, config.Logger = true, log.logger()
	s, unused := open(t, config), open(t, config)
	must(t, s.Ensure(t.Context(), stream.Topic{Name: busy, Partitions: 2}, stream.Topic{Name: idle, Partitions: 1}))
	m := join(t, s, stream.Group{Name: busy, Topics: []string{busy}})

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var (
		calls, reading errgroup.Group
		seen           tally
		sent           atomic.Int32
		enough         atomic.Bool
	)
	calls.Go(func() error {
		for n := 0; !enough.Load(); n++ {
			if err := s.Produce(ctx, streamtest.Numbered(busy, n, n+1)); err != nil {
				return err
			}
			sent.Add(1)
			time.Sleep(10 * time.Millisecond)
		}
		return nil
	})
	reading.Go(func() error {
		for {
			records, err := m.Poll(ctx)
			if err != nil {
				return err
			}
			for _, r := range records {
				seen.add(string(r.Value))
			}
		}
	})
	defer func() { cancel(); _, _ = calls.Wait(), reading.Wait() }() // both were checked, or the test has failed
	eventually(t, "records flow", func() bool { n, _ := seen.count(); return n > 10 })

	b.Stop()
	stopped := time.Now()
	for name, call := range map[string]func() error{
		"Ends":          func() error { _, err := s.Ends(ctx, busy); return err },
		"OffsetsAt":     func() error { _, err := s.OffsetsAt(ctx, busy, time.Now()); return err },
		"Committed":     func() error { _, err := s.Committed(ctx, busy, busy); return err },
		"Identity":      func() error { _, err := s.Identity(ctx, busy); return err },
		"Ensure":        func() error { return s.Ensure(ctx, stream.Topic{Name: "outage.new", Partitions: 1}) },
		"Commit":        func() error { return m.Commit(ctx, stream.Offsets{{Topic: busy}: 1}) },
		"first Produce": func() error { return unused.Produce(ctx, streamtest.Numbered(idle, 0, 1)) },
		"Open":          func() error { return openAndClose(ctx, config) },
		"Join":          func() error { return joinAndPoll(ctx, s, idle) },
	} {
		calls.Go(func() error {
			if err := call(); err != nil {
				t.Errorf("%s: %v", name, err)
			}
			return nil
		})
	}
	time.Sleep(outage)
	before := sent.Load()
	b.Start()
	eventually(t, "records are written again", func() bool { return sent.Load() > before+10 })
	enough.Store(true)
	must(t, calls.Wait())
	eventually(t, "all is read", func() bool { _, n := seen.count(); return n == int(sent.Load()) })

	ends, err := s.Ends(ctx, busy)
	must(t, err)
	if n := ends[stream.Partition{Topic: busy}] + ends[stream.Partition{Topic: busy, Index: 1}]; n != int64(sent.Load()) {
		t.Errorf("%d records were written as %d", sent.Load(), n)
	}
	eventually(t, "the member commits again", func() bool {
		committed, err := s.Committed(ctx, busy, busy)
		return m.Commit(ctx, ends) == nil && err == nil && maps.Equal(committed, ends)
	})
	cancel()
	wantText(t, reading.Wait(), context.Canceled.Error())
	wantText(t, errors.New(log.String()), "waiting for a broker to answer", "connection refused")
	if lines := strings.Count(log.String(), "\n"); float64(lines) > 3*time.Since(stopped).Seconds() {
		t.Errorf("the outage flooded the log with %d lines:\n%.3000s", lines, log)
	}
}

func openAndClose(ctx context.Context, config kafka.Config) error {
	s, err := kafka.Open(ctx, config)
	if err != nil {
		return err
	}
	return s.Close()
}

func joinAndPoll(ctx context.Context, s stream.Stream, topic string) error {
	m, err := s.Join(ctx, stream.Group{Name: topic, Topics: []string{topic}})
	if err != nil {
		return err
	}
	defer m.Close()
	_, err = m.Poll(ctx)
	return err
}
