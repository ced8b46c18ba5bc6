package relay

import (
	"context"
	"fmt"
	"sync"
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

	mu     sync.Mutex
	oldest time.Time // by our clock, so that it ages while the database is away; zero if none waits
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
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.oldest.IsZero() {
		return 0
	}
	return time.Since(b.oldest)
}

func (b *backlog) measure(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var waiting, refused, ageSeconds float64
	err := b.db.pool.QueryRow(ctx, b.db.table.sql(`
		SELECT count(*),
			(SELECT count(*) FROM (SELECT FROM {outbox} WHERE refusal IS NOT NULL LIMIT $1) AS refused),
			greatest(extract(epoch FROM now() - min(created_at) FILTER (WHERE isfinite(created_at))), 0)
		FROM (SELECT created_at FROM {outbox} WHERE refusal IS NULL ORDER BY seq LIMIT $1) AS waiting`), maxCountedRows,
	).Scan(&waiting, &refused, &ageSeconds)
	if err != nil {
		return fmt.Errorf("the outbox cannot be read: %w", err)
	}
	b.waiting.Set(waiting)
	b.refused.Set(refused)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.oldest = (time.Time{}); waiting > 0 {
		b.oldest = time.UnixMilli(time.Now().UnixMilli() - int64(ageSeconds*1000))
	}
	return nil
}
