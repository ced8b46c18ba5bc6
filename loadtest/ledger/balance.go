package ledger

import (
	"slices"
	"time"
)

// Balance is what became of the events.
type Balance struct {
	Accepted, Refused, Unknown int

	Delivered  int // events, however often each was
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
		switch e.verdict {
		case Accepted:
			b.Accepted++
			if e.outstanding() {
				b.Missing++
			}
		case Refused:
			b.Refused++
			if e.arrived != 0 {
				b.Strays++
			}
		case Unknown:
			b.Unknown++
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
	first, end, now := l.tickOf(from), l.tickOf(to), l.tickOf(time.Now())
	var waits []tick
	l.mu.Lock()
	for _, e := range l.entries {
		if e.verdict != Accepted || e.due < first || e.due >= end || !chosen(int(e.endpoint)) {
			continue
		}
		if e.arrived == 0 {
			e.arrived = now
		}
		waits = append(waits, max(e.arrived, e.due)-e.due)
	}
	l.mu.Unlock()
	if len(waits) == 0 {
		return Latency{}
	}
	slices.Sort(waits)
	percentile := func(p int) time.Duration { return time.Duration(waits[(len(waits)*p+99)/100-1]) * tickLength }
	return Latency{Events: len(waits), P50: percentile(50), P99: percentile(99)}
}
