package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
	"hooklane/internal/pebblefs"
	"hooklane/internal/pebblelog"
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
	mirrored    bool // the topic makes changes durable, so they are not synced here
	endpoints   map[string]*endpointIndex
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
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, c, fmt.Errorf("retry log: %w", err)
	}
	l := &Store{
		db: db, mirrored: mirrored, endpoints: map[string]*endpointIndex{}, catchingUp: map[int32]bool{},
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
	return l.db.Metrics().DiskSpaceUsage()
}

// Reclaim gives back the space of removed runs once they far outnumber the
// others. Pebble would wait for more writes, which never come to a log that has
// just been drained. Call it every few seconds.
func (l *Store) Reclaim(ctx context.Context) error {
	const worthBytes = 16 << 20
	removed := l.removed.Load()
	if removed <= 4*l.Waiting() || l.db.Metrics().Total().TablesSize < worthBytes {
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
	return l.db.Close()
}
