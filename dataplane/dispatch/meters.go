package dispatch

import (
	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/model"
)

var secondsBuckets = []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

type attemptMeters struct {
	succeeded, failed, ours *metrics.Counter
	duration, firstAttempt  *metrics.PrometheusHistogram
}

func newAttemptMeters(set *metrics.Set) attemptMeters {
	attempts := func(result string) *metrics.Counter {
		return set.NewCounter(`hooklane_attempts_total{result="` + result + `"}`)
	}
	return attemptMeters{
		succeeded: attempts("succeeded"), failed: attempts("failed"), ours: attempts("our_fault"),
		duration:     set.NewPrometheusHistogramExt("hooklane_attempt_duration_seconds", secondsBuckets),
		firstAttempt: set.NewPrometheusHistogramExt("hooklane_first_attempt_delay_seconds", secondsBuckets),
	}
}

func (m *attemptMeters) count(r *model.Result) {
	switch {
	case r.Ours:
		m.ours.Inc()
		return
	case r.Delivered():
		m.succeeded.Inc()
	default:
		m.failed.Inc()
	}
	m.duration.Update(r.Duration.Seconds())
}

func deadLetters(cfg *Config, why model.Reason) *metrics.Counter {
	return cfg.Metrics.GetOrCreateCounter(`hooklane_dead_letters_total{reason="` + string(why) + `"}`)
}

func registerGauges(cfg *Config, lp *loop) {
	gauge := func(name string, read func() int) {
		cfg.Metrics.NewGauge(name, func() float64 { return float64(read()) })
	}
	gauge("hooklane_retry_log_deliveries", func() int { return int(cfg.Log.Waiting()) })
	gauge("hooklane_retry_log_bytes", func() int { return int(cfg.Log.DiskBytes()) })
	gauge(`hooklane_in_flight{pool="main"}`, func() int { return lp.stats().MainSlots })
	gauge(`hooklane_in_flight{pool="slow"}`, func() int { return lp.stats().SlowSlots })
	gauge("hooklane_queued_bytes", func() int { return lp.stats().QueuedBytes })
	gauge("hooklane_journal_pending_bytes", func() int { return lp.stats().PendingBytes })
	for _, h := range []model.Health{model.Healthy, model.Degraded, model.Failing, model.Recovering} {
		gauge(`hooklane_lanes{health="`+string(h)+`"}`, func() int { return lp.stats().Lanes[h] })
	}
	if cfg.Mirror != nil {
		gauge("hooklane_retry_log_catch_up_offsets", func() int { return int(cfg.Mirror.Behind()) })
		gauge("hooklane_retry_log_damaged_records", func() int { return int(cfg.Mirror.Damaged()) })
	}
	gauge("hooklane_network_suspect", func() int {
		if lp.stats().Suspect {
			return 1
		}
		return 0
	})
}
