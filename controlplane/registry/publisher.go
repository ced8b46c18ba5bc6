package registry

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	confirmTimeout = 10 * time.Second
	sweepInterval  = time.Second
)

// publisher moves the outbox to the config topic. Changes that commit while it
// waits for the broker share its next batch.
type publisher struct {
	db      *database
	stream  stream.Stream
	topic   string
	log     *slog.Logger
	wake    chan struct{}
	stopped chan struct{}

	records, failures *metrics.Counter

	mu        sync.Mutex
	latest    int64         // the highest revision known to be committed
	published int64         // the broker has every revision up to it
	advanced  chan struct{} // closed and replaced when published rises
}

func newPublisher(db *database, cfg Config) *publisher {
	p := &publisher{
		db: db, stream: cfg.Stream, topic: cfg.Names.Config, log: cfg.Logger,
		wake: make(chan struct{}, 1), stopped: make(chan struct{}), advanced: make(chan struct{}),
		records:  cfg.Metrics.GetOrCreateCounter("hooklane_config_published_total"),
		failures: cfg.Metrics.GetOrCreateCounter("hooklane_config_publish_errors_total"),
	}
	cfg.Metrics.GetOrCreateGauge("hooklane_config_unpublished_revisions", func() float64 {
		p.mu.Lock()
		defer p.mu.Unlock()
		return float64(max(p.latest-p.published, 0))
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
	p.published = max(p.published, revision)
	close(p.advanced)
	p.advanced = make(chan struct{})
}

func (p *publisher) run(ctx context.Context) error {
	defer close(p.stopped)
	// The sweep retries after a fault, and finds a commit whose caller gave up on it.
	sweep := time.NewTicker(sweepInterval)
	defer sweep.Stop()
	for {
		switch err := p.drain(ctx); {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, stream.ErrClosed):
			return err
		case err != nil:
			p.failures.Inc()
			p.log.Warn("cannot publish config; trying again", "error", err)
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
		rows, err := p.db.oldestInOutbox(ctx)
		if err != nil || len(rows) == 0 {
			return err
		}
		if err := p.publish(ctx, rows); err != nil {
			return err
		}
	}
}

// publish can be repeated after a failure at any step. A failed Produce may have
// written any of its records, so what must come later goes in a call of its own.
func (p *publisher) publish(ctx context.Context, rows []outboxRow) error {
	var objects, markers, tombstones []stream.Record
	var newest stream.Record
	for _, row := range rows {
		newest = stream.Record{Topic: p.topic, Key: row.key(row.revision), Value: row.record}
		if row.kind == model.ConfigMarker {
			markers = append(markers, newest)
		} else {
			objects = append(objects, newest)
		}
		if row.supersedes != 0 {
			tombstones = append(tombstones, stream.Record{Topic: p.topic, Key: row.key(row.supersedes)})
		}
	}
	if err := p.produce(ctx, objects); err != nil {
		return err
	}
	if err := p.produce(ctx, markers); err != nil {
		return err
	}
	through := rows[len(rows)-1].revision
	p.advance(through)
	p.records.Add(len(rows))

	// Readers know they are at the topic's end by meeting its last record. That
	// must not be a tombstone, which compaction removes in time.
	if len(tombstones) > 0 {
		if err := p.produce(ctx, append(tombstones, newest)); err != nil {
			return err
		}
	}
	return p.db.trimOutbox(ctx, through)
}

func (p *publisher) produce(ctx context.Context, records []stream.Record) error {
	if len(records) == 0 {
		return nil
	}
	return p.stream.Produce(ctx, records)
}
