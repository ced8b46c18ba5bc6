package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/stream"
)

// Options are all optional.
type Options struct {
	FS vfs.FS // the real file system by default
	// MinAge is how long even a consumed record is kept, so that groups which
	// first join at about the same time all see it. The default is 5 s.
	MinAge time.Duration
	// Reserves holds, by topic, the disk space that must be free for Produce to write. It waits until it is.
	Reserves map[string]uint64
	Metrics  *metrics.Set
	Logger   *slog.Logger
}

// Stream is a stream.Stream in a directory.
type Stream struct {
	db      *pebble.DB
	disk    *disk
	minAge  time.Duration
	log     *slog.Logger
	metrics *metrics.Set

	sizeTrims *metrics.Counter

	appends chan *appendRequest
	life    context.Context // ends when Close begins
	workers sync.WaitGroup
	close   func() error

	// inUse is read-locked by calls that use db, which panics once it is closed.
	inUse sync.RWMutex
	// admin orders the rare changes: Ensure, the start of a reader, and a sweep.
	admin sync.Mutex

	// mu guards what follows and the topics' state. It is never held over I/O.
	mu      sync.Mutex
	topics  map[string]*topic
	members map[string]bool // by group
}

var _ stream.Stream = (*Stream)(nil)

// Open opens the stream in dir, and creates it if there is none.
func Open(dir string, o Options) (*Stream, error) {
	fs := cmp.Or(o.FS, vfs.Default)
	s := &Stream{
		minAge:  cmp.Or(o.MinAge, 5*time.Second),
		log:     cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		metrics: cmp.Or(o.Metrics, metrics.NewSet()),
		appends: make(chan *appendRequest),
		topics:  map[string]*topic{},
		members: map[string]bool{},
	}
	s.sizeTrims = s.metrics.GetOrCreateCounter("hooklane_stream_size_trims_total")
	s.disk = &disk{
		fs: fs, dir: dir, reserves: o.Reserves, log: s.log,
		paused: s.metrics.GetOrCreateGauge("hooklane_stream_paused_producers", nil),
	}

	var err error
	s.db, err = pebble.Open(dir, pebbleOptions(fs, s.log))
	if errors.Is(err, syscall.EAGAIN) {
		return nil, fmt.Errorf("the local stream in %s is in use by another process", dir)
	} else if err != nil {
		return nil, fmt.Errorf("open the local stream in %s: %w", dir, err)
	}
	if err := s.loadTopics(); err != nil {
		return nil, errors.Join(fmt.Errorf("open the local stream in %s: %w", dir, err), s.db.Close())
	}

	life, end := context.WithCancel(context.Background())
	s.life = life
	s.close = sync.OnceValue(func() error {
		end()
		s.workers.Wait()
		s.inUse.Lock()
		defer s.inUse.Unlock()
		return s.db.Close()
	})
	s.workers.Go(newWriter(s).run)
	s.workers.Go(s.sweepUntilClosed)
	return s, nil
}

// Close implements stream.Stream.
func (s *Stream) Close() error { return s.close() }

// enter keeps the database open until leave, unless it returns an error.
func (s *Stream) enter() error {
	s.inUse.RLock()
	if s.life.Err() != nil {
		s.leave()
		return stream.ErrClosed
	}
	return nil
}

func (s *Stream) leave() { s.inUse.RUnlock() }
