package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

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
		records, err := recordsOf(topic, page)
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
	if err := r.publisher.writeTombstones(ctx, found.topic.superseded); err != nil {
		return 0, err
	}
	if err := r.writeMarker(ctx, found); err != nil {
		return 0, err
	}
	now, err := r.cfg.Stream.Identity(ctx, topic)
	if err == nil && !stream.SameTopic(now, found.topic.identity) {
		err = fmt.Errorf("topic %s was made anew while it was being filled: try again", topic)
	}
	return objects, err
}

// writeMarker declares the topic complete. The marker names the last master key that sealed the whole database.
func (r *Registry) writeMarker(ctx context.Context, found comparison) error {
	marker := &model.Marker{
		Database: found.db.id, MasterKey: found.db.markerKey, Partitions: r.cfg.Partitions, Topic: found.topic.identity,
	}
	record := model.Config{Kind: model.ConfigMarker, ID: markerID, Revision: found.db.revision, Marker: marker}
	return produce(ctx, r.cfg.Stream, r.cfg.Names.Config, record)
}

// objectsAfter returns the next page of objects, in revision order.
func (db *configDB) objectsAfter(ctx context.Context, revision int64) ([]model.Config, error) {
	const clauses = `WHERE revision > $1 ORDER BY revision LIMIT $2`
	tenants, tenantsErr := selectTenants(ctx, db, clauses, revision, publishBatchRows)
	types, typesErr := selectEventTypes(ctx, db, clauses, revision, publishBatchRows)
	endpoints, endpointsErr := selectEndpoints(ctx, db, clauses, revision, publishBatchRows)
	g, globalErr := loadGlobalSettings(ctx, db)

	page := slices.DeleteFunc([]model.Config{g.sending, g.egress}, func(c model.Config) bool { return c.Revision <= revision })
	for _, t := range tenants {
		page = append(page, t.config())
	}
	for _, t := range types {
		page = append(page, t.config())
	}
	for _, e := range endpoints {
		page = append(page, e.config())
	}
	slices.SortFunc(page, func(a, b model.Config) int { return cmp.Compare(a.Revision, b.Revision) })
	return page[:min(len(page), publishBatchRows)], cmp.Or(tenantsErr, typesErr, endpointsErr, globalErr)
}

func produce(ctx context.Context, s stream.Stream, topic string, configs ...model.Config) error {
	records, err := recordsOf(topic, configs)
	if err != nil {
		return err
	}
	return s.Produce(ctx, records)
}

func recordsOf(topic string, configs []model.Config) ([]stream.Record, error) {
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
