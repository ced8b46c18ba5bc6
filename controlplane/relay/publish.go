package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"hooklane/internal/event"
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
			r.cfg.Logger.Warn("a row cannot be published, and stays in the table",
				"seq", row.seq, "refusal", row.refusal, "so_far", n)
		}
	}
	r.unsettled = nil
	return nil
}

// head is the envelope without its payload.
type head struct {
	Tenant      string    `json:"tenant"`
	ID          string    `json:"id"`
	Type        string    `json:"type"`
	CreatedAt   time.Time `json:"created_at"`
	OrderingKey string    `json:"ordering_key,omitempty"`
}

// record wraps a row's payload in an envelope, or says why intake would refuse it.
func (c *Config) record(r *row) (stream.Record, error) {
	if r.payloadBytes > c.MaxEventBytes {
		return stream.Record{}, fmt.Errorf("payload has %d bytes; the limit is %d", r.payloadBytes, c.MaxEventBytes)
	}
	// Checked alone, or text such as `1,"endpoint":"we_1"` would add to the envelope.
	if !json.Valid(r.payload) {
		return stream.Record{}, errors.New("payload is not valid JSON")
	}
	value, err := json.Marshal(head{r.tenant, r.id, r.eventType, r.createdAt.Time.UTC(), r.orderingKey})
	if err != nil || !r.createdAt.Valid || r.createdAt.InfinityModifier != pgtype.Finite {
		return stream.Record{}, errors.New("created_at must be a time in the years 0 to 9999")
	}
	field := `,"data":`
	if c.WholeBody {
		field = `,"payload":`
	}
	value = append(append(append(value[:len(value)-1], field...), r.payload...), '}')
	e, err := event.Parse(value, c.MaxEventBytes)
	return stream.Record{Topic: c.Topic, Key: []byte(e.Tenant), Value: value}, err
}
