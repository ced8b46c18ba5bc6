package scenario

import "context"

// reportHistory tells how far the history was behind at the end of w, and waits until it has all.
func (r *run) reportHistory(ctx context.Context, w window) error {
	if w.rate > 0 || w.flatOut {
		owed := func(m mark) float64 { return float64(m.Events + m.requests) }
		perS := (owed(w.to) - owed(w.from)) / w.to.at.Sub(w.from.at).Seconds()
		r.report.atMost("history_lag_s", max(0, ratio(owed(w.to)-float64(w.recorded), perS)), 5)
	}
	r.mu.Lock()
	attempts := r.counts.requests
	r.mu.Unlock()
	events, missing := r.ledger.Balance().Accepted, 0
	_, err := countDown(ctx, r.DrainTimeout, func() (int, error) {
		recorded, err := r.Recorded(ctx)
		missing = max(0, events+attempts-recorded)
		return missing, err
	})
	if err != nil {
		return err
	}
	r.report.atMost("missing_from_history", float64(missing), 0)
	size, err := r.HistoryBytes(ctx)
	r.report.HistoryBytesPerAttempt = round(ratio(float64(size), float64(attempts)))
	return err
}
