package resolver

import (
	"errors"

	"github.com/VictoriaMetrics/metrics"
)

type lookupMetrics struct {
	hits, stale, evictions, shed           *metrics.Counter
	approved, blocked, failed, unavailable *metrics.Counter
	seconds                                *metrics.PrometheusHistogram
}

func newLookupMetrics(set *metrics.Set, r *Resolver) lookupMetrics {
	gauge := func(name string, read func() int) {
		set.GetOrCreateGauge(name, func() float64 {
			r.mu.RLock()
			defer r.mu.RUnlock()
			return float64(read())
		})
	}
	gauge("hooklane_dns_cache_names", r.cache.len)
	gauge("hooklane_dns_lookups_in_flight", func() int { return len(r.flights) })
	return lookupMetrics{
		hits:        set.GetOrCreateCounter("hooklane_dns_cache_hits_total"),
		stale:       set.GetOrCreateCounter("hooklane_dns_stale_answers_total"),
		evictions:   set.GetOrCreateCounter("hooklane_dns_cache_evictions_total"),
		shed:        set.GetOrCreateCounter("hooklane_dns_lookups_shed_total"),
		approved:    set.GetOrCreateCounter(`hooklane_dns_lookups_total{result="approved"}`),
		blocked:     set.GetOrCreateCounter(`hooklane_dns_lookups_total{result="blocked"}`),
		failed:      set.GetOrCreateCounter(`hooklane_dns_lookups_total{result="failed"}`),
		unavailable: set.GetOrCreateCounter(`hooklane_dns_lookups_total{result="unavailable"}`),
		seconds:     set.GetOrCreatePrometheusHistogram("hooklane_dns_lookup_seconds"),
	}
}

// count counts a lookup by its result.
func (m *lookupMetrics) count(err error) {
	switch {
	case err == nil:
		m.approved.Inc()
	case errors.Is(err, ErrBlocked):
		m.blocked.Inc()
	case errors.Is(err, ErrUnavailable):
		m.unavailable.Inc()
	default:
		m.failed.Inc()
	}
}
