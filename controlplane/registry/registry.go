package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/seal"
	"hooklane/internal/stream"
)

// The errors that callers can act on.
var (
	ErrNotFound        = errors.New("no such endpoint")
	ErrIDTaken         = errors.New("an endpoint with this id exists")
	ErrExternalIDTaken = errors.New("the tenant has another endpoint with this external_id")
	ErrTenantFull      = errors.New("the tenant has as many endpoints as its max_endpoints allows")
	ErrUnpublished     = errors.New("the change is saved, but the broker has not confirmed it; it takes effect when the broker does")
	ErrOutboxFull      = errors.New("the change was not saved, because too many others are waiting for the broker")
)

// Config holds what Open needs. The topics must exist.
type Config struct {
	Path       string // of the SQLite file, which is created if missing
	Stream     stream.Stream
	Names      stream.Names
	Partitions int32 // of the deliveries topic
	Sealer     *seal.Sealer
	Metrics    *metrics.Set
	Logger     *slog.Logger
}

// Registry is safe for concurrent use. Changes complete only while Run runs.
type Registry struct {
	db        *database
	sealer    *seal.Sealer
	publisher *publisher
}

// Open migrates the database and compares it with the config topic. It fails if
// the two do not belong together, and queues every object for an incomplete topic.
func Open(ctx context.Context, cfg Config) (*Registry, error) {
	cfg.Metrics = cmp.Or(cfg.Metrics, metrics.NewSet())
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	db, err := openDatabase(ctx, cfg.Path)
	if err != nil {
		return nil, fmt.Errorf("database %s: %w", cfg.Path, err)
	}
	r := &Registry{db: db, sealer: cfg.Sealer, publisher: newPublisher(db, cfg)}
	if err := r.reconcile(ctx, cfg); err != nil {
		return nil, errors.Join(err, db.close())
	}
	return r, nil
}

// Run publishes changes, beginning with those that an earlier process left. It
// waits out faults, and returns nil when ctx ends. Call it once.
func (r *Registry) Run(ctx context.Context) error { return r.publisher.run(ctx) }

// Close releases the database. Run must have returned.
func (r *Registry) Close() error { return r.db.close() }

// change commits what write does, then waits until the broker has everything up
// to it. It waits even if write changed nothing: the caller may be repeating a
// change that was saved but not confirmed.
func (r *Registry) change(ctx context.Context, write func(*transaction) error) error {
	revision, err := r.db.write(ctx, func(tx *transaction) error {
		if err := tx.checkOutboxRoom(ctx); err != nil {
			return err
		}
		return write(tx)
	})
	if err != nil {
		return err
	}
	return r.publisher.await(ctx, revision)
}
