package history

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

//go:embed migrations
var migrations embed.FS

const (
	keysPerLookUp = 256
	rowsPerLookUp = 4096
	// A query with more arguments is planned each time, which costs little beside its keys.
	maxPreparedArguments = 16
)

// sqlStore is the reading that SQLite and PostgreSQL share.
type sqlStore struct{ db *database.DB }

// migrateAs runs two series of migrations. Additions are columns with defaults, which the release before can do without.
// They are counted apart, since that release refuses a history_version above its own, and it must go on during an upgrade.
func (s sqlStore) migrateAs(ctx context.Context, dialect string) error {
	err := s.db.Migrate(ctx, database.Schema{Files: migrations, Dir: "migrations/" + dialect, Versions: "history_version"})
	if err == nil {
		additions := database.Schema{Files: migrations, Dir: "migrations/additions/" + dialect, Versions: "history_additions"}
		err = s.db.Migrate(ctx, additions)
	}
	return s.wrapError(err)
}

func (s sqlStore) close() error { return s.db.Close() }

func (s sqlStore) wrapError(err error) error {
	if errors.Is(err, database.ErrUnavailable) {
		return fmt.Errorf("%w: %w", ErrUnavailable, s.db.Named(err))
	}
	return s.db.Named(err)
}

// insertFrom returns a statement that inserts the rows of a VALUES or a SELECT.
func insertFrom(t *table, rows string) string {
	return fmt.Sprintf(`INSERT INTO %s (%s) %s ON CONFLICT %s`,
		t.name, strings.Join(t.columns, ", "), rows, cmp.Or(t.update, "DO NOTHING"))
}

func insertStatement(t *table) string {
	return insertFrom(t, "VALUES ("+database.Numbered(database.Placeholders(len(t.columns)))+")")
}

func (s sqlStore) lookUp(
	ctx context.Context, ix *index, within period, prefix []any, last []string, visit func(row) bool,
) error {
	for some := range slices.Chunk(last, keysPerLookUp) {
		// Few lengths make few statements for the server to keep.
		args, n := slices.Clone(prefix), 1
		for n < len(some) {
			n *= 4
		}
		for i := range n {
			args = append(args, some[i%len(some)])
		}
		rest := ix.key[len(prefix)] + " IN (" + database.Placeholders(n) + ")"
		if !ix.forever {
			rest, args = rest+" AND at_us >= ? AND at_us < ?", append(args, within.from, within.to)
		}
		// PostgreSQL sends all the rows of a query, wanted or not, so a first try asks for few.
		var first []row
		err := s.query(ctx, ix, len(prefix), rest+fmt.Sprint(" LIMIT ", rowsPerLookUp), args, gather(&first))
		if err != nil {
			return err
		}
		more := !slices.ContainsFunc(first, func(r row) bool { return !visit(r) })
		if more && len(first) == rowsPerLookUp {
			err = s.query(ctx, ix, len(prefix), rest, args, func(r row) bool {
				more = visit(r)
				return more
			})
		}
		if err != nil || !more {
			return err
		}
	}
	return nil
}

func (s sqlStore) scan(ctx context.Context, ix *index, key []any, span model.Span) (all []row, err error) {
	condition, values := ix.between(span)
	direction := " DESC"
	if span.Rising {
		direction = " ASC"
	}
	// PostgreSQL leaves partitions out by a plain comparison, but not by one of rows.
	rest := fmt.Sprintf("%s AND %s BETWEEN ? AND ? ORDER BY %s LIMIT %d",
		condition, ix.order[0], strings.Join(ix.order, direction+", ")+direction, span.Limit)
	err = s.query(ctx, ix, len(key), rest, slices.Concat(key, values, []any{span.Low.At, span.High.At}), gather(&all))
	return all, err
}

func (s sqlStore) waiting() int { return s.db.Waiting() }

// query selects by the first columns of an index's key, and then by rest.
func (s sqlStore) query(ctx context.Context, ix *index, keyColumns int, rest string, args []any, visit func(row) bool) error {
	conditions := strings.Join(slices.Concat(ix.key[:keyColumns], []string{rest}), " = ? AND ")
	return s.selectWhere(ctx, ix.table, conditions, args, visit)
}

func (s sqlStore) selectWhere(ctx context.Context, t *table, clauses string, args []any, visit func(row) bool) error {
	statement := "SELECT " + strings.Join(t.columns, ", ") + " FROM " + t.name + " WHERE " + clauses
	if s.db.IsPostgres() {
		statement = database.Numbered(statement)
		// A prepared statement keeps the plan from when today's partition was empty, and then compares each row with each key.
		if len(args) > maxPreparedArguments {
			args = slices.Insert(slices.Clone(args), 0, any(pgx.QueryExecModeCacheDescribe))
		}
	}
	return s.wrapError(s.db.Query(ctx, func(rows *sql.Rows) error {
		r := t.newRow()
		err := rows.Scan(fieldsOf(r)...)
		if err == nil && !visit(r) {
			return database.ErrSkipRest
		}
		return err
	}, statement, args...))
}
