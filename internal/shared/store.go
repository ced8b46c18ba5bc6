package shared

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	json "github.com/go-json-experiment/json/v1"

	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const defaultRound = 5 * time.Second

// Config holds what Open needs.
type Config struct {
	Broker stream.Broker
	Prefix string
	// Round is how often a declaration is renewed while processes disagree. The default is 5 s. With a shorter round,
	// a removed topic is noticed sooner, but so is a stalled process taken for gone.
	Round   time.Duration
	Metrics *metrics.Set
	Logger  *slog.Logger
}

// Store is a process's copy of the declarations. Nodes and Recorders are safe for concurrent use.
type Store struct {
	cfg      Config
	topic    string
	follower *stream.Follower // nil after it has failed

	declarations declarations
	own          []Settings
	stale        bool // nodes and recorders are behind declarations

	nodes     atomic.Pointer[Nodes]
	recorders atomic.Pointer[[]Recorder]
	differ    *metrics.Gauge // 1 while the processes of a role disagree
}

// Open creates the topic if it is missing, and reads it to its end.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	cfg.Round = cmp.Or(cfg.Round, defaultRound)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	b := &Store{cfg: cfg, topic: source.StartsTopic(cfg.Prefix)}
	b.recorders.Store(new([]Recorder))
	b.differ = cmp.Or(cfg.Metrics, metrics.NewSet()).GetOrCreateGauge("hooklane_settings_differ", nil)
	if err := b.connect(ctx); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// Nodes returns nil until a node has declared its settings.
func (b *Store) Nodes() *Nodes { return b.nodes.Load() }

// Recorders returns the settings that recorders have now, the newest first.
func (b *Store) Recorders() []Recorder { return *b.recorders.Load() }

// Declare stores settings of this process, which Run then keeps from expiring. Call it before Run.
func (b *Store) Declare(ctx context.Context, s Settings) error {
	b.own = append(b.own, s)
	if current := b.declarations.current(s.role()); len(current) > 0 && current[0].key == s.key() {
		return nil
	}
	return b.write(ctx, b.declarations.atStart(s))
}

// Run follows the topic until ctx ends, and then returns nil. It waits out
// every fault, since what was last read is better than stopping the process.
func (b *Store) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := b.step(ctx); err != nil && ctx.Err() == nil {
			b.cfg.Logger.Warn("cannot follow the shared settings; trying again", "topic", b.topic,
				"error", errors.Join(err, b.Close()))
			_ = task.Sleep(ctx, b.cfg.Round) // the loop looks at ctx
		}
	}
	return nil
}

// Close must not run beside Run.
func (b *Store) Close() error {
	if b.follower == nil {
		return nil
	}
	err := b.follower.Close()
	b.follower = nil
	return err
}

func (b *Store) connect(ctx context.Context) (err error) {
	if err := source.EnsureStarts(ctx, b.cfg.Broker, b.cfg.Prefix); err != nil {
		return err
	}
	if b.follower, err = stream.NewFollower(ctx, b.cfg.Broker, b.topic, stream.AtBeginning, b.apply); err != nil {
		return err
	}
	b.declarations = declarations{}
	return b.catchUp(ctx)
}

func (b *Store) step(ctx context.Context) error {
	if b.follower == nil {
		return b.connect(ctx)
	}
	for _, s := range b.own {
		if d, due := b.declarations.renewal(s, time.Now(), b.cfg.Round); due {
			if err := b.write(ctx, d); err != nil {
				return err
			}
		}
	}
	if _, err := b.follower.PollFor(ctx, b.cfg.Round/5); err != nil {
		return err
	}
	return b.publish(ctx)
}

func (b *Store) write(ctx context.Context, d declaration) error {
	value, err := json.Marshal(d)
	if err == nil {
		err = b.cfg.Broker.Produce(ctx, []stream.Record{{Topic: b.topic, Key: []byte(d.Settings.key()), Value: value}})
	}
	if err != nil {
		return fmt.Errorf("store the %s's settings in topic %s: %w", d.role(), b.topic, err)
	}
	return b.catchUp(ctx)
}

func (b *Store) catchUp(ctx context.Context) error {
	if err := b.follower.CatchUp(ctx); err != nil {
		return err
	}
	return b.publish(ctx)
}

func (b *Store) apply(r *stream.Record) error {
	d := declaration{key: string(r.Key), seen: time.Now()}
	if json.Unmarshal(r.Value, &d) != nil || d.Version != declarationVersion {
		return fmt.Errorf("%s at offset %d: the record is damaged, or from a newer version", b.topic, r.Offset)
	}
	if d.role() != "" {
		b.declarations[d.key], b.stale = d, true
	}
	return nil
}

// publish shows what has been read to Nodes and Recorders.
func (b *Store) publish(ctx context.Context) error {
	if !b.stale {
		return nil
	}
	last := b.Nodes()
	nodes, err := b.mergeNodes(ctx, last)
	if err != nil {
		return err
	}
	b.nodes.Store(nodes)
	if last != nil && last != nodes {
		close(last.Replaced)
	}
	var recorders []Recorder
	for _, d := range b.declarations.current("recorder") {
		recorders = append(recorders, *d.Recorder)
	}
	b.recorders.Store(&recorders)

	if len(recorders) <= 1 && len(b.declarations.current("node")) <= 1 {
		b.differ.Set(0)
	} else if b.differ.Get() == 0 {
		b.differ.Set(1)
		b.cfg.Logger.Info("nodes or recorders differ in settings that they share, as in a rolling restart", "topic", b.topic)
	}
	b.stale = false
	return nil
}
