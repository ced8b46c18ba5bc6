package registry

// A change whose record the config topic would not take is refused. But the topic may still refuse a record that is
// saved: a release that checked no size may have left it, or the broker's limit was lowered a moment before.
// Sending that record again would hold up every later change, so:
//
//   - A record that a later record of the same object supersedes is dropped.
//   - A stopped endpoint goes out without its settings.
//   - Any other endpoint is disabled, and its owner is told. Otherwise nodes would go on
//     sending with its older URL, secret or fields, while the API showed the newer values.
//   - An event type or the egress list has no such safe state. Its row stays in the
//     outbox, later rows pass it, and it is tried again until the limit is raised.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	// statusRoomBytes is kept free in an endpoint's record, so that another status,
	// a longer revision, a move or a new master key never takes it over the limit.
	statusRoomBytes = 208
	// limitInterval is how often the broker is asked for the topic's limit.
	limitInterval = 5 * time.Second
)

// ErrSettingsTooLarge refuses a change whose record the config topic would not take. Nothing is saved.
var ErrSettingsTooLarge = errors.New("the settings are too large to be sent to the nodes")

// recordLimiter is a stream on which someone else can lower a topic's limit.
type recordLimiter interface {
	RecordLimit(ctx context.Context, topic string) (bytes int, err error)
}

// ownRecordLimit returns the limit that the config topic is created with.
func ownRecordLimit(names stream.Names) int {
	topics := names.Topics(1, 0)
	return topics[slices.IndexFunc(topics, func(t stream.Topic) bool { return t.Name == names.Config })].MaxRecordBytes
}

// refreshLimit keeps the limit that it knows if the broker does not answer.
func (p *publisher) refreshLimit(ctx context.Context) {
	limiter, ok := p.stream.(recordLimiter)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, limitInterval)
	defer cancel()
	if limit, err := limiter.RecordLimit(ctx, p.topic); err == nil {
		p.db.recordLimit.Store(int64(limit))
	}
}

// encodeWithin returns the value of a config record, unless the record has over limit bytes.
func encodeWithin(c model.Config, limit int) ([]byte, error) {
	value, err := c.Encode()
	if size := len(c.Key()) + len(value); err == nil && size > limit {
		return nil, fmt.Errorf("%w: they take %d bytes as JSON, in which <, > and & count as 6 each, and the limit is %d",
			ErrSettingsTooLarge, size, limit)
	}
	return value, err
}

// checkSize checks the record of an endpoint whose target is sealed. Its status does not matter, since it may be enabled later.
func (e *Endpoint) checkSize(limit int) error {
	if _, err := encodeWithin(e.config(), limit-statusRoomBytes); err != nil {
		return fmt.Errorf("%w; use fewer or shorter events and fields", err)
	}
	return nil
}

// isStopped reports whether c is an endpoint for which nodes collect and send nothing.
func isStopped(c model.Config) bool { return c.Endpoint != nil && !c.Endpoint.Status.Collects() }

// withoutSettings returns all that nodes need of an endpoint that is stopped.
func withoutSettings(c model.Config) model.Config {
	c.Endpoint = &model.Endpoint{Tenant: c.Endpoint.Tenant, Status: c.Endpoint.Status, Placement: c.Endpoint.Placement}
	return c
}

// ErrDisabledForSize is returned by a change that led to model.ReasonSettingsTooLarge.
var ErrDisabledForSize = errors.New("the change is saved, but the broker refused the settings for their size, " +
	"so the endpoint is disabled: use fewer or shorter events and fields, and enable it")

// produceFitting writes records in order, up to the first that the topic refuses for its own
// size, and returns how many it wrote. Records that are too large only together go in parts.
func produceFitting(ctx context.Context, s stream.Stream, records []stream.Record) (written int, err error) {
	err = s.Produce(ctx, records)
	if err == nil {
		return len(records), nil
	}
	if !errors.Is(err, stream.ErrTooLarge) || len(records) == 1 {
		return 0, err
	}
	half := len(records) / 2
	if written, err = produceFitting(ctx, s, records[:half]); err != nil {
		return written, err
	}
	written, err = produceFitting(ctx, s, records[half:])
	return half + written, err
}

// resolveOversized keeps a row that the topic refused from holding up later rows.
func (p *publisher) resolveOversized(ctx context.Context, row outboxRow, refusal error) error {
	p.oversized.Inc()
	p.refreshLimit(ctx)
	c, err := model.DecodeConfig(row.record)
	if err != nil {
		return err
	}
	var stays bool
	_, err = p.db.write(ctx, func(ctx context.Context, tx *transaction) error {
		current, err := currentRevisions(ctx, tx, []int64{row.revision})
		switch {
		case err != nil:
			return err
		case len(current) == 0 && !isStopped(c):
			// The row that supersedes this row takes over the duty to write its tombstone.
			tx.Exec(ctx, `UPDATE outbox SET supersedes = $1 WHERE supersedes = $2`, row.supersedes, row.revision)
			tx.Exec(ctx, `DELETE FROM outbox WHERE revision = $1`, row.revision)
			return nil
		case c.Endpoint == nil:
			stays = true
			return nil
		case isStopped(c) && len(c.Endpoint.Target) == 0: // there is nothing left to leave out
			return refusal
		}
		stopped, err := tx.stopOversized(ctx, c)
		if err != nil {
			return err
		}
		record, err := stopped.Encode()
		if err == nil {
			tx.Exec(ctx, `UPDATE outbox SET record = $1 WHERE revision = $2`, record, row.revision)
		}
		return err
	})
	if err != nil {
		return err
	}
	if !stays || p.postpone(row.version) {
		p.log.Error("the config topic refused a record for its size; check the topic's max.message.bytes",
			"kind", row.kind, "id", row.id, "bytes", len(row.record), "error", refusal)
	}
	return nil
}

// stopOversized disables an endpoint whose record is c, unless it is stopped already, and returns
// what to publish in place of c. The disabling has a later revision, in case another replica gets c through.
func (tx *transaction) stopOversized(ctx context.Context, c model.Config) (model.Config, error) {
	stopped := withoutSettings(c)
	if isStopped(c) {
		return stopped, nil
	}
	stopped.Endpoint.Status = model.StatusDisabled
	decision := model.Outcome{Endpoint: c.ID, Revision: c.Revision, Reason: model.ReasonSettingsTooLarge, Time: now()}
	_, err := tx.disable(ctx, &decision)
	return stopped, err
}

// publishOversized writes what can be written of an object that the topic refused while it was being filled.
func (r *Registry) publishOversized(ctx context.Context, c model.Config, refusal error) error {
	if c.Endpoint == nil {
		return fmt.Errorf("%s %s: %w; raise max.message.bytes of topic %s", c.Kind, c.ID, refusal, r.cfg.Names.Config)
	}
	r.publisher.oversized.Inc()
	r.cfg.Logger.Error("the config topic refused an endpoint for its size, so nothing is sent to it", "id", c.ID,
		"error", refusal)
	var stopped model.Config
	_, err := r.db.write(ctx, func(ctx context.Context, tx *transaction) (err error) {
		stopped, err = tx.stopOversized(ctx, c)
		return err
	})
	if err != nil {
		return r.db.Named(err)
	}
	return produce(ctx, r.cfg.Stream, r.cfg.Names.Config, stopped)
}

// noteIfDisabledForSize updates an endpoint that has just been published, if that disabled it.
func (r *Registry) noteIfDisabledForSize(ctx context.Context, e *Endpoint) (disabled bool, err error) {
	if !e.Status.Collects() {
		return false, nil
	}
	found, err := database.Column[string](ctx, r.ready, `SELECT id FROM endpoints WHERE id = $1 AND disabled_reason = $2`, e.ID, model.ReasonSettingsTooLarge)
	if len(found) > 0 {
		e.Status, e.DisabledReason = model.StatusDisabled, model.ReasonSettingsTooLarge
	}
	return len(found) > 0, err
}

// postpone lets later rows pass a row for a while. It reports whether the row was not postponed already.
func (p *publisher) postpone(v version) (first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, known := p.postponed[v]
	p.postponed[v] = time.Now().Add(limitInterval)
	return !known
}

// skipped returns the revisions of the postponed rows that are not due for another try.
func (p *publisher) skipped() (revisions []int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for v, due := range p.postponed {
		if time.Now().Before(due) {
			revisions = append(revisions, v.revision)
		}
	}
	return revisions
}

// forgetPostponedBut is called when the outbox holds only the skipped rows. Another replica has published the rest.
func (p *publisher) forgetPostponedBut(skipped []int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.postponed, func(v version, _ time.Time) bool { return !slices.Contains(skipped, v.revision) })
}

// checkPublished fails if a record that await has passed was postponed instead of published.
func (r *Registry) checkPublished(c model.Config) error {
	p := r.publisher
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, postponed := p.postponed[version{object{c.Kind, c.ID}, c.Revision}]; postponed {
		return fmt.Errorf("%w: raise max.message.bytes of topic %s, which refuses the record for its size",
			ErrUnpublished, p.topic)
	}
	return nil
}
