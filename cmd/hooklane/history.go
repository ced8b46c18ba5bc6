package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/history"
	"hooklane/controlplane/recorder"
	"hooklane/controlplane/replay"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/task"
)

// maxKeep is within the 20 years that Cassandra takes as a time to live.
const maxKeep = 3650 * 24 * time.Hour

// keepFlags say how long a history keeps its rows.
type keepFlags struct {
	KeepAttempts model.Duration `default:"30d" help:"How long attempts, deliveries, stats and the list of events are kept."`
	KeepPayloads model.Duration `default:"30d" help:"How long payloads are kept, and so how far back a replay reaches. No longer than --keep-attempts."`
}

func (f keepFlags) shortest() time.Duration {
	return time.Duration(min(f.KeepAttempts, f.KeepPayloads))
}

func (f keepFlags) check() error {
	if f.shortest() < time.Second || time.Duration(max(f.KeepAttempts, f.KeepPayloads)) > maxKeep {
		return errors.New("--keep-attempts and --keep-payloads must be from 1s to 3650d")
	}
	return nil
}

func (f keepFlags) config(log *slog.Logger) history.Config {
	return history.Config{KeepAttempts: time.Duration(f.KeepAttempts), KeepPayloads: f.shortest(), Logger: log}
}

type historyFlags struct {
	History string    `placeholder:"URL|none" help:"Where the history is kept: a postgres://, clickhouse:// or cassandra:// URL. By default it is in --database, or in the data dir. With none there is no history, resend or replay."`
	Keep    keepFlags `embed:""`
	Archive string    `placeholder:"URL" help:"Where recorders also write each finished day, as Parquet: s3://BUCKET/PREFIX or file:///FOLDER."`

	ReplayRate    int `default:"50" help:"Deliveries a second that a replay starts at."`
	MaxReplayRate int `default:"1000" help:"What that doubles up to while the endpoint is healthy and keeps up."`
}

func (f *historyFlags) off() bool { return strings.EqualFold(f.History, "none") }

func (f *historyFlags) check(demo bool) error {
	if err := cmp.Or(f.Keep.check(), f.checkArchive(demo)); err != nil {
		return err
	}
	switch {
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

func (f *historyFlags) checkArchive(demo bool) error {
	switch {
	case f.Archive == "":
		return nil
	case demo || f.off():
		return errors.New("--archive cannot be used with --demo or --history none")
	case f.Keep.shortest() < history.LeastKeptForArchive:
		return errors.New("--archive needs --keep-attempts and --keep-payloads of 2d or more, since a day is archived after it has ended")
	}
	if _, err := history.OpenArchive(f.Archive); err != nil {
		return fmt.Errorf("--archive %w", err)
	}
	return nil
}

func (r *roles) openHistory(ctx context.Context) (err error) {
	f := &r.flags.History
	if f.off() {
		return r.checkNoReaderLeft(ctx)
	}
	cfg := f.Keep.config(r.log)
	cfg.URL = cmp.Or(f.History, r.flags.Database)
	cfg.Withheld = func(number int64, eventType string) bool { return r.nodes().Withholds(number, eventType) }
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
		return errors.New("--history none takes a data dir that has never kept a history; " +
			"to keep next to nothing, set --keep-attempts 1s")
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

// unreadableTopicRetry is how long the history goes without a topic that it could not reach.
const unreadableTopicRetry = 30 * time.Second

// recordHistory runs the history's recorder, and starts it again whenever the nodes' settings change.
func (r *roles) recordHistory(ctx context.Context) (err error) {
	var archive *history.Archive
	if url := r.flags.History.Archive; url != "" {
		if archive, err = history.OpenArchive(url); err != nil {
			return fmt.Errorf("--archive %w", err)
		}
	}
	for ctx.Err() == nil {
		nodes := r.nodes()
		cfg := r.recorderConfig()
		cfg.History, cfg.Sources, cfg.MaxEventBytes = r.history, r.reachable(ctx, nodes.Sources), slices.Max(nodes.EventLimits)
		cfg.Sources, cfg.Archive = cfg.Sources.WithSchemas(r.schemas), archive
		record := func(ctx context.Context) error { return recorder.RunHistory(ctx, cfg) }
		awaitChange := func(ctx context.Context) error {
			if len(cfg.Sources) < len(nodes.Sources) {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, unreadableTopicRetry)
				defer cancel()
			}
			r.awaitOtherNodes(ctx, nodes)
			return nil
		}
		if err := task.RunInLayers(ctx, []task.Func{record, awaitChange}); err != nil {
			return err
		}
	}
	return nil
}

// reachable leaves out a topic that is gone or closed to this process. A node's
// flags can name one at any time, which must not stop every recorder and API.
func (r *roles) reachable(ctx context.Context, sources source.Set) source.Set {
	found := maps.Clone(sources)
	for name := range sources {
		if _, err := r.stream.Ends(ctx, name); err != nil && ctx.Err() == nil {
			r.log.Error("the history lacks a topic that the nodes read, until this process can read it too",
				"topic", name, "error", err)
			delete(found, name)
		}
	}
	return found
}
