package intake

import (
	"math"
	"time"
)

const (
	// A fetch costs round trips, here and on the brokers, however few records it brings, and so does the write that
	// follows it. So an intake waits a millisecond between fetches for each gatherRate events a second that it reads.
	// An intake that is nearly idle waits for nothing, and a busy one lets hundreds of events collect.
	gatherRate    = 100
	maxGatherTime = 20 * time.Millisecond
	// rateMemory is about how long an event counts toward the rate.
	rateMemory = 250 * time.Millisecond
)

// gatherer says how long to let events collect.
type gatherer struct {
	recent    float64 // events, each counting for less as it ages
	lastFetch time.Time
}

// after returns the least time from a fetch to the next.
func (g *gatherer) after(fetched time.Time, events int) time.Duration {
	g.recent = g.recent*math.Exp(-float64(fetched.Sub(g.lastFetch))/float64(rateMemory)) + float64(events)
	g.lastFetch = fetched
	perSecond := g.recent / rateMemory.Seconds()
	return min(time.Duration(perSecond/gatherRate)*time.Millisecond, maxGatherTime)
}
