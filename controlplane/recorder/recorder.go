package recorder

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
)

// outcomesPerWrite bounds how long the recorder holds up the API's changes.
const outcomesPerWrite = 100

// Config holds what Run and RunHistory need.
type Config struct {
	Registry *registry.Registry
	Store    *store.Store
	Stream   stream.Stream
	Names    stream.Names
	Metrics  *metrics.Set
	Logger   *slog.Logger

	// Only RunHistory needs these. Sources and MaxEventBytes must be the same as the nodes'.
	History       *history.History
	Sources       source.Set
	MaxEventBytes int
}

func (c *Config) setDefaults() {
	c.Metrics = cmp.Or(c.Metrics, metrics.NewSet())
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
}

// Run applies outcomes to the registry until ctx ends, and then returns nil. It
// waits out faults of the database.
func Run(ctx context.Context, cfg Config) error {
	cfg.setDefaults()
	c := consumer{
		loop: stream.Consumer{
			Stream: cfg.Stream, Group: cfg.Names.RecorderGroup, Topics: []string{cfg.Names.Outcomes},
			Lag: stream.NewLagMeter(cfg.Metrics, "recorder"),
		},
		log:      cfg.Logger,
		read:     cfg.Metrics.GetOrCreateCounter("hooklane_recorder_outcomes_total"),
		failures: cfg.Metrics.GetOrCreateCounter("hooklane_recorder_errors_total"),
		sink: &registrySink{
			decoder:  decoder{cfg.Logger, cfg.Metrics.GetOrCreateCounter("hooklane_recorder_unreadable_total")},
			registry: cfg.Registry, notices: cfg.Store.Notices, detector: newDetector(),
			disabled: cfg.Metrics.GetOrCreateCounter("hooklane_recorder_disabled_endpoints_total"),
		},
	}
	return c.run(ctx)
}

type registrySink struct {
	decoder
	registry *registry.Registry
	notices  store.Notices
	detector *detector
	changes  []model.Outcome
	disabled *metrics.Counter
}

func (s *registrySink) take(r *stream.Record) (full bool, err error) {
	err = s.decode(r, func(o model.Outcome) {
		s.detector.observe(&o)
		if o.Kind == model.OutcomeHealth || o.Kind == model.OutcomeDisable || o.Kind == model.OutcomeSuspect {
			s.changes = append(s.changes, o)
		}
	})
	return len(s.changes) >= outcomesPerWrite, err
}

func (s *registrySink) flush(ctx context.Context) error {
	if len(s.changes) > 0 {
		disabled, err := s.registry.ApplyOutcomes(ctx, s.changes)
		if err != nil {
			return err
		}
		for _, o := range disabled {
			s.disabled.Inc()
			s.log.Info("endpoint disabled", "tenant", o.Tenant, "endpoint", o.Endpoint, "reason", o.Reason)
		}
		s.changes = nil
	}
	for w := s.detector; len(w.reports) > 0; {
		some := w.reports[:min(len(w.reports), outcomesPerWrite)]
		if err := s.notices.Raise(ctx, some); err != nil {
			return err
		}
		w.reports = w.reports[len(some):]
		clear(w.summed)
	}
	return nil
}

// forget leaves the detector as it is: a window with a gap in it still shows the trend.
func (*registrySink) forget(stream.Partition) {}
