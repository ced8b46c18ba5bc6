package registry

import (
	"cmp"
	"context"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

// ApplyOutcomes stores the nodes' health, suspect, moved and disable outcomes, in order and in
// one transaction, and returns the outcomes that disabled an endpoint. It is safe to
// repeat, and does not wait for the broker. Every other change waits for it, so
// keep the outcomes to a few hundred.
//
// Health is no config, but needs the revision lock: a config change writes back the whole row that it has read,
// also in the previous release, and a batch that locked rows in its own order could deadlock with an import.
func (r *Registry) ApplyOutcomes(ctx context.Context, outcomes []model.Outcome) (disabled []model.Outcome, err error) {
	revision, err := r.write(ctx, func(ctx context.Context, tx *transaction) error {
		for _, o := range outcomes {
			if !database.Storable(o.Endpoint, string(o.Health), string(o.Reason)) {
				continue
			}
			switch o.Kind {
			case model.OutcomeHealth:
				// A recorder that stalled may come late with a report that is older than the stored health.
				tx.Exec(ctx, `UPDATE endpoints SET health = $1, health_ms = $3, failing_ms = CASE
						WHEN $1 = 'failing' AND (health <> 'failing' OR failing_ms = 0) THEN $4 ELSE failing_ms END
					WHERE id = $2 AND health_ms <= $3`, o.Health, o.Endpoint, o.Time, cmp.Or(o.FailingSince, o.Time))
			case model.OutcomeSuspect:
				// Only the previous release reads this column, to hold back mail during an upgrade or after a rollback.
				tx.Exec(ctx, `UPDATE registry SET suspect_ms = $1 WHERE suspect_ms < $1`, o.Time)
			case model.OutcomeMoved:
				if err := tx.endMove(ctx, &o); err != nil {
					return err
				}
			case model.OutcomeDisable:
				applied, err := tx.disable(ctx, &o)
				if err != nil {
					return err
				}
				if applied {
					disabled = append(disabled, o)
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	r.publisher.notify(revision)
	return disabled, nil
}

// disable applies a decision only if the endpoint has not changed since the
// revision that the node saw, so that a late decision cannot undo a fix.
func (tx *transaction) disable(ctx context.Context, o *model.Outcome) (applied bool, err error) {
	found, err := endpointRows.Select(ctx, tx, `WHERE id = $1 AND revision <= $2`, o.Endpoint, o.Revision)
	if err != nil || len(found) == 0 || !found[0].Status.Collects() {
		return false, err
	}
	e := found[0]
	e.Status, e.DisabledReason = model.StatusDisabled, o.Reason
	if e.Health != model.Failing || e.LastOutage == 0 {
		e.LastOutage = cmp.Or(o.FailingSince, o.Time)
	}
	activity := store.Activity{Actor: "system", Action: "disableEndpoint", Detail: string(o.Reason)}
	tx.Audit(store.WithActivity(ctx, activity), e.Tenant, e.ID)
	tx.Raise(ctx, store.Report{Kind: store.NoticeDisabled, Endpoint: e.ID, Time: o.Time, Count: 1, Detail: string(o.Reason)})
	return true, tx.replace(ctx, &found[0], &e)
}
