package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"hooklane/internal/stream"
)

const (
	// stalledAfter is how long a write may wait before the Stream counts as stalled.
	stalledAfter = 5 * time.Second
	// recentWriteAge is how long an acknowledged write spares Writable a write of its own.
	recentWriteAge = 2 * time.Second
	probeKey       = "write-check"
)

// ErrUnacknowledged says that the brokers do not answer writes.
var ErrUnacknowledged = errors.New("the brokers do not acknowledge writes; check that enough of them are up and in sync")

// writes tracks the Produce calls that the brokers have yet to answer, including
// those whose callers have given up.
type writes struct {
	mu           sync.Mutex
	began        map[*batch]time.Time
	acknowledged time.Time // when the latest one was
}

func (w *writes) begin(b *batch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.began[b] = time.Now()
}

func (w *writes) end(b *batch, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.began, b)
	if err == nil {
		w.acknowledged = time.Now()
	}
}

// waits returns the longest that a write is waiting now, and how long ago the latest write was acknowledged.
func (w *writes) waits() (longest, sinceAcknowledged time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, began := range w.began {
		longest = max(longest, time.Since(began))
	}
	return longest, time.Since(w.acknowledged)
}

// Stalled returns ErrUnacknowledged while any write has waited for several seconds. It does no I/O.
func (s *Stream) Stalled() error {
	if wait, _ := s.writes.waits(); wait > stalledAfter {
		return fmt.Errorf("%w (a write has waited %v)", ErrUnacknowledged, wait.Round(time.Second))
	}
	return nil
}

// Writable returns nil if the brokers acknowledge writes. Only a write can show
// that: a broker that has lost its quorum still answers questions, from what it
// last knew. So an idle Stream writes an empty record to topic, whose readers must
// pass over keys that they do not know. At most one such record waits at a time.
func (s *Stream) Writable(ctx context.Context, topic string) error {
	_, sinceAcknowledged := s.writes.waits()
	if err := s.Stalled(); err != nil || sinceAcknowledged < recentWriteAge {
		return err
	}
	probe := s.probes.DoChan(topic, func() (any, error) {
		return nil, s.Produce(s.life, []stream.Record{{Topic: topic, Key: []byte(probeKey), Value: []byte{}}})
	})
	select {
	case result := <-probe:
		return result.Err
	case <-ctx.Done():
		return ErrUnacknowledged
	}
}
