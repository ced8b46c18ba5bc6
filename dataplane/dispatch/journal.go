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

// news is what the journal tells the loop: the answers to its job, or what the
// mirror has brought. They share a channel, since each outdates the one before.
type news struct {
	answered bool
	backlog.Contents
}

// journal makes the scheduler's batches durable. It alone changes the retry log.
type journal struct {
	cfg     *Config
	meters  *meters
	tracker *tracker
	mirror  *mirror // nil on one machine
	quota   *quota
	out     stream.Outbox

	jobs   <-chan job
	news   chan<- news
	quotas chan<- map[string]int64
	claims chan claim
}

func newJournal(cfg *Config, m *meters, t *tracker, q *quota, lp *loop) *journal {
	j := &journal{cfg: cfg, meters: m, tracker: t, quota: q, jobs: lp.jobs, news: lp.news, quotas: lp.quotas, claims: make(chan claim)}
	if cfg.Mirror != nil {
		j.mirror = newMirror(cfg)
	}
	return j
}

func (j *journal) run(ctx context.Context) (err error) {
	var tend <-chan time.Time
	if j.mirror != nil {
		defer j.mirror.stopReading()
		tend = time.Tick(min(tendInterval, j.cfg.KeepUnowned/2))
	}
	tidy := time.Tick(upkeepInterval)
	for err == nil {
		select {
		case next := <-j.jobs:
			err = j.do(ctx, next)
		case c := <-j.claims:
			err = j.mirror.own(ctx, c)
		case f := <-j.mirror.fetches():
			err = j.follow(ctx, f)
		case <-tidy:
			err = errors.Join(j.cfg.Log.FindOldest(), j.cfg.Log.ForgetEndings(clock()))
		case <-tend:
			err = j.cfg.Mirror.Tend(clock(), j.cfg.KeepUnowned)
		case <-ctx.Done():
			return nil
		}
		j.tellQuotas(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// do keeps to an order in which a crash at any point can repeat an attempt, but
// cannot lose a delivery or its last outcome.
func (j *journal) do(ctx context.Context, b job) error {
	for i := range b.Outcomes {
		o := &b.Outcomes[i]
		j.out.Add(j.cfg.Names.Outcomes, o.Endpoint, o.Append)
		j.meters.countEnd(o)
	}
	for i := range b.Dead {
		addDead(&j.out, j.cfg, &b.Dead[i])
		j.meters.deadLetters(b.Dead[i].Reason).Inc()
	}
	if err := j.out.Flush(ctx, j.cfg.Stream); err != nil {
		return fmt.Errorf("publish outcomes: %w", err)
	}
	if err := j.mirror.write(ctx, &b.Exchange); err != nil {
		return err
	}
	answers, err := j.cfg.Log.Exchange(&b.Exchange)
	if err != nil {
		return err
	}
	j.tracker.settle(b.Settled)
	if err := j.mirror.disown(ctx, b.disown); err != nil {
		return err
	}
	return j.tell(ctx, news{answered: true, Contents: backlog.Contents{Backlogs: answers}})
}

func (j *journal) follow(ctx context.Context, f fetch) error {
	contents, err := j.mirror.follow(f)
	if err == nil && len(contents.Notes)+len(contents.Backlogs) > 0 {
		err = j.tell(ctx, news{Contents: contents})
	}
	j.mirror.report()
	return err
}

func (j *journal) tell(ctx context.Context, n news) error {
	select {
	case j.news <- n:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (j *journal) tellQuotas(ctx context.Context) {
	if full, changed := j.quota.look(); changed {
		select {
		case j.quotas <- full:
		case <-ctx.Done():
		}
	}
}

func addDead(out *stream.Outbox, cfg *Config, d *model.Dead) {
	d.Trim(cfg.MaxEventBytes + stream.RecordOverheadBytes/2)
	out.Add(cfg.Names.Dead, d.Endpoint, d.Append)
}
