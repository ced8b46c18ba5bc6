package scenario

import (
	"time"

	"hooklane/loadtest/farm"
)

// tape holds requests in the order that the farm reported them.
type tape []farm.Request

// record returns the requests that arrived while do ran.
func (r *run) record(do func() error) (tape, error) {
	if _, err := r.switchTape(true); err != nil {
		return nil, err
	}
	if err := do(); err != nil {
		return nil, err
	}
	return r.switchTape(false)
}

func (r *run) switchTape(on bool) (tape, error) {
	err := r.Farms.Sync()
	r.mu.Lock()
	defer r.mu.Unlock()
	taped := r.taped
	r.taping, r.taped = on, nil
	return taped, err
}

func (t tape) where(keep func(farm.Request) bool) (kept tape) {
	for _, request := range t {
		if keep(request) {
			kept = append(kept, request)
		}
	}
	return kept
}

// histogram counts the requests in each bin since start. It has at least the
// given number of bins.
func (t tape) histogram(start time.Time, bin time.Duration, bins int) []float64 {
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
