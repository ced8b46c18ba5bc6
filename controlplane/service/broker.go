package service

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"hooklane/internal/stream"
)

const (
	produceTimeout = 5 * time.Second
	probeTimeout   = time.Second
)

// broker is the service's way to write to topics, with a circuit breaker. Once a write has failed, requests are
// admitted only after the broker has answered a probe. So they fail at once, and do not pile up in the client,
// to be written long after they were refused.
type broker struct {
	stream  stream.Stream
	topic   string // to probe
	failing atomic.Bool
	probes  singleflight.Group
}

// admit refuses a request that would wait for the broker in vain.
func (b *broker) admit(ctx context.Context) error {
	if !b.failing.Load() {
		return nil
	}
	_, err, _ := b.probes.Do(b.topic, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
		defer cancel()
		return b.stream.Ends(ctx, b.topic)
	})
	if err != nil {
		return unavailable("the broker does not answer, so nothing was stored")
	}
	b.failing.Store(false)
	return nil
}

func (b *broker) produce(ctx context.Context, records []stream.Record) error {
	ctx, cancel := context.WithTimeout(ctx, produceTimeout)
	defer cancel()
	err := b.stream.Produce(ctx, records)
	if err != nil && !errors.Is(err, stream.ErrTooLarge) { // a caller that gave up counts too
		b.failing.Store(true)
	}
	return err
}
