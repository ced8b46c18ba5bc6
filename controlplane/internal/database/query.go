package database

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"hooklane/controlplane/tenancy"
)

// Conn is a *DB or a Tx, for code that runs both outside a transaction and inside.
type Conn interface {
	// Exec runs one statement that writes.
	Exec(ctx context.Context, statement string, args ...any) error
	// Query calls read with the rows of a query, and closes them.
	Query(ctx context.Context, read func(*sql.Rows) error, statement string, args ...any) error
}

// readRows takes the results of QueryContext.
func readRows(rows *sql.Rows, err error, read func(*sql.Rows) error) error {
	if err != nil {
		return err
	}
	defer rows.Close()
	if err := read(rows); err != nil {
		return err
	}
	return rows.Err()
}

// List returns the rows of a query, each read by scan.
func List[T any](ctx context.Context, c Conn, scan func(*sql.Rows, *T) error, statement string, args ...any) ([]T, error) {
	var all []T
	err := c.Query(ctx, func(rows *sql.Rows) error {
		for rows.Next() {
			var row T
			if err := scan(rows, &row); err != nil {
				return err
			}
			all = append(all, row)
		}
		return nil
	}, statement, args...)
	if err != nil {
		return nil, err
	}
	return all, nil
}

// Column returns the values of a query that has one column.
func Column[T any](ctx context.Context, c Conn, statement string, args ...any) ([]T, error) {
	return List(ctx, c, func(rows *sql.Rows, v *T) error { return rows.Scan(v) }, statement, args...)
}

// Value returns the result of a query that has one row of one column.
func Value[T any](ctx context.Context, c Conn, statement string, args ...any) (value T, err error) {
	err = Row(ctx, c, []any{&value}, statement, args...)
	return value, err
}

// Row scans the row of a query that has at most one. It returns sql.ErrNoRows if there is none.
func Row(ctx context.Context, c Conn, into []any, statement string, args ...any) error {
	found, err := List(ctx, c, func(rows *sql.Rows, _ *struct{}) error { return rows.Scan(into...) }, statement, args...)
	if err == nil && len(found) == 0 {
		return sql.ErrNoRows
	}
	return err
}

// JSON is a column of JSON text. It serves as an argument and, if Of is a pointer, as a destination.
type JSON struct{ Of any }

// Value implements driver.Valuer.
func (j JSON) Value() (driver.Value, error) {
	text, err := json.Marshal(j.Of)
	return string(text), err
}

// Scan implements sql.Scanner.
func (j JSON) Scan(text any) error { return json.Unmarshal(fmt.Appendf(nil, "%s", text), j.Of) }

// Where builds a WHERE clause from conditions that a query may or may not have.
type Where struct {
	conditions []string
	args       []any
}

// And adds a condition, which has a ? for each argument.
func (w *Where) And(condition string, args ...any) {
	w.conditions = append(w.conditions, condition)
	w.args = append(w.args, args...)
}

// InScope keeps the rows whose tenant column is in a scope.
func (w *Where) InScope(scope tenancy.Scope) {
	if !scope.IsAll() {
		w.And(`tenant = ? AND tenant <> ''`, scope.Tenant())
	}
}

// Clauses returns the end of a query, from WHERE to LIMIT, and its arguments. There must be a condition.
func (w *Where) Clauses(order string, limit int) (string, []any) {
	return Numbered(`WHERE ` + strings.Join(w.conditions, " AND ") + ` ORDER BY ` + order + ` LIMIT ?`), append(w.args, limit)
}

// Numbered replaces each ? in a statement with $1, $2 and so on.
func Numbered(statement string) string {
	parts := strings.Split(statement, "?")
	for i := 1; i < len(parts); i++ {
		parts[i] = strconv.Itoa(i) + parts[i]
	}
	return strings.Join(parts, "$")
}

// Placeholders returns "?, ?, …", n in all.
func Placeholders(n int) string { return strings.TrimSuffix(strings.Repeat("?, ", n), ", ") }

// In returns " IN ($1, $2, …)" and its arguments, for a statement that has no other argument.
func In(values []string) (string, []any) {
	args := make([]any, len(values))
	for i, v := range values {
		args[i] = v
	}
	return Numbered(" IN (" + Placeholders(len(values)) + ")"), args
}

// Storable reports whether PostgreSQL takes all of some strings as text. What it does not take can name no row.
func Storable(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(s string) bool { return !utf8.ValidString(s) || strings.Contains(s, "\x00") })
}
