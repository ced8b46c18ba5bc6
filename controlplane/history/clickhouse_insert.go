package history

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"hooklane/controlplane/internal/clickhouse"
)

// cell is where a row is stored.
type cell struct{ owner, second uint32 }

// pointer leads from a position in a list to a cell.
type pointer struct {
	list, position int64
	cell
}

// encoder turns the rows of one stored table into a block, and gathers their pointers.
type encoder struct {
	block    clickhouse.Block
	pointers []pointer

	fields, key []any // buffers
}

// insert writes the stored tables beside each other, and then all their pointers.
func (s *clickHouseStore) insert(ctx context.Context, b batch) error {
	used := map[*storedTable]*encoder{}
	var writes errgroup.Group
	for t := range b {
		if stored := viewOf[t].stored; used[stored] == nil {
			e := s.takeEncoder(stored)
			used[stored] = e
			writes.Go(func() error {
				e.addRows(stored, b)
				return s.insertBlock(ctx, stored, e)
			})
		}
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	pointers := s.takeEncoder(storedPointers)
	pointers.addPointers(slices.Collect(maps.Values(used)))
	if err := s.insertBlock(ctx, storedPointers, pointers); err != nil {
		return err
	}
	used[storedPointers] = pointers
	for t, e := range used {
		e.block.Reset()
		e.pointers = e.pointers[:0]
		s.spare.Store(t, e)
	}
	return nil
}

func (s *clickHouseStore) takeEncoder(t *storedTable) *encoder {
	if e, found := s.spare.LoadAndDelete(t); found {
		return e.(*encoder)
	}
	return new(encoder)
}

func (s *clickHouseStore) insertBlock(ctx context.Context, t *storedTable, e *encoder) error {
	if e.block.Rows() == 0 {
		return nil
	}
	return wrapClickHouseError(s.client.Insert(ctx, t.name, &e.block, s.replicated))
}

func (e *encoder) addPointers(from []*encoder) {
	var newest uint32
	for _, other := range from {
		for _, p := range other.pointers {
			newest = max(newest, p.second)
		}
	}
	for _, other := range from {
		for _, p := range other.pointers {
			e.block.UInt32("day", newest/uint32(dayMicros/secondMicros))
			e.block.Int64("list", p.list)
			e.block.Int64("position", p.position)
			e.block.UInt32("owner", p.owner)
			e.block.UInt32("second", p.second)
			e.block.EndRow()
		}
	}
}

func (e *encoder) addRows(t *storedTable, b batch) {
	if t == storedOutcomes {
		e.addOutcomes(b)
		return
	}
	ownedBy, pointed := viewOf[t.main].ownedBy, pointedIndexes(t.main)
	for _, r := range b[t.main] {
		fields := e.fieldsOf(r)
		at := e.addFields(ownedBy, r, fields)
		e.block.EndRow()
		e.point(pointed, fields, at)
	}
	if t == storedEvents {
		pointed = pointedIndexes(labels)
		for _, r := range b[labels] {
			l := r.(*label)
			e.point(pointed, e.fieldsOf(l), cell{ownerOf(&l.tenant), secondOf(l.At)})
		}
	}
}

// addOutcomes adds a row for each state, with its attempt if it has one, and for each attempt that is left.
func (e *encoder) addOutcomes(b batch) {
	ofAttempt, ofState := pointedIndexes(attempts), pointedIndexes(deliveries)
	added := make(map[*Attempt]bool, len(b[attempts]))
	for _, r := range b[deliveries] {
		d := r.(*Delivery)
		a := d.reportedBy
		// The row expires with the attempt's day, which must not be before the state's.
		if a == nil || dayOf(a.At).to <= d.At {
			a = &Attempt{Tenant: d.Tenant, Endpoint: d.Endpoint, EventID: d.EventID}
			a.At = d.At
		}
		added[a] = true
		at := e.addFields(attemptsByEndpoint, a, e.fieldsOf(a))
		e.addState(a, d)
		e.point(ofState, e.fieldsOf(d), at) // one of these is the attempt's too
	}
	for _, r := range b[attempts] {
		if a := r.(*Attempt); !added[a] {
			fields := e.fieldsOf(a)
			e.point(ofAttempt, fields, e.addFields(attemptsByEndpoint, a, fields))
			e.addState(a, &Delivery{})
		}
	}
}

// addState ends a row. The view of deliveries undoes its arithmetic.
func (e *encoder) addState(a *Attempt, d *Delivery) {
	var waited, deadline, version, stamp int64
	if d.Status != "" {
		waited, version = a.At-d.At, d.Version-a.At/1000<<13
		deadline, stamp = int64(d.Deadline-d.Filed()), int64(d.Stamp-d.Filed())
	}
	e.block.String("event_type", d.EventType)
	e.block.String("state", string(d.Status))
	e.block.Int64("attempts", d.Attempts)
	e.block.String("reason", string(d.Reason))
	e.block.Int64("state_next_ms", int64(d.Next))
	e.block.Int64("waited_us", waited)
	e.block.Int64("deadline_delta", deadline)
	e.block.Int64("version_delta", version)
	e.block.Int64("stamp_delta", stamp)
	e.block.EndRow()
}

// addFields begins a row with its cell and its table's columns.
func (e *encoder) addFields(ownedBy *index, r row, fields []any) cell {
	at := cell{ownerOf(e.keyOf(ownedBy, fields)...), secondOf(r.place().At)}
	e.block.UInt32("owner", at.owner)
	e.block.UInt32("second", at.second)
	for i, field := range fields {
		e.block.Field(ownedBy.columns[i], field)
	}
	return at
}

func (e *encoder) point(pointed []*index, fields []any, to cell) {
	for _, ix := range pointed {
		list, position := pointerTo(ix, e.keyOf(ix, fields))
		if ix.width > 0 { // byPosition
			position = *fields[ix.orderFields[0]].(*int64)
		}
		e.pointers = append(e.pointers, pointer{list, position, to})
	}
}

// fieldsOf returns a result that is valid until its next call.
func (e *encoder) fieldsOf(r row) []any {
	e.fields = r.appendFields(e.fields[:0])
	return e.fields
}

// keyOf returns a result that is valid until its next call.
func (e *encoder) keyOf(ix *index, fields []any) []any {
	e.key = e.key[:0]
	for _, i := range ix.keyFields {
		e.key = append(e.key, fields[i])
	}
	return e.key
}

// pointedIndexes returns the indexes of a table that are kept as pointers.
func pointedIndexes(t *table) (pointed []*index) {
	for _, ix := range indexes {
		if how := accessOf(ix); ix.table == t && (how == byPosition || how == byHash) {
			pointed = append(pointed, ix)
		}
	}
	return pointed
}
