package model

import (
	"math"
	"time"
)

// Millis is a point in time in Unix milliseconds: the clock of schedules and
// of the records that hold them.
type Millis int64

// Never is later than every real time.
const Never Millis = math.MaxInt64

// MillisOf returns t, rounded down.
func MillisOf(t time.Time) Millis { return Millis(t.UnixMilli()) }

// Time returns m in UTC.
func (m Millis) Time() time.Time { return time.UnixMilli(int64(m)).UTC() }

// Add returns m+d, rounded up so that a wait is never cut short.
func (m Millis) Add(d time.Duration) Millis {
	if d > 0 {
		d += time.Millisecond - 1
	}
	return m + Millis(d.Milliseconds())
}

// Sub returns m-earlier. Both must be real times.
func (m Millis) Sub(earlier Millis) time.Duration { return time.Duration(m-earlier) * time.Millisecond }
