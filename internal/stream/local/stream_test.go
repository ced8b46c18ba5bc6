package local_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/VictoriaMetrics/metrics"
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"

	"hooklane/internal/model"
	"hooklane/internal/pebblelog"
	"hooklane/internal/stream"
	"hooklane/internal/stream/local"
	"hooklane/internal/stream/streamtest"
)

func TestCallsShareASync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, set := newSyncGate(), metrics.NewSet()
		s := open(t, "stream", local.Options{FS: g.fs(), Metrics: set})
		ensure(t, s, stream.Topic{Name: "t", Partitions: 4})
		release := g.hold()
		var calls errgroup.Group
		for i := range 50 {
			calls.Go(func() error { return s.Produce(t.Context(), streamtest.Numbered("t", i, i+1)) })
		}
		synctest.Wait()
		if err := s.Produce(briefly(t), streamtest.Numbered("t", 0, 1)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("on a stalled disk, Produce returned %v", err)
		}
		release()
		must(t, calls.Wait())
		if syncs := set.GetOrCreateCounter("hooklane_stream_syncs_total").Get(); syncs > 2 {
			t.Errorf("50 calls took %d syncs, want 2 at most", syncs)
		}
	})
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	s := open(t, "stream", local.Options{FS: vfs.NewMem()})
	ensure(t, s, stream.Topic{Name: "t", Partitions: 1}, stream.Topic{Name: "other", Partitions: 1})
	m := join(t, s, "group", "t")
	_, second := s.Join(t.Context(), stream.Group{Name: "group", Topics: []string{"t"}})
	for want, err := range map[string]error{
		"has a member already":               second,
		"has no offset 1":                    m.Commit(t.Context(), stream.Offsets{{Topic: "t"}: 1}),
		"does not read partition 1 of t":     m.Commit(t.Context(), stream.Offsets{{Topic: "t", Index: 1}: 0}),
		"does not read partition 0 of other": m.Commit(t.Context(), stream.Offsets{{Topic: "other"}: 0}),
		"partitions must be at least 1":      s.Ensure(t.Context(), stream.Topic{Name: "none"}),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	fs := vfs.NewMem()
	must(t, open(t, "stream", local.Options{FS: fs}).Close())
	db, err := pebble.Open("stream", &pebble.Options{FS: fs, Logger: pebblelog.Logger{Log: slog.New(slog.DiscardHandler)}})
	must(t, err)
	must(t, db.Set([]byte{2, 'a'}, []byte{2}, pebble.Sync))
	must(t, db.Close())
	if _, err := local.Open("stream", local.Options{FS: fs}); !errors.Is(err, model.ErrVersion) {
		t.Errorf("got %v, want %v", err, model.ErrVersion)
	}
}

type smallDisk struct {
	vfs.FS
	freeMiB atomic.Uint64
}

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	free := d.freeMiB.Load() << 20
	return vfs.DiskUsage{AvailBytes: free, TotalBytes: 1 << 40, UsedBytes: 1<<40 - free}, nil
}

func TestAFullDiskPausesNewWorkFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := &smallDisk{FS: vfs.NewMem()}
		s := open(t, "stream", local.Options{FS: disk, Reserves: map[string]uint64{"events": 256 << 20, "deliveries": 128 << 20}})
		ensure(t, s, stream.Topic{Name: "events", Partitions: 1, External: true},
			stream.Topic{Name: "deliveries", Partitions: 1}, stream.Topic{Name: "outcomes", Partitions: 1})
		const small, large = 100, 100_000
		for _, c := range []struct {
			freeMiB uint64
			topic   string
			bytes   int
			want    error
		}{
			{300, "events", large, nil},
			{200, "events", small, stream.ErrDiskFull},
			{200, "deliveries", large, nil},
			{100, "deliveries", large, stream.ErrDiskFull},
			{100, "deliveries", small, nil},
			{100, "outcomes", large, nil},
			{40, "outcomes", small, context.DeadlineExceeded},
		} {
			disk.freeMiB.Store(c.freeMiB)
			if err := s.Produce(briefly(t), []stream.Record{{Topic: c.topic, Value: make([]byte, c.bytes)}}); !errors.Is(err, c.want) {
				t.Errorf("%d bytes to %s with %d MiB free: got %v, want %v", c.bytes, c.topic, c.freeMiB, err, c.want)
			}
		}
		resumed := make(chan error)
		go func() { resumed <- s.Produce(t.Context(), streamtest.Numbered("events", 1, 2)) }()
		synctest.Wait()
		disk.freeMiB.Store(300)
		must(t, <-resumed)
	})
}
