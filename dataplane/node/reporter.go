package node

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	statusInterval = 5 * time.Second
	// leaveTimeout is what a silent broker can add to a stop.
	leaveTimeout = 2 * time.Second
	// limitsInterval is how soon the API hears that a tenant has passed a limit, or is back within it,
	// and that a cancellation is in force.
	limitsInterval = 200 * time.Millisecond
)

// reporter publishes what a node says of itself, on the replies topic. One report is under way at a time.
// While the broker is down that report waits, and no others are made.
type reporter struct {
	Stream     stream.Stream
	Topic      string
	Describe   func() model.NodeStatus // all but Time, Leaving and the next two
	OverLimit  func() []model.TenantLimit
	Cancelled  func() int64
	Rebalances func() int64
	Logger     *slog.Logger

	reported   model.NodeStatus
	rebalances int64 // before that report
}

// Run reports at once, and then at each interval and each change of OverLimit, Cancelled or Rebalances, until ctx ends.
func (r *reporter) Run(ctx context.Context) error {
	var failing bool
	for tick := time.Tick(statusInterval); ctx.Err() == nil; {
		err := r.publish(ctx, false)
		if err != nil && !failing && ctx.Err() == nil {
			r.Logger.Warn("cannot publish the node's status", "error", err)
		}
		failing = err != nil
		r.awaitChange(ctx, tick, err == nil)
	}
	return nil
}

func (r *reporter) awaitChange(ctx context.Context, tick <-chan time.Time, watchLimits bool) {
	var look <-chan time.Time
	if watchLimits {
		look = time.Tick(limitsInterval)
	}
	for {
		select {
		case <-look:
			if !slices.Equal(r.OverLimit(), r.reported.OverLimit) || r.Cancelled() != r.reported.Cancelled ||
				r.Rebalances() != r.rebalances {
				return
			}
		case <-tick:
			return
		case <-ctx.Done():
			return
		}
	}
}

// Leave makes the last report, after Run has returned. It outlives ctx.
func (r *reporter) Leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	if err := r.publish(ctx, true); err != nil {
		r.Logger.Warn("could not say that the node is leaving", "error", err)
	}
}

func (r *reporter) publish(ctx context.Context, leaving bool) error {
	r.rebalances = r.Rebalances()
	s := r.Describe()
	s.OverLimit, s.Cancelled = r.OverLimit(), r.Cancelled()
	r.reported = s
	s.Time, s.Leaving = model.MillisOf(time.Now()), leaving
	key := []byte(model.NodeStatusKey + s.Name)
	return r.Stream.Produce(ctx, []stream.Record{{Topic: r.Topic, Key: key, Value: s.Encode()}})
}
