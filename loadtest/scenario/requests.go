package scenario

import (
	"time"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/traffic"
)

// requestLog holds requests in the order that the farm reported them.
type requestLog []farm.Request

// startRecording keeps the requests that arrive from now on.
func (r *run) startRecording() {
	r.must(r.Farms.Sync())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recorded = requestLog{}
}

// stopRecording returns the requests since startRecording.
func (r *run) stopRecording() requestLog {
	r.must(r.Farms.Sync())
	r.mu.Lock()
	defer r.mu.Unlock()
	requests := r.recorded
	r.recorded = nil
	return requests
}

// recordedSince returns the requests that have arrived since a time. The recording goes on.
func (r *run) recordedSince(from time.Time) requestLog {
	r.must(r.Farms.Sync())
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recorded.where(func(q farm.Request) bool { return q.At().After(from) })
}

// failures counts the requests that the receivers did not accept.
func (t requestLog) failures() int {
	return len(t.where(func(q farm.Request) bool { return !q.Delivered() }))
}

// firstDeliveries leaves out failures and duplicates. Order is judged by these, since a duplicate may come at any time.
func (t requestLog) firstDeliveries() (firsts requestLog) {
	delivered := map[int32]bool{}
	for _, q := range t {
		if q.Delivered() && !delivered[q.Event] {
			delivered[q.Event] = true
			firsts = append(firsts, q)
		}
	}
	return firsts
}

// repeatedDeliveries returns the first delivery of each event that was delivered again.
func (t requestLog) repeatedDeliveries() requestLog {
	times := map[int32]int{}
	for _, q := range t.where(farm.Request.Delivered) {
		times[q.Event]++
	}
	return t.firstDeliveries().where(func(q farm.Request) bool { return times[q.Event] > 1 })
}

// overtaken returns the events that came after a later event of the same endpoint and ordering key.
func (t requestLog) overtaken(keyOf func(event int) int) (events []int32) {
	newest := map[traffic.Address]int32{}
	for _, q := range t {
		key := traffic.Address{Endpoint: int(q.Endpoint), OrderingKey: keyOf(int(q.Event))}
		if q.Event < newest[key] {
			events = append(events, q.Event)
		}
		newest[key] = max(newest[key], q.Event)
	}
	return events
}

func (t requestLog) where(keep func(farm.Request) bool) (kept requestLog) {
	for _, request := range t {
		if keep(request) {
			kept = append(kept, request)
		}
	}
	return kept
}

// histogram counts the requests in each bin since start. It has at least the
// given number of bins.
func (t requestLog) histogram(start time.Time, bin time.Duration, bins int) []float64 {
	counts := make([]float64, bins)
	for _, request := range t {
		if since := request.At().Sub(start); since >= 0 {
			i := int(since / bin)
			counts = append(counts, make([]float64, max(i+1-len(counts), 0))...)
			counts[i]++
		}
	}
	return counts
}
