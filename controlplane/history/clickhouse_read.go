package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"hooklane/controlplane/internal/clickhouse"
	"hooklane/internal/model"
)

// keysPerQuery keeps a query within the size that the client allows.
const keysPerQuery = 2000

// selection is a query of one table's rows.
type selection struct {
	table *table
	cells string // a condition on the stored table's owner and second
	where []string
	// orderBy starts with expressions that are sorted alike. If limit is zero, there is none.
	orderBy []string
	falling bool
	limit   int
	// everyState returns each stored state of a delivery, and not just one of them.
	everyState bool
}

// and adds a condition.
func (q *selection) and(format string, args ...any) {
	q.where = append(q.where, fmt.Sprintf(format, args...))
}

// matchKey selects by the first columns of an index's key.
func (q *selection) matchKey(ix *index, key []any) {
	for i, value := range key {
		q.and("%s = %s", viewOf[ix.table].expression(ix.key[i]), literal(value))
	}
}

func literal(value any) string {
	if v := valueOf(value); v.Kind() == reflect.String {
		return clickhouse.Text(v.String())
	}
	return fmt.Sprint(plainValue(value))
}

func (s *clickHouseStore) selectRows(ctx context.Context, q selection, visit func(row) bool) error {
	v := viewOf[q.table]
	var order []string
	for _, expression := range q.orderBy {
		order = append(order, expression+direction(!q.falling))
	}
	if v.first != "" {
		order = append(order, v.first)
	}
	// The cells are tested first, so that the other columns are read only where one matches.
	statement := fmt.Sprintf("SELECT %s FROM %s PREWHERE %s WHERE %s", strings.Join(v.expressionsOf(q.table.columns), ", "),
		s.client.Table(v.stored.name), q.cells, strings.Join(append(q.where, cmp.Or(v.condition, "true")), " AND "))
	if len(order) > 0 {
		statement += " ORDER BY " + strings.Join(order, ", ")
	}
	distinct := v.expressionsOf(q.table.unique)
	if q.table == deliveries && q.everyState {
		distinct = append(distinct, v.expression("version"), "attempts")
	}
	statement += " LIMIT 1 BY " + strings.Join(distinct, ", ")
	if q.limit > 0 {
		statement += fmt.Sprint(" LIMIT ", q.limit)
	}
	return wrapClickHouseError(s.client.Query(ctx, statement, func(from *proto.Reader) (bool, error) {
		r := q.table.newRow()
		err := clickhouse.ReadFields(from, fieldsOf(r)...)
		return err == nil && visit(r), err
	}))
}

func direction(rising bool) string {
	if rising {
		return " ASC"
	}
	return " DESC"
}

func (s *clickHouseStore) lookUp(
	ctx context.Context, ix *index, within period, prefix []any, last []string, visit func(row) bool,
) error {
	v := viewOf[ix.table]
	// Counting goes on from what is read here, so it must not be behind what another replica has acknowledged.
	if ix.table == tallies || ix.table == usage || ix.table == checkpoints {
		if err := s.syncTables(ctx, v.stored); err != nil {
			return err
		}
	}
	more := true
	for some := range slices.Chunk(last, keysPerQuery) {
		q := selection{table: ix.table, everyState: true}
		var err error
		if q.cells, err = s.cellsOfKeys(ctx, ix, within, prefix, some); err != nil {
			return err
		}
		if q.cells == "" {
			continue
		}
		q.matchKey(ix, prefix)
		q.and("%s IN (%s)", v.expression(ix.key[len(prefix)]), joined(some, clickhouse.Text))
		err = s.selectRows(ctx, q, func(r row) bool {
			more = visit(r)
			return more
		})
		if err != nil || !more {
			return err
		}
	}
	return nil
}

func joined[T any](values []T, format func(T) string) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = format(value)
	}
	return strings.Join(texts, ", ")
}

// cellsOfKeys returns a condition that holds for the cells of some keys, or nothing if they have none.
func (s *clickHouseStore) cellsOfKeys(ctx context.Context, ix *index, within period, prefix []any, last []string) (string, error) {
	keyOf := func(text string) []any { return append(slices.Clone(prefix), text) }
	if accessOf(ix) == byOwner {
		cells := "owner IN (" + joined(last, func(text string) string { return fmt.Sprint(ownerOf(keyOf(text)...)) }) + ")"
		if ix.forever {
			return cells, nil
		}
		return fmt.Sprintf("%s AND second BETWEEN %d AND %d", cells, secondOf(within.from), secondOf(within.to-1)), nil
	}
	var list int64
	positions := joined(last, func(text string) string {
		var position int64
		list, position = pointerTo(ix, keyOf(text))
		return fmt.Sprint(position)
	})
	found, err := s.selectPointers(ctx, fmt.Sprintf("SELECT DISTINCT position, owner, second FROM %s "+
		"WHERE list = %d AND position IN (%s) AND day >= %d",
		s.client.Table(storedPointers.name), list, positions, within.from/dayMicros))
	return cellsOf(found), err
}

// selectPointers takes a query of a position and a cell.
func (s *clickHouseStore) selectPointers(ctx context.Context, statement string) (found []pointer, _ error) {
	err := s.client.Query(ctx, statement, func(from *proto.Reader) (_ bool, err error) {
		var p pointer
		if p.position, err = from.Int64(); err != nil {
			return false, err
		}
		if p.owner, err = from.UInt32(); err != nil {
			return false, err
		}
		p.second, err = from.UInt32()
		found = append(found, p)
		return true, err
	})
	return found, wrapClickHouseError(err)
}

// maxListedCells is how many cells a query names one by one.
const maxListedCells = 20_000

// cellsOf returns a condition that holds for the cells of some pointers, or nothing if there are none.
func cellsOf(pointers []pointer) string {
	cells, owners := map[cell]bool{}, map[uint32]bool{}
	first, last := uint32(math.MaxUint32), uint32(0)
	for _, p := range pointers {
		cells[p.cell], owners[p.owner] = true, true
		first, last = min(first, p.second), max(last, p.second)
	}
	switch {
	case len(cells) == 0:
		return ""
	case len(cells) > maxListedCells:
		return fmt.Sprintf("owner IN (%s) AND second BETWEEN %d AND %d",
			joined(slices.Collect(maps.Keys(owners)), func(owner uint32) string { return fmt.Sprint(owner) }), first, last)
	}
	listed := joined(slices.Collect(maps.Keys(cells)), func(c cell) string { return fmt.Sprintf("(%d, %d)", c.owner, c.second) })
	return "(owner, second) IN [" + listed + "]"
}

func (s *clickHouseStore) scanReplica(ctx context.Context, ix *index, key []any, span model.Span) (all []row, err error) {
	v := viewOf[ix.table]
	order := v.expressionsOf(ix.order)
	q := selection{table: ix.table, orderBy: order, falling: !span.Rising, limit: span.Limit}
	q.matchKey(ix, key)
	if len(order) == 1 {
		q.and("%[1]s >= %d AND %[1]s < %[3]d", order[0], span.Low.At, span.High.At)
	} else {
		// Spelt out, so that an id is computed only at the two ends.
		const beyond = "(%[1]s %[3]s %[4]d OR %[1]s = %[4]d AND %[2]s %[3]s %[5]s)"
		q.and(beyond, order[0], order[1], ">", span.Low.At, clickhouse.Text(span.Low.ID))
		q.and(beyond, order[0], order[1], "<", span.High.At, clickhouse.Text(span.High.ID))
	}
	switch accessOf(ix) {
	case byDay:
		q.cells = fmt.Sprint("second = ", secondOf(valueOf(key[0]).Int()*dayMicros))
	case byHash:
		last := len(key) - 1
		q.cells, err = s.cellsOfKeys(ctx, ix, always, key[:last], []string{valueOf(key[last]).String()})
	default:
		return s.scanInSteps(ctx, ix, key, span, q)
	}
	if q.cells != "" && err == nil {
		err = s.selectRows(ctx, q, gather(&all))
	}
	return all, err
}

// scanInSteps finds the next cells of a list, which reads only narrow columns, and then reads their rows.
// It needs a further step only if those cells held repeats, or the rows of another key with the same hash.
func (s *clickHouseStore) scanInSteps(ctx context.Context, ix *index, key []any, span model.Span, q selection) (all []row, _ error) {
	position, sorted := q.orderBy[0], "position"
	list, _ := pointerTo(ix, key)
	from := fmt.Sprintf("DISTINCT position, owner, second FROM %s WHERE list = %d", s.client.Table(storedPointers.name), list)
	low, high := span.Low.At, span.High.At
	if accessOf(ix) == byOwner {
		position, sorted = "second", "second"
		from = fmt.Sprintf("toInt64(second), owner, second FROM %s WHERE owner = %d",
			s.client.Table(viewOf[ix.table].stored.name), ownerOf(key...))
		low, high = int64(secondOf(low)), int64(secondOf(high))
	}
	// The row at the span's end, which a cursor names, may be among the first found.
	for n := span.Limit + 1; ; n = min(4*n, maxListedCells) {
		found, err := s.selectPointers(ctx, fmt.Sprintf("SELECT %s AND %s BETWEEN %d AND %d ORDER BY %[2]s%[5]s LIMIT %d WITH TIES",
			from, sorted, low, high, direction(span.Rising), n))
		if err != nil || len(found) == 0 {
			return all, err
		}
		nearest, furthest := found[0].position, found[len(found)-1].position
		step := q
		step.cells, step.where, step.limit = cellsOf(found), slices.Clone(q.where), span.Limit-len(all)
		step.and("%s BETWEEN %d AND %d", position, min(nearest, furthest), max(nearest, furthest))
		if err := s.selectRows(ctx, step, gather(&all)); err != nil {
			return nil, err
		}
		if span.Rising {
			low = furthest + 1
		} else {
			high = furthest - 1
		}
		if len(all) == span.Limit || len(found) < n || low > high {
			return all, nil
		}
	}
}

// dump reads a day's cells in their order. A position is the last cell that was read.
func (s *clickHouseStore) dump(ctx context.Context, t *table, within period, after string) (all []row, next string, _ error) {
	cells := ofPeriod(t, within)
	if after != "" {
		var last cell
		if _, err := fmt.Sscan(after, &last.owner, &last.second); err != nil {
			return nil, "", err
		}
		cells += fmt.Sprintf(" AND (owner > %d OR owner = %[1]d AND second > %d)", last.owner, last.second)
	}
	last, more, err := s.endOfDump(ctx, t, cells)
	if err != nil {
		return nil, "", err
	}
	if more {
		cells += fmt.Sprintf(" AND (owner < %d OR owner = %[1]d AND second <= %d)", last.owner, last.second)
		next = fmt.Sprint(last.owner, last.second)
	}
	err = s.selectRows(ctx, selection{table: t, cells: cells, everyState: true}, gather(&all))
	return all, next, err
}

// endOfDump returns the cell that fills a dump, or false if the rows of all the cells fit.
func (s *clickHouseStore) endOfDump(ctx context.Context, t *table, cells string) (last cell, more bool, _ error) {
	size := "0"
	if t == payloads {
		size = "size"
	}
	sized, err := s.selectPointers(ctx, fmt.Sprintf("SELECT toInt64(%s), owner, second FROM %s WHERE %s "+
		"ORDER BY owner, second LIMIT %d", size, s.client.Table(viewOf[t].stored.name), cells, rowsPerDump))
	var bytes int64
	for i, p := range sized {
		if bytes += p.position; bytes >= bytesPerDump || i+1 == rowsPerDump {
			return p.cell, true, err
		}
	}
	return last, false, err
}

// ofPeriod returns a condition that holds for the cells of a period.
func ofPeriod(t *table, within period) string {
	if t.forever {
		return "second = 0"
	}
	return fmt.Sprintf("second BETWEEN %d AND %d", secondOf(within.from), secondOf(within.to-1))
}

func (s *clickHouseStore) count(ctx context.Context, t *table, within period) (int64, error) {
	n, err := column[int64](ctx, s,
		"SELECT toInt64(count()) FROM "+s.client.Table(viewOf[t].stored.name)+" WHERE "+ofPeriod(t, within))
	return cmp.Or(n...), err
}
