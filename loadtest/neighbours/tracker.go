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

// deliveryState is what is known of one event at one endpoint.
type deliveryState uint8

const (
	expected deliveryState = 1 << iota
	delivered
	failed
)

// tracker numbers each tenant's events from zero.
type tracker struct {
	mu        sync.Mutex
	events    int
	states    []deliveryState     // by endpoint, then event
	newest    [][orderingKeys]int // by endpoint: the latest event of each key that has arrived
	overtaken int
	arrivals  int
}

func newTracker(endpoints, events int) *tracker {
	return &tracker{events: events, states: make([]deliveryState, endpoints*events), newest: make([][orderingKeys]int, endpoints)}
}

// mark reports whether the delivery did not have that state yet.
func (t *tracker) mark(endpoint, event int, f deliveryState) bool {
	if endpoint < 0 || endpoint >= len(t.newest) || event < 0 || event >= t.events {
		return false
	}
	at := &t.states[endpoint*t.events+event]
	isNew := *at&f == 0
	*at |= f
	return isNew
}

// expect enters the events in [from, to) for the endpoints in [first, first+count).
func (t *tracker) expect(first, count, from, to int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for endpoint := first; endpoint < first+count; endpoint++ {
		for event := from; event < to; event++ {
			t.mark(endpoint, event, expected)
		}
	}
}

// arrive goes by an event's first arrival, since a duplicate may come at any time.
func (t *tracker) arrive(endpoint, event int) {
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

func (t *tracker) fail(endpoint, event int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mark(endpoint, event, failed)
}

func (t *tracker) requests() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.arrivals
}

func (t *tracker) sum(r *Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r.Overtaken = t.overtaken
	for _, f := range t.states {
		if f&expected == 0 {
			continue
		}
		r.Expected++
		switch {
		case f&delivered != 0:
		case f&failed != 0:
			r.Failed++
		default:
			r.Lost++
		}
	}
}
