package service

import (
	"cmp"
	"slices"
	"time"

	"hooklane/controlplane/paging"
	"hooklane/internal/model"
)

// Scan asks for a part of a list that can be read in both directions. PageQuery reads in only one.
type Scan struct {
	Limit  int    `query:"limit" minimum:"1" maximum:"250"`
	Past   string // the First or the Last of another Part; empty for an end of the list
	Rising bool   // oldest first
}

// Part is the rows that a Scan has come to, in that order. It may be short, or empty, and yet not be Done.
type Part[T any] struct {
	Rows        []T
	First, Last string // where it begins and ends; empty if it has looked at nothing
	Done        bool
}

func showPart[R, T any, P position](page paging.Page[R, P], placeOf func(*R) P, show func(*R) T) Part[T] {
	part := Part[T]{Rows: showAll(page.Rows, show), Done: page.Next == nil}
	if n := len(page.Rows); n > 0 {
		part.First = *encodeCursor(new(placeOf(&page.Rows[0])))
		part.Last = *encodeCursor(new(placeOf(&page.Rows[n-1])))
	}
	if !part.Done {
		part.Last = *encodeCursor(page.Next)
	}
	return part
}

// cutTo ends a page after its first n rows.
func cutTo[R any](page paging.Page[R, model.Place], n int, placeOf func(*R) model.Place) paging.Page[R, model.Place] {
	if n < len(page.Rows) {
		page.Rows, page.Next = page.Rows[:n], new(placeOf(&page.Rows[n-1]))
	}
	return page
}

// scanByName reads rows that are all at hand. Rising is from the lowest name on.
func scanByName[R any](rows []R, s Scan, nameOf func(*R) string) (paging.Page[R, string], error) {
	past, err := decodeCursor[string](s.Past)
	direction := -1
	if s.Rising {
		direction = 1
	}
	rows = slices.DeleteFunc(rows, func(r R) bool { return past != "" && direction*cmp.Compare(nameOf(&r), past) <= 0 })
	slices.SortFunc(rows, func(a, b R) int { return direction * cmp.Compare(nameOf(&a), nameOf(&b)) })
	return paging.Cut(rows, s.Limit, nameOf), err
}

// Window is the times from Since up to Until, which is left out. A zero time is no bound.
type Window struct{ Since, Until time.Time }

func (s Scan) span(w Window) (model.Span, error) {
	span := model.Everything(s.Limit)
	span.Rising = s.Rising
	if !w.Since.IsZero() {
		span.Low.At = w.Since.UnixMicro()
	}
	if !w.Until.IsZero() {
		span.High.At = w.Until.UnixMicro()
	}
	if s.Past == "" {
		return span, nil
	}
	past, err := decodeCursor[model.Place](s.Past)
	return span.Past(past), err
}
