package intake

import (
	"context"
	"log/slog"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/dataplane/catalog"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/task"
	"hooklane/internal/trace"
	"hooklane/internal/window"
)

// stopTimeout is how long the records in hand may take to settle on a stop.
const stopTimeout = 10 * time.Second

// Config holds what an Intake needs. Without Sources it reads only
// Names.Events, and without Repeats it routes every repeat.
type Config struct {
	Stream        stream.Stream
	Names         stream.Names
	Catalog       *catalog.Catalog
	Window        *window.Window
	Sources       source.Set
	Repeats       RepeatLimits
	MaxEventBytes int
	MemoryBytes   int64 // for deferred events
	// SpareDiskBytes says how much more disk the topics may take. It is nil unless they are on the node's disk.
	SpareDiskBytes func() int64
	RetryWindow    time.Duration // from making a delivery to its deadline
	Metrics        *metrics.Set
	Logger         *slog.Logger
	Tracer         *trace.Tracer // nil turns tracing off
}

func (c *Config) topics() []string { return append([]string{c.Names.Events}, c.Sources.Names()...) }

// Intake is a member of the intake group.
type Intake struct {
	cfg         *Config
	routerState *routerState
	backlog     *backlog
	writer      *writer
	lag         *stream.LagMeter
	joined      atomic.Bool

	urgentUntil atomic.Int64 // in Unix nanoseconds; see urgentFor
}

// New returns an Intake that has not started.
func New(cfg Config) *Intake {
	in := &Intake{cfg: &cfg, routerState: newRouterState(&cfg), backlog: newBacklog(&cfg), writer: newWriter(&cfg)}
	in.routerState.live = true
	in.lag = stream.NewLagMeter(cfg.Metrics, "intake", in.backlog.events)
	return in
}

// Joined reports whether the intake has its share of the partitions.
func (in *Intake) Joined() bool { return in.joined.Load() }

// Lag returns how many events of its partitions the intake has yet to read, or has deferred.
func (in *Intake) Lag() int64 { return in.lag.Records() }

// HeldTopics returns the topics that wait for the schema registry. The usual wait for a new schema does not count.
func (in *Intake) HeldTopics() []string { return in.lag.HeldTopics(2 * time.Second) }

// OverLimit returns the tenants that have more deferred events than a tenant may have.
func (in *Intake) OverLimit() []model.TenantLimit { return in.backlog.overLimit() }

// Run routes events until ctx ends, and then settles those in hand. It is called once.
func (in *Intake) Run(ctx context.Context) (err error) {
	if in.routerState.identities, err = source.Identities(ctx, in.cfg.Stream, in.cfg.topics()); err != nil {
		return err
	}
	work, done := task.Linger(ctx, stopTimeout)
	defer done()

	// The writer, the rereads and the workers keep running until the readers have given up their partitions.
	helpers := []task.Func{in.backlog.rereadAll}
	// One core is left to the readers and to dispatch, whose work is the more urgent.
	for range max(1, runtime.GOMAXPROCS(0)-1) {
		helpers = append(helpers, in.newWorker().run)
	}
	return in.writer.serve(work, func(work context.Context) error { return in.read(ctx, work) }, helpers...)
}

// read reads until ctx ends, and then has until work ends to settle.
func (in *Intake) read(ctx, work context.Context) error {
	commits := &checkpoints{backlog: in.backlog, writer: in.writer, work: work}
	fetches := in.newFetchHandler()
	consumer := stream.Consumer{
		Stream: in.cfg.Stream, Group: in.cfg.Names.IntakeGroup, Topics: in.cfg.topics(), Lag: in.lag,
		Ready: in.cfg.Sources.Ready(),
		Start: in.cfg.Sources.Start, Resume: in.backlog.resume, Tracker: commits, Revoked: commits.revoked,
		Handle: func(ctx context.Context, records []stream.Record) error { return fetches.handle(ctx, work, records) },
		Joined: func(_ context.Context, member stream.Member) (stopping func()) {
			fetches.member = member
			return fetches.resuming.Wait
		},
		Assigned:     func(context.Context, []stream.Partition) { in.joined.Store(true) },
		CommitFailed: func(err error) { in.cfg.Logger.Warn("could not commit events", "error", err) },
	}
	return consumer.Run(ctx, work)
}
