package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	commitInterval = time.Second
	commitTimeout  = 5 * time.Second
	retryInterval  = time.Second

	// outcomesPerWrite bounds how long the recorder holds up the API's changes.
	outcomesPerWrite = 200
)

// Config holds what Run needs.
type Config struct {
	Registry *registry.Registry
	Stream   stream.Stream
	Names    stream.Names
	Metrics  *metrics.Set
	Logger   *slog.Logger
}

type recorder struct {
	registry *registry.Registry
	log      *slog.Logger
	stored   stream.Offsets // not yet committed

	read, unreadable, disabled, failures *metrics.Counter
}

// Run records outcomes until ctx ends, and then returns nil. It waits out faults
// of the database.
func Run(ctx context.Context, cfg Config) error {
	set := cmp.Or(cfg.Metrics, metrics.NewSet())
	r := &recorder{
		registry: cfg.Registry, log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), stored: stream.Offsets{},
		read:       set.GetOrCreateCounter("hooklane_recorder_outcomes_total"),
		unreadable: set.GetOrCreateCounter("hooklane_recorder_unreadable_total"),
		disabled:   set.GetOrCreateCounter("hooklane_recorder_disabled_endpoints_total"),
		failures:   set.GetOrCreateCounter("hooklane_recorder_errors_total"),
	}
	member, err := cfg.Stream.Join(ctx, stream.Group{
		Name: cfg.Names.RecorderGroup, Topics: []string{cfg.Names.Outcomes},
		Revoked: func(m stream.Member, partitions []stream.Partition, lost bool) {
			if !lost {
				r.commit(ctx, m)
			}
			for _, p := range partitions {
				delete(r.stored, p)
			}
		},
	})
	if err == nil {
		defer member.Close()
		for err == nil {
			err = r.recordInterval(ctx, member)
			r.commit(ctx, member)
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("read topic %s: %w", cfg.Names.Outcomes, err)
}

// recordInterval records until the next commit is due.
func (r *recorder) recordInterval(ctx context.Context, member stream.Member) error {
	interval, cancel := context.WithTimeout(ctx, commitInterval)
	defer cancel()
	for interval.Err() == nil {
		records, err := member.Poll(interval)
		if interval.Err() != nil && errors.Is(err, interval.Err()) {
			break
		}
		if err != nil {
			return err
		}
		for outcomes := range slices.Chunk(r.sift(records), outcomesPerWrite) {
			if err := r.store(ctx, outcomes); err != nil {
				return err
			}
		}
		r.advance(records)
	}
	return ctx.Err()
}

// sift returns the outcomes that the registry needs.
func (r *recorder) sift(records []stream.Record) []model.Outcome {
	var outcomes []model.Outcome
	for i := range records {
		record := &records[i]
		if kind := model.PeekOutcome(record.Value); kind != model.OutcomeHealth && kind != model.OutcomeDisable {
			continue
		}
		o, err := model.DecodeOutcome(record.Value)
		if err != nil {
			r.unreadable.Inc()
			r.log.Warn("skipped an unreadable outcome", "partition", record.Partition, "offset", record.Offset, "error", err)
			continue
		}
		outcomes = append(outcomes, o)
	}
	return outcomes
}

// store tries until it succeeds or ctx ends.
func (r *recorder) store(ctx context.Context, outcomes []model.Outcome) error {
	for first := true; ; first = false {
		disabled, err := r.registry.ApplyOutcomes(ctx, outcomes)
		for _, o := range disabled {
			r.disabled.Inc()
			r.log.Info("endpoint disabled", "tenant", o.Tenant, "endpoint", o.Endpoint, "reason", o.Reason)
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
		r.failures.Inc()
		if first {
			r.log.Warn("cannot store outcomes; trying again until it works", "error", err)
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// advance notes the last record of each partition's run.
func (r *recorder) advance(records []stream.Record) {
	for i := range records {
		if record := &records[i]; i+1 == len(records) || records[i+1].Partition != record.Partition {
			r.stored[stream.Partition{Topic: record.Topic, Index: record.Partition}] = record.Offset + 1
		}
	}
	r.read.Add(len(records))
}

// commit outlives ctx, so that a clean stop repeats nothing. What it fails to
// commit goes with the next one.
func (r *recorder) commit(ctx context.Context, member stream.Member) {
	if len(r.stored) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	if err := member.Commit(ctx, r.stored); err != nil {
		r.failures.Inc()
		r.log.Warn("cannot commit the recorder's offsets", "error", err)
		return
	}
	r.stored = stream.Offsets{}
}
