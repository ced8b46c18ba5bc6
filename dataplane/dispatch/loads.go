package dispatch

import (
	"math"
	"time"

	"hooklane/internal/model"
)

// rateMeter counts the attempts of each partition. It belongs to the loop.
type rateMeter struct {
	counts []int // by partition, since began
	began  time.Time
	rates  []float64 // of the period before
}

func (m *rateMeter) count(partition int32, attempts int) {
	if missing := int(partition) + 1 - len(m.counts); missing > 0 {
		m.counts = append(m.counts, make([]int, missing)...)
	}
	m.counts[partition] += attempts
}

// roll ends the period, unless it is too short to say much.
func (m *rateMeter) roll(now time.Time) {
	period := now.Sub(m.began)
	if period < time.Second {
		return
	}
	m.began, m.rates = now, make([]float64, len(m.counts))
	for p, count := range m.counts {
		m.rates[p] = math.Round(10*float64(count)/period.Seconds()) / 10
	}
	clear(m.counts)
}

// loads returns the work in some partitions. The caller holds the loop's lock.
func (lp *loop) loads(partitions []int32) []model.PartitionLoad {
	lp.attempts.roll(time.Now())
	all, loads := lp.scheduler.Loads(), make([]model.PartitionLoad, len(partitions))
	for i, p := range partitions {
		loads[i] = all[p]
		if int(p) < len(lp.attempts.rates) {
			loads[i].Rate = lp.attempts.rates[p]
		}
	}
	return loads
}
