package catalog

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"hooklane/internal/model"
	"hooklane/internal/pebblefs"
	"hooklane/internal/pebblelog"
	"hooklane/internal/stream"
)

// The store's keys start with one of these bytes. Its format may change freely, with storeVersion,
// since a copy of another version is simply read anew.
const (
	keyEntry    = 'e' // an endpoint's id: its revision, whether it is deleted, and its tenant
	keyGlobal   = 'g' // a record's key on the topic: the record, which is of neither an endpoint nor a tenant
	keyMoving   = 'm' // an endpoint's id: its record, while it is moving
	keyPosition = 'p' // nothing: a position, in JSON
	keyTenant   = 't' // a tenant, a zero and an endpoint's id: the endpoint's record, or without an id the tenant's

	storeVersion = 1
)

// position is how far the store has followed the topic. It is written with each batch.
type position struct {
	Version int           `json:"version"`
	Origin  string        `json:"origin"` // the topic's identity
	Marker  stream.Anchor `json:"marker"` // of the last marker that was read
	Next    int64         `json:"next"`
	Epoch   stream.Epoch  `json:"epoch"`
	Highest int64         `json:"highest"` // revision
	Current time.Time     `json:"current"` // every tombstone from Next on was written after this
}

// store is the catalog's copy on the disk. It keeps no log of its own: what a crash takes from it is read again.
type store struct {
	db        *pebble.DB
	dir       string
	temporary bool
	moving    map[string]bool // the endpoints that have a keyMoving
	dirty     bool            // since the last flush
	flushed   <-chan struct{} // closed when that has ended
}

// openStore makes a temporary store if dir is empty.
func openStore(dir string, log *slog.Logger) (s *store, err error) {
	s = &store{dir: dir, temporary: dir == "", moving: map[string]bool{}}
	if s.temporary {
		if s.dir, err = os.MkdirTemp("", "hooklane-catalog-"); err != nil {
			return nil, err
		}
	}
	options := &pebble.Options{
		FS: pebblefs.Ordered(nil), Logger: pebblelog.Logger{Log: log, Store: "catalog"},
		DisableWAL: true, MemTableSize: 32 << 20, CacheSize: 96 << 20, // the memtables count against the cache
		MaxOpenFiles: pebblefs.MaxOpenFiles / 2, MaxManifestFileSize: 4 << 20,
		// A first read writes all the keys in no order, and fewer compactions of more files make that much quicker.
		L0CompactionThreshold: 12, L0StopWritesThreshold: 64, LBaseMaxBytes: 1 << 30,
	}
	options.EventListener = &pebble.EventListener{BackgroundError: func(err error) {
		log.Error("the catalog could not flush or compact its files", "error", err)
		time.Sleep(time.Second) // or Pebble would try again at once
	}}
	options.TargetFileSizes[0] = 16 << 20
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	if s.db, err = pebble.Open(s.dir, options); err != nil {
		return nil, fmt.Errorf("the catalog in %s: %w", s.dir, err)
	}
	return s, nil
}

func (s *store) close() error {
	if s.temporary {
		return s.destroy()
	}
	// The flush only saves the next start some reading, and on a full disk Pebble would try for ever.
	if s.flush() == nil && s.flushed != nil {
		select {
		case <-s.flushed:
		case <-time.After(3 * time.Second):
		}
	}
	return s.db.Close()
}

func (s *store) destroy() error { return errors.Join(s.db.Close(), os.RemoveAll(s.dir)) }

// emptied closes the store, and returns a new one in its place, unless it is empty already.
func (s *store) emptied(log *slog.Logger) (*store, error) {
	isUsed := false
	s.get(s.db, key(keyPosition, ""), func([]byte) { isUsed = true })
	if !isUsed {
		return s, nil
	}
	if err := s.destroy(); err != nil {
		return nil, err
	}
	return openStore(s.dir, log)
}

// flush begins to write the memtable, so that a crash takes little.
func (s *store) flush() (err error) {
	if s.flushed != nil {
		select {
		case <-s.flushed:
		default: // as on a full disk, where a second flush would wait for the first
			return nil
		}
	}
	if s.dirty {
		s.dirty = false
		s.flushed, err = s.db.AsyncFlush()
	}
	return err
}

// must ends the process if the store cannot be read. The next start then makes it anew.
func (s *store) must(err error) {
	if err != nil {
		panic(errors.Join(fmt.Errorf("the catalog in %s is damaged, and is removed: %w", s.dir, err), os.RemoveAll(s.dir)))
	}
}

func key(kind byte, name string) []byte { return append([]byte{kind}, name...) }

func tenantKey(tenant, endpoint string) []byte {
	return append(append(key(keyTenant, tenant), 0), endpoint...)
}

// get calls visit if there is a value.
func (s *store) get(from pebble.Reader, key []byte, visit func(value []byte)) {
	value, closer, err := from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return
	}
	s.must(err)
	visit(value)
	s.must(closer.Close())
}

// position returns the zero position for a store that is new, or of another version.
func (s *store) position() (p position) {
	s.get(s.db, key(keyPosition, ""), func(value []byte) {
		if json.Unmarshal(value, &p) != nil || p.Version != storeVersion {
			p = position{}
		}
	})
	return p
}

// eachRecord visits the records whose keys have a prefix, which must not end in the highest byte.
func (s *store) eachRecord(prefix []byte, visit func(*model.Config)) {
	end := append([]byte{}, prefix...)
	end[len(end)-1]++
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: end})
	s.must(err)
	for more := it.First(); more; more = it.Next() {
		value, err := it.ValueAndErr()
		s.must(err)
		record, err := model.DecodeConfig(value)
		s.must(err)
		visit(&record)
	}
	s.must(it.Close())
}

// eachRecordOf visits a tenant's record, and those of its endpoints that are not deleted.
func (s *store) eachRecordOf(tenant string, visit func(*model.Config)) {
	s.eachRecord(tenantKey(tenant, ""), visit)
}

// resident returns the records that memory always holds.
func (s *store) resident() (records []*model.Config) {
	s.eachRecord(key(keyGlobal, ""), func(record *model.Config) { records = append(records, record) })
	s.eachRecord(key(keyMoving, ""), func(record *model.Config) {
		records, s.moving[record.ID] = append(records, record), true
	})
	return records
}

// entry finds an endpoint by its id. Its revision is zero if there is none.
type entry struct {
	revision int64
	deleted  bool
	tenant   string
}

func (s *store) entry(id string) entry { return s.entryIn(s.db, id) }

func (s *store) entryIn(from pebble.Reader, id string) (e entry) {
	s.get(from, key(keyEntry, id), func(value []byte) {
		e = entry{revision: int64(binary.BigEndian.Uint64(value)), deleted: value[8] != 0, tenant: string(value[9:])}
	})
	return e
}

// batch is one atomic change to the store. It sees its own writes.
type batch struct {
	store  *store
	writes *pebble.Batch
	err    error
}

func (s *store) begin() *batch { return &batch{store: s, writes: s.db.NewIndexedBatch()} }

func (b *batch) close() { _ = b.writes.Close() } // which only frees its memory

func (b *batch) set(key, value []byte) { b.err = cmp.Or(b.err, b.writes.Set(key, value, nil)) }
func (b *batch) delete(key []byte)     { b.err = cmp.Or(b.err, b.writes.Delete(key, nil)) }

func (b *batch) entry(id string) entry { return b.store.entryIn(b.writes, id) }

// tenant returns a record with no revision if there is none.
func (b *batch) tenant(id string) model.Config {
	record := model.Config{Tenant: new(model.Tenant)}
	b.store.get(b.writes, tenantKey(id, ""), func(value []byte) {
		var err error
		record, err = model.DecodeConfig(value)
		b.store.must(err)
	})
	return record
}

func (b *batch) putTenant(record *model.Config) {
	value, err := record.Encode()
	b.err = cmp.Or(b.err, err)
	b.set(tenantKey(record.ID, ""), value)
}

func (b *batch) putEndpoint(record *model.Config, value []byte) {
	e := record.Endpoint
	entry := binary.BigEndian.AppendUint64(nil, uint64(record.Revision))
	if e.Status == model.StatusDeleted {
		entry = append(entry, 1)
		b.delete(tenantKey(e.Tenant, record.ID))
	} else {
		entry = append(entry, 0)
		b.set(tenantKey(e.Tenant, record.ID), value)
	}
	b.set(key(keyEntry, record.ID), append(entry, e.Tenant...))

	if e.Placement != nil && e.Placement.Moving {
		b.store.moving[record.ID] = true
		b.set(key(keyMoving, record.ID), value)
	} else if b.store.moving[record.ID] {
		delete(b.store.moving, record.ID)
		b.delete(key(keyMoving, record.ID))
	}
}

func (b *batch) putGlobal(record *model.Config, value []byte) {
	b.set(key(keyGlobal, string(record.Key())), value)
}

// forget takes a tombstone. Most of those only clear away a revision that a higher one has replaced.
func (b *batch) forget(topicKey []byte) {
	switch gone, _ := model.ParseConfigKey(topicKey); gone.Kind {
	case model.ConfigEndpoint:
		if e := b.entry(gone.ID); e.deleted && e.revision == gone.Revision {
			b.delete(key(keyEntry, gone.ID))
		}
	case model.ConfigTenant:
	default:
		b.delete(key(keyGlobal, string(topicKey)))
	}
}

func (b *batch) commit(p *position) error {
	value, err := json.Marshal(p)
	b.set(key(keyPosition, ""), value)
	if err = cmp.Or(err, b.err); err == nil {
		err = b.writes.Commit(pebble.NoSync)
	}
	if err != nil {
		return fmt.Errorf("the catalog in %s: %w", b.store.dir, err)
	}
	b.store.dirty = true
	return nil
}
