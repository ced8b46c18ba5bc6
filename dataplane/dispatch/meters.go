package dispatch

import (
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// inTime is how soon after its event a delivery counts as delivered_within_day.
const inTime = 24 * time.Hour

var secondsBuckets = []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

// meters are all made at the start: an alert on a rise misses a series that begins at 1.
type meters struct {
	set   *metrics.Set
	lag   *stream.LagMeter
	owned *metrics.Gauge

	succeeded, failed, localFaults      *metrics.Counter // attempts
	endedInTime, endedLate, endedFailed *metrics.Counter // deliveries
	cancelled                           *metrics.Counter // likewise
	pingsSent, pingsDropped             *metrics.Counter
	duration, firstAttempt              *metrics.PrometheusHistogram
}

func newMeters(set *metrics.Set) *meters {
	byResult := func(name, result string) *metrics.Counter {
		return set.NewCounter(name + `{result="` + result + `"}`)
	}
	m := &meters{
		set: set, lag: stream.NewLagMeter(set, "dispatch"), owned: set.NewGauge("hooklane_owned_partitions", nil),
		succeeded:    byResult("hooklane_attempts_total", "succeeded"),
		failed:       byResult("hooklane_attempts_total", "failed"),
		localFaults:  byResult("hooklane_attempts_total", "our_fault"),
		endedInTime:  byResult("hooklane_deliveries_ended_total", "delivered_within_day"),
		endedLate:    byResult("hooklane_deliveries_ended_total", "delivered_late"),
		endedFailed:  byResult("hooklane_deliveries_ended_total", "failed"),
		cancelled:    set.NewCounter("hooklane_deliveries_cancelled_total"),
		pingsSent:    byResult("hooklane_pings_total", "sent"),
		pingsDropped: byResult("hooklane_pings_total", "dropped"),
		duration:     set.NewPrometheusHistogramExt("hooklane_attempt_duration_seconds", secondsBuckets),
		firstAttempt: set.NewPrometheusHistogramExt("hooklane_first_attempt_delay_seconds", secondsBuckets),
	}
	for _, why := range []model.Reason{
		model.ReasonExhausted, model.ReasonExpired, model.ReasonBlocked, model.ReasonGone, model.ReasonRejected,
		model.ReasonUnfit, model.ReasonDisabled, model.ReasonDeleted, model.ReasonRender, model.ReasonFilter,
		model.ReasonBacklogFull, model.ReasonDamaged,
	} {
		m.deadLetters(why)
	}
	return m
}

func (m *meters) countAttempt(r *model.Result) {
	switch {
	case r.LocalFault:
		m.localFaults.Inc()
		return
	case r.Delivered():
		m.succeeded.Inc()
	default:
		m.failed.Inc()
	}
	m.duration.Update(r.Duration.Seconds())
}

// countEnd counts each delivery of an event once. A resend or a replay is a
// further run of one that is counted already, and a deleted endpoint is owed nothing.
func (m *meters) countEnd(o *model.Outcome) {
	switch {
	case o.Kind == model.OutcomeCancelled:
		m.cancelled.Inc()
	case o.Origin != model.OriginEvent, o.Reason == model.ReasonDeleted:
	case o.Kind == model.OutcomeDead:
		m.endedFailed.Inc()
	case o.Status != model.DeliveryDelivered:
	case o.EventTime > 0 && o.Time.Sub(o.EventTime) > inTime: // a record may have no timestamp
		m.endedLate.Inc()
	default:
		m.endedInTime.Inc()
	}
}

func (m *meters) deadLetters(why model.Reason) *metrics.Counter {
	return m.set.GetOrCreateCounter(`hooklane_dead_letters_total{reason="` + string(why) + `"}`)
}

func (d *Dispatcher) registerGauges() {
	cfg, stats := d.cfg, d.loop.stats
	gauge := func(name string, read func() int) {
		cfg.Metrics.NewGauge(name, func() float64 { return float64(read()) })
	}
	gauge("hooklane_cancellations", cfg.Catalog.Cancellations().Len)
	gauge("hooklane_retry_log_deliveries", func() int { return int(cfg.Log.Waiting()) })
	gauge("hooklane_retry_log_bytes", func() int { return int(cfg.Log.DiskBytes()) })
	gauge("hooklane_retry_log_oldest_seconds", func() int {
		if made := cfg.Log.Oldest(); made != 0 {
			return max(0, int(clock().Sub(made).Seconds()))
		}
		return 0
	})
	gauge(`hooklane_in_flight{pool="main"}`, func() int { return stats().MainSlots })
	gauge(`hooklane_in_flight{pool="slow"}`, func() int { return stats().SlowSlots })
	gauge("hooklane_in_flight_bytes", func() int { return stats().InFlightBytes })
	gauge("hooklane_lanes_waiting_for_bytes", func() int { return stats().WaitingForBytes })
	gauge("hooklane_attempts_aborted_total", func() int { return stats().Aborted })
	gauge("hooklane_queued_bytes", func() int { return stats().QueuedBytes })
	gauge("hooklane_journal_pending_bytes", func() int { return stats().PendingBytes })
	for _, h := range []model.HealthState{model.Healthy, model.Degraded, model.Failing, model.Recovering} {
		gauge(`hooklane_lanes{health="`+string(h)+`"}`, func() int { return stats().Lanes[h] })
	}
	gauge(`hooklane_resends_total{result="brought_forward"}`, func() int { return stats().Resends.BroughtForward })
	gauge(`hooklane_resends_total{result="new_run"}`, func() int { return stats().Resends.NewRuns })
	gauge(`hooklane_resends_total{result="skipped"}`, func() int { return stats().Resends.Skipped })
	gauge("hooklane_network_suspect", func() int {
		if stats().Suspect {
			return 1
		}
		return 0
	})
}
