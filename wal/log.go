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

	"hooklane/internal/model"
	"hooklane/internal/pebblelog"
)

// Options are all optional.
type Options struct {
	FS     vfs.FS
	Logger *slog.Logger
}

// Log is an open retry log. Exchange must not run beside itself; Covers, Reclaim
// and the figures may run beside it.
type Log struct {
	db      *pebble.DB
	shelves map[string]*shelf

	mu     sync.Mutex
	marks  map[int32]marks
	closed bool

	waiting atomic.Int64
	removed atomic.Int64 // since the last compaction by Reclaim
}

// Contents is what a log held when it was opened.
type Contents struct {
	Notes    []model.Note
	Backlogs []model.Answer
}

// Open opens the log in dir, or makes it.
func Open(dir string, o Options) (*Log, Contents, error) {
	options := &pebble.Options{
		FS:     o.FS,
		Logger: pebblelog.Logger{Log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), Store: "retry log"},
		// Pinned, so that a newer Pebble does not shut out an older Hooklane.
		FormatMajorVersion:          pebble.FormatWALSyncChunks,
		MemTableSize:                8 << 20,
		MemTableStopWritesThreshold: 3,
		CacheSize:                   32 << 20, // the memtables count against it
		MaxOpenFiles:                256,
		MaxManifestFileSize:         4 << 20,
		L0StopWritesThreshold:       64, // a stall here would stop the intake for every endpoint
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, Contents{}, fmt.Errorf("retry log: %w", err)
	}
	l := &Log{db: db, shelves: map[string]*shelf{}, marks: map[int32]marks{}}
	contents, err := l.recall()
	if err != nil {
		return nil, Contents{}, errors.Join(fmt.Errorf("retry log: %w", err), db.Close())
	}
	return l, contents, nil
}

// recall reads the few keys at the start of each partition, and no run.
func (l *Log) recall() (c Contents, err error) {
	it, err := l.db.NewIter(nil)
	if err != nil {
		return c, err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	for more := it.First(); more; {
		key := it.Key()
		if key[0] != formatVersion {
			return c, fmt.Errorf("%w %d; run a newer Hooklane", model.ErrVersion, key[0])
		}
		partition, k := partitionOf(key), kind(key[prefixBytes-1])
		if k >= kindSequence {
			more = it.SeekGE(prefix(partition+1, 0))
			continue
		}
		value, err := it.ValueAndErr()
		if err != nil {
			return c, err
		}
		switch endpoint := string(key[prefixBytes : len(key)-1]); k {
		case kindMarks:
			l.marks[partition] = decodeMarks(value)
		case kindCount:
			// The zero bounds make the lane's first query find the real ones.
			sh := &shelf{endpoint: endpoint, partition: partition, count: int(number(value, 1))}
			l.shelves[endpoint] = sh
			l.waiting.Add(int64(sh.count))
			c.Backlogs = append(c.Backlogs, model.Answer{Endpoint: endpoint, Partition: partition, Backlog: sh.backlog()})
		case kindStanding:
			standing, err := model.DecodeStanding(value)
			if err != nil {
				return c, err
			}
			c.Notes = append(c.Notes, model.Note{Endpoint: endpoint, Partition: partition, Standing: standing})
		}
		more = it.Next()
	}
	return c, nil
}

// Waiting returns the number of runs in the log.
func (l *Log) Waiting() int64 { return l.waiting.Load() }

// DiskBytes returns the space that the log takes.
// It is zero once the log is closed.
func (l *Log) DiskBytes() uint64 {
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
func (l *Log) Reclaim(ctx context.Context) error {
	const worthBytes = 16 << 20
	removed := l.removed.Load()
	if removed <= 4*l.Waiting() || l.db.Metrics().Total().TablesSize < worthBytes {
		return nil
	}
	l.removed.Add(-removed)
	return l.db.Compact(ctx, []byte{formatVersion}, []byte{formatVersion + 1}, false)
}

// Close closes the log. Only the figures may be read beside it, or after.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return l.db.Close()
}
