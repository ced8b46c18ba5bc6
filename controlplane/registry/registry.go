package registry

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
)

// The errors that callers can act on.
var (
	ErrNotFound        = errors.New("no such") // the kind of object follows
	ErrIDTaken         = errors.New("an endpoint with this id exists")
	ErrExternalIDTaken = errors.New("the tenant has another endpoint with this external_id")
	ErrTenantFull      = errors.New("the tenant has as many endpoints as its max_endpoints allows")
	ErrUnpublished     = errors.New("the change is saved, but the broker has not confirmed it; it takes effect when the broker does")
	ErrOutboxFull      = errors.New("the change was not saved, because too many others are waiting for the broker")
	ErrUnavailable     = database.ErrUnavailable
)

var errNoEndpoint = fmt.Errorf("%w endpoint", ErrNotFound)

var errUnprepared = fmt.Errorf("%w: it has not answered since this process started", ErrUnavailable)

// Config holds what Open needs. The topics must exist.
type Config struct {
	URL        string // of a PostgreSQL database, which replicas may share
	Path       string // without a URL: of the SQLite file, which is created if missing
	Stream     stream.Stream
	Names      stream.Names
	Partitions int32 // of the deliveries topic
	Sealer     *seal.Sealer
	KeepAudit  time.Duration // zero: for ever
	Metrics    *metrics.Set
	Logger     *slog.Logger

	// FurtherTopics returns the topics of events that the nodes read now, beside Names.Events. It may be nil.
	FurtherTopics func() []string
}

// Registry is safe for concurrent use. Changes complete only while Run runs.
type Registry struct {
	cfg       Config
	db        *store
	publisher *publisher
	dataKeys  keyCache
	types     typeCache
	prepared  atomic.Bool // the database is migrated, and belongs with the topic
}

// Open migrates the database and compares it with the config topic. It fails if
// the two do not belong together, and fills an incomplete topic. If PostgreSQL is
// away, all that is left to Run, and calls return ErrUnavailable until it is done.
func Open(ctx context.Context, cfg Config) (*Registry, error) {
	r, err := connect(cfg)
	if err != nil {
		return nil, err
	}
	switch err := r.prepare(ctx); {
	case errors.Is(err, ErrUnavailable) && database.Passing(err):
		r.cfg.Logger.Warn("starting without the database", "error", err)
	case err != nil:
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// CheckURL says what is wrong with a Config.URL. It quotes no part of it.
func CheckURL(url string) error { return database.CheckURL(url) }

func connect(cfg Config) (r *Registry, err error) {
	cfg.Metrics = cmp.Or(cfg.Metrics, metrics.NewSet())
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	r = &Registry{cfg: cfg, db: &store{keys: cfg.Sealer, postgres: cfg.URL != ""}}
	if cfg.URL != "" {
		if r.db.DB, err = database.OpenPostgres(cfg.URL); err != nil {
			return nil, fmt.Errorf("the database's URL %w", err)
		}
	} else if r.db.DB, err = database.OpenSQLite(cfg.Path, "secure_delete(ON)"); err != nil { // a destroyed key leaves no trace
		return nil, fmt.Errorf("database %s: %w", cfg.Path, err)
	}
	cfg.Metrics.GetOrCreateGauge(`hooklane_database_waiting_tenants{store="config"}`, func() float64 { return float64(r.db.Waiting()) })
	r.publisher = newPublisher(r.db, cfg)
	return r, nil
}

// Run publishes changes, its own and those that any other process left. It waits
// out faults, and returns nil when ctx ends. Call it once.
func (r *Registry) Run(ctx context.Context) error {
	for !r.prepared.Load() {
		select {
		case <-time.After(sweepInterval):
		case <-ctx.Done():
			return nil
		}
		if err := r.prepare(ctx); err != nil && !errors.Is(err, ErrUnavailable) && ctx.Err() == nil {
			return err
		}
	}
	defer stream.Every(ctx, tidyInterval, r.tidy)()
	defer stream.Every(ctx, typesInterval, r.refreshTypes)()
	defer stream.Every(ctx, erasuresInterval, r.completeErasures)()
	r.refreshTypes(ctx)
	return r.publisher.run(ctx)
}

// Ready says why the database cannot be used now.
func (r *Registry) Ready(ctx context.Context) error {
	if err := r.db.Call(ctx, r.db.Reader.PingContext); err != nil || r.prepared.Load() {
		return err
	}
	return errUnprepared
}

// Partitions returns the partition count of the deliveries topic.
func (r *Registry) Partitions() int32 { return r.cfg.Partitions }

// Close releases the database. Run must have returned.
func (r *Registry) Close() error { return r.db.Close() }

// change commits what write does, then waits until the broker has everything up
// to it. It waits even if write changed nothing: the caller may be repeating a
// change that was saved but not confirmed.
func (r *Registry) change(ctx context.Context, write func(context.Context, *transaction) error) error {
	revision, err := r.write(ctx, func(ctx context.Context, tx *transaction) error {
		if err := tx.checkOutboxRoom(ctx); err != nil {
			return err
		}
		return write(ctx, tx)
	})
	if err != nil {
		return err
	}
	return r.publisher.await(ctx, revision)
}

func (r *Registry) write(ctx context.Context, f func(context.Context, *transaction) error) (revision int64, err error) {
	if !r.prepared.Load() {
		return 0, errUnprepared
	}
	return r.db.write(ctx, f)
}

// save is for what nodes do not read.
func (r *Registry) save(ctx context.Context, f func(context.Context, *transaction) error) error {
	_, err := r.write(ctx, f)
	return err
}

// exec runs one statement that needs no turn on the revision's lock.
func (r *Registry) exec(ctx context.Context, statement string, args ...any) error {
	if !r.prepared.Load() {
		return errUnprepared
	}
	return r.db.Exec(ctx, statement, args...)
}

// list returns the rows of a query, each read by scan.
func list[T any](ctx context.Context, r *Registry, scan func(*sql.Rows, *T) error, statement string, args ...any) ([]T, error) {
	return read(ctx, r, func(ctx context.Context, q querier) ([]T, error) {
		return database.Collect(ctx, q, scan, statement, args...)
	})
}

func scanOne[T any](rows *sql.Rows, v *T) error { return rows.Scan(v) }

func now() model.Millis { return model.MillisOf(time.Now()) }

func read[T any](ctx context.Context, r *Registry, f func(context.Context, querier) (T, error)) (found T, err error) {
	if !r.prepared.Load() {
		return found, errUnprepared
	}
	return database.Query(ctx, r.db.DB, f)
}
