package lanes

import (
	"time"

	"hooklane/internal/model"
)

const (
	windowBuckets = 8
	slowResponse  = 5 * time.Second
)

// tally counts attempts.
type tally struct {
	total  int32
	failed int32
	severe int32 // timeouts, connection errors, and the 5xx that are neither refusals nor throttling
	errors int32 // the 5xx that are refusals
	slow   int32
}

func tallyOf(r *model.Result, class responseClass) tally {
	t := tally{total: 1, failed: int32(oneIf(!r.Delivered())), slow: int32(oneIf(r.Duration > slowResponse))}
	switch {
	case r.Fault == "" && r.StatusCode < 500:
	case class == down:
		t.severe = 1
	case class == refused:
		t.errors = 1
	}
	return t
}

func (t *tally) add(u tally, times int32) {
	t.total += u.total * times
	t.failed += u.failed * times
	t.severe += u.severe * times
	t.errors += u.errors * times
	t.slow += u.slow * times
}

// broken reports whether most of enough attempts have met a fault of the server.
// Beside a 2xx, a prompt 500 is taken for a fault of its event.
func (t *tally) broken() bool {
	faults := t.severe
	if t.failed == t.total {
		faults += t.errors
	}
	return t.total >= 20 && 2*faults > t.total
}

// window is the tally of the recent past.
type window struct {
	tally
	buckets [windowBuckets]tally
	newest  int
	ends    model.Millis // of the newest bucket
}

func (w *window) count(r *model.Result, class responseClass) {
	t := tallyOf(r, class)
	w.add(t, 1)
	w.buckets[w.newest].add(t, 1)
}

// slide drops what is older than length.
func (w *window) slide(now model.Millis, length time.Duration) {
	for now >= w.ends {
		if w.total == 0 {
			w.ends = now
		}
		w.ends = w.ends.Add(length / windowBuckets)
		w.newest = (w.newest + 1) % windowBuckets
		w.add(w.buckets[w.newest], -1)
		w.buckets[w.newest] = tally{}
	}
}
