package registry

import (
	"context"
	"errors"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/task"
)

const (
	// MaxScheduledOverlap is how long the old secret goes on signing after a scheduled rotation, unless that is
	// over half of the interval. Someone has to read a mail and deploy, and may be away for some days.
	MaxScheduledOverlap = 7 * 24 * time.Hour

	rotationPoll  = time.Second
	rotationRetry = time.Minute
	// rotationsPerPoll keeps endpoints that were imported together from crowding out other changes when they come due.
	rotationsPerPoll = 20
)

func (e *Endpoint) scheduleRotation() {
	e.RotateAt = 0
	if e.RotateEvery != 0 {
		e.RotateAt = now().Add(time.Duration(e.RotateEvery))
	}
}

// RunRotations replaces the secrets that are due until ctx ends, and then returns nil. Any number of replicas may run it.
func (r *Registry) RunRotations(ctx context.Context) error {
	ctx = store.WithActivity(ctx, store.Activity{Actor: "schedule", Action: "rotateSecret"})
	for task.Sleep(ctx, rotationPoll) == nil {
		// The registry reports the database's faults itself, and the next poll tries again.
		due, _ := database.Column[string](ctx, r.ready,
			`SELECT id FROM endpoints WHERE rotate_ms > 0 AND rotate_ms <= $1 ORDER BY rotate_ms LIMIT $2`, now(), rotationsPerPoll)
		for _, id := range due {
			if err := r.rotate(ctx, id); err != nil && ctx.Err() == nil {
				r.cfg.Logger.Warn("cannot rotate an endpoint's secret", "endpoint", id, "error", err)
				r.postponeRotation(ctx, id, err)
			}
		}
	}
	return nil
}

// postponeRotation keeps an endpoint from staying first in the queue.
func (r *Registry) postponeRotation(ctx context.Context, id string, cause error) {
	wait := rotationRetry
	if errors.Is(cause, ErrSettingsTooLarge) { // there is no room for a second secret until someone changes them
		wait = 24 * time.Hour
	}
	// If the database is at fault, this fails too, and the registry reports that.
	_ = r.change(ctx, func(ctx context.Context, tx *transaction) error {
		tx.Exec(ctx, `UPDATE endpoints SET rotate_ms = $1 WHERE id = $2 AND rotate_ms > 0 AND rotate_ms < $1`,
			now().Add(wait), id)
		return nil
	})
}

// rotate saves the new secret and the notice to its owner together. The overlap counts from now, however late that is.
func (r *Registry) rotate(ctx context.Context, id string) error {
	return r.change(ctx, func(ctx context.Context, tx *transaction) error {
		old, err := r.loadEndpoint(ctx, tx, tenancy.All(), id)
		if err != nil && !errors.Is(err, ErrNoEndpoint) {
			return err
		}
		if err != nil || old.RotateEvery == 0 { // an older release has deleted it, or dropped the setting
			tx.Exec(ctx, `UPDATE endpoints SET rotate_ms = 0 WHERE id = $1`, id)
			return nil
		}
		at := now()
		if old.RotateAt > at { // another replica was first
			return nil
		}
		e := old
		until := at.Add(min(time.Duration(e.RotateEvery)/2, MaxScheduledOverlap))
		e.Target.Signing = e.Target.Rotated(e.Target.Scheme.NewSecret(), at, until)
		e.Target.Scheduled = true
		if err := tx.replace(ctx, &old, &e); err != nil {
			return err
		}
		tx.Audit(ctx, e.Tenant, e.ID)
		tx.Raise(ctx, store.Report{
			Kind: store.NoticeRotated, Endpoint: e.ID, Time: at, Count: 1, Detail: until.Time().Format(time.RFC3339),
		})
		return nil
	})
}
