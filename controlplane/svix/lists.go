package svix

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"hooklane/controlplane/service"
)

const (
	defaultLimit, maxLimit = 50, 250
	// backMark starts an iterator that leads to the page before.
	backMark = "-"
)

// pager is which page of a list is asked for.
type pager struct {
	service.Scan
	backward bool // the scan goes against the list's order, so its rows are turned round
}

func (q *query) limit() int {
	limit := *cmp.Or(q.number("limit"), new(defaultLimit))
	if limit < 1 || limit > maxLimit {
		q.fail(invalidQuery("limit", fmt.Sprintf("must be from 1 to %d", maxLimit)))
	}
	return limit
}

// pager is for a list with a fixed order.
func (q *query) pager(ascending bool) (p pager) {
	p.Past, p.backward = strings.CutPrefix(q.values.Get("iterator"), backMark)
	p.Limit, p.Rising = q.limit(), ascending != p.backward
	return p
}

// orderedPager is for a list whose order the caller may choose.
func (q *query) orderedPager(ascendingByDefault bool) pager {
	order := q.values.Get("order")
	if order != "" && order != "ascending" && order != "descending" {
		q.fail(badRequest("order must be ascending or descending"))
	}
	return q.pager(order == "ascending" || order == "" && ascendingByDefault)
}

// history is for a list of messages or attempts, which is newest first. With only an after, its
// first page is the one that follows that time, and prevIterator leads on to the present.
func (q *query) history() (pager, service.MessageQuery) {
	p, window := q.pager(false), service.Window{Since: q.time("after"), Until: q.time("before")}
	if p.Past == "" && !window.Since.IsZero() && window.Until.IsZero() {
		p.Rising, p.backward = true, true
	}
	return p, service.MessageQuery{Scan: p.Scan, Window: window, MessageFilter: q.filter(), WithBodies: q.withContent()}
}

type listOut[T any] struct {
	Data         []T     `json:"data"`
	Iterator     *string `json:"iterator"`
	PrevIterator string  `json:"prevIterator,omitzero"`
	Done         bool    `json:"done"` // in the direction that was asked for
}

func showList[R, T any](p pager, part service.Part[R], show func(R) T) listOut[T] {
	list := listOut[T]{Data: showAll(part.Rows, show), Done: part.Done}
	if p.backward {
		slices.Reverse(list.Data)
		part.First, part.Last = part.Last, part.First
	}
	list.Iterator = orNull(part.Last)
	if part.First != "" {
		list.PrevIterator = backMark + part.First
	}
	return list
}

// showAll never returns nil.
func showAll[R, T any](rows []R, show func(R) T) []T {
	shown := make([]T, len(rows))
	for i, row := range rows {
		shown[i] = show(row)
	}
	return shown
}
