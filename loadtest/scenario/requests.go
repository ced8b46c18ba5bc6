package scenario

import (
	"time"

	"hooklane/loadtest/farm"
)

// requestLog holds requests in the order that the farm reported them.
type requestLog []farm.Request

// record returns the requests that arrived while do ran.
func (r *run) record(do func() error) (requestLog, error) {
	if _, err := r.setRecording(true); err != nil {
		return nil, err
	}
	if err := do(); err != nil {
		return nil, err
	}
	return r.setRecording(false)
}

func (r *run) setRecording(on bool) (requestLog, error) {
	err := r.Farms.Sync()
	r.mu.Lock()
	defer r.mu.Unlock()
	taped := r.recorded
	r.recording, r.recorded = on, nil
	return taped, err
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
