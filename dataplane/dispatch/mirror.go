package dispatch

import (
	"context"
	"fmt"
	"sync"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/stream"
)

const (
	tendInterval = 20 * time.Second
	// catchUpPatience is how long new partitions wait for their catch-up before
	// fresh deliveries flow beside it. A short one ends sooner, and their lanes
	// then start out knowing which endpoints are down and what is stored already.
	catchUpPatience = time.Second
	// shortCatchUp is how many offsets are read even onto a full disk. Until they
	// are, no retry is sent, and only sending frees space.
	shortCatchUp      = 20_000
	diskCheckInterval = 200 * time.Millisecond
)

// mirror does the I/O that a wal.Mirror asks of its caller, on the journal's
// goroutine. A nil mirror does nothing.
type mirror struct {
	cfg *Config

	fetched chan fetch
	stop    func() // ends the reading; nil if there is none
	waiting []chan struct{}
	began   time.Time // of the catch-up under way; zero if there is none
	damaged int64
	source  string // the topic's identity
}

// claim asks the journal to take over partitions.
type claim struct {
	partitions      []int32
	owned, caughtUp chan struct{}
}

// fetch is one poll of the retries topic, or its identity once that has an id.
// The next poll waits until done is closed.
type fetch struct {
	records  []stream.Record
	identity string
	err      error
	done     chan struct{}
}

func newMirror(cfg *Config) *mirror { return &mirror{cfg: cfg, fetched: make(chan fetch)} }

// claim returns once the partitions can take deliveries, or ctx has ended.
func (w *writer) claim(ctx context.Context, partitions []stream.Partition) {
	if w.mirror == nil || len(partitions) == 0 {
		return
	}
	c := claim{owned: make(chan struct{}), caughtUp: make(chan struct{})}
	for _, p := range partitions {
		c.partitions = append(c.partitions, p.Index)
	}
	select {
	case w.claims <- c:
	case <-ctx.Done():
	}
	select {
	case <-c.owned:
	case <-ctx.Done():
	}
	select {
	case <-c.caughtUp:
	case <-time.After(catchUpPatience):
	case <-ctx.Done():
	}
}

func (m *mirror) own(ctx context.Context, c claim) error {
	barriers := m.cfg.Mirror.Barriers(c.partitions)
	if err := m.cfg.Broker.Produce(ctx, barriers); err != nil {
		return fmt.Errorf("take over partitions: %w", err)
	}
	source, err := m.cfg.Broker.Identity(ctx, m.cfg.Names.Retries)
	if err != nil {
		return err
	}
	m.source = source
	erased, err := m.cfg.Mirror.Own(clock(), source, barriers)
	if err != nil {
		return err
	}
	if len(erased) > 0 {
		m.cfg.Logger.Warn("the local copy of some partitions is too old or of another topic, and is read anew", "partitions", erased)
	}
	m.cfg.Logger.Info("took over partitions", "partitions", c.partitions, "offsets_to_catch_up", m.cfg.Mirror.Behind())
	if m.waiting = append(m.waiting, c.caughtUp); m.began.IsZero() {
		m.began = time.Now()
	}
	close(c.owned)
	return m.startReading(ctx)
}

func (m *mirror) disown(ctx context.Context, gone func(partition int32) bool) error {
	if m == nil || gone == nil {
		return nil
	}
	m.cfg.Mirror.Disown(gone)
	m.report()
	return m.startReading(ctx)
}

func (m *mirror) write(ctx context.Context, e *backlog.Exchange) error {
	if m == nil {
		return nil
	}
	records := m.cfg.Mirror.Records(e)
	if err := m.cfg.Broker.Produce(ctx, records); err != nil {
		return fmt.Errorf("mirror the retry log: %w", err)
	}
	m.cfg.Mirror.Wrote(records)
	return nil
}

func (m *mirror) fetches() <-chan fetch {
	if m == nil {
		return nil
	}
	return m.fetched
}

func (m *mirror) follow(f fetch) (backlog.Contents, error) {
	defer close(f.done)
	if f.err != nil {
		return backlog.Contents{}, f.err
	}
	if f.identity != "" {
		m.source = f.identity
		m.cfg.Mirror.Identify(f.identity)
	}
	return m.cfg.Mirror.Apply(clock(), f.records)
}

// report tells those who wait, and the operator, how the reading has gone.
func (m *mirror) report() {
	if damaged := m.cfg.Mirror.Damaged(); damaged > m.damaged {
		m.cfg.Logger.Error("skipped damaged records on the retries topic", "records", damaged-m.damaged)
		m.damaged = damaged
	}
	if m.began.IsZero() || m.cfg.Mirror.Behind() > 0 {
		return
	}
	m.cfg.Logger.Info("caught up", "partitions", len(m.cfg.Mirror.Positions()), "took", time.Since(m.began).Round(time.Millisecond), "waiting", m.cfg.Log.Waiting())
	for _, caughtUp := range m.waiting {
		close(caughtUp)
	}
	m.waiting, m.began = nil, time.Time{}
}

// startReading starts anew whenever the partitions change, so that no record
// fetched under one ownership is applied under another.
func (m *mirror) startReading(ctx context.Context) error {
	m.stopReading()
	from := m.cfg.Mirror.Positions()
	if len(from) == 0 {
		return nil
	}
	reader, err := m.cfg.Broker.ResumeAt(ctx, from)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { m.read(ctx, reader) })
	if !stream.HasTopicID(m.source) {
		running.Go(func() { m.awaitTopicID(ctx) })
	}
	m.stop = func() {
		cancel()
		running.Wait()
	}
	return nil
}

// awaitTopicID passes on the id that an upgrade of the brokers gives the topic.
func (m *mirror) awaitTopicID(ctx context.Context) {
	for tick := time.Tick(tendInterval); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		// A fault is the reader's to report.
		identity, err := m.cfg.Broker.Identity(ctx, m.cfg.Names.Retries)
		if err != nil || !stream.HasTopicID(identity) {
			continue
		}
		select {
		case m.fetched <- fetch{identity: identity, done: make(chan struct{})}:
		case <-ctx.Done():
		}
		return
	}
}

func (m *mirror) stopReading() {
	if m.stop != nil {
		m.stop()
		m.stop = nil
	}
}

func (m *mirror) read(ctx context.Context, reader stream.Reader) {
	defer reader.Close()
	for ctx.Err() == nil {
		if m.cfg.DiskFull() && m.cfg.Mirror.Behind() > shortCatchUp {
			time.Sleep(diskCheckInterval)
			continue
		}
		f := fetch{done: make(chan struct{})}
		if f.records, f.err = reader.Poll(ctx); ctx.Err() != nil {
			return
		}
		select {
		case m.fetched <- f:
			<-f.done
		case <-ctx.Done():
		}
	}
}
