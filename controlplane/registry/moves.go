package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

// The registry begins a move by publishing another placement, and ends it when a node reports that it is complete.
// The nodes do all that lies between; see lanes/move.go. An endpoint makes one move at a time.

// maxMoving bounds the moves that jobs have under way. A healthy endpoint waits for as long as its move takes, so
// they must be few enough for the nodes to complete within a moment.
const maxMoving = 1000

// PlacementError says why partitions cannot be added, or an endpoint cannot be moved.
type PlacementError struct{ Problem string }

func (e *PlacementError) Error() string { return e.Problem }

func refusePlacement(format string, args ...any) error {
	return &PlacementError{fmt.Sprintf(format, args...)}
}

// Placements is the partitions, and how far the moves between them have come.
type Placements struct {
	Homes  model.Homes
	Moving int64
	Jobs   int64 // that have yet to begin some moves
	// Of the job that goes through all endpoints, if there is one.
	Total, Seen, Moved int64
}

// Placements returns the state of the partitions.
func (r *Registry) Placements(ctx context.Context) (p Placements, _ error) {
	l, err := loadLayout(ctx, r.ready)
	if err != nil {
		return p, err
	}
	p.Homes = l.homes
	return p, database.Row(ctx, r.ready, []any{&p.Moving, &p.Jobs, &p.Total, &p.Seen, &p.Moved}, `
		SELECT (`+countMoving+`), (SELECT count(*) FROM placement_jobs), coalesce(max(total), 0), coalesce(max(seen), 0),
			coalesce(max(moved), 0)
		FROM placement_jobs WHERE tenant = ''`)
}

const countMoving = `SELECT count(*) FROM endpoints WHERE move_revision > 0`

// Grow adds partitions, and starts the job that moves their share of the endpoints to them. Without a region, the new
// partitions are divided between the regions as the old ones are. It does nothing if there are that many already.
func (r *Registry) Grow(ctx context.Context, count int32, region string) error {
	check := func(db database.Conn, l *layout) error {
		growing, err := database.Value[bool](ctx, db, `SELECT EXISTS (SELECT 1 FROM placement_jobs WHERE grown_from > 0)`)
		switch {
		case int(count) < len(l.homes):
			return refusePlacement("there are %d partitions, and none can be taken away", len(l.homes))
		case growing && int(count) > len(l.homes):
			return refusePlacement("the growth to %d partitions is still under way", len(l.homes))
		}
		return err
	}
	l, err := loadLayout(ctx, r.ready)
	if err := cmp.Or(err, check(r.ready, &l)); err != nil || int(count) == len(l.homes) {
		return err
	}
	// It is only for showing progress, and a count of millions may take too long.
	total, _ := database.Value[int64](ctx, r.ready, `SELECT count(*) FROM endpoints WHERE status <> 'deleted'`)
	// A node that is given a partition of deliveries needs that of retries at once.
	for _, topic := range []string{r.cfg.Names.Retries, r.cfg.Names.Deliveries} {
		if err == nil {
			err = r.cfg.Broker.Grow(ctx, topic, count)
		}
	}
	if err != nil {
		return err
	}
	return r.change(ctx, func(ctx context.Context, tx *transaction) error {
		l, err := tx.layout(ctx)
		if err != nil {
			return err
		}
		if err := check(tx, l); err != nil || int(count) == len(l.homes) {
			return err
		}
		tx.Audit(ctx, "", "")
		return tx.addPartitions(ctx, l, count, region, total)
	})
}

// Move moves an endpoint to the partition that choose picks of those that it may be in. If the endpoint is moving
// already, this move follows that one.
func (r *Registry) Move(
	ctx context.Context, scope tenancy.Scope, id string, choose func(allowed []int32, current int32) (int32, error),
) (e Endpoint, err error) {
	err = r.change(ctx, func(ctx context.Context, tx *transaction) (err error) {
		if e, err = r.loadEndpoint(ctx, tx, scope, id); err != nil {
			return err
		}
		l, badLayout := tx.layout(ctx)
		region, err := regionOf(ctx, tx, e.Tenant)
		if err := cmp.Or(badLayout, err); err != nil {
			return err
		}
		to, err := choose(l.homes.PartitionsFor(region), e.destination(l))
		if err != nil {
			return err
		}
		tx.Audit(ctx, e.Tenant, e.ID)
		return tx.move(ctx, l, &e, to)
	})
	return e, err
}

// NextPartition returns where the endpoint goes when its move has ended, or nil if it stays.
func (e *Endpoint) NextPartition() *int32 { return e.nextPartition }

// destination returns where the endpoint will be when all its moves have ended.
func (e *Endpoint) destination(l *layout) int32 {
	return *cmp.Or(e.nextPartition, new(e.placementIn(l.first).Partition))
}

func (tx *transaction) move(ctx context.Context, l *layout, e *Endpoint, to int32) error {
	old := *e
	tx.places = true
	if err := e.headFor(l, to, tx.revision+1); err != nil {
		return err
	}
	return tx.replace(ctx, &old, e)
}

// headFor begins a move under a revision, or plans it if one is under way.
func (e *Endpoint) headFor(l *layout, to int32, revision int64) error {
	switch at := e.placementIn(l.first); {
	case to == at.Partition:
		e.nextPartition = nil
	case at.Moves+1 >= model.MaxMoves:
		return refusePlacement("the endpoint has been moved %d times, which is the limit", at.Moves)
	case at.Moving:
		e.nextPartition = &to
	default:
		e.placement = &model.Placement{Partition: to, Moves: at.Moves + 1, Moving: true, From: at.Partition}
		e.moveRevision, e.nextPartition = revision, nil
	}
	return nil
}

// endMove takes a node's report. That of an earlier move has a revision from before this move began.
func (tx *transaction) endMove(ctx context.Context, o *model.Outcome) error {
	found, err := endpointRows.Select(ctx, tx, `WHERE id = $1 AND move_revision BETWEEN 1 AND $2`, o.Endpoint, o.Revision)
	if len(found) == 0 {
		return err
	}
	l, err := tx.layout(ctx)
	if err != nil {
		return err
	}
	e := found[0]
	e.placement, e.moveRevision = &model.Placement{Partition: e.placement.Partition, Moves: e.placement.Moves}, 0
	if err := e.headFor(l, e.destination(l), tx.revision+1); err != nil {
		return err
	}
	return tx.replace(ctx, &found[0], &e)
}

// placementJob goes through a tenant's endpoints, or through all of them, and moves those that belong elsewhere.
type placementJob struct {
	tenant             string
	position, last     int64 // of endpoints
	grownFrom          int32 // the first new partition, or zero
	total, seen, moved int64
}

var placementJobRows = database.Table[placementJob]{
	Name: `placement_jobs`, Key: `tenant`, Columns: `tenant, position, last, grown_from, total, seen, moved`,
	Fields: func(j *placementJob) []any {
		return []any{&j.tenant, &j.position, &j.last, &j.grownFrom, &j.total, &j.seen, &j.moved}
	},
}

// startJob starts the job for all endpoints, or starts it again. A growth that is under way then goes on.
func (tx *transaction) startJob(ctx context.Context, job placementJob) error {
	running, err := placementJobRows.First(ctx, tx, placementJob{}, `WHERE tenant = ''`)
	job.last, job.grownFrom, job.total = tx.revision, cmp.Or(job.grownFrom, running.grownFrom), cmp.Or(job.total, running.total)
	placementJobRows.Save(ctx, tx, &job)
	return err
}

// target returns where a job wants an endpoint.
func (j *placementJob) target(l *layout, e *Endpoint, region string) int32 {
	at, picked := e.destination(l), l.pick(e.ID, region)
	if !slices.Contains(l.homes.PartitionsFor(region), at) || at < j.grownFrom && picked >= j.grownFrom {
		return picked
	}
	return at
}

// StepPlacements takes the next step of a job, and reports whether there was one. Any number of replicas may call it.
// isServed says whether nodes have all of so many partitions. Until they do, a growth moves nothing.
func (r *Registry) StepPlacements(ctx context.Context, isServed func(partitions int) bool) (found bool, _ error) {
	const next = `ORDER BY tenant DESC LIMIT 1` // a tenant's job comes before the one for all, which may take hours
	jobs, err := placementJobRows.Select(ctx, r.ready, next)
	if len(jobs) == 0 {
		return false, err
	}
	return true, r.change(ctx, func(ctx context.Context, tx *transaction) error {
		jobs, err := placementJobRows.Select(ctx, tx, next)
		l, badLayout := tx.layout(ctx)
		if err := cmp.Or(err, badLayout); err != nil || len(jobs) == 0 || jobs[0].grownFrom > 0 && !isServed(len(l.homes)) {
			return err
		}
		return tx.stepJob(ctx, &jobs[0])
	})
}

func (tx *transaction) stepJob(ctx context.Context, job *placementJob) error {
	l, badLayout := tx.layout(ctx)
	moving, err := database.Value[int](ctx, tx, countMoving)
	if err := cmp.Or(badLayout, err); err != nil {
		return err
	}
	if moving+rowsPerWrite > maxMoving {
		placementJobRows.Save(ctx, tx, job)
		return nil
	}
	var where database.Where
	where.And(`status <> 'deleted' AND created_revision <= ?`, job.last)
	where.Match(`tenant`, job.tenant)
	clauses, args := where.Clauses(where.Past(`created_revision`, job.position, true), rowsPerWrite)
	endpoints, err := endpointRows.Select(ctx, tx, clauses, args...)
	if err != nil {
		return err
	}
	tenants := make([]string, len(endpoints))
	for i := range endpoints {
		tenants[i] = endpoints[i].Tenant
	}
	homes, err := homesOf(ctx, tx, tenants...)
	for i := 0; i < len(endpoints) && err == nil; i++ {
		e := &endpoints[i]
		job.position, job.seen = e.Position, job.seen+1
		to := job.target(l, e, homes[e.Tenant].Region)
		if to == e.destination(l) {
			continue
		}
		err = tx.move(ctx, l, e, to)
		if _, stays := errors.AsType[*PlacementError](err); stays || errors.Is(err, ErrSettingsTooLarge) {
			err = nil // one endpoint must not stop the job
		} else {
			job.moved++
		}
	}
	if len(endpoints) < rowsPerWrite {
		tx.Exec(ctx, `DELETE FROM placement_jobs WHERE tenant = $1`, job.tenant)
	} else {
		placementJobRows.Save(ctx, tx, job)
	}
	return err
}
