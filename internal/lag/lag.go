// Package lag measures how far a member of a consumer group is behind: over the
// partitions that it owns, the topic's end less the position that it has read to.
// Partitions that were added to a topic, and have no member yet, count for the
// owner of its partition 0. So the sum over a group's members stays true.
//
// It asks for the ends on a goroutine of its own, so the figure keeps rising
// while the member is stuck or paused, and reading it costs no I/O. While the
// broker does not answer, the figure stays as it was.
package lag

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/stream"
)

const (
	lookInterval = 2 * time.Second
	lookTimeout  = 10 * time.Second
)

// Meter follows one member at a time. It is safe for concurrent use.
type Meter struct {
	interval time.Duration
	setAside []func() int64

	mu    sync.Mutex
	owned map[stream.Partition]*position
}

type position struct {
	next   int64
	known  bool  // next is
	behind int64 // at the last look
	// unassigned is how many records wait in the partitions that have no member. Only partition 0 has any.
	unassigned int64
}

// New returns a Meter that shows in set as hooklane_lag_records.
// setAside counts records that the member has read past, and has yet to deal with.
func New(set *metrics.Set, stage string, setAside ...func() int64) *Meter {
	m := &Meter{interval: lookInterval, setAside: setAside, owned: map[stream.Partition]*position{}}
	name := `hooklane_lag_records{stage="` + stage + `"}`
	set.UnregisterMetric(name) // of a stage that has been started again
	set.NewGauge(name, func() float64 { return float64(m.Records()) })
	return m
}

// Records returns the lag at the last look.
func (m *Meter) Records() (n int64) {
	for _, count := range m.setAside {
		n += count()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, at := range m.owned {
		n += at.behind + at.unassigned
	}
	return n
}

// Owned returns the member's partitions, in no order.
func (m *Meter) Owned() []stream.Partition {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.owned))
}

// Join is s.Join, for a member that is measured until it is closed.
func (m *Meter) Join(ctx context.Context, s stream.Stream, group stream.Group) (stream.Member, error) {
	watched := group
	watched.Assigned = func(partitions []stream.Partition) {
		m.assign(partitions)
		if group.Assigned != nil {
			group.Assigned(partitions)
		}
	}
	watched.Revoked = func(member stream.Member, partitions []stream.Partition, lost bool) {
		if group.Revoked != nil {
			group.Revoked(member, partitions, lost)
		}
		m.revoke(partitions)
	}
	if group.Resume != nil {
		watched.Resume = func(b stream.Bookmark) bool {
			taken := group.Resume(b)
			if taken {
				m.resume(b)
			}
			return taken
		}
	}
	joined, err := s.Join(ctx, watched)
	if err != nil {
		return nil, err
	}
	l := looker{meter: m, stream: s, group: group, member: joined}
	return &member{Member: joined, meter: m, stop: stream.Every(ctx, m.interval, l.look)}, nil
}

func (m *Meter) assign(partitions []stream.Partition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range partitions {
		m.owned[p] = cmp.Or(m.owned[p], new(position)) // its bookmark may have come first
	}
}

func (m *Meter) resume(b stream.Bookmark) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.owned[b.Partition] = &position{next: b.Next, known: true}
}

func (m *Meter) revoke(partitions []stream.Partition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range partitions {
		delete(m.owned, p)
	}
}

func (m *Meter) read(records []stream.Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range records {
		r := &records[i]
		if i+1 < len(records) && records[i+1].Partition == r.Partition && records[i+1].Topic == r.Topic {
			continue
		}
		if at := m.owned[stream.Partition{Topic: r.Topic, Index: r.Partition}]; at != nil {
			at.next, at.known = r.Offset+1, true
		}
	}
}

type member struct {
	stream.Member
	meter *Meter
	stop  func()
}

func (m *member) Poll(ctx context.Context) ([]stream.Record, error) {
	records, err := m.Member.Poll(ctx)
	m.meter.read(records)
	return records, err
}

func (m *member) Close() error {
	m.stop()
	return m.Member.Close()
}
