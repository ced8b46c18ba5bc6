package relay

import (
	"context"
	"errors"
	"fmt"

	"hooklane/internal/stream"
)

// publish returns nil once each row is acknowledged or has its refusal.
func (r *Relay) publish(ctx context.Context, batch []row) error {
	records := make([]stream.Record, 0, len(batch))
	for i := range batch {
		if record, err := r.cfg.record(&batch[i]); err != nil {
			batch[i].refusal = err.Error()
		} else {
			records = append(records, record)
		}
	}
	err := r.cfg.Stream.Produce(ctx, records)
	if !errors.Is(err, stream.ErrTooLarge) {
		return err
	}
	// The topic takes less than the event limit, and does not say which row is over.
	if len(batch) == 1 {
		batch[0].refusal = err.Error()
		return nil
	}
	if err := r.publish(ctx, batch[:len(batch)/2]); err != nil {
		return err
	}
	return r.publish(ctx, batch[len(batch)/2:])
}

// settle brings the table up to date with what was published.
func (r *Relay) settle(ctx context.Context) error {
	if r.unsettled == nil {
		return nil
	}
	if err := r.db.settle(ctx, r.unsettled); err != nil {
		return fmt.Errorf("clear published rows: %w", err)
	}
	for _, row := range r.unsettled {
		if row.refusal == "" {
			r.published.Inc()
			continue
		}
		r.refused.Inc()
		// Each power of two is logged, so that a table full of them cannot flood the log.
		if n := r.refused.Get(); n&(n-1) == 0 {
			r.cfg.Logger.Warn("a row cannot be published, and stays in the table", "seq", row.seq, "refusal", row.refusal, "so_far", n)
		}
	}
	r.unsettled = nil
	return nil
}
