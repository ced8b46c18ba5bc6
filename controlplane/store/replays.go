package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/paging"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

const (
	maxReplaysPerEndpoint = 3
	keepJobs              = 30 * 24 * time.Hour
)

// ErrTooManyReplays is returned by Create.
var ErrTooManyReplays = errors.New("three replays are running for this already: wait for one, or cancel it")

// ErrNoReplay is the ErrNotFound of a replay.
var ErrNoReplay = fmt.Errorf("%w replay", ErrNotFound)

// JobStatus is where a replay or a broadcast stands.
type JobStatus string

// The statuses of a job.
const (
	JobRunning   JobStatus = "running"
	JobCompleted JobStatus = "completed"
	JobCancelled JobStatus = "cancelled"
	JobFailed    JobStatus = "failed"
)

// ReplayRequest says which events a replay sends.
type ReplayRequest struct {
	From           model.Millis `json:"from"`
	To             model.Millis `json:"to"`
	OnlyFailed     bool         `json:"only_failed"`
	IncludeMissing bool         `json:"include_missing"`
	Fault          model.Fault  `json:"error,omitempty"`  // only deliveries whose last attempt had it
	Types          []string     `json:"types,omitempty"`  // as model.ParsePattern returns them
	Undoes         string       `json:"undoes,omitempty"` // only the deliveries that the cancellation with this id had ended

	// OnlyMissing leaves out every event that has a delivery, and takes those from before the endpoint was made too.
	OnlyMissing bool   `json:"only_missing,omitempty"`
	Channel     string `json:"channel,omitempty"`
	Tag         string `json:"tag,omitempty"`
}

// Replay is a job that sends a window of events again. A replay with no Endpoint is
// across tenants, and its work is done by parts that name it as their Parent.
type Replay struct {
	ID, Parent string
	Scope      tenancy.Scope // whose endpoints the replay sends to
	Endpoint   string
	ReplayRequest

	Status             JobStatus
	Message            string // why it waits, or has failed
	Scanned, Sent      int64
	Expired, Cancelled int64  // why some were not sent
	State              string // JSON that only package replay reads
	Due                model.Millis
	Created, Finished  model.Millis

	// Replays.Get counts the parts.
	Parts, PartsRunning, PartsFailed int
	// SomeRunning holds a few of the parts that run. Where there are many, each counts for little.
	SomeRunning []Replay

	claimNumber int64
}

// Replays stores replay jobs.
type Replays struct{ db tables }

// Create saves a new replay. If another that is running undoes the same cancellation, it returns that one instead.
func (s Replays) Create(ctx context.Context, job *Replay) error {
	return s.db.write(ctx, replaysTable, func(ctx context.Context, tx Tx) error {
		running, err := replayRows.Select(ctx, tx,
			`WHERE endpoint = $1 AND tenant = $2 AND status = 'running' AND parent = ''`, job.Endpoint, job.Scope.Encode())
		if err != nil || len(running) >= maxReplaysPerEndpoint && job.Undoes == "" {
			return cmp.Or(err, ErrTooManyReplays)
		}
		for _, other := range running {
			if job.Undoes != "" && other.Undoes == job.Undoes {
				*job = other
				return nil
			}
		}
		err = tx.insertReplay(ctx, job)
		tx.Audit(ctx, job.Scope.Tenant(), job.ID)
		return err
	})
}

// Get returns a replay, with its parts counted in.
func (s Replays) Get(ctx context.Context, scope tenancy.Scope, id string) (Replay, error) {
	return loadReplay(ctx, s.db, scope, id)
}

// ReplayFilter selects replays. Each field but Scope narrows the list only if it is set.
type ReplayFilter struct {
	Scope    tenancy.Scope
	Endpoint string
	Status   JobStatus
}

// List returns replays, newest first. It has the parts of a replay across endpoints only for one Endpoint.
func (s Replays) List(ctx context.Context, f ReplayFilter, span model.Span) (paging.Page[Replay, model.Place], error) {
	var where database.Where
	where.And(`(created_ms, id) < (?, ?)`, span.High.At/1000, span.High.ID)
	where.InScope(f.Scope)
	where.Match(`endpoint`, f.Endpoint)
	where.Match(`status`, string(f.Status))
	if f.Endpoint == "" {
		where.And(`parent = ''`)
	}
	clauses, args := where.Clauses(`created_ms DESC, id DESC`, span.Limit+1)
	found, err := replayRows.Select(ctx, s.db, clauses, args...)
	for i := 0; i < len(found) && err == nil; i++ {
		err = found[i].countParts(ctx, s.db)
	}
	return paging.Cut(found, span.Limit, func(j *Replay) model.Place { return model.Place{At: j.Created.Micros(), ID: j.ID} }), err
}

// Cancel ends a replay and its parts, if they are running.
func (s Replays) Cancel(ctx context.Context, scope tenancy.Scope, id string) (job Replay, err error) {
	err = s.db.write(ctx, replaysTable, func(ctx context.Context, tx Tx) (err error) {
		job, err = loadReplay(ctx, tx, scope, id)
		if err != nil || job.Status != JobRunning {
			return err
		}
		job.Status, job.Message, job.Finished, job.PartsRunning = JobCancelled, "", now(), 0
		tx.Exec(ctx, `
			UPDATE replays SET status = $2, message = '', finished_ms = $3 WHERE (id = $1 OR parent = $1) AND status = 'running'`,
			id, job.Status, job.Finished)
		tx.Audit(ctx, job.Scope.Tenant(), id)
		return nil
	})
	return job, err
}

// Claim returns up to n replays whose next step is due: each tenant's longest due, then each one's second, and so
// on. No other call returns them until SaveStep, or until the lease has run out.
func (s Replays) Claim(ctx context.Context, n int, lease time.Duration) ([]Replay, error) {
	due := func(ctx context.Context, db database.Conn) ([]Replay, error) {
		return replayRows.Select(ctx, db, `WHERE status = 'running' AND due_ms <= $1
			ORDER BY row_number() OVER (PARTITION BY tenant ORDER BY due_ms), due_ms LIMIT $2`, now(), n)
	}
	return claim(ctx, s.db, replaysTable, due, func(ctx context.Context, tx Tx, job *Replay) {
		job.claimNumber++
		tx.Exec(ctx, `UPDATE replays SET turn = $2, due_ms = $3 WHERE id = $1`, job.ID, job.claimNumber, now().Add(lease))
	})
}

// SaveStep stores how far a claimed replay has come, with any new parts. It stores
// nothing if another replica has claimed the replay since, and only the counts if it was cancelled.
func (s Replays) SaveStep(ctx context.Context, job *Replay, parts []Replay) error {
	return s.db.write(ctx, replaysTable, func(ctx context.Context, tx Tx) error {
		status, err := database.Column[JobStatus](ctx, tx, `
			UPDATE replays SET scanned = $3, sent = $4, expired = $5, state = $6, due_ms = $7, cancelled = $8
			WHERE id = $1 AND turn = $2 RETURNING status`,
			job.ID, job.claimNumber, job.Scanned, job.Sent, job.Expired, job.State, job.Due, job.Cancelled)
		if len(status) == 0 || status[0] != JobRunning {
			return err
		}
		if job.Status != JobRunning {
			job.Finished = now()
		}
		tx.Exec(ctx, `UPDATE replays SET status = $2, message = $3, finished_ms = $4 WHERE id = $1`,
			job.ID, job.Status, job.Message, job.Finished)
		for i := 0; i < len(parts) && err == nil; i++ {
			err = tx.insertReplay(ctx, &parts[i])
		}
		return err
	})
}

func (tx Tx) insertReplay(ctx context.Context, job *Replay) error {
	if job.Scope.IsNone() { // it would be stored like the scope of all tenants
		return errors.New("a replay must have a scope")
	}
	job.ID, job.Status = cmp.Or(job.ID, model.NewID(model.ReplayPrefix, time.Now())), JobRunning
	job.Created, job.Due = now(), now()
	replayRows.Save(ctx, tx, job)
	return nil
}

func loadReplay(ctx context.Context, db database.Conn, scope tenancy.Scope, id string) (Replay, error) {
	job, err := replayRows.First(ctx, db, Replay{}, `WHERE id = $1`, id)
	if job.ID == "" || !scope.Covers(job.Scope) {
		return Replay{}, cmp.Or(err, ErrNoReplay)
	}
	err = job.countParts(ctx, db)
	return job, err
}

func (j *Replay) countParts(ctx context.Context, db database.Conn) error {
	if j.Endpoint != "" {
		return nil
	}
	counts := []any{&j.Parts, &j.PartsRunning, &j.PartsFailed, &j.Scanned, &j.Sent, &j.Expired, &j.Cancelled}
	err := database.Row(ctx, db, counts, `
		SELECT count(*), count(*) FILTER (WHERE status = 'running'), count(*) FILTER (WHERE status = 'failed'),
			coalesce(sum(scanned), 0), coalesce(sum(sent), 0), coalesce(sum(expired), 0), coalesce(sum(cancelled), 0)
		FROM replays WHERE parent = $1`, j.ID)
	if err == nil && j.PartsRunning > 0 {
		j.SomeRunning, err = replayRows.Select(ctx, db, `WHERE parent = $1 AND status = 'running' ORDER BY id LIMIT 20`, j.ID)
	}
	return err
}

var replayRows = database.Table[Replay]{
	Name: replaysTable, Key: `id`,
	Columns: `id, parent, tenant, endpoint, request, status, message, scanned, sent, expired, state, turn,
		due_ms, created_ms, finished_ms, cancelled`,
	Fields: func(j *Replay) []any {
		return []any{
			&j.ID, &j.Parent, database.Scope(&j.Scope), &j.Endpoint, database.JSON{Of: &j.ReplayRequest}, &j.Status, &j.Message,
			&j.Scanned, &j.Sent, &j.Expired, &j.State, &j.claimNumber, &j.Due, &j.Created, &j.Finished, &j.Cancelled,
		}
	},
}
