package neighbours

import (
	"context"
	"fmt"
	"time"

	"hooklane/internal/stream"
)

const (
	lagMetric      = "hooklane_lag_records"
	deferredMetric = "hooklane_deferred_events"
	// lagAge is how old the figure for the lag can be.
	lagAge       = 2200 * time.Millisecond
	lookInterval = 200 * time.Millisecond
)

// awaitZero waits until the node has no deferred events, and those metrics have shown only the quiet tenants' work.
func (s *Stage) awaitZero(ctx context.Context, metrics ...string) error {
	for moved, busy, before := time.Now(), time.Now(), -1; time.Since(busy) < lagAge; {
		left, done, err := s.look(ctx, metrics)
		if err != nil {
			return err
		}
		if left > 0 {
			busy = time.Now()
		}
		if progress := done + s.receiver.tally.requests(); progress != before {
			moved, before = time.Now(), progress
		}
		if time.Since(moved) > s.stallTimeout {
			return fmt.Errorf("nothing of the flood has moved for %v, with %v not at rest", s.stallTimeout, metrics)
		}
		if err := stream.Sleep(ctx, lookInterval); err != nil {
			return err
		}
	}
	return nil
}

// look returns how many metrics are above what quiet tenants cause, and a number that changes as the flood moves.
func (s *Stage) look(ctx context.Context, metrics []string) (left, progress int, err error) {
	atRest := map[string]int{lagMetric: 100, "hooklane_queued_bytes": 256 << 10, "hooklane_in_flight": 20}
	for _, name := range append(metrics, deferredMetric) {
		value, err := s.service.NodeMetric(ctx, name)
		if err != nil {
			return 0, 0, err
		}
		if value > atRest[name] {
			left++
			progress += value
		}
	}
	suspect, err := s.service.NodeMetric(ctx, "hooklane_network_suspect")
	s.note(func(r *Result) { r.Suspect += suspect })
	return left, progress, err
}

// hold lets time pass while it keeps looking at the node.
func (s *Stage) hold(ctx context.Context, d time.Duration) error {
	for end := time.Now().Add(d); time.Now().Before(end); {
		if _, _, err := s.look(ctx, nil); err != nil {
			return err
		}
		if err := stream.Sleep(ctx, lookInterval); err != nil {
			return err
		}
	}
	return nil
}
