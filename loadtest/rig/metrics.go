package rig

import (
	"context"
	"strconv"
	"strings"
	"time"
)

// page is the text of /metrics.
type page string

func (r *Rig) metrics(ctx context.Context, s *server) (page, error) {
	text, err := r.callOps(ctx, s, "/metrics")
	return page(text), err
}

func (p page) sum(name string) (sum float64) {
	for line := range strings.Lines(string(p)) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			number := strings.TrimSpace(line[strings.LastIndexByte(line, ' '):])
			value, _ := strconv.ParseFloat(number, 64) // Hooklane writes only numbers
			sum += value
		}
	}
	return sum
}

// usageOf asks the system about a process of ours, and any other about itself.
func (r *Rig) usageOf(s *server) (Usage, error) {
	if s.process != nil {
		return usageOf(s.cmd.Process.Pid)
	}
	p, err := r.metrics(context.Background(), s)
	rss := int64(p.sum("process_resident_memory_bytes"))
	cpu := time.Duration(p.sum("process_cpu_seconds_total") * float64(time.Second))
	return Usage{CPU: cpu, RSSBytes: rss, PeakRSSBytes: rss}, err
}
