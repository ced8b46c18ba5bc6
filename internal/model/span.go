package model

import (
	"cmp"
	"math"
)

// Place is where a row stands in a list: by time, and among equals by id.
type Place struct {
	At int64 // Unix microseconds
	ID string
}

// Compare returns -1, 0 or 1, as p is before, at or after other.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.At, other.At), cmp.Compare(p.ID, other.ID))
}

// Span selects the rows strictly between two places. A place with no id comes
// before every row of its microsecond, so such places make the window [Low, High).
type Span struct {
	Low, High Place
	Rising    bool // oldest first
	Limit     int
}

// Everything returns the span of the newest rows of all.
func Everything(limit int) Span {
	return Span{Low: Place{At: math.MinInt64}, High: Place{At: math.MaxInt64}, Limit: limit}
}

// Past returns the rest of s, after the row at p.
func (s Span) Past(p Place) Span {
	switch {
	case s.Rising && p.Compare(s.Low) > 0:
		s.Low = p
	case !s.Rising && p.Compare(s.High) < 0:
		s.High = p
	}
	return s
}

// Since returns s without the rows from before a microsecond.
func (s Span) Since(at int64) Span {
	if at > s.Low.At {
		s.Low = Place{At: at}
	}
	return s
}

// Micros returns m in Unix microseconds.
func (m Millis) Micros() int64 { return int64(m) * 1000 }
