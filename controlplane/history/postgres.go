package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

const (
	// These keep a write well within the time that a call has.
	rowsPerCommit, bytesPerCommit = 5000, 16 << 20

	// leastCopiedRows are worth the round trip that COPY adds.
	leastCopiedRows = 50
	uniqueViolation = "23505"

	dayLayout = "20060102"
	// Processes take turns to change the partitions. The lock's number is "hl hist" in ASCII.
	// Waiting for a long query would hold up all those behind, so they give up soon.
	lockPartitions = `SET LOCAL lock_timeout = '2s'; SELECT pg_advisory_xact_lock(29392284024402804);`
)

// postgresStore has a partition of each table for each day in UTC.
type postgresStore struct {
	sqlStore
	known *sync.Map // the names of partitions that exist
}

func openPostgres(url string) (postgresStore, error) {
	db, err := database.OpenPostgres(url)
	return postgresStore{sqlStore{db}, new(sync.Map)}, err
}

func (s postgresStore) migrate(ctx context.Context) error { return s.migrateAs(ctx, "postgres") }

func (postgresStore) traits() traits {
	return traits{batchBytes: 8 << 20, flushInterval: shortFlushInterval, daysApart: true}
}

// insert writes on two connections, so that the server works on two cores.
func (s postgresStore) insert(ctx context.Context, b batch) error {
	var writes errgroup.Group
	first, second := halves(b)
	writes.Go(func() error { return s.insertTables(ctx, s.db, first) })
	writes.Go(func() error { return s.insertTables(ctx, s.db.SecondWriter(), second) })
	err := writes.Wait()
	if err != nil {
		s.known.Clear() // a partition may have been dropped
	}
	return s.wrapError(err)
}

// halves keeps together what comes of a tenant's events, and what comes of its outcomes, since each is written
// in order. It puts the two apart, so that the halves are about equal even if one tenant has all the rows.
func halves(b batch) (first, second batch) {
	both := [2]batch{{}, {}}
	for t, rows := range b {
		var shift uint64
		if slices.Contains(eventTables, t) {
			shift = 1
		}
		for _, r := range rows {
			half := both[(xxhash.Sum64String(tenantOf(r))+shift)%2]
			half[t] = append(half[t], r)
		}
	}
	return both[0], both[1]
}

// tenantOf returns nothing for the rows of the smaller tables, which may be written in any order.
func tenantOf(r row) string {
	switch r := r.(type) {
	case *source:
		return r.tenant
	case *payload:
		return r.tenant
	case *Event:
		return r.Tenant
	case *label:
		return r.tenant
	case *Attempt:
		return r.Tenant
	case *Delivery:
		return r.Tenant
	case *dayUsage:
		return r.tenant
	case *tally:
		return r.ID // its endpoint will do
	default:
		return ""
	}
}

func (s postgresStore) insertTables(ctx context.Context, db *database.DB, b batch) error {
	for _, t := range tables {
		if err := s.ensurePartitions(ctx, t, b[t]); err != nil {
			return err
		}
		for rows := b[t]; len(rows) > 0; {
			n := commitSize(t, rows)
			if err := insertRows(ctx, db, t, rows[:n]); err != nil {
				return err
			}
			rows = rows[n:]
		}
	}
	return nil
}

// commitSize returns how many of the first rows go in one statement. A statement may not update a row twice.
func commitSize(t *table, rows []row) int {
	updated, bytes := map[model.Place]bool{}, 0
	for i, r := range rows {
		if i == rowsPerCommit || bytes > bytesPerCommit || updated[*r.place()] {
			return i
		}
		if t.update != "" && !t.forever {
			updated[*r.place()] = true
		}
		bytes += sizeOf(r)
	}
	return len(rows)
}

// insertRows tries COPY, which costs the server least, but fails if any row is there already. That is
// rare in a table that is never updated: it takes a crash, or a row that was stored ahead.
func insertRows(ctx context.Context, db *database.DB, t *table, rows []row) error {
	return db.WithWriter(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		if t.update == "" && !t.forever && len(rows) >= leastCopiedRows {
			values := pgx.CopyFromSlice(len(rows), func(i int) ([]any, error) { return plainValues(rows[i]), nil })
			_, err := conn.CopyFrom(ctx, pgx.Identifier{t.name}, t.columns, values)
			if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != uniqueViolation {
				return err
			}
		}
		parameters, arrays := arraysOf(rows)
		_, err := conn.Exec(ctx, insertFrom(t, "SELECT * FROM unnest("+parameters+")"), arrays...)
		return err
	})
}

// plainValues spares the driver its search for a way to encode pointers and named types.
func plainValues(r row) []any {
	values := fieldsOf(r)
	for i, field := range values {
		values[i] = plainValue(field)
	}
	return values
}

// arraysOf returns an array for each column of some rows, and the parameters that stand for them.
func arraysOf(rows []row) (parameters string, arrays []any) {
	fields := make([][]any, len(rows))
	for i, r := range rows {
		fields[i] = fieldsOf(r)
	}
	var typed []string
	for column, field := range fields[0] {
		var array any
		var sqlType string
		switch valueOf(field).Kind() {
		case reflect.Int64:
			array, sqlType = arrayOf(fields, column, reflect.Value.Int), "bigint"
		case reflect.Bool:
			array, sqlType = arrayOf(fields, column, reflect.Value.Bool), "boolean"
		case reflect.String:
			array, sqlType = arrayOf(fields, column, reflect.Value.String), "text"
		default:
			array, sqlType = arrayOf(fields, column, reflect.Value.Bytes), "bytea"
		}
		arrays, typed = append(arrays, array), append(typed, fmt.Sprintf("$%d::%s[]", column+1, sqlType))
	}
	return strings.Join(typed, ", "), arrays
}

func arrayOf[T any](fields [][]any, column int, get func(reflect.Value) T) []T {
	array := make([]T, len(fields))
	for i := range fields {
		array[i] = get(valueOf(fields[i][column]))
	}
	return array
}

// dump goes by the table's unique index, since an update moves a row within its partition.
func (s postgresStore) dump(ctx context.Context, t *table, within period, after string) (_ []row, next string, _ error) {
	condition, args := within.condition(t)
	key := strings.Join(t.unique, ", ")
	if after != "" {
		last := t.pick(t.newRow(), t.unique)
		if err := json.Unmarshal([]byte(after), &last); err != nil {
			return nil, "", err
		}
		condition, args = condition+" AND ("+key+") > ("+database.Placeholders(len(last))+")", append(args, last...)
	}
	// The server sends all the rows that are asked for, so payloads are asked for a few at a time.
	limit := rowsPerDump
	if t == payloads {
		limit = payloadsPerDump
	}
	var part dumpPart
	err := s.selectWhere(ctx, t, fmt.Sprintf("%s ORDER BY %s LIMIT %d", condition, key, limit), args, part.add)
	if err != nil || len(part.rows) < limit && !part.full() {
		return part.rows, "", err
	}
	position, err := json.Marshal(t.pick(part.rows[len(part.rows)-1], t.unique))
	return part.rows, string(position), err
}

// count goes by the planner's statistics.
func (s postgresStore) count(ctx context.Context, t *table, _ period) (int64, error) {
	n, err := database.Value[int64](ctx, s.db, `SELECT coalesce(sum(greatest(reltuples, 0)), 0)::bigint
		FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = $1::text::regclass`, t.name)
	return n, s.wrapError(err)
}

func (s postgresStore) ensurePartitions(ctx context.Context, t *table, rows []row) error {
	lastDay := int64(-1)
	for _, r := range rows {
		if day := r.place().At / dayMicros; day != lastDay && !t.forever {
			if err := s.ensurePartition(ctx, t, day); err != nil {
				return err
			}
			lastDay = day
		}
	}
	return nil
}

func (s postgresStore) ensurePartition(ctx context.Context, t *table, day int64) error {
	name := partitionName(t, day*dayMicros)
	if _, known := s.known.Load(name); known {
		return nil
	}
	err := s.alter(ctx, fmt.Sprintf(`CREATE TABLE IF NOT EXISTS %s PARTITION OF %s FOR VALUES FROM (%d) TO (%d)`,
		name, t.name, day*dayMicros, (day+1)*dayMicros))
	if err == nil {
		s.known.Store(name, true)
	}
	return err
}

func (s postgresStore) alter(ctx context.Context, statement string) error {
	return s.db.Transact(ctx, func(ctx context.Context, tx *database.Tx) error {
		tx.Exec(ctx, lockPartitions+statement)
		return nil
	})
}

func (s postgresStore) days(ctx context.Context, t *table) (starts []int64, _ error) {
	names, err := database.Column[string](ctx, s.db,
		`SELECT relname FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = $1::text::regclass`, t.name)
	for _, name := range names {
		if day, err := time.Parse(dayLayout, strings.TrimPrefix(name, t.name+"_")); err == nil {
			starts = append(starts, day.UnixMicro())
		}
	}
	slices.Sort(starts)
	return starts, s.wrapError(err)
}

func (s postgresStore) expire(ctx context.Context, t *table, before int64) error {
	starts, err := s.days(ctx, t)
	for i := 0; i < len(starts) && starts[i]+dayMicros <= before && err == nil; i++ {
		name := partitionName(t, starts[i])
		s.known.Delete(name)
		err = s.wrapError(s.alter(ctx, `DROP TABLE IF EXISTS `+name))
	}
	return err
}

func partitionName(t *table, day int64) string {
	return t.name + "_" + time.UnixMicro(day).UTC().Format(dayLayout)
}
