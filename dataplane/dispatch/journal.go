package dispatch

import (
	"context"
	"fmt"

	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/lanes"
)

// journal makes the scheduler's batches durable.
type journal struct {
	cfg     *Config
	tracker *tracker
	out     stream.Outbox
}

func newJournal(cfg *Config, t *tracker) *journal { return &journal{cfg: cfg, tracker: t} }

func (j *journal) run(ctx context.Context, batches <-chan *lanes.Batch, answers chan<- []model.Answer) error {
	for {
		select {
		case batch := <-batches:
			answered, err := j.write(ctx, batch)
			if ctx.Err() != nil {
				return nil
			} else if err != nil {
				return err
			}
			answers <- answered
		case <-ctx.Done():
			return nil
		}
	}
}

// write keeps to an order in which a crash at any point can repeat an attempt,
// but cannot lose a delivery or its last outcome.
func (j *journal) write(ctx context.Context, b *lanes.Batch) ([]model.Answer, error) {
	for i := range b.Outcomes {
		o := &b.Outcomes[i]
		j.out.Add(j.cfg.Names.Outcomes, o.Endpoint, o.Append)
	}
	for i := range b.Dead {
		addDead(&j.out, j.cfg, &b.Dead[i])
		deadLetters(j.cfg, b.Dead[i].Reason).Inc()
	}
	if err := j.out.Flush(ctx, j.cfg.Stream); err != nil {
		return nil, fmt.Errorf("publish outcomes: %w", err)
	}
	answers, err := j.cfg.Log.Exchange(&b.Exchange)
	if err != nil {
		return nil, err
	}
	j.tracker.settle(b.Settled)
	return answers, nil
}

func addDead(out *stream.Outbox, cfg *Config, d *model.Dead) {
	d.Trim(cfg.MaxEventBytes + stream.RecordOverheadBytes/2)
	out.Add(cfg.Names.Dead, d.Endpoint, d.Append)
}
