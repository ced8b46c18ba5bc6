package database

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	json "github.com/go-json-experiment/json/v1"

	"hooklane/controlplane/tenancy"
)

// Conn is a *DB or a *Tx, for code that reads both outside a transaction and inside.
type Conn interface {
	// Query calls visit at each row of a query, until visit returns an error.
	// A string argument that is not Storable can name no row, so it finds none.
	Query(ctx context.Context, visit func(*sql.Rows) error, statement string, args ...any) error
}

// ErrSkipRest is returned by a visit that needs no more rows. The query then succeeds.
var ErrSkipRest = errors.New("skip the remaining rows")

type queryFunc func(ctx context.Context, statement string, args ...any) (*sql.Rows, error)

func query(ctx context.Context, run queryFunc, visit func(*sql.Rows) error, statement string, args []any) error {
	for _, arg := range args {
		if text, ok := arg.(string); ok && !Storable(text) {
			return nil
		}
	}
	rows, err := run(ctx, statement, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for err == nil && rows.Next() {
		err = visit(rows)
	}
	if errors.Is(err, ErrSkipRest) {
		err = nil
	}
	return cmp.Or(err, rows.Err())
}

// List returns the rows of a query. fields returns where each column goes.
func List[T any](ctx context.Context, c Conn, fields func(*T) []any, statement string, args ...any) ([]T, error) {
	var all []T
	err := c.Query(ctx, func(rows *sql.Rows) error {
		all = append(all, *new(T))
		return rows.Scan(fields(&all[len(all)-1])...)
	}, statement, args...)
	if err != nil {
		return nil, err
	}
	return all, nil
}

// Table is a table whose rows are read and written whole.
type Table[T any] struct {
	Name    string
	Key     string // the columns of its primary key, as in SQL
	Columns string // as in SQL
	// Fields returns a pointer to the value of each column, or an adapter such as JSON.
	Fields func(*T) []any
}

// Select returns the rows that some clauses, from WHERE on, select.
func (t Table[T]) Select(ctx context.Context, c Conn, clauses string, args ...any) ([]T, error) {
	return List(ctx, c, t.Fields, `SELECT `+t.Columns+` FROM `+t.Name+` `+clauses, args...)
}

// First returns the first row of Select, or fallback if there is none.
func (t Table[T]) First(ctx context.Context, c Conn, fallback T, clauses string, args ...any) (T, error) {
	found, err := t.Select(ctx, c, clauses, args...)
	return append(found, fallback)[0], err
}

// executor is a *Tx, or a type that embeds one.
type executor interface {
	Exec(ctx context.Context, statement string, args ...any)
}

// Save inserts a row, or replaces the row that has its key.
func (t Table[T]) Save(ctx context.Context, tx executor, row *T) {
	values := t.Fields(row)
	tx.Exec(ctx, fmt.Sprintf(`INSERT INTO %s (%s) VALUES (%s) ON CONFLICT (%s) DO UPDATE SET (%[2]s) = (%[3]s)`,
		t.Name, t.Columns, Numbered(Placeholders(len(values))), t.Key), values...)
}

// Insert adds rows that are not there yet, many with each statement.
func (t Table[T]) Insert(ctx context.Context, tx executor, rows []T) {
	const rowsPerStatement = 100
	for some := range slices.Chunk(rows, rowsPerStatement) {
		var values []any
		for i := range some {
			values = append(values, t.Fields(&some[i])...)
		}
		lists := slices.Repeat([]string{"(" + Placeholders(len(values)/len(some)) + ")"}, len(some))
		tx.Exec(ctx, fmt.Sprintf(`INSERT INTO %s (%s) VALUES %s`, t.Name, t.Columns, Numbered(strings.Join(lists, ", "))), values...)
	}
}

// Column returns the values of a query that has one column.
func Column[T any](ctx context.Context, c Conn, statement string, args ...any) ([]T, error) {
	return List(ctx, c, func(v *T) []any { return []any{v} }, statement, args...)
}

// Value returns the result of a query that has one row of one column.
func Value[T any](ctx context.Context, c Conn, statement string, args ...any) (value T, err error) {
	err = Row(ctx, c, []any{&value}, statement, args...)
	return value, err
}

// Row scans the row of a query that has at most one. It returns sql.ErrNoRows if there is none.
func Row(ctx context.Context, c Conn, into []any, statement string, args ...any) error {
	found, err := List(ctx, c, func(*struct{}) []any { return into }, statement, args...)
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

// Text is a column of text that stands for a value of another type. It serves as an argument and as a destination.
type Text struct {
	Encoded string
	Decode  func(string) error
}

// Value implements driver.Valuer.
func (t Text) Value() (driver.Value, error) { return t.Encoded, nil }

// Scan implements sql.Scanner.
func (t Text) Scan(text any) error { return t.Decode(fmt.Sprintf("%s", text)) }

// Joined is a column that holds a list of strings, none of which is empty or holds the separator.
func Joined(list *[]string, separator string) Text {
	return Text{strings.Join(*list, separator), func(text string) error {
		if text != "" {
			*list = strings.Split(text, separator)
		}
		return nil
	}}
}

// Scope is a column that holds a scope other than none.
func Scope(s *tenancy.Scope) Text {
	return Text{s.Encode(), func(text string) error {
		*s = tenancy.Decode(text)
		return nil
	}}
}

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

// Match keeps the rows whose column has a value, unless the value is empty.
func (w *Where) Match(column, value string) {
	if value != "" {
		w.And(column+` = ?`, value)
	}
}

// In keeps the rows whose column has one of some values.
func (w *Where) In(column string, values []string) {
	_, args := In(values)
	w.And(column+` IN (`+Placeholders(len(values))+`)`, args...)
}

// Past keeps the rows that come after a position in a column of positive numbers, and returns the order
// to read them in. A position of zero is the start of the list, in either direction.
func (w *Where) Past(column string, position int64, rising bool) (order string) {
	if rising {
		w.And(column+` > ?`, position)
		return column
	}
	w.And(column+` < ?`, cmp.Or(position, math.MaxInt64))
	return column + ` DESC`
}

// InScope keeps the rows whose tenant column is in a scope.
func (w *Where) InScope(scope tenancy.Scope) {
	switch prefix := scope.Prefix(); {
	case prefix != "":
		w.And(fmt.Sprintf(`substr(tenant, 1, %d) = ?`, len(prefix)), prefix)
	case !scope.IsAll():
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
