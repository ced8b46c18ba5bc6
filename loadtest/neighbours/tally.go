package neighbours

import (
	"strconv"
	"strings"
	"sync"
)

const (
	idPrefix     = "flood_"
	orderingKeys = 4
)

func eventID(event int) string { return idPrefix + strconv.Itoa(event) }

// parseEventID returns -1 for another id.
func parseEventID(id string) int {
	digits, ours := strings.CutPrefix(id, idPrefix)
	event, err := strconv.Atoi(digits)
	if !ours || err != nil {
		return -1
	}
	return event
}

// fate is what is known of one event at one endpoint.
type fate uint8

const (
	owed fate = 1 << iota
	delivered
	failed
)

// tally numbers each tenant's events from zero.
type tally struct {
	mu        sync.Mutex
	events    int
	fates     []fate              // by endpoint, then event
	newest    [][orderingKeys]int // by endpoint: the latest event of each key that has arrived
	overtaken int
	arrivals  int
}

func newTally(endpoints, events int) *tally {
	return &tally{events: events, fates: make([]fate, endpoints*events), newest: make([][orderingKeys]int, endpoints)}
}

// mark reports whether that is news.
func (t *tally) mark(endpoint, event int, f fate) bool {
	if endpoint < 0 || endpoint >= len(t.newest) || event < 0 || event >= t.events {
		return false
	}
	at := &t.fates[endpoint*t.events+event]
	news := *at&f == 0
	*at |= f
	return news
}

// owe enters the events in [from, to) for the endpoints in [first, first+count).
func (t *tally) owe(first, count, from, to int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for endpoint := first; endpoint < first+count; endpoint++ {
		for event := from; event < to; event++ {
			t.mark(endpoint, event, owed)
		}
	}
}

// arrive goes by an event's first arrival, since a duplicate may come at any time.
func (t *tally) arrive(endpoint, event int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.arrivals++
	if !t.mark(endpoint, event, delivered) {
		return
	}
	newest := &t.newest[endpoint][event%orderingKeys]
	if event < *newest {
		t.overtaken++
	}
	*newest = max(*newest, event)
}

func (t *tally) fail(endpoint, event int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mark(endpoint, event, failed)
}

func (t *tally) requests() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.arrivals
}

func (t *tally) sum(r *Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r.Overtaken = t.overtaken
	for _, f := range t.fates {
		if f&owed == 0 {
			continue
		}
		r.Owed++
		switch {
		case f&delivered != 0:
		case f&failed != 0:
			r.Failed++
		default:
			r.Lost++
		}
	}
}
