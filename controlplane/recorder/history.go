package recorder

import (
	"context"
	"errors"
	"slices"

	"hooklane/controlplane/history"
	"hooklane/internal/model"
	"hooklane/internal/routing"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// leastRead records are worth a goroutine.
const leastRead = 64

// RunHistory stores events and outcomes until ctx ends, and then returns nil. It
// waits out faults of the store, while the topics keep what it has yet to read.
func RunHistory(ctx context.Context, cfg Config) (err error) {
	cfg.setDefaults()
	s := &historySink{
		decoder: decoder{cfg.Logger, cfg.Metrics.GetOrCreateCounter("hooklane_history_unreadable_total")},
		polling: ctx, cfg: cfg, writer: cfg.History.NewWriter(cfg.Store.DataKeys), sources: map[stream.Partition]int64{},
	}
	s.writer.Cancellations = cfg.Registry.Cancellations
	eventTopics := append(cfg.Sources.Names(), cfg.Names.Events)
	topics := slices.Concat(eventTopics, []string{cfg.Names.Outcomes})
	if s.writer.Identities, err = source.Identities(ctx, cfg.Stream, topics); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	c := consumer{
		loop: stream.Consumer{
			Stream: cfg.Stream, Group: cfg.Names.HistoryGroup, Topics: topics, Start: cfg.Sources.Start, Ready: cfg.Sources.Ready(),
			Lag: stream.NewLagMeter(cfg.Metrics, "history"), FlushInterval: s.writer.FlushInterval(),
		},
		sink: s, log: cfg.Logger,
		read:     cfg.Metrics.GetOrCreateCounter("hooklane_history_records_total"),
		failures: cfg.Metrics.GetOrCreateCounter("hooklane_history_errors_total"),
	}
	// Only a topic on brokers has an identity. The local stream keeps nothing to read again, and has no other producer.
	if s.writer.Identities[cfg.Names.Outcomes] != "" {
		c.checkpoints = &checkpoints{&cfg, s.sourceOf}
		arrived := &arrivals{stream: cfg.Stream, topics: eventTopics}
		arrived.note(ctx)
		defer task.Every(ctx, arrivalsInterval, arrived.note)()
		s.writer.WrittenAfter = arrived.writtenAfter
	}
	stored := cfg.Metrics.GetOrCreateCounter("hooklane_history_stored_ahead_total")
	small := lookahead{cfg: &cfg, history: c.loop.Lag, stored: stored}
	defer task.Every(ctx, aheadPeriod, small.run)()
	if cfg.Archive != nil {
		defer task.Every(ctx, archiveCheckInterval, newArchiver(&cfg, &c.loop).check)()
	}
	return c.run(ctx)
}

type historySink struct {
	decoder
	polling context.Context
	cfg     Config
	writer  *history.Writer
	sources map[stream.Partition]int64
}

// readRecord is a record on its way into a batch.
type readRecord struct {
	source int64
	entry  history.Entry
	err    error
}

// take reads the records on all cores, and then adds them in their order.
func (s *historySink) take(records []stream.Record) (n int, full bool, _ error) {
	read := make([]readRecord, len(records))
	for i := range records {
		if p := records[i].TopicPartition(); i == 0 || p != records[i-1].TopicPartition() {
			read[i].source = s.sourceOf(p)
		} else {
			read[i].source = read[i-1].source
		}
	}
	task.InParts(len(records), leastRead, func(from, to int) {
		for i := from; i < to; i++ {
			read[i].entry, read[i].err = s.read(&records[i], read[i].source)
		}
	})
	for i, r := range read {
		if r.err != nil {
			return i, full, r.err
		}
		full = s.writer.Add(r.entry)
	}
	return len(records), full, nil
}

func (s *historySink) read(r *stream.Record, source int64) (history.Entry, error) {
	if r.Topic != s.cfg.Names.Outcomes {
		return s.readEvent(r, source)
	}
	o, err := s.decode(r)
	return s.writer.ReadOutcome(&o, source, r.Offset), err
}

// readEvent skips the records that intake skips. Intake counts those, and writes their dead letters.
func (s *historySink) readEvent(r *stream.Record, number int64) (history.Entry, error) {
	if external := s.cfg.Sources[r.Topic]; external != nil && routing.TooEarly(model.MillisOf(r.Time), external.From) {
		return nil, nil
	}
	e, err := s.cfg.Sources.Topic(r.Topic).Read(s.polling, r, s.cfg.MaxEventBytes)
	switch {
	case errors.Is(err, source.ErrInterrupted):
		return nil, err
	case err != nil:
		return nil, nil
	}
	return s.writer.ReadEvent(&e, r, number), nil
}

// sourceOf gives a topic that is created again other numbers, since its offsets start again.
func (s *historySink) sourceOf(p stream.Partition) int64 {
	if s.sources[p] == 0 {
		s.sources[p] = source.Number(s.writer.Identities[p.Topic], p)
	}
	return s.sources[p]
}

func (s *historySink) prepare(ctx context.Context) { s.writer.Seal(ctx) }

func (s *historySink) cut() storeFunc {
	batch := s.writer.Cut()
	return func(ctx context.Context, settle bool) (settled bool, _ error) {
		if batch != nil {
			if err := s.writer.Store(ctx, batch); err != nil {
				return false, err
			}
			batch = nil
		}
		if !settle && !s.writer.CountsDue() {
			return false, nil
		}
		return true, s.writer.StoreCounts(ctx)
	}
}

func (s *historySink) forget(p stream.Partition) { s.writer.Forget(s.sourceOf(p)) }
