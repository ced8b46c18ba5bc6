package history

import (
	"context"
	"math"
	"reflect"
	"time"

	"hooklane/internal/model"
)

// backend is a store. It is safe for concurrent use. Its errors are ErrUnavailable if they are transient.
type backend interface {
	// migrate makes the tables. It comes first, and is repeated until it succeeds.
	migrate(ctx context.Context) error
	// insert returns nil once the rows are durable. It may fail after storing some.
	insert(ctx context.Context, b batch) error
	// lookUp visits the rows whose key is prefix followed by any of last, one at a time and in no order, until visit
	// returns false. It may visit a row twice, and rows from outside the period. visit must not call the store.
	lookUp(ctx context.Context, ix *index, within period, prefix []any, last []string, visit func(row) (more bool)) error
	// scan returns the first rows of a span of those with a key, in the span's order. The index's order starts with a number.
	scan(ctx context.Context, ix *index, key []any, s model.Span) ([]row, error)
	// expire gives back the space of rows from before a time. It may leave some for later.
	expire(ctx context.Context, t *table, before int64) error
	// deletePayloads deletes a tenant's payloads at some places.
	deletePayloads(ctx context.Context, tenant string, places []model.Place) error
	// deleteResponse empties an attempt's Snippet.
	deleteResponse(ctx context.Context, a *Attempt) error
	// tenantsWith returns those of some tenants that have an event with an id, in no order, and perhaps a few others.
	tenantsWith(ctx context.Context, eventID string, tenants []string) ([]string, error)
	// waiting returns how many parties wait for a connection.
	waiting() int
	close() error

	dumper
}

// dumper is what rows can be copied from: a store, or an archive.
type dumper interface {
	// dump returns some of a table's rows of a period, in no order, and the position to go on after. The first position
	// is empty, and so is the one after the last rows. A position stays valid while rows are added, and across restarts.
	dump(ctx context.Context, t *table, within period, after string) (rows []row, next string, _ error)
	// count returns about how many rows dump has for a period, or zero if it cannot tell.
	count(ctx context.Context, t *table, within period) (int64, error)
	// days returns, in rising order, the start of each day on which a table may have rows.
	// Unless the store keeps days apart, that takes long, and is only asked of events and attempts.
	days(ctx context.Context, t *table) ([]int64, error)
	traits() traits
}

// traits say how a store is best used.
type traits struct {
	// A recorder stores a batch once it has this size, or this age.
	batchBytes    int
	flushInterval time.Duration
	// mayHurry lets payloads be compressed in a quicker way, which version 1 cannot read; see compression.go.
	mayHurry bool
	// daysApart says that it keeps each day apart. dump must then be given one day at a time.
	daysApart bool
}

const shortFlushInterval = 200 * time.Millisecond

// batch is rows to insert.
type batch map[*table][]row

// period is the microseconds from one up to another, which is left out.
type period struct{ from, to int64 }

var always = since(0)

func since(at int64) period { return period{at, math.MaxInt64} }

// dayOf returns the day, in UTC, that holds a microsecond.
func dayOf(at int64) period {
	start := at - at%dayMicros
	return period{start, start + dayMicros}
}

func (p period) holds(at int64) bool { return p.from <= at && at < p.to }

// condition returns SQL that selects a table's rows of the period, with a ? for each value.
func (p period) condition(t *table) (string, []any) {
	if t.forever {
		return "true", nil
	}
	return "at_us >= ? AND at_us < ?", []any{p.from, p.to}
}

// gather returns a visit that appends every row to all.
func gather(all *[]row) func(row) bool {
	return func(r row) bool {
		*all = append(*all, r)
		return true
	}
}

// valueOf returns the value of one of a row's fields. Its kind is Int64, Bool, String or, for bytes, Slice.
func valueOf(field any) reflect.Value { return reflect.Indirect(reflect.ValueOf(field)) }

// plainValue returns a field, or a value of a key, as an int64, a bool, a string or bytes.
func plainValue(field any) any {
	switch v := valueOf(field); v.Kind() {
	case reflect.Int64:
		return v.Int()
	case reflect.Bool:
		return v.Bool()
	case reflect.String:
		return v.String()
	default:
		return v.Bytes()
	}
}

// rowOverheadBytes is about what a row takes in memory besides its long texts.
const rowOverheadBytes = 500

// sizeOf returns about how much memory a row takes.
func sizeOf(r row) int {
	switch r := r.(type) {
	case *payload:
		return rowOverheadBytes + len(r.sealed)
	case *Attempt:
		return rowOverheadBytes + len(r.Snippet) + len(r.Recipe)
	default:
		return rowOverheadBytes
	}
}

// These bound the memory of one call of dump.
const (
	rowsPerDump     = 10_000
	payloadsPerDump = 500
	bytesPerDump    = 32 << 20
)

// dumpPart gathers the rows of one call of dump.
type dumpPart struct {
	rows  []row
	bytes int
}

// add reports whether there is room for more.
func (p *dumpPart) add(r row) bool {
	p.rows, p.bytes = append(p.rows, r), p.bytes+sizeOf(r)
	return !p.full()
}

func (p *dumpPart) full() bool { return len(p.rows) >= rowsPerDump || p.bytes >= bytesPerDump }
