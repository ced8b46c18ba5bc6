package registry

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/internal/cancellation"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// The errors that callers can act on.
var (
	ErrNoEndpoint              = fmt.Errorf("%w endpoint", store.ErrNotFound)
	ErrNoEndpointWithoutTenant = fmt.Errorf("%w; an external_id is found only when the call names its tenant", ErrNoEndpoint)
	ErrIDTaken                 = errors.New("an endpoint with this id exists")
	ErrUnpublished             = errors.New("the change is saved, but the broker has not confirmed it; " +
		"it takes effect when the broker does")
	ErrOutboxFull = errors.New("the change was not saved, because too many others are waiting for the broker")
)

// TenantFullError refuses an endpoint beyond its tenant's limit.
type TenantFullError struct{ Limit int }

func (e *TenantFullError) Error() string {
	return fmt.Sprintf("the tenant has as many endpoints as its max_endpoints allows (%d)", e.Limit)
}

// ExternalIDTakenError refuses an external id that another of the tenant's endpoints has.
type ExternalIDTakenError struct{ EndpointID string }

func (e *ExternalIDTakenError) Error() string {
	return "the tenant has another endpoint with this external_id: " + e.EndpointID
}

// expiryInterval is how often the store's expired rows are deleted.
const expiryInterval = time.Minute

var errUnprepared = fmt.Errorf("%w: it has not answered since this process started", store.ErrUnavailable)

// Config holds what Open needs. The topics must exist.
type Config struct {
	URL        string // a PostgreSQL database, which replicas may share
	Path       string // without a URL: the SQLite file, which is created if missing
	Stream     stream.Stream
	Broker     stream.Broker // the same as Stream, or nil on one machine
	Names      stream.Names
	Partitions int32 // that the deliveries topic has
	Sealer     *seal.Sealer
	KeepAudit  time.Duration // zero: for ever
	Metrics    *metrics.Set
	Logger     *slog.Logger

	// Exclusive keeps other such processes off a PostgreSQL database. A process without brokers must set it: its
	// config topic is in its own data dir, and would miss a change that another process took from the outbox.
	Exclusive bool

	// ExternalTopics returns the topics of events that the nodes read now, beside Names.Events. It may be nil.
	ExternalTopics func() []string
}

// Registry is safe for concurrent use. Changes complete only while Run runs.
type Registry struct {
	cfg             Config
	db              *configDB
	publisher       *publisher
	renewClaim      task.Func    // nil unless Config.Exclusive is set for PostgreSQL
	ready           *database.DB // db, but its calls fail until prepared is set
	store           *store.Store
	types           typeCache
	keys            *keyring
	names           *nameCache
	rules           cancellation.Index
	firstPartitions atomic.Int32 // as in layout
	prepared        atomic.Bool  // the database is migrated, and belongs with the topic
}

// Open migrates the database and compares it with the config topic. It fails if
// the two do not belong together, and fills an incomplete topic. If PostgreSQL is
// unreachable, all that is left to Run, and calls return store.ErrUnavailable until it is done.
func Open(ctx context.Context, cfg Config) (*Registry, error) {
	r, err := connect(cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Exclusive && cfg.URL != "" {
		r.renewClaim, err = r.db.Claim(ctx)
	}
	if err == nil {
		err = r.prepare(ctx)
	}
	switch {
	case errors.Is(err, store.ErrUnavailable) && database.Transient(err):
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
	r = &Registry{cfg: cfg, db: &configDB{keys: cfg.Sealer}, keys: newKeyring(), names: newNameCache()}
	if cfg.URL != "" {
		if r.db.DB, err = database.OpenPostgres(cfg.URL); err != nil {
			return nil, fmt.Errorf("the database's URL %w", err)
		}
	} else if r.db.DB, err = database.OpenSQLite(cfg.Path, "secure_delete(ON)"); err != nil { // a destroyed key leaves no trace
		return nil, fmt.Errorf("database %s: %w", cfg.Path, err)
	}
	cfg.Metrics.GetOrCreateGauge(`hooklane_database_waiting_tenants{store="config"}`, func() float64 { return float64(r.db.Waiting()) })
	r.ready = r.db.Gated(r.checkPrepared)
	r.store = store.New(r.ready, cfg.Sealer)
	r.publisher = newPublisher(r.db, cfg)
	return r, nil
}

// Run publishes changes, its own and those that any other process left. It waits
// out faults, and returns nil when ctx ends. Call it once.
func (r *Registry) Run(ctx context.Context) error {
	parts := []task.Func{r.run, r.followKeys}
	if r.renewClaim != nil {
		parts = append(parts, r.renewClaim)
	}
	return task.RunInLayers(ctx, parts)
}

func (r *Registry) run(ctx context.Context) error {
	for !r.prepared.Load() {
		if task.Sleep(ctx, sweepInterval) != nil {
			return nil
		}
		if err := r.prepare(ctx); err != nil && !errors.Is(err, store.ErrUnavailable) && ctx.Err() == nil {
			return err
		}
	}
	defer task.Every(ctx, expiryInterval, func(ctx context.Context) {
		r.store.DeleteExpired(ctx, r.cfg.KeepAudit, r.cfg.Logger)
		if err := r.deleteExpiredRules(ctx); err != nil && ctx.Err() == nil {
			r.cfg.Logger.Debug("cannot delete expired cancellations", "error", err)
		}
	})()
	defer task.Every(ctx, expiryInterval, r.tidyTopic)()
	defer task.Every(ctx, typesInterval, r.refreshTypes)()
	defer task.Every(ctx, namesInterval, func(ctx context.Context) {
		_ = r.checkNames(ctx) // the publisher reports an outage
	})()
	defer task.Every(ctx, erasuresInterval, r.completeErasures)()
	r.refreshTypes(ctx)
	return r.publisher.run(ctx)
}

// Ready says why the database cannot be used now.
func (r *Registry) Ready(ctx context.Context) error {
	return cmp.Or(r.db.Call(ctx, r.db.Reader.PingContext), r.checkPrepared())
}

func (r *Registry) checkPrepared() error {
	if !r.prepared.Load() {
		return errUnprepared
	}
	return nil
}

// Store returns the database's other tables.
func (r *Registry) Store() *store.Store { return r.store }

// Partitions returns how many partitions the deliveries topic had when the process started.
func (r *Registry) Partitions() int32 { return r.cfg.Partitions }

// HasBrokers reports whether this is a cluster. On one machine, endpoints are never moved.
func (r *Registry) HasBrokers() bool { return r.cfg.Broker != nil }

// Close releases the database. Run must have returned.
func (r *Registry) Close() error {
	r.store.Claims.Flush()
	return r.db.Close()
}

// change commits what write does, then waits until the broker has everything up
// to it. It waits even if write changed nothing: the caller may be repeating a
// change that was saved but not confirmed.
func (r *Registry) change(ctx context.Context, write func(context.Context, *transaction) error) error {
	revision, err := r.write(ctx, func(ctx context.Context, tx *transaction) error {
		rows, err := database.Value[int](ctx, tx, `SELECT count(*) FROM outbox`)
		if err != nil || rows >= maxOutboxRows {
			return cmp.Or(err, ErrOutboxFull)
		}
		return write(ctx, tx)
	})
	if err != nil {
		return err
	}
	return r.publisher.await(ctx, revision)
}

func (r *Registry) write(ctx context.Context, f func(context.Context, *transaction) error) (revision int64, err error) {
	if err := r.checkPrepared(); err != nil {
		return 0, err
	}
	return r.db.write(ctx, f)
}

func now() model.Millis { return model.MillisOf(time.Now()) }

//go:embed migrations
var migrations embed.FS

// configDB is the database as config changes use it.
type configDB struct {
	*database.DB
	keys    *seal.Sealer
	highest atomic.Int64 // the highest revision that this process has seen committed

	recordLimit atomic.Int64 // the bytes that a record of the config topic may have
}

func (db *configDB) migrate(ctx context.Context) error {
	err := db.Migrate(ctx, database.Schema{Files: migrations, Dir: "migrations", Versions: "goose_db_version"})
	if err != nil || !db.IsPostgres() {
		return err
	}
	return db.Migrate(ctx, database.Schema{Files: migrations, Dir: "migrations/postgres", Versions: "goose_postgres_version"})
}

// transaction holds the lock on the database's revision.
type transaction struct {
	store.Tx
	revision int64
	sealer   *seal.Sealer // seals with the master key that the database names

	recordLimit  int
	loadedLayout *layout
	places       bool // it has changed the layout or a placement
}

func (tx *transaction) nextRevision() int64 {
	tx.revision++
	return tx.revision
}

// write runs f in a transaction, and returns the database's revision after it.
// The lock lasts until the commit, so revisions become visible in their order.
func (db *configDB) write(ctx context.Context, f func(context.Context, *transaction) error) (revision int64, err error) {
	seen := db.highest.Load()
	err = db.Transact(ctx, func(ctx context.Context, begun *database.Tx) (err error) {
		tx := &transaction{Tx: store.Tx{Tx: begun}, recordLimit: int(db.recordLimit.Load())}
		var key string
		const lock = `UPDATE registry SET revision = revision RETURNING revision, master_key`
		if err := database.Row(ctx, tx, []any{&tx.revision, &key}, lock); err != nil {
			return err
		}
		if tx.revision < seen { // nodes would ignore the change, whose revision looks old
			return fmt.Errorf("database %s has gone back from revision %d to %d, as after a failover that lost commits: "+
				"restart the API, which says how to go on", db.Name, seen, tx.revision)
		}
		if tx.sealer, err = db.sealer(key); err != nil {
			return err
		}
		if err := f(ctx, tx); err != nil {
			return err
		}
		revision = tx.revision
		tx.Exec(ctx, `UPDATE registry SET revision = $1,
			guarded_revision = CASE WHEN guarded_revision > 0 OR $2 THEN $1 ELSE guarded_revision END`, revision, tx.places)
		return nil
	})
	if err == nil {
		db.noteCommitted(revision)
	}
	return revision, err
}

func (db *configDB) sealer(fingerprint string) (*seal.Sealer, error) {
	return store.SealerFor(db.keys, fingerprint, "database "+db.Name)
}

// noteCommitted records that a revision is committed.
func (db *configDB) noteCommitted(revision int64) {
	for old := db.highest.Load(); revision > old && !db.highest.CompareAndSwap(old, revision); {
		old = db.highest.Load()
	}
}
