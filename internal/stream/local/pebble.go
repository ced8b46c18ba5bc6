package local

import (
	"bytes"
	"errors"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/pebblefs"
	"hooklane/internal/pebblelog"
)

func pebbleOptions(fs vfs.FS, log *slog.Logger) *pebble.Options {
	o := &pebble.Options{
		FS:     pebblefs.Ordered(fs),
		Logger: pebblelog.Logger{Log: log, Store: "local stream"},
		// Pinned, so that a newer Pebble does not shut out an older Hooklane.
		FormatMajorVersion:          pebble.FormatWALSyncChunks,
		MemTableSize:                8 << 20,
		MemTableStopWritesThreshold: 6,        // a large record fills a memtable alone, and a stop holds up every tenant
		CacheSize:                   32 << 20, // the memtables count against it
		MaxOpenFiles:                pebblefs.MaxOpenFiles,
		MaxManifestFileSize:         4 << 20,
	}
	o.EventListener = &pebble.EventListener{BackgroundError: func(err error) {
		// Trimming cancels a compaction of the files that it drops.
		if !errors.Is(err, pebble.ErrCancelledCompaction) {
			o.Logger.Errorf("background error: %s", err)
		}
	}}
	o.Experimental.SpanPolicyFunc = splitByTopic
	// Most records are gone within seconds, so compressing them only costs CPU.
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return o
}

// splitByTopic gives each topic's chunks files of their own. Those never overlap,
// so Pebble moves them down without rewriting them, and trimming drops them whole.
func splitByTopic(start []byte) (pebble.SpanPolicy, []byte, error) {
	switch firstChunks := prefix(kindChunk, 0); {
	case bytes.Compare(start, firstChunks) < 0:
		return pebble.SpanPolicy{}, firstChunks, nil
	case len(start) >= prefixBytes && start[0] == version && start[1] == kindChunk:
		return pebble.SpanPolicy{}, prefix(kindChunk, topicID(start)+1), nil
	}
	return pebble.SpanPolicy{}, nil, nil
}

// scan visits keys in order until visit returns false or an error. The key and
// the value are valid only during the visit.
func scan(db *pebble.DB, bounds *pebble.IterOptions, visit func(key, value []byte) (bool, error)) error {
	it, err := db.NewIter(bounds)
	if err != nil {
		return err
	}
	for more := it.First(); more; more = it.Next() {
		value, err := it.ValueAndErr()
		if err == nil {
			more, err = visit(it.Key(), value)
		}
		if err != nil || !more {
			return errors.Join(err, it.Close())
		}
	}
	return it.Close()
}
