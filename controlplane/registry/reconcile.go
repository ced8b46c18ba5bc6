package registry

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const databasePrefix = "db_"

// prepare migrates the database, and makes sure that the config topic matches it.
func (r *Registry) prepare(ctx context.Context) error {
	here, err := topicLocation(ctx, r.cfg)
	if err != nil {
		return err
	}
	if err := r.db.migrate(ctx); err != nil {
		return r.db.Named(err)
	}
	err = r.db.Exec(ctx, `
		INSERT INTO registry (singleton, database_id, master_key, topic, revision) VALUES (1, $1, $2, $3, 0)
		ON CONFLICT (singleton) DO NOTHING`, model.NewID(databasePrefix, time.Now()), r.cfg.Sealer.Fingerprint(), here)
	if err != nil {
		return r.db.Named(err)
	}
	found, err := r.compare(ctx)
	if err != nil {
		return err
	}
	if r.cfg.URL != "" && found.db.topicLocation != here {
		return fmt.Errorf("database %s is mirrored to %s, not %s: give every replica the same --brokers and --topic-prefix, "+
			"or stop them all and move with `hooklane config rebuild`", r.db.Name, found.db.topicLocation, here)
	}
	if err := r.alignLayout(ctx, &found.topic); err != nil {
		return err
	}
	if found.topic.marker == nil || found.topic.Revision < found.published { // new, half built, or restored
		r.cfg.Logger.Info("publishing the whole configuration", "topic", r.cfg.Names.Config)
		_, err = r.publishAll(ctx, found)
	} else {
		err = r.beginAudit(ctx, found.topic)
	}
	if err != nil {
		return err
	}
	r.db.noteCommitted(found.db.revision)
	r.publisher.advance(found.published)
	r.publisher.notify(found.db.revision)
	r.prepared.Store(true)
	return nil
}

// topicLocation names the topic that a process publishes to.
func topicLocation(ctx context.Context, cfg Config) (string, error) {
	id, err := cfg.Stream.Identity(ctx, cfg.Names.Config)
	if id == "" {
		return "topic " + cfg.Names.Config + " in a data dir", err
	}
	cluster, _, _ := strings.Cut(id, "/")
	return "topic " + cfg.Names.Config + " on brokers of cluster " + cluster, err
}

// comparison is a topic and a database that belong together.
type comparison struct {
	topic     topicState
	db        databaseState
	published int64 // the topic should have every revision up to it
}

// compare reads the database on both sides of the topic, since other replicas move both on.
func (r *Registry) compare(ctx context.Context) (c comparison, err error) {
	before, err := r.db.state(ctx)
	if err != nil {
		return c, r.db.Named(err)
	}
	if c.topic, err = r.scanTopic(ctx); err != nil {
		return c, err
	}
	if c.db, err = r.db.state(ctx); err != nil {
		return c, r.db.Named(err)
	}
	c.published = before.published
	return c, r.checkMatch(c.topic, c.db)
}

func (r *Registry) checkMatch(topic topicState, db databaseState) error {
	name := r.cfg.Names.Config
	found := topic.marker
	if found != nil {
		if _, err := store.SealerFor(r.cfg.Sealer, found.MasterKey, "topic "+name); err != nil {
			return err
		}
	}
	_, wrongKey := r.db.sealer(db.masterKey)
	switch {
	case found != nil && found.Database != db.id:
		return fmt.Errorf("topic %s mirrors another database (%s, but %s is %s): use that database, or another --topic-prefix",
			name, found.Database, r.db.Name, db.id)
	case wrongKey != nil:
		return wrongKey
	case topic.Revision > db.revision: // nodes would ignore new changes, whose revisions look old
		return fmt.Errorf("database %s (revision %d) is older than topic %s (revision %d): restore a newer copy, "+
			"or delete the topic to have it rebuilt", r.db.Name, db.revision, name, topic.Revision)
	}
	return nil
}

// databaseState says which database this is, and how far it has come.
type databaseState struct {
	id, topicLocation    string
	masterKey, markerKey string // they differ while a rotation is under way
	revision             int64  // the highest
	published            int64  // a broker has confirmed every revision up to it
}

func (db *configDB) state(ctx context.Context) (s databaseState, err error) {
	err = database.Row(ctx, db, []any{&s.id, &s.masterKey, &s.markerKey, &s.topicLocation, &s.revision, &s.published}, `
		SELECT database_id, master_key, coalesce(nullif(old_master_key, ''), master_key), topic, revision,
			coalesce((SELECT min(revision) - 1 FROM outbox), revision)
		FROM registry`)
	if errors.Is(err, sql.ErrNoRows) {
		err = errors.New("no API has ever used it, so it has nothing to publish")
	}
	return s, err
}

const markerID = "complete"

// Rebuild writes every endpoint and tenant to the config topic, and then the marker
// that lets nodes use it. It returns how many it wrote. Replicas may go on making
// changes meanwhile, and it may be run again if it is cut short.
func Rebuild(ctx context.Context, cfg Config) (objects int, err error) {
	r, err := connect(cfg)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	if err := r.db.migrate(ctx); err != nil {
		return 0, r.db.Named(err)
	}
	found, err := r.compare(ctx)
	if err != nil {
		return 0, err
	}
	here, err := topicLocation(ctx, cfg)
	if err != nil {
		return 0, err
	}
	if err := r.db.Exec(ctx, `UPDATE registry SET topic = $1`, here); err != nil {
		return 0, r.db.Named(err)
	}
	if err := r.alignLayout(ctx, &found.topic); err != nil {
		return 0, err
	}
	return r.publishAll(ctx, found)
}

// publishAll takes no lock. It reads each object after the topic was found, and a change
// after that reaches the topic through the outbox before it is confirmed. The marker
// never goes through the outbox, where a replica could carry it to another topic.
func (r *Registry) publishAll(ctx context.Context, found comparison) (objects int, err error) {
	topic := r.cfg.Names.Config
	for after := int64(0); ; {
		page, err := r.db.objectsAfter(ctx, after)
		if err != nil {
			return 0, r.db.Named(err)
		}
		if len(page) == 0 {
			break
		}
		records, err := recordsOf(topic, page...)
		if err != nil {
			return 0, err
		}
		written, err := produceFitting(ctx, r.cfg.Stream, records)
		if errors.Is(err, stream.ErrTooLarge) {
			page = page[:written+1]
			err = r.publishOversized(ctx, page[written], err)
		}
		if err != nil {
			return 0, err
		}
		objects, after = objects+len(page), page[len(page)-1].Revision
	}
	if err := r.writeMarker(ctx, found); err != nil {
		return 0, err
	}
	now, err := r.cfg.Stream.Identity(ctx, topic)
	if err == nil && !stream.SameTopic(now, found.topic.identity) {
		err = fmt.Errorf("topic %s was made anew while it was being filled: try again", topic)
	}
	if err == nil {
		err = r.restartAudit(ctx, found.topic)
	}
	return objects, err
}

// writeMarker declares the topic complete. The marker names the last master key that sealed the whole database.
func (r *Registry) writeMarker(ctx context.Context, found comparison) error {
	marker := &model.Marker{
		Database: found.db.id, MasterKey: found.db.markerKey, Partitions: r.firstPartitions.Load(), Topic: found.topic.identity,
	}
	record := model.Config{Kind: model.ConfigMarker, ID: markerID, Revision: found.db.revision, Marker: marker}
	return produce(ctx, r.cfg.Stream, r.cfg.Names.Config, record)
}

// objectsAfter returns the next page of objects, in revision order.
func (db *configDB) objectsAfter(ctx context.Context, revision int64) ([]model.Config, error) {
	g, err := loadGlobalSettings(ctx, db)
	l, badLayout := loadLayout(ctx, db)
	page := slices.DeleteFunc([]model.Config{g.sending, g.egress, l.config()}, func(c model.Config) bool { return c.Revision <= revision })
	err = cmp.Or(err, badLayout,
		appendObjects(ctx, db, &page, revision, tenantRows, (*Tenant).config),
		appendObjects(ctx, db, &page, revision, eventTypeRows, (*EventType).config),
		appendObjects(ctx, db, &page, revision, endpointRows, (*Endpoint).config),
		appendObjects(ctx, db, &page, revision, operatorKeyRows, (*OperatorKey).config),
		appendObjects(ctx, db, &page, revision, cancellationRows, configOfRule),
	)
	slices.SortFunc(page, func(a, b model.Config) int { return cmp.Compare(a.Revision, b.Revision) })
	return page[:min(len(page), publishBatchRows)], err
}

// appendObjects appends a table's next page of objects.
func appendObjects[T any](
	ctx context.Context, db database.Conn, page *[]model.Config, after int64, table database.Table[T], config func(*T) model.Config,
) error {
	rows, err := table.Select(ctx, db, `WHERE revision > $1 ORDER BY revision LIMIT $2`, after, publishBatchRows)
	for i := range rows {
		*page = append(*page, config(&rows[i]))
	}
	return err
}

func produce(ctx context.Context, s stream.Stream, topic string, configs ...model.Config) error {
	records, err := recordsOf(topic, configs...)
	if err != nil {
		return err
	}
	return s.Produce(ctx, records)
}

func recordsOf(topic string, configs ...model.Config) ([]stream.Record, error) {
	records := make([]stream.Record, len(configs))
	for i, c := range configs {
		value, err := c.Encode()
		if err != nil {
			return nil, err
		}
		records[i] = stream.Record{Topic: topic, Key: c.Key(), Value: value}
	}
	return records, nil
}
