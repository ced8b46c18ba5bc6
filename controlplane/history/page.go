package history

import (
	"context"
	"slices"

	"hooklane/controlplane/paging"
	"hooklane/internal/model"
)

const (
	// maxScannedRows bounds the rows that one page looks at.
	maxScannedRows = 5000
	scanBatchRows  = 250
)

// A list is read in batches. fetch returns the first rows of a span, and filter,
// if set, says which of them belong and may bring them up to date.
type list[R any] struct {
	placeOf func(*R) model.Place
	fetch   func(model.Span) ([]R, error)
	filter  Sieve[R]
}

// page looks one row past its limit, to tell whether there is a next page.
func (l list[R]) page(s model.Span) (p paging.Page[R, model.Place], err error) {
	limit, last := s.Limit, model.Place{}
	s.Limit++
	for looked := 0; looked < maxScannedRows; looked += s.Limit {
		if looked > 0 {
			s.Limit = max(s.Limit, scanBatchRows)
		}
		rows, err := l.fetch(s)
		keep := func(*R) bool { return true }
		if err == nil && l.filter != nil {
			keep, err = l.filter(rows)
		}
		if err != nil {
			return p, err
		}
		for i := range rows {
			place := l.placeOf(&rows[i])
			if keep(&rows[i]) && (len(p.Rows) == 0 || l.placeOf(&p.Rows[len(p.Rows)-1]) != place) {
				if len(p.Rows) == limit {
					p.Next = &last
					return p, nil
				}
				p.Rows = append(p.Rows, rows[i])
			}
			last = place
		}
		if len(rows) < s.Limit {
			return p, nil
		}
		s = s.Past(last)
	}
	p.Next = &last
	return p, nil
}

// byStatus returns a fetch that merges an endpoint's lists, of which an index has one for each status.
func byStatus[R any, P rowOf[R], S ~string](
	ctx context.Context, h *History, ix *index, endpoint string, statuses []S,
) func(model.Span) ([]R, error) {
	return func(s model.Span) (all []R, err error) {
		for _, status := range statuses {
			rows, err := scan[R, P](ctx, h, ix, s, endpoint, status)
			if err != nil {
				return nil, err
			}
			all = append(all, rows...)
		}
		return firstOf(all, placeOf[R, P], s), nil
	}
}

// firstOf returns the first rows of a span, in its order. It reorders rows.
func firstOf[R any](rows []R, placeOf func(*R) model.Place, s model.Span) []R {
	rows = slices.DeleteFunc(rows, func(r R) bool {
		return placeOf(&r).Compare(s.Low) <= 0 || placeOf(&r).Compare(s.High) >= 0
	})
	slices.SortFunc(rows, func(a, b R) int { return placeOf(&a).Compare(placeOf(&b)) })
	if !s.Rising {
		slices.Reverse(rows)
	}
	return rows[:min(len(rows), s.Limit)]
}

// inMemory returns a page of rows that are all at hand.
func inMemory[R any](rows []R, placeOf func(*R) model.Place, s model.Span) paging.Page[R, model.Place] {
	s.Limit++
	return paging.Cut(firstOf(rows, placeOf, s), s.Limit-1, placeOf)
}

func placeOf[R any, P rowOf[R]](r *R) model.Place { return *P(r).place() }

func idsOf[R any, P rowOf[R]](rows []R) []string {
	ids := make([]string, len(rows))
	for i := range rows {
		ids[i] = P(&rows[i]).place().ID
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
