package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"hooklane/controlplane/history"
	"hooklane/controlplane/replay"
	"hooklane/internal/model"
	"hooklane/internal/source"
)

// maxKeep is within the 20 years that Cassandra takes as a time to live.
const maxKeep = 3650 * 24 * time.Hour

type historyFlags struct {
	History      string         `placeholder:"URL|none" help:"Where the history is kept: a postgres:// or cassandra:// URL. By default it is in --database, or in the data dir. With none there is no history, resend or replay."`
	KeepAttempts model.Duration `default:"30d" help:"How long attempts, deliveries, stats and the list of events are kept."`
	KeepPayloads model.Duration `default:"30d" help:"How long payloads are kept, and so how far back a replay reaches. No longer than --keep-attempts."`

	ReplayRate    int `default:"50" help:"Deliveries a second that a replay starts at."`
	MaxReplayRate int `default:"1000" help:"What that doubles up to while the endpoint is healthy and keeps up."`
}

func (f *historyFlags) off() bool { return strings.EqualFold(f.History, "none") }

func (f *historyFlags) check(demo bool) error {
	switch shortest, longest := min(f.KeepAttempts, f.KeepPayloads), max(f.KeepAttempts, f.KeepPayloads); {
	case time.Duration(shortest) < time.Second || time.Duration(longest) > maxKeep:
		return errors.New("--keep-attempts and --keep-payloads must be from 1s to 3650d")
	case f.ReplayRate < 1 || f.MaxReplayRate < f.ReplayRate:
		return errors.New("--replay-rate must be from 1 to --max-replay-rate")
	case f.History == "" || f.off():
		return nil
	case demo:
		return errors.New("--demo cannot be used with --history: its samples would stay there")
	}
	if err := history.CheckURL(f.History); err != nil {
		return fmt.Errorf("--history %w", err)
	}
	return nil
}

func (r *roles) openHistory(ctx context.Context) (err error) {
	f := &r.flags.History
	if f.off() {
		return r.checkNoReaderLeft(ctx)
	}
	cfg := history.Config{
		URL: cmp.Or(f.History, r.flags.Database), Logger: r.log,
		Withheld:     func(number int64, eventType string) bool { return r.nodes().Withholds(number, eventType) },
		KeepAttempts: time.Duration(f.KeepAttempts), KeepPayloads: time.Duration(min(f.KeepPayloads, f.KeepAttempts)),
	}
	if cfg.URL == "" {
		cfg.Path = r.dir.Path(historyFile)
	}
	if r.history, err = history.Open(cfg); err != nil {
		return err
	}
	r.closers = append(r.closers, r.history.Close)
	r.metrics.NewGauge(`hooklane_database_waiting_tenants{store="history"}`, func() float64 { return float64(r.history.Waiting()) })
	if r.flags.runs(roleRecorder) {
		r.workers = append(r.workers, r.history.RunExpiry, r.recordHistory)
	}
	return nil
}

// checkNoReaderLeft keeps the local log from filling the disk: it holds records until every group has read them.
func (r *roles) checkNoReaderLeft(ctx context.Context) error {
	if len(r.flags.Stream.Brokers) > 0 {
		return nil
	}
	committed, err := r.stream.Committed(ctx, r.names.HistoryGroup, r.names.Events)
	if len(committed) > 0 {
		return errors.New("--history none takes a data dir that has never kept a history; to keep next to nothing, set --keep-attempts 1s")
	}
	return err
}

func (r *roles) newReplays() *replay.Service {
	f := r.flags
	return replay.New(replay.Config{
		Registry: r.registry, Store: r.registry.Store(), History: r.history, Stream: r.stream, Names: r.names, Window: r.window,
		Nodes: func() (source.Set, time.Duration) {
			nodes := r.nodes()
			return nodes.Sources, nodes.RetryWindow
		},
		Rate: f.History.ReplayRate, MaxRate: f.History.MaxReplayRate,
		MaxEventBytes: int(f.MaxEventBytes), Metrics: r.metrics, Logger: r.log,
	})
}
