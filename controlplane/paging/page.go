// Package paging holds the one page type that every list in the control plane returns.
package paging

// Page is a part of a list whose rows are ordered by a key of type K.
type Page[R, K any] struct {
	Rows []R
	Next *K // the list goes on after this key; nil on the last page
}

// Cut makes a page from the rows of a query that asked for limit+1. The extra row shows that there is a next page.
func Cut[R, K any](rows []R, limit int, keyOf func(*R) K) Page[R, K] {
	if len(rows) <= limit {
		return Page[R, K]{Rows: rows}
	}
	return Page[R, K]{Rows: rows[:limit], Next: new(keyOf(&rows[limit-1]))}
}
