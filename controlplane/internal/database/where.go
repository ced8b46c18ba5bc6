package database

import (
	"fmt"
	"strconv"
	"strings"

	"hooklane/controlplane/tenancy"
)

// Where builds a WHERE clause from conditions that a query may or may not have.
type Where struct {
	conditions []string
	args       []any
}

// And adds a condition, which has a ? for each argument.
func (w *Where) And(condition string, args ...any) {
	for _, arg := range args {
		w.args = append(w.args, arg)
		condition = strings.Replace(condition, "?", "$"+strconv.Itoa(len(w.args)), 1)
	}
	w.conditions = append(w.conditions, condition)
}

// InScope keeps the rows whose tenant column is in a scope.
func (w *Where) InScope(scope tenancy.Scope) {
	if !scope.IsAll() {
		w.And(`tenant = ? AND tenant <> ''`, scope.Tenant())
	}
}

// Clauses returns the end of a query, from WHERE to LIMIT, and its arguments. There must be a condition.
func (w *Where) Clauses(order string, limit int) (string, []any) {
	conditions := strings.Join(w.conditions, " AND ")
	return fmt.Sprintf(`WHERE %s ORDER BY %s LIMIT $%d`, conditions, order, len(w.args)+1), append(w.args, limit)
}
