package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/lanes"
)

// job is a batch, and the partitions that it is the last for.
type job struct {
	*lanes.Batch
	disown func(partition int32) bool // nil if there are none
}

// logUpdate is what the journal tells the loop: the answers to its job, or what the
// mirror has brought. They share a channel, since each outdates the one before.
type logUpdate struct {
	endsJob bool
	backlog.Contents
}

// writer makes the scheduler's batches durable. It alone changes the retry log.
type writer struct {
	cfg     *Config
	meters  *meters
	tracker *tracker
	mirror  *mirror // nil on one machine
	quota   *quota
	out     stream.Outbox

	jobs    <-chan job
	updates chan<- logUpdate
	quotas  chan<- map[string]int64
	claims  chan claim
}

func newWriter(cfg *Config, m *meters, t *tracker, q *quota, lp *loop) *writer {
	w := &writer{cfg: cfg, meters: m, tracker: t, quota: q, jobs: lp.jobs, updates: lp.updates, quotas: lp.quotas, claims: make(chan claim)}
	if cfg.Mirror != nil {
		w.mirror = newMirror(cfg)
	}
	return w
}

func (w *writer) run(ctx context.Context) (err error) {
	var tend <-chan time.Time
	if w.mirror != nil {
		defer w.mirror.stopReading()
		tend = time.Tick(min(tendInterval, w.cfg.KeepUnowned/2))
	}
	tidy := time.Tick(upkeepInterval)
	for err == nil {
		select {
		case next := <-w.jobs:
			err = w.do(ctx, next)
		case c := <-w.claims:
			err = w.mirror.own(ctx, c)
		case f := <-w.mirror.fetches():
			err = w.follow(ctx, f)
		case <-tidy:
			err = errors.Join(w.cfg.Log.FindOldest(), w.cfg.Log.DeleteOldCompletions(clock()))
		case <-tend:
			err = w.cfg.Mirror.Maintain(clock(), w.cfg.KeepUnowned)
		case <-ctx.Done():
			return nil
		}
		w.tellQuotas(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// do keeps to an order in which a crash at any point can repeat an attempt, but
// cannot lose a delivery or its last outcome.
func (w *writer) do(ctx context.Context, b job) error {
	for i := range b.Outcomes {
		o := &b.Outcomes[i]
		w.out.Add(w.cfg.Names.Outcomes, o.Endpoint, o.Append)
		w.meters.countEnd(o)
	}
	for i := range b.Dead {
		addDead(&w.out, w.cfg, &b.Dead[i])
		w.meters.deadLetters(b.Dead[i].Reason).Inc()
	}
	if err := w.out.Flush(ctx, w.cfg.Stream); err != nil {
		return fmt.Errorf("publish outcomes: %w", err)
	}
	if err := w.mirror.write(ctx, &b.Exchange); err != nil {
		return err
	}
	answers, err := w.cfg.Log.Exchange(&b.Exchange)
	if err != nil {
		return err
	}
	w.tracker.settle(b.Settled)
	if err := w.mirror.disown(ctx, b.disown); err != nil {
		return err
	}
	return w.tell(ctx, logUpdate{endsJob: true, Contents: backlog.Contents{Backlogs: answers}})
}

func (w *writer) follow(ctx context.Context, f fetch) error {
	contents, err := w.mirror.follow(f)
	if err == nil && len(contents.Health)+len(contents.Backlogs) > 0 {
		err = w.tell(ctx, logUpdate{Contents: contents})
	}
	w.mirror.report()
	return err
}

func (w *writer) tell(ctx context.Context, n logUpdate) error {
	select {
	case w.updates <- n:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) tellQuotas(ctx context.Context) {
	if full, changed := w.quota.update(); changed {
		select {
		case w.quotas <- full:
		case <-ctx.Done():
		}
	}
}

func addDead(out *stream.Outbox, cfg *Config, d *model.Dead) {
	d.Trim(cfg.MaxEventBytes + stream.RecordOverheadBytes/2)
	out.Add(cfg.Names.Dead, d.Endpoint, d.Append)
}
