package stream

import (
	"context"
	"time"
)

func (m *LagMeter) SetInterval(interval time.Duration) { m.interval = interval }

// Join returns a measured member that the test polls itself.
func (m *LagMeter) Join(ctx context.Context, s Stream, group Group) (Member, error) {
	group.Assigned = func([]Partition) {}
	group.Revoked = func(Member, []Partition, bool) {}
	return m.join(ctx, s, group)
}
