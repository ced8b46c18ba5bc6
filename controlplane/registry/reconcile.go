package registry

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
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
	switch {
	case found.topic.marker == nil || found.topic.revision < found.published: // new, half built, or restored
		r.cfg.Logger.Info("publishing the whole configuration", "topic", r.cfg.Names.Config)
		_, err = r.publishAll(ctx, found)
	case len(found.topic.superseded) > 0:
		err = r.publisher.writeTombstones(ctx, found.topic.superseded)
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
	if c.topic, err = scanTopic(ctx, r.cfg.Stream, r.cfg.Names.Config); err != nil {
		return c, fmt.Errorf("read topic %s: %w", r.cfg.Names.Config, err)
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
	case found != nil && found.Partitions != r.cfg.Partitions:
		return fmt.Errorf("topic %s was made for a partition count of %d, not %d: start with --partitions %[2]d",
			name, found.Partitions, r.cfg.Partitions)
	case topic.revision > db.revision: // nodes would ignore new changes, whose revisions look old
		return fmt.Errorf("database %s (revision %d) is older than topic %s (revision %d): restore a newer copy, "+
			"or delete the topic to have it rebuilt", r.db.Name, db.revision, name, topic.revision)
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

// topicState is what a config topic holds.
type topicState struct {
	identity   string        // empty without a broker
	marker     *model.Marker // nil for an incomplete topic
	revision   int64         // the highest
	superseded []version     // the versions that a crash left without their tombstones
}

// scanTopic reads the config topic to its end. It waits out an outage of the brokers.
func scanTopic(ctx context.Context, s stream.Stream, topic string) (found topicState, err error) {
	if found.identity, err = s.Identity(ctx, topic); err != nil {
		return found, err
	}
	live, highest := map[string]version{}, map[object]int64{}
	err = stream.ReadToEnd(ctx, s, topic, func(record *stream.Record) error {
		if record.Value == nil {
			delete(live, string(record.Key))
			return nil
		}
		c, err := model.DecodeConfig(record.Value)
		if errors.Is(err, model.ErrVersion) { // the topic is sound, and this process is too old
			return fmt.Errorf("offset %d: %w", record.Offset, err)
		} else if err != nil {
			return fmt.Errorf("offset %d: %w; delete the topic, and run `hooklane config rebuild`", record.Offset, err)
		}
		if c.Kind == model.ConfigMarker {
			if !c.Marker.Completes(found.identity) {
				return nil
			}
			if c.Revision >= highest[object{c.Kind, c.ID}] {
				found.marker = c.Marker
			}
		}
		v := version{object{c.Kind, c.ID}, c.Revision}
		live[string(record.Key)], highest[v.object] = v, max(highest[v.object], v.revision)
		found.revision = max(found.revision, v.revision)
		return nil
	})
	for _, v := range live {
		if v.revision < highest[v.object] {
			found.superseded = append(found.superseded, v)
		}
	}
	return found, err
}
