package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"hooklane/controlplane/internal/clickhouse"
	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
	"hooklane/internal/task"
)

// ErrUnavailable is wrapped by every error of a history store that is out of reach.
var ErrUnavailable = errors.New("the history store is not available")

const (
	expiryInterval = 10 * time.Minute
	// maxAhead bounds how far in the future a row is filed.
	maxAhead = 24 * time.Hour
	// keepUsage is the least time that usage is kept, so that last year's bill for this month can still be made.
	keepUsage = 400 * 24 * time.Hour
)

// Config holds what Open needs.
type Config struct {
	URL  string // postgres://…, clickhouse://… or cassandra://…
	Path string // without a URL: the SQLite file, which is created if missing

	KeepAttempts time.Duration // also applies to events, deliveries and endpoints' stats
	KeepPayloads time.Duration
	Logger       *slog.Logger

	// Withheld, if set, reports whether events of a type from a source are kept from their tenant.
	Withheld func(source int64, eventType string) bool
}

func (c *Config) keep(t *table) time.Duration {
	switch t {
	case payloads:
		return c.KeepPayloads
	case usage:
		return max(c.KeepAttempts, keepUsage)
	default:
		return c.KeepAttempts
	}
}

// horizon returns the time before which a table's rows have expired.
func (c *Config) horizon(t *table) int64 { return time.Now().Add(-c.keep(t)).UnixMicro() }

// History is safe for concurrent use.
type History struct {
	cfg       Config
	store     backend
	migrating singleflight.Group
	migrated  atomic.Bool
}

// CheckURL says what is wrong with a Config.URL. It quotes no part of it.
func CheckURL(url string) (err error) {
	switch scheme := schemeOf(url); {
	case scheme == "cassandra":
		_, err = parseCassandraURL(url)
		return err
	case scheme == "clickhouse":
		_, err = clickhouse.ParseURL(url)
		return err
	case strings.HasPrefix(scheme, "postgres"):
		return database.CheckURL(url)
	}
	return errors.New("must be a URL that starts with postgres://, clickhouse:// or cassandra://")
}

func schemeOf(url string) string {
	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(url)), "://")
	return scheme
}

// Open waits for no server. The first call that reaches one makes the tables.
func Open(cfg Config) (h *History, err error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	h = &History{cfg: cfg}
	switch {
	case cfg.URL == "":
		h.store, err = openSQLite(cfg.Path)
	case schemeOf(cfg.URL) == "cassandra":
		h.store, err = openCassandra(&h.cfg)
	case schemeOf(cfg.URL) == "clickhouse":
		h.store, err = openClickHouse(cfg.URL)
	default:
		h.store, err = openPostgres(cfg.URL)
	}
	if err != nil {
		return nil, fmt.Errorf("history: %w", err)
	}
	return h, nil
}

// KeptUntil returns when an event and its deliveries expire.
func (h *History) KeptUntil(event model.Place) model.Millis {
	return model.Millis(event.At / 1000).Add(h.cfg.KeepAttempts)
}

// KeepsFor returns how long events are kept. A nil History keeps none.
func (h *History) KeepsFor() time.Duration {
	if h == nil {
		return 0
	}
	return h.cfg.KeepAttempts
}

// KeepsPayloadsFor is KeepsFor for payloads.
func (h *History) KeepsPayloadsFor() time.Duration {
	if h == nil {
		return 0
	}
	return h.cfg.KeepPayloads
}

// Waiting returns how many parties wait for a connection. Cassandra has so many that none does.
func (h *History) Waiting() int { return h.store.waiting() }

// Close releases the store.
func (h *History) Close() error { return h.store.close() }

// prepare waits a few seconds at most. Making the tables may take longer, and goes on.
func (h *History) prepare(ctx context.Context) error {
	if h.migrated.Load() {
		return nil
	}
	select {
	case done := <-h.migrating.DoChan("", func() (any, error) {
		err := h.store.migrate(context.WithoutCancel(ctx))
		h.migrated.Store(err == nil)
		return nil, err
	}):
		return done.Err
	case <-time.After(5 * time.Second):
		return fmt.Errorf("%w: it is still being prepared", ErrUnavailable)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *History) insert(ctx context.Context, b batch) error {
	maps.DeleteFunc(b, func(_ *table, rows []row) bool { return len(rows) == 0 })
	if len(b) == 0 {
		return nil
	}
	if err := h.prepare(ctx); err != nil {
		return err
	}
	return h.store.insert(ctx, b)
}

// Sync returns once reads show all that any process had stored before. Only a replicated store may lag.
func (h *History) Sync(ctx context.Context) error {
	if err := h.prepare(ctx); err != nil {
		return err
	}
	if s, ok := h.store.(*clickHouseStore); ok {
		return s.syncTables(ctx, storedTables()...)
	}
	return nil
}

// RunExpiry gives back the space of what has expired, until ctx ends. Any number
// of processes may. Reads show nothing that has expired, whether it runs or not.
func (h *History) RunExpiry(ctx context.Context) error {
	for {
		if err := h.Expire(ctx); err != nil && ctx.Err() == nil {
			h.cfg.Logger.Warn("cannot expire old history; trying again later", "error", err)
		}
		if task.Sleep(ctx, min(expiryInterval, h.cfg.KeepAttempts, h.cfg.KeepPayloads)) != nil {
			return nil
		}
	}
}

// Expire is one round of RunExpiry.
func (h *History) Expire(ctx context.Context) error {
	err := h.prepare(ctx)
	for _, t := range tables {
		if err == nil && !t.forever {
			err = h.store.expire(ctx, t, h.cfg.horizon(t))
		}
	}
	return err
}

// rowOf is a pointer to an R.
type rowOf[R any] interface {
	*R
	row
}

// isKey reports whether some row could have a text as the end of its key.
func isKey(text string) bool {
	return text != "" && len(text) <= 2*model.MaxNameBytes && database.Storable(text)
}

// lookUp is the store's, without the rows from outside a period, and those that have expired.
func lookUp[R any, P rowOf[R]](
	ctx context.Context, h *History, ix *index, within period, prefix []any, last []string, visit func(P) (more bool),
) error {
	last = slices.DeleteFunc(slices.Clone(last), func(text string) bool { return !isKey(text) })
	if err := h.prepare(ctx); err != nil || len(last) == 0 {
		return err
	}
	within.from = max(within.from, h.cfg.horizon(ix.table))
	return h.store.lookUp(ctx, ix, within, prefix, last, func(r row) bool {
		return !ix.forever && !within.holds(r.place().At) || visit(r.(P))
	})
}

func scan[R any, P rowOf[R]](ctx context.Context, h *History, ix *index, s model.Span, key ...any) ([]R, error) {
	if ix.order[0] == "at_us" {
		s = s.Since(h.cfg.horizon(ix.table))
	}
	if err := h.prepare(ctx); err != nil || s.Low.Compare(s.High) >= 0 {
		return nil, err
	}
	rows, err := h.store.scan(ctx, ix, key, s)
	found := make([]R, len(rows))
	for i, r := range rows {
		found[i] = *r.(P)
	}
	return found, err
}

// Checkpoint says that the history has all of a partition's records before an offset.
type Checkpoint struct {
	Topic  string
	Source int64 // stands for the partition, as in an Event
	Next   int64
}

func (*Checkpoint) place() *model.Place           { return new(model.Place) }
func (c *Checkpoint) appendFields(to []any) []any { return append(to, &c.Topic, &c.Source, &c.Next) }

// SaveCheckpoints replaces the checkpoints of some partitions.
func (h *History) SaveCheckpoints(ctx context.Context, reached []Checkpoint) error {
	b := batch{}
	for i := range reached {
		b[checkpoints] = append(b[checkpoints], &reached[i])
	}
	return h.insert(ctx, b)
}

// HasCheckpoints reports whether a recorder could go on from a copy of the history. That takes brokers.
func (h *History) HasCheckpoints(ctx context.Context) (bool, error) {
	if err := h.prepare(ctx); err != nil {
		return false, err
	}
	rows, _, err := h.store.dump(ctx, checkpoints, always, "")
	return len(rows) > 0, err
}

// Checkpoints returns the next offset of each of a topic's sources that has a checkpoint.
func (h *History) Checkpoints(ctx context.Context, topic string) (map[int64]int64, error) {
	found := map[int64]int64{}
	err := lookUp(ctx, h, checkpointsByTopic, always, nil, []string{topic}, func(c *Checkpoint) bool {
		found[c.Source] = c.Next
		return true
	})
	return found, err
}
