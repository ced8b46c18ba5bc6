package recorder

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"hooklane/controlplane/history"
	"hooklane/internal/model"
	"hooklane/internal/routing"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// flushBytes bounds what is held, and how long one write takes.
const flushBytes = 2 << 20

// RunHistory stores events and outcomes until ctx ends, and then returns nil. It
// waits out faults of the store, while the topics keep what it has yet to read.
func RunHistory(ctx context.Context, cfg Config) (err error) {
	cfg.setDefaults()
	s := &historySink{
		decoder: decoder{cfg.Logger, cfg.Metrics.GetOrCreateCounter("hooklane_history_unreadable_total")},
		cfg:     cfg, writer: cfg.History.NewWriter(cfg.Store.DataKeys), sources: map[stream.Partition]int64{},
	}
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
			Stream: cfg.Stream, Group: cfg.Names.HistoryGroup, Topics: topics, Start: cfg.Sources.Start,
			Lag: stream.NewLagMeter(cfg.Metrics, "history"),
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
	return c.run(ctx)
}

type historySink struct {
	decoder
	cfg     Config
	writer  *history.Writer
	sources map[stream.Partition]int64
}

func (s *historySink) take(r *stream.Record) (full bool, err error) {
	if r.Topic == s.cfg.Names.Outcomes {
		err = s.decode(r, func(o model.Outcome) { s.writer.AddOutcome(&o, r.Partition, r.Offset) })
	} else {
		s.takeEvent(r)
	}
	return s.writer.Bytes() >= flushBytes, err
}

// takeEvent skips the records that intake skips. Intake counts those, and writes their dead letters.
func (s *historySink) takeEvent(r *stream.Record) {
	var topic *source.Topic // nil for Hooklane's own topic
	if external := s.cfg.Sources[r.Topic]; external != nil {
		if routing.TooEarly(model.MillisOf(r.Time), external.From) {
			return
		}
		topic = &external.Topic
	}
	if e, err := topic.Read(r, s.cfg.MaxEventBytes); err == nil {
		s.writer.AddEvent(&e, r, s.sourceOf(r.TopicPartition()))
	}
}

// sourceOf gives a topic that is created again other numbers, since its offsets start again.
func (s *historySink) sourceOf(p stream.Partition) int64 {
	if s.sources[p] == 0 {
		s.sources[p] = source.Number(s.writer.Identities[p.Topic], p)
	}
	return s.sources[p]
}

func (s *historySink) flush(ctx context.Context) error { return s.writer.Flush(ctx) }

func (s *historySink) forget(p stream.Partition) {
	if p.Topic == s.cfg.Names.Outcomes {
		s.writer.Forget(p.Index)
	}
}

// checkpoints keep a copy of the history group's offsets in the history itself, written before each commit. So a
// checkpoint is never behind its commit, unless the store has gone back, as after a restore from a backup. The
// recorder then reads again from the checkpoint, and the history has no gap.
type checkpoints struct {
	cfg      *Config
	sourceOf func(stream.Partition) int64
}

func (c *checkpoints) save(ctx context.Context, offsets stream.Offsets) error {
	if len(offsets) == 0 {
		return nil
	}
	var reached []history.Checkpoint
	for p, next := range offsets {
		reached = append(reached, history.Checkpoint{Topic: p.Topic, Source: c.sourceOf(p), Next: next})
	}
	return c.cfg.History.SaveCheckpoints(ctx, reached)
}

// behind returns the checkpoints of those partitions that the group has committed further than the store has them.
// A partition with no checkpoint gets its first, so that a backup from now on has one for each.
func (c *checkpoints) behind(ctx context.Context, partitions []stream.Partition) (stream.Offsets, error) {
	byTopic := map[string][]stream.Partition{}
	for _, p := range partitions {
		byTopic[p.Topic] = append(byTopic[p.Topic], p)
	}
	behind, first := stream.Offsets{}, stream.Offsets{}
	for topic, partitions := range byTopic {
		committed, err := c.cfg.Stream.Committed(ctx, c.cfg.Names.HistoryGroup, topic)
		if err != nil {
			return nil, fmt.Errorf("find where topic %s goes on: %w", topic, err)
		}
		saved, err := c.cfg.History.Checkpoints(ctx, topic)
		if err != nil {
			return nil, err
		}
		for _, p := range partitions {
			resumeAt, hasCommit := committed[p]
			if !hasCommit {
				if resumeAt, _, err = c.cfg.Sources.Start(ctx, p); err != nil {
					return nil, fmt.Errorf("find where topic %s starts: %w", topic, err)
				}
			}
			switch next, found := saved[c.sourceOf(p)]; {
			case !found:
				first[p] = resumeAt
			case next < resumeAt:
				behind[p] = next
			}
		}
	}
	return behind, c.save(ctx, first)
}

const (
	arrivalsInterval = 30 * time.Second
	arrivalsTimeout  = 5 * time.Second
)

// arrivals tells a record that was just written with an old timestamp from a record that has waited
// for the recorder. It notes where the topics end: what lies past an end was written afterwards.
type arrivals struct {
	stream stream.Stream
	topics []string

	mu sync.Mutex
	// The newer measurement is of no use for the records that were on their way when it was noted.
	newer, older topicEnds
}

// topicEnds is where partitions ended at a time or soon after.
type topicEnds struct {
	at      model.Millis
	offsets stream.Offsets
}

// note skips a topic that does not answer, whose records then go by their timestamps.
func (a *arrivals) note(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, arrivalsTimeout)
	defer cancel()
	ends := topicEnds{at: model.MillisOf(time.Now()), offsets: stream.Offsets{}}
	for _, topic := range a.topics {
		if offsets, err := a.stream.Ends(ctx, topic); err == nil {
			maps.Copy(ends.offsets, offsets)
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.newer, a.older = ends, a.newer
}

// writtenAfter returns a recent time at which a record was not yet on its topic, or false if none is known.
func (a *arrivals) writtenAfter(r *stream.Record) (model.Millis, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, ends := range []topicEnds{a.newer, a.older} {
		if end, found := ends.offsets[r.TopicPartition()]; found && r.Offset >= end {
			return ends.at, true
		}
	}
	return 0, false
}
