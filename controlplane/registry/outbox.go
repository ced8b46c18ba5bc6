package registry

// This file is the config outbox, which carries each change from the database to the config topic.
//
// The problem: the API keeps its settings in a database, but nodes read only the topic, so that they outlast an
// outage of the database. No transaction spans the two. Any number of replicas make changes, and any of them may
// crash or freeze at any step.
//
// The invariants:
//
//  1. A committed change reaches the topic, even if the replica that made it dies.
//  2. Revisions rise across the whole database, and commit in that order. A record first appears on the topic
//     after every lower revision. So a node that has read revision N has every change up to N.
//  3. A call returns nil only once the broker has its revision.
//  4. An object's highest revision wins. Each revision has its own key on the topic, so compaction cannot let a
//     late copy of an old record replace a newer record.
//  5. The revision lock is held only for SQL. Nothing waits for a broker under it. An edit, which may compile
//     a filter or a schema, runs under it only after losing the race with other changes of the same object.
//
// The steps:
//
//  1. Registry.change takes the revision lock, which is the lock on the only row of the registry table. It writes
//     the object under the next revision, adds the encoded record to the outbox table (enqueue), and commits.
//  2. It wakes this replica's publisher, and waits (await).
//  3. The publisher reads the oldest rows, whichever replica wrote them, and produces them in order (publish).
//     That releases the calls that wait.
//  4. It writes tombstones for the revisions that those records supersede.
//  5. It deletes the rows. After a failure before this step, some replica repeats from step 3, which is harmless.
//
// There are two other paths. A record that the topic refuses for its size is the one exception to the order; see
// record_size.go. A topic that is new, or was restored, is filled from the tables; see reconcile.go.
//
// The rejected designs: producing inside the transaction would hold the lock through an outage of the broker, and
// could publish a change that is then rolled back. Producing after the commit, with no outbox, would lose the change
// in a crash. With one key for each object, a replica that froze while publishing could overwrite a newer record
// when it wakes; electing one publisher would not prevent that, since the frozen replica may be the old leader.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	maxOutboxRows    = 10_000
	publishBatchRows = 500
	// rowsPerWrite bounds how long a large change holds up the others.
	rowsPerWrite = 250
)

type object struct {
	kind model.ConfigKind
	id   string
}

// version is one revision of an object. Each version has its own key on the topic.
type version struct {
	object
	revision int64
}

func (v version) key() []byte {
	return model.Config{Kind: v.kind, ID: v.id, Revision: v.revision}.Key()
}

// outboxRow is a config record that the broker may not have yet.
type outboxRow struct {
	version
	record     []byte
	supersedes int64
}

func (o *outboxRow) fields() []any {
	return []any{&o.revision, &o.kind, &o.id, &o.record, &o.supersedes}
}

// enqueue refuses a record that the topic would not take, unless the record stops an endpoint.
func (tx *transaction) enqueue(ctx context.Context, c model.Config, supersedes int64) error {
	record, err := encodeWithin(c, tx.recordLimit)
	if errors.Is(err, ErrSettingsTooLarge) && isStopped(c) {
		record, err = withoutSettings(c).Encode()
	}
	if err == nil {
		tx.Exec(ctx, `INSERT INTO outbox (revision, kind, object_id, record, supersedes) VALUES ($1, $2, $3, $4, $5)`,
			c.Revision, c.Kind, c.ID, record, supersedes)
	}
	return err
}

// listOf returns revisions as a list in SQL.
func listOf(revisions []int64) string {
	list := []byte("(-1") // no row has it, and SQL has no empty list
	for _, revision := range revisions {
		list = fmt.Appendf(list, ", %d", revision)
	}
	return string(list) + ")"
}

// revisionIsNoneOf returns a condition in SQL.
func revisionIsNoneOf(revisions []int64) string { return "revision NOT IN " + listOf(revisions) }

// currentRevisions returns those of some revisions that their objects still have.
func currentRevisions(ctx context.Context, db database.Conn, revisions []int64) ([]int64, error) {
	return database.Column[int64](ctx, db, `
		SELECT revision FROM (
			SELECT revision FROM endpoints UNION ALL SELECT revision FROM tenants UNION ALL SELECT revision FROM event_types
			UNION ALL SELECT revision FROM operator_keys UNION ALL SELECT revision FROM cancellations
			UNION ALL SELECT sending_revision FROM registry UNION ALL SELECT egress_revision FROM registry
			UNION ALL SELECT homes_revision FROM registry
		) objects WHERE revision IN `+listOf(revisions))
}

const (
	confirmTimeout = 5 * time.Second
	sweepInterval  = time.Second
)

// publisher moves the outbox to the config topic. Changes that commit while it
// waits for the broker share its next batch.
//
// Every replica runs a publisher, and no publisher waits for another.
type publisher struct {
	db      *configDB
	stream  stream.Stream
	topic   string
	log     *slog.Logger
	wake    chan struct{}
	stopped chan struct{}

	// lateWrites holds the records that were superseded by the time the broker took them from this publisher.
	// Another replica's tombstone may have come before that write, so each needs another tombstone.
	lateWrites []version

	records, failures, oversized *metrics.Counter

	mu        sync.Mutex
	latest    int64         // the highest revision known to be committed
	published int64         // the broker has every revision up to it
	advanced  chan struct{} // closed and replaced when published rises

	// postponed holds the rows that published has passed although the topic
	// refused them, and when each is tried again.
	postponed map[version]time.Time
}

func newPublisher(db *configDB, cfg Config) *publisher {
	p := &publisher{
		db: db, stream: cfg.Stream, topic: cfg.Names.Config, log: cfg.Logger,
		wake: make(chan struct{}, 1), stopped: make(chan struct{}), advanced: make(chan struct{}),
		records:   cfg.Metrics.GetOrCreateCounter("hooklane_config_published_total"),
		failures:  cfg.Metrics.GetOrCreateCounter("hooklane_config_publish_errors_total"),
		oversized: cfg.Metrics.GetOrCreateCounter("hooklane_config_oversized_total"),
		postponed: map[version]time.Time{},
	}
	db.recordLimit.Store(int64(ownRecordLimit(cfg.Names)))
	cfg.Metrics.GetOrCreateGauge("hooklane_config_unpublished_revisions", func() float64 {
		p.mu.Lock()
		defer p.mu.Unlock()
		return float64(max(p.latest-p.published, 0)) + float64(len(p.postponed))
	})
	return p
}

// notify says that a revision is committed.
func (p *publisher) notify(revision int64) {
	p.mu.Lock()
	p.latest = max(p.latest, revision)
	p.mu.Unlock()
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// await returns nil once the broker has a committed revision.
func (p *publisher) await(ctx context.Context, revision int64) error {
	p.notify(revision)
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	for waiting := true; ; {
		p.mu.Lock()
		published, advanced := p.published, p.advanced
		p.mu.Unlock()
		if published >= revision {
			return nil
		}
		if !waiting {
			return ErrUnpublished
		}
		select {
		case <-advanced:
		case <-p.stopped:
			waiting = false
		case <-ctx.Done():
			waiting = false
		}
	}
}

func (p *publisher) advance(revision int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if revision <= p.published {
		return
	}
	p.published = revision
	close(p.advanced)
	p.advanced = make(chan struct{})
}

func (p *publisher) run(ctx context.Context) error {
	defer close(p.stopped)
	defer task.Every(ctx, limitInterval, p.refreshLimit)()
	// The sweep retries after a fault, and finds a commit whose caller gave up or died.
	sweep := time.NewTicker(sweepInterval)
	defer sweep.Stop()
	for failing := false; ; {
		switch err := p.drain(ctx); {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, stream.ErrClosed):
			return err
		case err != nil:
			p.failures.Inc()
			if !failing {
				p.log.Warn("cannot publish config; trying again until it works", "error", err)
			}
			failing = true
		case failing:
			p.log.Info("publishing config again")
			failing = false
		}
		select {
		case <-p.wake:
		case <-sweep.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func (p *publisher) drain(ctx context.Context) error {
	for {
		p.mu.Lock()
		committed := p.latest
		p.mu.Unlock()
		skipped := p.skipped()
		rows, err := database.List(ctx, p.db, (*outboxRow).fields, `
			SELECT revision, kind, object_id, record, supersedes FROM outbox
			WHERE `+revisionIsNoneOf(skipped)+` ORDER BY revision LIMIT $1`, publishBatchRows)
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			p.forgetPostponedBut(skipped)
			p.advance(committed) // perhaps by another replica
			return p.tombstoneLateWrites(ctx)
		}
		if err := p.publish(ctx, rows, skipped); err != nil {
			return err
		}
	}
}

// publish can be repeated after a failure at any step. A failed Produce may have
// written any of its records, so what must come later goes in a call of its own.
func (p *publisher) publish(ctx context.Context, rows []outboxRow, skipped []int64) error {
	records := make([]stream.Record, len(rows))
	for i, row := range rows {
		records[i] = stream.Record{Topic: p.topic, Key: row.key(), Value: row.record}
	}
	written, err := produceFitting(ctx, p.stream, records)
	refused := errors.Is(err, stream.ErrTooLarge)
	switch {
	case refused && written == 0:
		return p.resolveOversized(ctx, rows[0], err)
	case refused: // the next round starts with that row
		rows = rows[:written]
	case err != nil:
		return err
	}
	var superseded []version
	p.mu.Lock()
	for _, row := range rows {
		delete(p.postponed, row.version)
		if row.supersedes != 0 {
			superseded = append(superseded, version{row.object, row.supersedes})
		}
	}
	p.mu.Unlock()
	last := rows[len(rows)-1].revision
	p.advance(last)
	p.records.Add(len(rows))

	if !refused && len(rows) < publishBatchRows { // all that was committed is on the topic
		if err := p.tombstoneLateWrites(ctx); err != nil {
			return err
		}
	}
	if err := p.writeTombstones(ctx, superseded); err != nil {
		return err
	}
	revisions := make([]int64, len(rows))
	for i, row := range rows {
		revisions[i] = row.revision
	}
	current, err := currentRevisions(ctx, p.db, revisions)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if !slices.Contains(current, row.revision) && !slices.Contains(superseded, row.version) {
			p.lateWrites = append(p.lateWrites, row.version)
		}
	}
	return p.db.Exec(ctx, `DELETE FROM outbox WHERE revision <= $1 AND `+revisionIsNoneOf(skipped), last)
}

func (p *publisher) tombstoneLateWrites(ctx context.Context) error {
	err := p.writeTombstones(ctx, p.lateWrites)
	if err == nil {
		p.lateWrites = nil
	}
	return err
}

// writeTombstones writes the tombstones of versions whose successors are on the topic.
func (p *publisher) writeTombstones(ctx context.Context, versions []version) error {
	if len(versions) == 0 {
		return nil
	}
	var records []stream.Record
	for _, v := range versions {
		records = append(records, stream.Record{Topic: p.topic, Key: v.key()})
	}
	// Readers know that they are at the topic's end by meeting its last record. That record
	// must not be a tombstone, which compaction removes in time.
	padding, err := recordsOf(p.topic, model.Config{Kind: model.ConfigPadding})
	if err == nil {
		_, err = produceFitting(ctx, p.stream, append(records, padding...))
	}
	return err
}
