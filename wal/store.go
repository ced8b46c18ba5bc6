package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
	"hooklane/internal/pebblefs"
	"hooklane/internal/pebblelog"
)

const (
	flushTimeout = 3 * time.Second
	// failurePause comes before Pebble tries a flush or a compaction again, which it would do at once.
	failurePause = 250 * time.Millisecond
)

// Options are all optional.
type Options struct {
	FS     vfs.FS
	Logger *slog.Logger
}

func (o Options) logger() *slog.Logger { return cmp.Or(o.Logger, slog.New(slog.DiscardHandler)) }

// Store is the part of a Log that is in Pebble. Exchange must not run beside itself.
// Covers, Reclaim and the figures may run beside it.
type Store struct {
	db          *pebble.DB
	mirrored    bool // the topic makes changes durable, so they reach the disk only when a memtable is flushed
	endpoints   map[laneKey]*endpointIndex
	catchingUp  map[int32]bool
	tenantBytes map[string]int64
	// DeleteOldCompletions has deleted the completions from before this period.
	oldestPeriod int64

	mu     sync.Mutex
	marks  map[int32]watermarks
	closed bool

	waiting atomic.Int64
	oldest  atomic.Int64 // a model.Millis
	removed atomic.Int64 // since the last compaction by Reclaim
}

// OpenStore opens the store in dir, or makes it, and loads every partition.
func OpenStore(dir string, o Options) (*Store, backlog.Contents, error) { return open(dir, o, false) }

// open checks the version of the store's keys. A mirrored store loads no partition until it owns it.
func open(dir string, o Options, mirrored bool) (_ *Store, c backlog.Contents, _ error) {
	options := &pebble.Options{
		FS:     pebblefs.Ordered(o.FS),
		Logger: pebblelog.Logger{Log: o.logger(), Store: "retry log"},
		// Pinned, so that a newer Pebble does not shut out an older Hooklane.
		FormatMajorVersion:          pebble.FormatWALSyncChunks,
		DisableWAL:                  mirrored, // the topic is its log
		MemTableSize:                8 << 20,
		MemTableStopWritesThreshold: 3,
		CacheSize:                   32 << 20, // the memtables count against it
		MaxOpenFiles:                pebblefs.MaxOpenFiles,
		MaxManifestFileSize:         4 << 20,
		// Each flush spans all endpoints, so a compaction rewrites every body below it.
		// One after twelve flushes, not two, leaves that CPU to the endpoints that answer.
		L0CompactionThreshold: 24,
		L0StopWritesThreshold: 64, // a stall here would stop the intake for every endpoint
	}
	options.EventListener = &pebble.EventListener{BackgroundError: func(err error) {
		o.logger().Error("the retry log could not flush or compact its files", "error", err)
		time.Sleep(failurePause)
	}}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	if mirrored {
		separateBodies(options)
	}
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, c, fmt.Errorf("retry log: %w", err)
	}
	l := &Store{
		db: db, mirrored: mirrored, endpoints: map[laneKey]*endpointIndex{}, catchingUp: map[int32]bool{},
		tenantBytes: map[string]int64{}, marks: map[int32]watermarks{},
	}
	_, err = l.transact(func(x *txn) {
		x.scanKind(noPartition, kindSize, func(tenant string, value []byte) { l.charge(tenant, number(value, 1)) })
		for _, partition := range x.partitions() {
			if !mirrored {
				x.load(partition)
				x.describe(partition, &c)
			}
		}
	})
	if err != nil {
		return nil, c, errors.Join(err, db.Close())
	}
	return l, c, nil
}

// separateBodies has Pebble write a body once, to a blob file, where compactions leave it. That feature is
// young in Pebble, so it is kept to the store that can be read from the topic again.
func separateBodies(options *pebble.Options) {
	options.FormatMajorVersion = pebble.FormatValueSeparation
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	options.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled:               true,
			MinimumSize:           512,
			MaxBlobReferenceDepth: 512, // each flush makes a file, and spans all endpoints
			RewriteMinimumAge:     time.Minute,
			TargetGarbageRatio:    0.25,
		}
	}
}

// Waiting returns the number of runs in the log.
func (l *Store) Waiting() int64 { return l.waiting.Load() }

// DiskBytes returns the space that the log takes.
// It is zero once the log is closed.
func (l *Store) DiskBytes() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return 0
	}
	// Pebble 2.1 counts its local blob files only from when it was opened.
	m := l.db.Metrics()
	return m.DiskSpaceUsage() - m.BlobFiles.Local.LiveSize + m.BlobFiles.LiveSize
}

// Reclaim gives back the space of removed runs once they far outnumber the
// others. Pebble would wait for more writes, which never come to a log that has
// just been drained. Call it every few seconds.
func (l *Store) Reclaim(ctx context.Context) error {
	const worthBytes = 16 << 20
	removed := l.removed.Load()
	if removed <= 4*l.Waiting() {
		return nil
	}
	if m := l.db.Metrics(); uint64(m.Total().TablesSize)+m.BlobFiles.LiveSize < worthBytes {
		return nil
	}
	l.removed.Add(-removed)
	return l.db.Compact(ctx, []byte{formatVersion}, []byte{formatVersion + 1}, false)
}

// Close closes the store. Only the figures may be read beside it, or after.
func (l *Store) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if !l.mirrored {
		return l.db.Close()
	}
	return errors.Join(l.Flush(), l.db.Close()) // the flush only saves the next start some reading
}

// Flush writes the memtables to disk. It stops waiting after flushTimeout, since on a full disk Pebble would try for ever.
func (l *Store) Flush() error {
	flushed, err := l.db.AsyncFlush()
	if err == nil {
		select {
		case <-flushed:
		case <-time.After(flushTimeout):
		}
	}
	return err
}

func (l *Store) commitOptions() *pebble.WriteOptions { return &pebble.WriteOptions{Sync: !l.mirrored} }
