package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// The config topic may hold ten million records, so no start reads all of it. An audit follows the topic in steps,
// writes the tombstones that a crash has left out, and stores how far it has come. A start reads only what is new.
//
// Behind the audit, deleted endpoints leave the topic. Before it, an older revision might still bring one back.

const (
	auditRecords = 20_000 // in one step
	// keepDeleted outlasts every retry, since a node fails a deleted endpoint's deliveries by its record.
	keepDeleted = 8 * 24 * time.Hour
)

// topicState is what a config topic holds, up to an offset.
type topicState struct {
	identity string        // empty without a broker
	marker   *model.Marker // nil for an incomplete topic

	checkpoint
}

// checkpoint is the part of a topicState that the database stores.
type checkpoint struct {
	Next     int64         `json:"next"`     // the offset to read
	Read     int64         `json:"read"`     // the other fields cover the records before this offset, too
	Revision int64         `json:"revision"` // the highest
	Marker   stream.Anchor `json:"marker"`
}

// openTopic returns the state of the topic where the audit has stopped, or at its beginning if it is another topic.
// It waits out an outage of the brokers.
func (r *Registry) openTopic(ctx context.Context) (t topicState, err error) {
	s, topic := r.cfg.Stream, r.cfg.Names.Config
	var stored checkpoint
	if err := database.Row(ctx, r.db, []any{database.JSON{Of: &stored}}, `SELECT audited FROM registry`); err != nil {
		return t, r.db.Named(err)
	}
	if t.identity, err = s.Identity(ctx, topic); err != nil {
		return t, err
	}
	if holds, err := stored.Marker.Holds(ctx, s, topic, max(stored.Next, stored.Read)); !holds {
		return t, err
	}
	t.Next = stored.Marker.Offset
	if err := r.readTopic(ctx, &t, t.Next+1, nil); err != nil || t.marker == nil {
		return topicState{identity: t.identity}, err
	}
	t.checkpoint = stored
	return t, nil
}

// readTopic moves t on to an offset, or to the topic's end. visit, if set, is told of each record and each tombstone.
func (r *Registry) readTopic(ctx context.Context, t *topicState, to int64, visit func(v version, isLive bool)) error {
	p := stream.Partition{Topic: r.cfg.Names.Config}
	ends, err := r.cfg.Stream.Ends(ctx, p.Topic)
	if to = min(to, ends[p]); err != nil || t.Next >= to {
		return err
	}
	var damage error
	err = r.cfg.Stream.Scan(ctx, p, t.Next, to, func(record *stream.Record) bool {
		c, _ := model.ParseConfigKey(record.Key)
		if record.Value != nil {
			c, damage = t.take(record)
		}
		if visit != nil && damage == nil {
			visit(version{object{c.Kind, c.ID}, c.Revision}, record.Value != nil)
		}
		return damage == nil
	})
	t.Next = to
	if err = cmp.Or(damage, err); err != nil {
		return fmt.Errorf("read topic %s: %w", p.Topic, err)
	}
	return nil
}

// take returns a zero Config for a marker that is void.
func (t *topicState) take(record *stream.Record) (model.Config, error) {
	c, err := model.DecodeConfig(record.Value)
	if errors.Is(err, model.ErrVersion) { // the topic is sound, and this process is too old
		return c, fmt.Errorf("offset %d: %w", record.Offset, err)
	} else if err != nil {
		return c, fmt.Errorf("offset %d: %w; delete the topic, and run `hooklane config rebuild`", record.Offset, err)
	}
	if c.Kind == model.ConfigMarker {
		if !c.Marker.Completes(t.identity) {
			return model.Config{}, nil
		}
		if newest := t.markerVersion().revision; c.Revision > newest || c.Revision == newest && record.Offset >= t.Marker.Offset {
			t.marker, t.Marker = c.Marker, stream.AnchorOf(record)
		}
	}
	t.Revision = max(t.Revision, c.Revision)
	return c, nil
}

func (t *topicState) markerVersion() version {
	c, _ := model.ParseConfigKey([]byte(t.Marker.Key))
	return version{object{c.Kind, c.ID}, c.Revision}
}

// scanTopic returns the state of the whole topic.
func (r *Registry) scanTopic(ctx context.Context) (topicState, error) {
	t, err := r.openTopic(ctx)
	if err == nil {
		t.Next = max(t.Next, t.Read)
		err = r.readTopic(ctx, &t, math.MaxInt64, nil)
	}
	return t, err
}

// beginAudit takes a step of the audit at a start, which for most topics is all of it. whole is what scanTopic found.
func (r *Registry) beginAudit(ctx context.Context, whole topicState) error {
	t, err := r.openTopic(ctx)
	if err == nil && t.marker == nil { // there has been no audit of this topic
		return r.restartAudit(ctx, whole)
	}
	if err == nil {
		_, err = r.auditSome(ctx, &t)
	}
	return err
}

// restartAudit reads the rest of a topic that is complete, and has the audit begin again at its first record.
func (r *Registry) restartAudit(ctx context.Context, t topicState) error {
	if err := r.readTopic(ctx, &t, math.MaxInt64, nil); err != nil {
		return err
	}
	t.Read, t.Next = t.Next, 0
	_, err := r.auditSome(ctx, &t)
	return err
}

// auditSome takes one step of the audit, and reports whether that has reached the topic's end. The topic must be known
// to mirror this database.
func (r *Registry) auditSome(ctx context.Context, t *topicState) (done bool, _ error) {
	from, live := t.Next, map[version]bool{t.markerVersion(): true}
	err := r.readTopic(ctx, t, from+auditRecords, func(v version, isLive bool) { live[v] = isLive })
	if err != nil || t.Next == from {
		return err == nil, err
	}
	if state, err := r.db.state(ctx); err != nil || state.revision < t.Revision { // it would take newer records for old ones
		return false, cmp.Or(err, r.checkMatch(*t, state))
	}
	maps.DeleteFunc(live, func(v version, isLive bool) bool { return !isLive || v == t.markerVersion() })
	superseded, err := r.superseded(ctx, slices.Collect(maps.Keys(live)))
	if err := cmp.Or(err, r.publisher.writeTombstones(ctx, superseded)); err != nil {
		return false, err
	}
	return t.Next < from+auditRecords, r.db.Exec(ctx, `UPDATE registry SET audited = $1`, database.JSON{Of: t.checkpoint})
}

// superseded returns those of some versions that their objects no longer have. It leaves out an object whose newer
// version may not be on the topic yet: the publisher writes that tombstone, or the purge waits for a later audit.
func (r *Registry) superseded(ctx context.Context, versions []version) (old []version, _ error) {
	versions = slices.DeleteFunc(versions, func(v version) bool { return !slices.Contains(auditedKinds, v.kind) })
	for some := range slices.Chunk(versions, publishBatchRows) {
		revisions := make([]int64, len(some))
		for i, v := range some {
			revisions[i] = v.revision
		}
		current, err := currentRevisions(ctx, r.db, revisions)
		if err != nil {
			return nil, err
		}
		for _, v := range some {
			if v.kind == model.ConfigMarker || !slices.Contains(current, v.revision) {
				old = append(old, v)
			}
		}
	}
	if len(old) == 0 {
		return nil, nil
	}
	fields := func(o *object) []any { return []any{&o.kind, &o.id} }
	pending, err := database.List(ctx, r.db, fields, `SELECT kind, object_id FROM outbox`)
	isPending := map[object]bool{}
	for _, o := range pending {
		isPending[o] = true
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(old, func(v version) bool { return isPending[v.object] }), nil
}

// auditedKinds are those that this release can tell the current revisions of.
var auditedKinds = []model.ConfigKind{
	model.ConfigEndpoint, model.ConfigTenant, model.ConfigSending, model.ConfigEgress, model.ConfigHomes, model.ConfigType,
	model.ConfigOperatorKey, model.ConfigCancellation, model.ConfigMarker,
}

// tidyTopic audits the topic to its end, and then purges it.
func (r *Registry) tidyTopic(ctx context.Context) {
	t, err := r.openTopic(ctx)
	if err == nil && t.marker == nil { // the topic has been made anew, and may be incomplete, or another database's
		var found comparison
		if found, err = r.compare(ctx); err == nil && found.topic.marker != nil {
			err = r.restartAudit(ctx, found.topic)
		}
	}
	for done := t.marker == nil; !done && err == nil; {
		done, err = r.auditSome(ctx, &t)
	}
	for more := t.marker != nil; more && err == nil; {
		more, err = r.purgeSome(ctx)
	}
	if err != nil && !errors.Is(err, store.ErrUnavailable) && ctx.Err() == nil {
		r.cfg.Logger.Warn("cannot tidy the config topic; trying again later", "error", err)
	}
}

// purgeSome takes endpoints that were deleted long ago off the topic. Their rows stay, for the history.
func (r *Registry) purgeSome(ctx context.Context) (more bool, _ error) {
	const deleted = `status = 'deleted' AND revision > 0`
	// Version 1 did not store when it deleted an endpoint.
	err := r.ready.Exec(ctx, `UPDATE endpoints SET updated_ms = $1 WHERE id IN
		(SELECT id FROM endpoints WHERE `+deleted+` AND updated_ms = 0 LIMIT 10000)`, now())
	if err != nil {
		return false, err
	}
	// The record with the highest revision stays, or the topic would seem to be behind the database.
	fields := func(v *version) []any { return []any{&v.id, &v.revision} }
	versions, err := database.List(ctx, r.ready, fields, `SELECT id, revision FROM endpoints
		WHERE `+deleted+` AND updated_ms BETWEEN 1 AND $1 AND revision < (SELECT revision FROM registry)
		AND revision < (SELECT coalesce(min(revision), $2) FROM outbox) LIMIT $3`, now().Add(-keepDeleted), math.MaxInt64, publishBatchRows)
	if len(versions) == 0 {
		return false, err
	}
	revisions := make([]int64, len(versions))
	for i := range versions {
		versions[i].kind, revisions[i] = model.ConfigEndpoint, versions[i].revision
	}
	if err := r.publisher.writeTombstones(ctx, versions); err != nil {
		return false, err
	}
	_, err = r.write(ctx, func(ctx context.Context, tx *transaction) error {
		tx.Exec(ctx, `UPDATE endpoints SET revision = 0 WHERE revision IN `+listOf(revisions))
		return nil
	})
	return len(versions) == publishBatchRows, err
}
