package scenario

import (
	"io"
	"strings"
	"sync"
	"time"

	"hooklane/loadtest/plot"
	"hooklane/loadtest/rig"
)

// Second is one second of a run.
type Second struct {
	Offered   int     `json:"offered"`
	Delivered int     `json:"delivered"`
	Backlog   int     `json:"backlog"`
	P50MS     float64 `json:"p50_ms"`
	P99MS     float64 `json:"p99_ms"`
	Cores     float64 `json:"cores"`
	RSSMB     float64 `json:"rss_mb"`
}

// timeline samples a run each second, and logs its progress.
type timeline struct {
	began time.Time
	stop  func()

	mu      sync.Mutex
	seconds []Second
}

func (r *run) startTimeline() *timeline {
	t := &timeline{began: time.Now()}
	t.stop = background(func(done <-chan struct{}) {
		before, spent := r.ledger.Progress(), time.Duration(0)
		if usage, err := rig.TotalUsage(r.Nodes); err == nil {
			spent = usage.CPU
		}
		for second := 1; ; second++ {
			select {
			case <-done:
				return
			case <-time.After(time.Until(t.began.Add(time.Duration(second) * time.Second))):
			}
			now := r.ledger.Progress()
			s := Second{
				Offered: now.Entered - before.Entered, Delivered: now.Delivered - before.Delivered, Backlog: now.Outstanding,
			}
			if usage, err := rig.TotalUsage(r.Nodes); err == nil { // it fails as a node is killed
				s.Cores, s.RSSMB, spent = round((usage.CPU - spent).Seconds()), round(megabytes(usage.RSSBytes)), usage.CPU
			}
			t.mu.Lock()
			t.seconds, before = append(t.seconds, s), now
			t.mu.Unlock()
			if now.Entered > 0 && second%2 == 0 {
				r.Logger.Info("progress", "sent", now.Entered, "delivered", now.Delivered, "outstanding", now.Outstanding,
					"deliveries_per_s", s.Delivered, "cores", s.Cores, "rss_mb", int(s.RSSMB))
			}
		}
	})
	return t
}

// rssMB returns the samples of memory that were taken in w.
func (t *timeline) rssMB(w window) (samples []float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, s := range t.seconds {
		if at := t.began.Add(time.Duration(i+1) * time.Second); at.After(w.from.at) && !at.After(w.to.at) {
			samples = append(samples, s.RSSMB)
		}
	}
	return samples
}

func (r *run) reportTimeline(w window) {
	t := r.timeline
	t.stop()
	for i, l := range r.ledger.LatencyEach(t.began, time.Second, len(t.seconds)) {
		t.seconds[i].P50MS, t.seconds[i].P99MS = round(milliseconds(l.P50)), round(milliseconds(l.P99))
	}
	r.report.Timeline = t.seconds
	r.report.Measured = [2]float64{round(w.from.at.Sub(t.began).Seconds()), round(w.to.at.Sub(t.began).Seconds())}
}

// WriteHTML writes the report as a page with plots.
func (r *Report) WriteHTML(w io.Writer) error {
	var table strings.Builder
	if err := r.WriteTable(&table); err != nil {
		return err
	}
	series := func(name string, of func(Second) float64) plot.Series {
		s := plot.Series{Name: name}
		for _, second := range r.Timeline {
			s.Values = append(s.Values, of(second))
		}
		return s
	}
	chart := func(title string, all ...plot.Series) plot.Chart { return plot.Chart{Title: title, Series: all} }
	page := plot.Page{Title: r.Scenario, Passed: r.Passed, Summary: table.String(), From: r.Measured[0], To: r.Measured[1]}
	if len(r.Timeline) > 0 {
		page.Charts = []plot.Chart{
			chart("Deliveries a second",
				series("delivered", func(s Second) float64 { return float64(s.Delivered) }),
				series("offered", func(s Second) float64 { return float64(s.Offered) })),
			chart("Milliseconds to the first attempt",
				series("p50", func(s Second) float64 { return s.P50MS }),
				series("p99", func(s Second) float64 { return s.P99MS })),
			chart("Backlog", series("not yet delivered", func(s Second) float64 { return float64(s.Backlog) })),
			chart("CPU", series("cores, of all nodes", func(s Second) float64 { return s.Cores })),
			chart("Memory", series("MB, of the largest node", func(s Second) float64 { return s.RSSMB })),
		}
	}
	return page.Write(w)
}
