package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/paging"
	"hooklane/controlplane/store"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

const (
	maxEventTypes = 1000
	// maxTypeBytes keeps a type within a record of the config topic.
	maxTypeBytes  = 192 << 10
	typesInterval = time.Second
)

// The errors of the catalog that callers can act on.
var (
	ErrCatalogFull  = fmt.Errorf("the catalog has its limit of %d event types", maxEventTypes)
	ErrTypeTooLarge = fmt.Errorf("an event type may have %d KiB, with all its schemas and examples", maxTypeBytes>>10)
	ErrNoEventType  = fmt.Errorf("%w event type", store.ErrNotFound)
)

// EventType is an entry of the catalog.
type EventType struct {
	*model.EventType       // nil once the type is deleted
	Position         int64 // rises with each type created

	key      string
	revision int64
}

func (t *EventType) config() model.Config {
	return model.Config{Kind: model.ConfigType, ID: t.key, Revision: t.revision, Type: t.EventType}
}

const typeExists = `definition <> 'null'`

// EventTypes lists event types, newest first. before is the Next of the page before, or zero.
func (r *Registry) EventTypes(ctx context.Context, before int64, limit int) (paging.Page[EventType, int64], error) {
	found, err := eventTypeRows.Select(ctx, r.ready, `WHERE `+typeExists+` AND created_revision < $1 ORDER BY created_revision DESC LIMIT $2`,
		cmp.Or(before, math.MaxInt64), limit+1)
	return paging.Cut(found, limit, func(t *EventType) int64 { return t.Position }), err
}

// UpdateEventType saves what edit makes of a type. Nil stands for no type, as edit's argument and as its result.
// edit runs outside the revision lock, so it may compile schemas. If the type changes meanwhile, edit runs
// again, under the lock. Only the operator can cause that.
func (r *Registry) UpdateEventType(
	ctx context.Context, name string, edit func(*model.EventType) (*model.EventType, error),
) error {
	if !database.Storable(name) {
		return ErrNoEventType
	}
	t, err := loadEventType(ctx, r.ready, name)
	if err != nil {
		return err
	}
	if t.EventType, err = edit(t.EventType); err != nil {
		return err
	}
	err = r.change(ctx, func(ctx context.Context, tx *transaction) error {
		old, err := loadEventType(ctx, tx, name)
		if err == nil && old.revision != t.revision {
			t.EventType, err = edit(old.EventType)
		}
		t.Position, t.revision = old.Position, tx.nextRevision()
		if err == nil && old.EventType == nil {
			t.Position, err = t.revision, tx.checkCatalogRoom(ctx)
		}
		if err != nil {
			return err
		}
		if definition, err := json.Marshal(t.EventType); err != nil || len(definition) > maxTypeBytes {
			return cmp.Or(err, ErrTypeTooLarge)
		}
		eventTypeRows.Save(ctx, tx, &t)
		tx.Audit(ctx, "", name)
		return tx.enqueue(ctx, t.config(), old.revision)
	})
	if err == nil {
		err = r.checkPublished(t.config())
	}
	if err == nil || errors.Is(err, ErrUnpublished) {
		r.refreshTypes(ctx)
	}
	return err
}

func (tx *transaction) checkCatalogRoom(ctx context.Context) error {
	count, err := database.Value[int](ctx, tx, `SELECT count(*) FROM event_types WHERE `+typeExists)
	if count >= maxEventTypes {
		return ErrCatalogFull
	}
	return err
}

// loadEventType returns an entry with no definition if the catalog has no such type.
func loadEventType(ctx context.Context, db database.Conn, name string) (EventType, error) {
	return eventTypeRows.First(ctx, db, EventType{key: contract.Key(name)}, `WHERE id = $1`, contract.Key(name))
}

var eventTypeRows = database.Table[EventType]{
	Name: `event_types`, Key: `id`, Columns: `id, definition, created_revision, revision`,
	Fields: func(t *EventType) []any {
		return []any{&t.key, database.JSON{Of: &t.EventType}, &t.Position, &t.revision}
	},
}

// typeCache keeps what has been compiled of the catalog.
type typeCache struct {
	mu       sync.RWMutex
	catalog  contract.Catalog
	revision int64 // the highest revision in the catalog
}

// Catalog returns the event types as they are now. It reads only the types that have changed.
func (r *Registry) Catalog(ctx context.Context) (contract.Catalog, error) {
	c := &r.types
	c.mu.RLock()
	known := c.revision
	c.mu.RUnlock()
	changed, err := eventTypeRows.Select(ctx, r.ready, `WHERE revision > $1`, known)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range changed {
		c.catalog, c.revision = c.catalog.With(t.key, t.revision, t.EventType), max(c.revision, t.revision)
	}
	return c.catalog, err
}

// RecentCatalog returns the event types without asking the database. It may lack the changes that other
// replicas made in the last second, or during an outage.
func (r *Registry) RecentCatalog() contract.Catalog {
	r.types.mu.RLock()
	defer r.types.mu.RUnlock()
	return r.types.catalog
}

func (r *Registry) refreshTypes(ctx context.Context) {
	_, _ = r.Catalog(ctx) // the publisher reports an outage
}
