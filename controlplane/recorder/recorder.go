package recorder

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
)

const (
	// outcomesPerWrite bounds how long the recorder holds up the API's changes.
	outcomesPerWrite = 100
	// flushInterval is how long changes collect before they are stored together.
	flushInterval = 200 * time.Millisecond
)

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
	Archive       *history.Archive // may be nil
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
			Lag: stream.NewLagMeter(cfg.Metrics, "recorder"), FlushInterval: flushInterval,
		},
		log:      cfg.Logger,
		read:     cfg.Metrics.GetOrCreateCounter("hooklane_recorder_outcomes_total"),
		failures: cfg.Metrics.GetOrCreateCounter("hooklane_recorder_errors_total"),
		sink: &registrySink{
			decoder:  decoder{cfg.Logger, cfg.Metrics.GetOrCreateCounter("hooklane_recorder_unreadable_total")},
			registry: cfg.Registry, store: cfg.Store, detector: newDetector(),
			disabled: cfg.Metrics.GetOrCreateCounter("hooklane_recorder_disabled_endpoints_total"),
		},
	}
	return c.run(ctx)
}

type registrySink struct {
	decoder
	registry    *registry.Registry
	store       *store.Store
	detector    *detector
	changes     []model.Outcome
	redelivered []model.Outcome // by resends and replays, which may close dead letters
	disabled    *metrics.Counter
}

// take decodes few outcomes. The history needs all of each, and reads them by itself.
func (s *registrySink) take(records []stream.Record) (n int, full bool, _ error) {
	for ; n < len(records) && !s.full(); n++ {
		r := &records[n]
		if endpoint := model.PeekSuccess(r.Value); endpoint != nil {
			s.detector.observeSuccess(endpoint, model.MillisOf(r.Time))
			continue
		}
		o, err := s.decode(r)
		if err != nil {
			return n, false, err
		}
		s.detector.observe(&o)
		switch o.Kind {
		case model.OutcomeHealth, model.OutcomeDisable, model.OutcomeSuspect, model.OutcomeMoved:
			s.changes = append(s.changes, o)
		}
		if o.Status == model.DeliveryDelivered && o.Routed == 0 && o.Trigger != model.TriggerPing {
			s.redelivered = append(s.redelivered, o)
		}
	}
	return n, s.full(), nil
}

func (s *registrySink) full() bool {
	const maxRedelivered = 2000
	return len(s.changes) >= outcomesPerWrite || len(s.redelivered) >= maxRedelivered
}

func (*registrySink) prepare(context.Context) {}

func (s *registrySink) cut() storeFunc {
	changes, redelivered, reports := s.changes, s.redelivered, s.detector.takeReports()
	s.changes, s.redelivered = nil, nil
	return func(ctx context.Context, _ bool) (settled bool, _ error) {
		if err := s.apply(ctx, changes); err != nil {
			return false, err
		}
		changes = nil
		if err := s.store.DeadLetters.NoteDelivered(ctx, redelivered); err != nil {
			return false, err
		}
		for len(reports) > 0 {
			some := reports[:min(len(reports), outcomesPerWrite)]
			if err := s.store.Notices.Raise(ctx, some); err != nil {
				return false, err
			}
			reports = reports[len(some):]
		}
		return true, nil
	}
}

func (s *registrySink) apply(ctx context.Context, changes []model.Outcome) error {
	if len(changes) == 0 {
		return nil
	}
	disabled, err := s.registry.ApplyOutcomes(ctx, changes)
	if err != nil {
		return err
	}
	for _, o := range disabled {
		s.disabled.Inc()
		s.log.Info("endpoint disabled", "tenant", o.Tenant, "endpoint", o.Endpoint, "reason", o.Reason)
	}
	return nil
}

// forget leaves the detector as it is: a window with a gap in it still shows the trend.
func (*registrySink) forget(stream.Partition) {}
