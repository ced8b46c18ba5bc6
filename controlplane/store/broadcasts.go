package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/paging"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
	"hooklane/internal/seal"
)

const (
	// broadcastOwner starts the name that a broadcast's event is sealed under.
	broadcastOwner       = "broadcast/"
	maxRunningBroadcasts = 100
)

// The errors of Broadcasts.
var (
	ErrNoBroadcast       = fmt.Errorf("%w broadcast", ErrNotFound)
	ErrTooManyBroadcasts = fmt.Errorf("%d broadcasts are running, which is the limit: wait for one, or cancel it", maxRunningBroadcasts)
)

// Broadcast is a job that publishes one event for each tenant in a scope.
type Broadcast struct {
	ID                 string
	Scope              tenancy.Scope
	EventID, EventType string

	Status            JobStatus
	Message           string // why it waits
	LastTenant        string // the next step goes on after it
	Published         int64
	Due               model.Millis
	Created, Finished model.Millis

	claimNumber int64
}

// broadcastRows leaves the event out.
var broadcastRows = database.Table[Broadcast]{
	Name: broadcastsTable, Key: `id`,
	Columns: `id, tenant, event_id, event_type, status, message, last_tenant, published, turn, due_ms, created_ms, finished_ms`,
	Fields: func(b *Broadcast) []any {
		return []any{
			&b.ID, database.Scope(&b.Scope), &b.EventID, &b.EventType, &b.Status, &b.Message, &b.LastTenant,
			&b.Published, &b.claimNumber, &b.Due, &b.Created, &b.Finished,
		}
	},
}

// Broadcasts stores broadcasts.
type Broadcasts struct{ db tables }

// Create saves a new job with its event.
func (s Broadcasts) Create(ctx context.Context, b *Broadcast, event []byte) error {
	b.ID, b.Status, b.Created, b.Due = model.NewID(model.BroadcastPrefix, time.Now()), JobRunning, now(), now()
	return s.db.writeSealed(ctx, broadcastsTable, func(ctx context.Context, tx Tx, sealer *seal.Sealer) error {
		running, err := database.Value[int](ctx, tx, `SELECT count(*) FROM broadcasts WHERE status = 'running'`)
		if err != nil || running >= maxRunningBroadcasts {
			return cmp.Or(err, ErrTooManyBroadcasts)
		}
		broadcastRows.Save(ctx, tx, b)
		tx.Exec(ctx, `UPDATE broadcasts SET sealed = $2 WHERE id = $1`, b.ID, sealer.Seal(broadcastOwner+b.ID, event))
		tx.Audit(WithDetail(ctx, b.EventID), "", b.ID)
		return nil
	})
}

// Event returns a job's event, or nil once the job has ended.
func (s Broadcasts) Event(ctx context.Context, id string) ([]byte, error) {
	sealed, err := database.Value[[]byte](ctx, s.db, `SELECT sealed FROM broadcasts WHERE id = $1`, id)
	if len(sealed) == 0 {
		return nil, err
	}
	return s.db.masterKeys.Open(broadcastOwner+id, sealed)
}

// Get returns a job that reaches only tenants in a scope.
func (s Broadcasts) Get(ctx context.Context, scope tenancy.Scope, id string) (Broadcast, error) {
	return loadBroadcast(ctx, s.db, scope, id)
}

func loadBroadcast(ctx context.Context, db database.Conn, scope tenancy.Scope, id string) (Broadcast, error) {
	b, err := broadcastRows.First(ctx, db, Broadcast{}, `WHERE id = $1`, id)
	if b.ID == "" || !scope.Covers(b.Scope) {
		return Broadcast{}, cmp.Or(err, ErrNoBroadcast)
	}
	return b, nil
}

// List returns the jobs that Get does, newest first. before is the Next of the page before, or empty.
func (s Broadcasts) List(ctx context.Context, scope tenancy.Scope, before string, limit int) (paging.Page[Broadcast, string], error) {
	var where database.Where
	where.And(`id < ?`, cmp.Or(before, "z"))
	where.InScope(scope)
	clauses, args := where.Clauses(`id DESC`, limit+1)
	found, err := broadcastRows.Select(ctx, s.db, clauses, args...)
	return paging.Cut(found, limit, func(b *Broadcast) string { return b.ID }), err
}

// Cancel ends a job, if it is running.
func (s Broadcasts) Cancel(ctx context.Context, scope tenancy.Scope, id string) (b Broadcast, err error) {
	err = s.db.write(ctx, broadcastsTable, func(ctx context.Context, tx Tx) (err error) {
		b, err = loadBroadcast(ctx, tx, scope, id)
		if err != nil || b.Status != JobRunning {
			return err
		}
		b.Status, b.Message = JobCancelled, ""
		tx.saveBroadcast(ctx, &b)
		tx.Audit(ctx, "", id)
		return nil
	})
	return b, err
}

// Claim returns the oldest running job if its next step is due, so that jobs run one after another, at one pace.
// No other call returns it until SaveStep, or until the lease has run out.
func (s Broadcasts) Claim(ctx context.Context, lease time.Duration) ([]Broadcast, error) {
	due := func(ctx context.Context, db database.Conn) ([]Broadcast, error) {
		return broadcastRows.Select(ctx, db,
			`WHERE id = (SELECT min(id) FROM broadcasts WHERE status = 'running') AND due_ms <= $1`, now())
	}
	return claim(ctx, s.db, broadcastsTable, due, func(ctx context.Context, tx Tx, b *Broadcast) {
		b.claimNumber++
		b.Due = now().Add(lease)
		broadcastRows.Save(ctx, tx, b)
	})
}

// SaveStep stores how far a claimed job has come, unless another replica has claimed it since.
func (s Broadcasts) SaveStep(ctx context.Context, b *Broadcast) error {
	return s.db.write(ctx, broadcastsTable, func(ctx context.Context, tx Tx) error {
		stored, err := loadBroadcast(ctx, tx, tenancy.All(), b.ID)
		if err != nil || stored.claimNumber != b.claimNumber {
			return err
		}
		if stored.Status != JobRunning {
			b.Status, b.Message = stored.Status, ""
		}
		tx.saveBroadcast(ctx, b)
		return nil
	})
}

func (tx Tx) saveBroadcast(ctx context.Context, b *Broadcast) {
	if b.Status != JobRunning {
		b.Finished = now()
		tx.Exec(ctx, `UPDATE broadcasts SET sealed = '' WHERE id = $1`, b.ID)
	}
	broadcastRows.Save(ctx, tx, b)
}
