package ledger

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// Balance is what became of the events.
type Balance struct {
	Accepted, Refused, Unknown int // events; the rest are pairs

	Delivered  int // however often each was
	Duplicates int // deliveries after an event's first
	Failed     int // given up visibly, and never delivered
	Missing    int // accepted, and neither delivered nor failed
	Strays     int // arrivals of what was refused, never sent, or meant for another endpoint
}

// Balance goes through every event.
func (l *Ledger) Balance() Balance {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := Balance{Delivered: l.progress.Delivered, Duplicates: l.duplicates, Strays: l.strays}
	for _, e := range l.entries {
		if e.place == 0 {
			*[...]*int{Accepted: &b.Accepted, Refused: &b.Refused, Unknown: &b.Unknown}[e.verdict]++
		}
		if e.verdict == Accepted && e.outstanding() {
			b.Missing++
		}
		if e.verdict == Refused && e.arrived != 0 {
			b.Strays++
		}
		if e.failed && !e.delivered {
			b.Failed++
		}
	}
	return b
}

// Latency sums up the times from when events were due to their first request.
type Latency struct {
	Events   int
	P50, P99 time.Duration
}

// Latency covers the accepted events that were due in [from, to) at the chosen
// endpoints. One that has yet to arrive counts as arriving now, so that a
// stall cannot improve the result.
func (l *Ledger) Latency(from, to time.Time, chosen func(endpoint int) bool) Latency {
	var waits []tick
	for due, arrived := range l.arrivals(from, to, chosen) {
		waits = append(waits, max(arrived, due)-due)
	}
	return latencyOf(waits)
}

// LatencyEach returns the Latency at all endpoints for each of count steps from a time on.
func (l *Ledger) LatencyEach(from time.Time, step time.Duration, count int) []Latency {
	waits, first := make([][]tick, count), l.tickOf(from)
	for due, arrived := range l.arrivals(from, from.Add(step*time.Duration(count)), func(int) bool { return true }) {
		i := min(int((due-first)/tick(step/tickLength)), count-1)
		waits[i] = append(waits[i], max(arrived, due)-due)
	}
	each := make([]Latency, count)
	for i := range each {
		each[i] = latencyOf(waits[i])
	}
	return each
}

func latencyOf(waits []tick) Latency {
	if len(waits) == 0 {
		return Latency{}
	}
	slices.Sort(waits)
	percentile := func(p int) time.Duration { return time.Duration(waits[(len(waits)*p+99)/100-1]) * tickLength }
	return Latency{Events: len(waits), P50: percentile(50), P99: percentile(99)}
}

// LongestWait covers the same events as Latency, and returns the worst. No wait
// starts before since, which may be zero.
func (l *Ledger) LongestWait(from, to, since time.Time, chosen func(endpoint int) bool) time.Duration {
	var longest tick
	start := l.tickOf(since)
	for due, arrived := range l.arrivals(from, to, chosen) {
		due = max(due, start)
		longest = max(longest, max(arrived, due)-due)
	}
	return time.Duration(longest) * tickLength
}

// LastLateArrival looks at the events that were due in [from, to) at the chosen endpoints. It returns the last time that
// one arrived more than allowed after it was due, or zero. complete is false while any has yet to be entered or to arrive.
func (l *Ledger) LastLateArrival(
	from, to time.Time, allowed time.Duration, chosen func(endpoint int) bool,
) (last time.Time, complete bool) {
	first, end := l.tickOf(from), l.tickOf(to)
	l.mu.Lock()
	defer l.mu.Unlock()
	complete = len(l.entries) > 0 && l.entries[len(l.entries)-1].due >= end
	var latest tick
	for _, e := range l.entries {
		switch {
		case e.due < first || e.due >= end || e.verdict == Refused || !chosen(int(e.endpoint)):
		case e.arrived == 0:
			complete = false
		case e.arrived > e.due+tick(allowed/tickLength):
			latest = max(latest, e.arrived)
		}
	}
	if latest == 0 {
		return time.Time{}, complete
	}
	return l.began.Add(time.Duration(latest-1) * tickLength), complete
}

// arrivals yields when each event was due and when it arrived, holding the lock.
func (l *Ledger) arrivals(from, to time.Time, chosen func(endpoint int) bool) iter.Seq2[tick, tick] {
	return func(yield func(due, arrived tick) bool) {
		first, end, now := l.tickOf(from), l.tickOf(to), l.tickOf(time.Now())
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, e := range l.entries {
			if e.verdict == Accepted && first <= e.due && e.due < end && chosen(int(e.endpoint)) &&
				!yield(e.due, cmp.Or(e.arrived, now)) {
				return
			}
		}
	}
}

// Missing returns the accepted events at the chosen endpoints that are neither delivered nor failed.
func (l *Ledger) Missing(chosen func(endpoint int) bool) (events []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for event, e := range l.entries {
		if e.verdict == Accepted && e.outstanding() && chosen(int(e.endpoint)) {
			events = append(events, event)
		}
	}
	return events
}
