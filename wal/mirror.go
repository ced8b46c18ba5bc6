package wal

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// Mirror keeps a Store and the retries topic in step.
//
// # The problem
//
// In a cluster a partition can move to another node at any time, and a node's disk can vanish. The deliveries that
// wait for a retry are committed on the deliveries topic already, so they must be kept somewhere that outlives their
// node. That is the compacted retries topic: its partition p holds the retry log of partition p of deliveries.
// The topic is the truth, and the Store is an index of it.
//
// Kafka's transactions could fence a former owner out, but would add round trips to every batch, and prevent only
// duplicates, which receivers must expect anyway. A shared database would be one more thing that must be up to send.
//
// # Invariants
//
//   - A change is on the topic before it is in the Store.
//   - Each change is one put or one tombstone on one key. So a node that has lost a partition without
//     knowing can bring back a delivery, but cannot lose one.
//   - Only reading moves a partition's position, which is stored in the same batch as what was read.
//     So the Store needs no sync, and no log of its own: what a crash takes from it is read again.
//     Only the completions and the watermarks of ordered runs are not on the topic. They only spare
//     duplicates, so a crash costs what a takeover does.
//   - A record that is older than this node's own write to its key is skipped.
//   - A partition lends nothing until it has caught up, which is when its owner reads its own barrier back.
//
// # The steps
//
// Mirror does no I/O but to the Store, so that the simulator can drive it. On a node the replicator takes these
// steps, none of them beside an Exchange:
//
//  1. On gaining partitions, produce their Barriers and hand them to Own.
//  2. Read the owned partitions from Positions, and hand all records to Apply.
//  3. Before each Exchange, produce its Exports for WroteExports, and then its Records for Wrote.
//  4. On losing partitions, call Disown after their last Exchange.
//  5. Call Maintain now and then.
type Mirror struct {
	store *Store
	topic string

	owned   map[int32]*ownership
	unowned map[int32]model.Millis // since when, for the partitions that are still on the disk
	flushed model.Millis
	buffer  []byte
	records []stream.Record

	behind, damaged atomic.Int64
	awaitsEcho      atomic.Bool
}

// ownership is the state of a partition that this node owns.
type ownership struct {
	position
	barrier   int64 // reading it completes the catch-up
	afterEcho int64 // once reading has come to this offset, it has passed every echo of this node's
	// written holds the offset of this node's last write to each key, until it is read
	// back. Older records of the key must not undo it.
	written map[string]int64
}

// OpenMirror opens the store in dir, or makes it, with no partition loaded.
func OpenMirror(dir, topic string, o Options) (*Store, *Mirror, error) {
	l, _, err := open(dir, o, true)
	if err != nil {
		return nil, nil, err
	}
	return l, &Mirror{store: l, topic: topic, owned: map[int32]*ownership{}, unowned: map[int32]model.Millis{}}, nil
}

// Barriers returns a record for each partition. All that earlier owners settled
// lies before it, and unlike the topic's end it is sure to be there to read.
func (m *Mirror) Barriers(partitions []int32) []stream.Record {
	key := appendMirrorKey(nil, mirrorBarrier, "")
	records := make([]stream.Record, len(partitions))
	for i, p := range partitions {
		records[i] = stream.Record{Topic: m.topic, Pinned: true, Partition: p, Key: key, Value: []byte{mirrorVersion}}
	}
	return records
}

// Own begins the catch-up of the barriers' partitions. Until it ends they take
// changes, but lend nothing. source is the topic's identity. Own returns the
// partitions whose copies on disk could not be trusted, and start from nothing.
func (m *Mirror) Own(now model.Millis, source string, barriers []stream.Record) (erased []int32, err error) {
	_, err = m.store.transact(func(x *txn) {
		for _, b := range barriers {
			p := x.position(b.Partition)
			if !stream.SameTopic(p.source, source) || p.next > b.Offset || !p.fresh(now) {
				if p.source != "" {
					erased = append(erased, b.Partition)
				}
				x.erase(b.Partition)
				p = position{current: now, source: source}
				x.setPosition(b.Partition, p)
			}
			x.load(b.Partition)
			m.owned[b.Partition] = &ownership{position: p, barrier: b.Offset, written: map[string]int64{}}
			m.store.catchingUp[b.Partition] = true
			delete(m.unowned, b.Partition)
		}
	})
	m.Identify(source)
	m.updateBehind()
	return erased, err
}

// Identify notes the id that the topic has been given since its partitions were first
// read, so that a topic made anew can be told from it. Apply and Maintain store it.
func (m *Mirror) Identify(source string) {
	for _, o := range m.owned {
		if stream.HasTopicID(source) && stream.SameTopic(o.source, source) {
			o.source = source
		}
	}
}

// Disown lets go of partitions. Their copies stay on disk for a while, in case they return.
func (m *Mirror) Disown(gone func(partition int32) bool) {
	m.store.unload(gone)
	maps.DeleteFunc(m.owned, func(p int32, _ *ownership) bool { return gone(p) })
	maps.DeleteFunc(m.store.catchingUp, func(p int32, _ bool) bool { return gone(p) })
	m.updateBehind()
}

// Positions returns where to read the owned partitions from. Their epochs let a reader notice a truncated log.
func (m *Mirror) Positions() stream.Positions {
	positions := stream.Positions{}
	for p, o := range m.owned {
		positions[stream.Partition{Topic: m.topic, Index: p}] = stream.Position{Offset: o.next, Epoch: o.epoch}
	}
	return positions
}

// Records returns what must be on the topic before e is carried out. They are
// valid until the next call. It takes out of e what must not be stored yet.
func (m *Mirror) Records(e *backlog.Exchange) []stream.Record {
	clear(m.records)
	const maxKeptBytes = 4 << 20
	if cap(m.buffer) > maxKeptBytes {
		m.buffer = nil
	}
	m.records, m.buffer = m.records[:0], m.buffer[:0]
	since := func(start int) []byte { return slices.Clip(m.buffer[start:]) }
	for _, c := range e.Changes {
		ep := m.store.endpoints[laneOf(c.Run)]
		if ep != nil && ep.unchanged(c) || c.Op == backlog.OpExport && !c.Run.Stored {
			continue
		}
		r, start := stream.Record{Topic: m.topic, Pinned: true, Partition: c.Run.Partition}, len(m.buffer)
		m.buffer = appendRunKey(m.buffer, c.Run)
		r.Key = since(start)
		if c.Op == backlog.OpPut {
			start = len(m.buffer)
			m.buffer = appendRunValue(m.buffer, c.Run)
			r.Value = since(start)
		}
		r.Headers = departureHeaders(c)
		m.records = append(m.records, r)
	}
	// Until a partition has caught up, an update would replace a Health that is not yet read, and that knows more.
	tooEarly := func(update backlog.HealthUpdate) bool { return m.store.catchingUp[update.Partition] }
	e.HealthUpdates = slices.DeleteFunc(e.HealthUpdates, tooEarly)
	for _, n := range e.HealthUpdates {
		r := stream.Record{Topic: m.topic, Pinned: true, Partition: n.Partition, Key: appendMirrorKey(nil, mirrorHealth, n.Endpoint)}
		if n.Health != (model.Health{}) {
			r.Value = n.Health.Append(nil)
		}
		m.records = append(m.records, r)
	}
	return m.records
}

// Wrote takes the Records once they are acknowledged and have their offsets.
func (m *Mirror) Wrote(records []stream.Record) {
	for i := range records {
		if r := &records[i]; m.owned[r.Partition] != nil {
			m.owned[r.Partition].written[string(r.Key)] = r.Offset
		}
	}
}

// Apply applies records that were read from the topic. It returns the contents
// of the partitions that have now caught up, and the backlogs that others' writes
// have changed in the rest: a former owner's, or the exports of an endpoint's old partition.
func (m *Mirror) Apply(now model.Millis, records []stream.Record) (backlog.Contents, error) {
	x := m.store.begin()
	var moved []int32
	for i := range records {
		r := &records[i]
		o := m.owned[r.Partition]
		if o == nil {
			continue
		}
		ownOffset, written := o.written[string(r.Key)]
		if written && r.Offset >= ownOffset {
			delete(o.written, string(r.Key))
		}
		if !written || r.Offset > ownOffset {
			if err := x.apply(r); errors.Is(err, model.ErrVersion) {
				x.check(fmt.Errorf("%s at offset %d of partition %d: %w", m.topic, r.Offset, r.Partition, err))
			} else if err != nil {
				m.damaged.Add(1)
			}
		}
		o.next, o.epoch = r.Offset+1, r.Epoch
		if !slices.Contains(moved, r.Partition) {
			moved = append(moved, r.Partition)
		}
	}
	for _, p := range moved {
		x.setPosition(p, m.owned[p].position)
	}
	x.commit()
	replies, err := x.end()
	if err != nil {
		return backlog.Contents{}, err
	}
	c := backlog.Contents{Handoffs: x.handoffs, Departures: x.departures}
	// The end of a catch-up describes only the backlogs that exist, so a lane must hear now that its own is empty.
	c.Backlogs = slices.DeleteFunc(replies, func(r backlog.Reply) bool { return m.store.catchingUp[r.Partition] && r.Backlog.Count > 0 })
	_, err = m.store.transact(func(x *txn) {
		for _, p := range moved {
			if o := m.owned[p]; m.store.catchingUp[p] && o.next > o.barrier {
				delete(m.store.catchingUp, p)
				x.describe(p, &c)
				m.renew(x, now, p)
			}
		}
	})
	m.updateBehind()
	return c, err
}

// renew notes that a partition is up to date. A copy that has gone stale, as on a
// node that was frozen for hours, stays so.
func (m *Mirror) renew(x *txn, now model.Millis, partition int32) {
	if o := m.owned[partition]; o.fresh(now) {
		o.current = now
		x.setPosition(partition, o.position)
	}
}

// Maintain keeps the owned partitions' positions fresh, and erases the partitions
// that have not been owned for keepFor.
func (m *Mirror) Maintain(now model.Millis, keepFor time.Duration) error {
	_, err := m.store.transact(func(x *txn) {
		for _, p := range x.partitions() {
			since, known := m.unowned[p]
			switch {
			case m.store.catchingUp[p]:
			case m.owned[p] != nil:
				m.renew(x, now, p)
			case !known:
				m.unowned[p] = now
			case now >= since.Add(keepFor):
				x.erase(p)
				delete(m.unowned, p)
			}
		}
	})
	// A quiet node fills no memtable, and after a crash its positions would seem too old to trust.
	const flushInterval = 10 * time.Minute
	if err == nil && now.Sub(m.flushed).Abs() >= flushInterval {
		m.flushed = now
		_, err = m.store.db.AsyncFlush()
	}
	return err
}

func (m *Mirror) updateBehind() {
	var behind int64
	for p := range m.store.catchingUp {
		behind += m.owned[p].barrier + 1 - m.owned[p].next
	}
	m.behind.Store(behind)
	awaitsEcho := false
	for _, o := range m.owned {
		awaitsEcho = awaitsEcho || o.next < o.afterEcho
	}
	m.awaitsEcho.Store(awaitsEcho)
}

// AwaitsEcho reports whether a lane waits for what it has written to itself. It may run beside any call.
func (m *Mirror) AwaitsEcho() bool { return m.awaitsEcho.Load() }

// Behind returns how many offsets the catch-up has yet to read. It is zero once
// all partitions have caught up. It may run beside any call.
func (m *Mirror) Behind() int64 { return m.behind.Load() }

// Damaged returns how many records were skipped as damaged. It may run beside any call.
func (m *Mirror) Damaged() int64 { return m.damaged.Load() }

// position is how far a partition of the log has followed the retries topic.
type position struct {
	next    int64        // the offset to read; only reading moves it
	epoch   stream.Epoch // of the last record read
	current model.Millis // every tombstone from next on was written after this
	source  string       // the topic's identity
}

// fresh reports whether the topic still has every tombstone from p on.
func (p position) fresh(now model.Millis) bool {
	return stream.KeepsTombstonesSince(p.current.Time(), now.Time())
}

func (x *txn) position(partition int32) (p position) {
	x.scanKind(partition, kindPosition, func(_ string, value []byte) {
		p.source = string(value[:len(value)-16])
		p.next, p.current = number(value, 2), model.Millis(number(value, 1))
	})
	x.scanKind(partition, kindEpoch, func(_ string, value []byte) { p.epoch = stream.Epoch(number(value, 1)) })
	return p
}

func (x *txn) setPosition(partition int32, p position) {
	x.set(endpointKey(partition, kindPosition, ""), appendNumbers([]byte(p.source), p.next, int64(p.current)))
	if p.epoch != 0 {
		x.set(endpointKey(partition, kindEpoch, ""), appendNumbers(nil, int64(p.epoch)))
	}
}
