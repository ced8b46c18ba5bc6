package registry

import (
	"context"
	"fmt"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	databasePrefix = "db_"
	markerID       = "complete"
	surveyTimeout  = 2 * time.Minute
)

// reconcile makes sure that the config topic is, or will be, this database's mirror.
func (r *Registry) reconcile(ctx context.Context, cfg Config) error {
	topic, err := survey(ctx, cfg.Stream, cfg.Names.Config)
	if err != nil {
		return fmt.Errorf("read topic %s: %w", cfg.Names.Config, err)
	}
	ours, err := r.identify(ctx, cfg.Partitions)
	if err != nil {
		return fmt.Errorf("database %s: %w", cfg.Path, err)
	}
	published, latest, err := r.db.revisions(ctx)
	if err != nil {
		return fmt.Errorf("database %s: %w", cfg.Path, err)
	}
	if err := checkMatch(cfg, topic, extent{&ours, latest}); err != nil {
		return err
	}
	// A topic that lacks confirmed changes was restored, or was left out for a time.
	if topic.marker == nil || topic.revision < published {
		cfg.Logger.Info("publishing the whole configuration", "topic", cfg.Names.Config)
		published = 0
		if latest, err = r.db.write(ctx, func(tx *transaction) error { return tx.enqueueAll(ctx, ours) }); err != nil {
			return fmt.Errorf("database %s: %w", cfg.Path, err)
		}
	}
	r.publisher.advance(published)
	r.publisher.notify(latest)
	return nil
}

// extent says whose configuration a topic or a database holds, and how much of it.
type extent struct {
	marker   *model.Marker // nil for an incomplete topic
	revision int64         // the highest
}

func checkMatch(cfg Config, topic, db extent) error {
	const otherKey = "%s was sealed with another master key (fingerprint %s, not %s): give the --master-key that it was made with"
	name, key := cfg.Names.Config, cfg.Sealer.Fingerprint()
	switch found, ours := topic.marker, db.marker; {
	case found != nil && found.MasterKey != key:
		return fmt.Errorf(otherKey, "topic "+name, found.MasterKey, key)
	case found != nil && found.Database != ours.Database:
		return fmt.Errorf("topic %s mirrors another database (%s, but %s is %s): use that database, or another --topic-prefix",
			name, found.Database, cfg.Path, ours.Database)
	case ours.MasterKey != key:
		return fmt.Errorf(otherKey, "database "+cfg.Path, ours.MasterKey, key)
	case found != nil && found.Partitions != ours.Partitions:
		return fmt.Errorf("topic %s was made for a partition count of %d, not %d: start with --partitions %[2]d",
			name, found.Partitions, ours.Partitions)
	case topic.revision > db.revision: // nodes would ignore new changes, whose revisions look old
		return fmt.Errorf("database %s (revision %d) is older than topic %s (revision %d): restore a newer copy, or delete the topic to have it rebuilt",
			cfg.Path, db.revision, name, topic.revision)
	}
	return nil
}

// identify returns the database's marker. A new database gets its identity here.
func (r *Registry) identify(ctx context.Context, partitions int32) (m model.Marker, err error) {
	m.Partitions = partitions
	_, err = r.db.writer.ExecContext(ctx, `
		INSERT INTO registry (singleton, database_id, master_key, revision) VALUES (1, $1, $2, 0)
		ON CONFLICT (singleton) DO NOTHING`, model.NewID(databasePrefix, time.Now()), r.sealer.Fingerprint())
	if err == nil {
		err = r.db.reader.QueryRowContext(ctx, `SELECT database_id, master_key FROM registry`).Scan(&m.Database, &m.MasterKey)
	}
	return m, err
}

// survey reads the config topic to its end.
func survey(ctx context.Context, s stream.Stream, topic string) (found extent, err error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	ends, err := s.Ends(ctx, topic)
	end := ends[stream.Partition{Topic: topic}]
	if err != nil || end == 0 {
		return found, err
	}
	reader, err := s.Follow(ctx, topic, stream.AtBeginning)
	if err != nil {
		return found, err
	}
	defer reader.Close()
	for next := int64(0); next < end; {
		records, err := reader.Poll(ctx)
		if err != nil {
			return found, err
		}
		for _, record := range records {
			next = record.Offset + 1
			if record.Value == nil {
				continue
			}
			c, err := model.DecodeConfig(record.Value)
			if err != nil {
				return found, fmt.Errorf("offset %d: %w", record.Offset, err)
			}
			found.revision = max(found.revision, c.Revision)
			if c.Kind == model.ConfigMarker {
				found.marker = c.Marker
			}
		}
	}
	return found, nil
}

// enqueueAll queues every object at the revision that it has, and a marker after them.
func (tx *transaction) enqueueAll(ctx context.Context, marker model.Marker) error {
	// A marker left by an earlier try could come before some of the objects.
	if _, err := tx.ExecContext(ctx, `DELETE FROM outbox WHERE kind = $1`, model.ConfigMarker); err != nil {
		return err
	}
	tenants, err := selectTenants(ctx, tx, ``)
	if err != nil {
		return err
	}
	for _, t := range tenants {
		if err := tx.enqueue(ctx, t.config(), 0); err != nil {
			return err
		}
	}
	endpoints, err := selectEndpoints(ctx, tx, ``)
	if err != nil {
		return err
	}
	for _, e := range endpoints {
		if err := tx.enqueue(ctx, e.config(), 0); err != nil {
			return err
		}
	}
	return tx.enqueue(ctx, model.Config{Kind: model.ConfigMarker, ID: markerID, Revision: tx.nextRevision(), Marker: &marker}, 0)
}
