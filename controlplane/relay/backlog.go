package relay

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

const (
	measureInterval = 2 * time.Second
	maxCountedRows  = 10_000 // so that measuring stays cheap when the database is busiest
)

// backlog is what waits in the table. It is measured apart from publishing,
// because it matters most while that is stuck.
type backlog struct {
	db               platformDB
	waiting, refused *metrics.Gauge

	// oldest is when the oldest row was created, in Unix milliseconds, or zero if no row waits.
	// It is by this process's clock, so that the age keeps rising while the database is unreachable.
	oldest atomic.Int64
}

func newBacklog(db platformDB, set *metrics.Set) *backlog {
	b := &backlog{
		db:      db,
		waiting: set.NewGauge("hooklane_relay_backlog_rows", nil),
		refused: set.NewGauge("hooklane_relay_refused_rows", nil),
	}
	set.NewGauge("hooklane_relay_backlog_age_seconds", func() float64 { return b.age().Seconds() })
	return b
}

func (b *backlog) age() time.Duration {
	if oldest := b.oldest.Load(); oldest != 0 {
		return time.Since(time.UnixMilli(oldest))
	}
	return 0
}

// measure leaves the figures as they are if the database fails. Publishing and Ready report that.
func (b *backlog) measure(ctx context.Context) {
	var waiting, refused, ageSeconds float64
	err := b.db.queryRow(ctx, []any{&waiting, &refused, &ageSeconds}, `
		SELECT count(*),
			(SELECT count(*) FROM (SELECT FROM {outbox} WHERE refusal IS NOT NULL LIMIT $1) AS refused),
			greatest(extract(epoch FROM now() - min(created_at) FILTER (WHERE isfinite(created_at))), 0)
		FROM (SELECT created_at FROM {outbox} WHERE refusal IS NULL ORDER BY seq LIMIT $1) AS waiting`, maxCountedRows)
	if err != nil {
		return
	}
	b.waiting.Set(waiting)
	b.refused.Set(refused)
	if waiting == 0 {
		b.oldest.Store(0)
	} else {
		b.oldest.Store(time.Now().UnixMilli() - int64(ageSeconds*1000))
	}
}
