package scenario

// reportHistory tells how far the history was behind at the end of w, and waits until it has all.
func (r *run) reportHistory(w window) {
	if w.rate > 0 || w.unthrottled {
		owed := func(m snapshot) float64 { return float64(m.Events + m.requests) }
		perS := (owed(w.to) - owed(w.from)) / w.seconds()
		r.report.atMost("history_lag_s", max(0, ratio(owed(w.to)-float64(w.recorded), perS)), 5)
	}
	attempts, events := r.seen().requests, r.ledger.Balance().Accepted
	missing := r.countDown(r.DrainTimeout, func() int { return events + attempts - r.inHistory() })
	r.report.atMost("missing_from_history", float64(missing), 0)
	size, err := r.HistoryBytes(r.ctx)
	r.must(err)
	r.report.HistoryStore = r.HistoryKind()
	r.report.HistoryBytesPerAttempt = round(ratio(float64(size), float64(attempts)))
}

// inHistory returns how many events and outcomes the history has stored.
func (r *run) inHistory() int {
	recorded, err := r.Recorded(r.ctx)
	r.must(err)
	return recorded
}
