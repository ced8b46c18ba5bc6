package database

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"hooklane/controlplane/tenancy"
)

// positionsPerBlock is also in the migrations that index blocks. Each block costs a read of the disk when its index is
// cold, so there must be few.
const positionsPerBlock = 65536

// LargePage is a page of a table that may have millions of rows, and has a tenant column.
type LargePage struct {
	Table  string
	Column string // orders the rows; it holds positive numbers, and has an index
	Scope  tenancy.Scope
	Past   int64 // as in Where.Past
	Rising bool
	Limit  int
}

// ClausesOf is Clauses for a page of a large table.
//
// A prefix of tenants is the hard case. An index on the tenant makes the database sort all the rows of the prefix, and an
// index on the position makes it pass all the rows of others. Either may be millions. So PostgreSQL has an index on the
// block of a row's position and then its tenant. A page then costs one look-up for each block, and the sorting of the index
// entries of a block or two.
func (w *Where) ClausesOf(db *DB, page LargePage) (string, []any) {
	order := w.Past(page.Column, page.Past, page.Rising)
	prefix := page.Scope.Prefix()
	if prefix == "" {
		w.InScope(page.Scope)
		return w.Clauses(order, page.Limit)
	}
	// No tenant's id holds a character from DEL on.
	w.And(fmt.Sprintf(`tenant %s >= ? AND tenant %[1]s < ?`, db.InByteOrder()), prefix, prefix+"\x7f")
	if !db.IsPostgres() {
		return w.Clauses(order, page.Limit)
	}

	block := fmt.Sprintf(`%s / %d`, page.Column, positionsPerBlock)
	from, to, direction := int64(0), cmp.Or(page.Past, math.MaxInt64), ` DESC`
	if page.Rising {
		from, to, direction = page.Past, math.MaxInt64, ``
	}
	blocks := fmt.Sprintf(`SELECT generate_series(min(%[1]s) / %[2]d, max(%[1]s) / %[2]d) FROM %[3]s WHERE %[1]s BETWEEN ? AND ?`,
		page.Column, positionsPerBlock, page.Table)
	conditions := Numbered(strings.Join(w.conditions, " AND "))
	w.And(block+` = ANY (ARRAY(`+blocks+`))`, from, to)
	search, args := w.Clauses(block+direction+`, `+order, page.Limit)
	// The inner query needs only the index, so no rows are read but those of the page.
	return fmt.Sprintf(`WHERE %s AND %s = ANY (ARRAY(SELECT %[2]s FROM %s %s)) ORDER BY %s`,
		conditions, page.Column, page.Table, search, order), args
}

// InByteOrder returns what must follow a text in SQL for it to be compared by its bytes.
func (db *DB) InByteOrder() string {
	if db.IsPostgres() {
		return `COLLATE "C"`
	}
	return ""
}
