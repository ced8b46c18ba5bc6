package recorder

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/history"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	archiveCheckInterval = time.Second
	archiveRetryInterval = time.Minute
)

// archiver archives each day that ends. Of all the recorders, the one that owns the first partition of outcomes does.
type archiver struct {
	cfg      *Config
	group    stream.Group
	history  progress
	archiver *history.Archiver

	waiting  *metrics.Gauge
	failures *metrics.Counter
	next     time.Time // nothing is due before this
}

func newArchiver(cfg *Config, c *stream.Consumer) *archiver {
	return &archiver{
		cfg: cfg, group: stream.Group{Name: c.Group, Topics: c.Topics, Start: c.Start}, history: c.Lag,
		archiver: cfg.History.NewArchiver(cfg.Archive),
		waiting:  cfg.Metrics.GetOrCreateGauge("hooklane_archive_waiting_days", nil),
		failures: cfg.Metrics.GetOrCreateCounter("hooklane_archive_errors_total"),
	}
}

func (a *archiver) inCharge() bool {
	return slices.Contains(a.history.Owned(), stream.Partition{Topic: a.cfg.Names.Outcomes})
}

// check is called at each archiveCheckInterval.
func (a *archiver) check(ctx context.Context) {
	now := time.Now()
	if !a.inCharge() {
		a.waiting.Set(0)
		return
	}
	if now.Before(a.next) {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer task.Every(ctx, archiveCheckInterval, func(context.Context) {
		if !a.inCharge() {
			cancel()
		}
	})()

	err := a.awaitHistory(ctx)
	if err == nil {
		err = a.archiver.Run(ctx, now, func(days int) { a.waiting.Set(float64(days)) })
	}
	switch {
	case err == nil:
		const day = 24 * time.Hour
		a.next = now.Add(-history.ArchiveDelay).Truncate(day).Add(day + history.ArchiveDelay)
	case ctx.Err() == nil:
		a.failures.Inc()
		a.cfg.Logger.Warn("cannot archive the history; trying again in a minute", "error", err)
		a.next = time.Now().Add(archiveRetryInterval)
	}
}

// awaitHistory returns once all the recorders together have stored what is on the topics now.
func (a *archiver) awaitHistory(ctx context.Context) error {
	owed, err := stream.GroupLag(ctx, a.cfg.Stream, a.group)
	for err == nil && len(owed) > 0 {
		if err := task.Sleep(ctx, archiveCheckInterval); err != nil {
			return err
		}
		var lag stream.Lag
		if lag, err = a.lagOfRecords(ctx); err == nil {
			maps.DeleteFunc(owed, func(p stream.Partition, was stream.Range) bool {
				is, behind := lag[p]
				return !behind || is.Next >= was.End
			})
		}
	}
	return err
}

// lagOfRecords is the group's lag without the offsets that hold no record, which no commit ever passes.
func (a *archiver) lagOfRecords(ctx context.Context) (stream.Lag, error) {
	lag, err := stream.GroupLag(ctx, a.cfg.Stream, a.group)
	if err != nil || len(lag) == 0 {
		return lag, err
	}
	from := stream.Offsets{}
	for p, r := range lag {
		from[p] = r.Next
	}
	skipping, cancel := context.WithTimeout(ctx, archiveCheckInterval)
	defer cancel()
	past, err := a.cfg.Stream.SkipGaps(skipping, from)
	for p, next := range past {
		lag[p] = stream.Range{Next: next, End: lag[p].End}
	}
	return lag, err
}
