package registry

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// erasuresInterval is how often erasures that are not up to date are looked for.
const erasuresInterval = 5 * time.Second

// selectDeletions joins each tenant's last deletion, k, with its settings, t.
const selectDeletions = ` FROM data_keys k LEFT JOIN tenants t ON t.id = k.tenant WHERE `

// TenantErasures returns the erasure of each of some tenants that has ever been deleted.
func (r *Registry) TenantErasures(ctx context.Context, tenants []string) (map[string]*model.Erasure, error) {
	return r.erasures(ctx, `SELECT k.tenant, k.deleted_ms, coalesce(t.erasure, '')`+selectDeletions+`k.deleted_ms > 0 AND k.tenant`, tenants)
}

// EndpointErasures returns an erasure, with only its time, for each of some endpoints whose
// tenant has been deleted since the endpoint was created.
func (r *Registry) EndpointErasures(ctx context.Context, endpoints []string) (map[string]*model.Erasure, error) {
	return r.erasures(ctx, `
		SELECT e.id, k.deleted_ms, '' FROM endpoints e JOIN data_keys k ON k.tenant = e.tenant
		WHERE e.status = 'deleted' AND e.created_ms <= k.deleted_ms AND e.id`, endpoints)
}

func (r *Registry) erasures(ctx context.Context, statement string, ids []string) (map[string]*model.Erasure, error) {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == "" || !database.Storable(id) })
	found := map[string]*model.Erasure{}
	if len(ids) == 0 {
		return found, nil
	}
	in, args := database.In(ids)
	return found, r.ready.Query(ctx, func(rows *sql.Rows) (err error) {
		var id, stored string
		var deleted model.Millis
		if err := rows.Scan(&id, &deleted, &stored); err != nil {
			return err
		}
		found[id], err = store.DecodeErasure(stored, deleted)
		return err
	}, statement+in, args...)
}

// selectStaleErasures finds the deleted tenants whose erasure the nodes lack, wholly or for some topic.
// $1 stands for all topics of events, and $2 for those that this process could measure. It must leave alone
// what a replica that can read more has completed, or the two would rewrite each other's rows without end.
const selectStaleErasures = `SELECT k.tenant` + selectDeletions + `k.deleted_ms > 0
	AND (t.id IS NULL OR t.erasure_ms <> k.deleted_ms OR t.erasure_revision <> t.revision OR t.erasure_topics NOT IN ($1, $2)) LIMIT $3`

// completeErasures publishes the erasures that are missing or incomplete. That happens when a release without
// erasures deleted the tenant or has written it since, when a topic could not be measured, and when the nodes
// begin to read another topic. What it cannot do is left to the next round.
func (r *Registry) completeErasures(ctx context.Context) {
	var err error
	for more := true; more; {
		more, err = r.completeSomeErasures(ctx)
	}
	outage := errors.Is(err, store.ErrUnavailable) || errors.Is(err, ErrUnpublished) // which is reported elsewhere
	if err != nil && !outage && ctx.Err() == nil {
		r.cfg.Logger.Warn("cannot tell the nodes which records are deleted tenants'; trying again later", "error", err)
	}
}

func (r *Registry) completeSomeErasures(ctx context.Context) (more bool, err error) {
	allTopics := topicsHash(r.eventTopics())
	stale, err := database.Column[string](ctx, r.ready, selectStaleErasures, allTopics, allTopics, 1)
	if err != nil || len(stale) == 0 {
		return false, err
	}
	began := now()
	ends, unmeasured := r.measureTopics(ctx)
	if len(ends) == 0 {
		return false, unmeasured
	}
	err = r.change(ctx, func(ctx context.Context, tx *transaction) error {
		stale, err := database.Column[string](ctx, tx, selectStaleErasures, allTopics, ends.hash(), rowsPerWrite)
		more = len(stale) == rowsPerWrite
		for i := 0; i < len(stale) && err == nil; i++ {
			err = tx.completeErasure(ctx, stale[i], ends, began)
		}
		return err
	})
	return more && err == nil, errors.Join(err, unmeasured)
}

func (tx *transaction) completeErasure(ctx context.Context, id string, ends topicEnds, measured model.Millis) error {
	old, err := loadTenant(ctx, tx, id)
	if err != nil {
		return err
	}
	deleted, err := database.Value[model.Millis](ctx, tx, `SELECT deleted_ms FROM data_keys WHERE tenant = $1`, id)
	if err != nil || deleted > measured { // the ends would be from before it
		return err
	}
	known := model.Erasure{At: deleted}
	if old.Erasure.Time() >= deleted {
		known = *old.Erasure
	}
	t := old
	t.Erasure, t.erasureTopics = ends.upTo(deleted).extend(known), ends.hash()
	published := old.Erasure.Time() == deleted && old.erasureRevision == old.revision
	if published && len(t.Erasure.Topics) == len(known.Topics) { // the nodes would learn nothing
		tenantRows.Save(ctx, tx, &t)
		return nil
	}
	return tx.saveTenant(ctx, &t, old.revision)
}

const (
	// measureTimeout bounds the wait for the ends of the topics of events.
	measureTimeout = 5 * time.Second
	// maxErasureOffsets keeps a tenant's record within the config topic's limit.
	maxErasureOffsets = 10_000
)

// topicEnds is where the topics of events ended at one moment.
type topicEnds map[string]model.TopicEnd

// eventTopics returns Hooklane's own topic of events, and then the external topics.
func (r *Registry) eventTopics() []string {
	topics := []string{r.cfg.Names.Events}
	if r.cfg.ExternalTopics != nil {
		topics = append(topics, r.cfg.ExternalTopics()...)
	}
	return topics
}

// topicsHash stands for a set of topics in the database.
func topicsHash(topics []string) string {
	return model.DeriveID("", slices.Sorted(slices.Values(topics))...)
}

func (ends topicEnds) hash() string { return topicsHash(slices.Collect(maps.Keys(ends))) }

// measureTopics returns the ends that it found, even with an error.
func (r *Registry) measureTopics(ctx context.Context) (ends topicEnds, err error) {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	ends = topicEnds{}
	for _, topic := range r.eventTopics() {
		if end, failure := r.measureTopic(ctx, topic); failure != nil {
			err = failure
		} else {
			ends[topic] = end
		}
	}
	return ends, err
}

func (r *Registry) measureTopic(ctx context.Context, topic string) (model.TopicEnd, error) {
	offsets, err := r.cfg.Stream.Ends(ctx, topic)
	if err != nil {
		return model.TopicEnd{}, err
	}
	end := model.TopicEnd{Offsets: make([]int64, len(offsets)), Latest: now()}
	for p, offset := range offsets {
		end.Offsets[p.Index] = offset
	}
	// Only this process writes to a local log, so there its clock is the producer's.
	broker := r.cfg.Broker
	if broker == nil {
		return end, nil
	}
	if end.Identity, err = broker.Identity(ctx, topic); err != nil {
		return end, err
	}
	end.Latest, err = latestBefore(ctx, broker, topic, offsets)
	return end, err
}

// latestBefore returns a time that no record before some offsets is after. It asks
// ever further ahead, since not every broker can name its largest timestamp.
func latestBefore(ctx context.Context, broker stream.Broker, topic string, ends stream.Offsets) (model.Millis, error) {
	const century = 100 * 365 * 24 * time.Hour
	from := now()
	for ahead := time.Duration(0); ahead < century; ahead = max(time.Second, 8*ahead) {
		limit := from.Add(ahead)
		firstLater, err := broker.OffsetsAt(ctx, topic, (limit + 1).Time())
		if err != nil {
			return 0, err
		}
		anyLater := false
		for p, end := range ends {
			anyLater = anyLater || firstLater[p] < end
		}
		if !anyLater {
			return limit, nil
		}
	}
	return model.Never, nil
}

// extend returns an erasure that names the topics of both. The topics that e has stay as they
// are. Of the other topics it takes as many as a config record has room for.
func (ends topicEnds) extend(e model.Erasure) *model.Erasure {
	topics, room := topicEnds{}, maxErasureOffsets
	for topic, end := range e.Topics {
		topics[topic], room = end, room-len(end.Offsets)
	}
	for _, topic := range slices.Sorted(maps.Keys(ends)) {
		end := ends[topic]
		if _, named := topics[topic]; !named && len(end.Offsets) <= room {
			topics[topic], room = end, room-len(end.Offsets)
		}
	}
	return &model.Erasure{At: e.At, Topics: topics}
}

// upTo is for ends that were measured some time after a deletion. Among the
// records before them, only the timestamp can tell the deleted tenant's from those of the id's next owner.
func (ends topicEnds) upTo(deleted model.Millis) topicEnds {
	limited := topicEnds{}
	for topic, end := range ends {
		limited[topic] = model.TopicEnd{Offsets: end.Offsets, Latest: deleted}
	}
	return limited
}
