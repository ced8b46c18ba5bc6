package stream

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/task"
)

const (
	measureInterval = 2 * time.Second
	measureTimeout  = 10 * time.Second
)

// Range is some offsets of a partition: those from Next up to End, which is left out.
type Range struct{ Next, End int64 }

// Lag holds, for each partition on which a group is behind, the offsets that the group has yet to commit.
type Lag map[Partition]Range

// Total returns the number of offsets. It counts those that hold no record, such as a transaction's marker.
func (l Lag) Total() (offsets int64) {
	for _, r := range l {
		offsets += r.End - r.Next
	}
	return offsets
}

// GroupLag measures a whole group by its commits, from any process. It uses the group's Name, Topics
// and Start. What lies before the group's start, or has been deleted, is no lag.
func GroupLag(ctx context.Context, s Stream, group Group) (Lag, error) {
	lag := Lag{}
	for _, topic := range group.Topics {
		ends, err := s.Ends(ctx, topic)
		if err != nil {
			return nil, err
		}
		next, err := resumeOffsets(ctx, s, group, topic, maps.Keys(ends))
		if err != nil {
			return nil, err
		}
		for p, end := range ends {
			if next[p] < end {
				lag[p] = Range{next[p], end}
			}
		}
	}
	return lag, nil
}

// resumeOffsets returns where a new member of the group would begin some of a topic's partitions.
// It asks for no others, since the group's Start may take several requests for each.
func resumeOffsets(ctx context.Context, s Stream, group Group, topic string, wanted iter.Seq[Partition]) (Offsets, error) {
	committed, err := s.Committed(ctx, group.Name, topic)
	if err != nil {
		return nil, err
	}
	offsets, err := s.Starts(ctx, topic)
	if err != nil {
		return nil, err
	}
	for p := range wanted {
		next, known := committed[p]
		if !known {
			if next, err = group.FirstOffset(ctx, p); err != nil {
				return nil, err
			}
		}
		offsets[p] = max(next, offsets[p])
	}
	return offsets, nil
}

// LagMeter measures how far one Consumer is behind: over the partitions that it owns, the topic's end less
// the position that it has read to. Partitions that were added to a topic, and have no member yet, count for
// the owner of partition 0. So the sum over a group's members stays true.
//
// The meter asks for the ends on a goroutine of its own, so the figure keeps rising while the consumer is stuck
// or paused, and reading the figure costs no I/O. While the broker does not answer, the figure stays as it was.
// A LagMeter is safe for concurrent use.
type LagMeter struct {
	interval time.Duration
	deferred []func() int64
	held     heldMeter // what waits at the consumer's gate

	mu    sync.Mutex
	owned map[Partition]*partitionLag
}

type partitionLag struct {
	next      int64
	nextKnown bool
	behind    int64 // at the last measurement
	// unassigned is how many records wait in the topic's partitions that have no member. Only partition 0 has any.
	unassigned int64
}

// NewLagMeter returns a LagMeter that shows in set as hooklane_lag_records.
// deferred counts records that the consumer has read past, and has yet to deal with.
func NewLagMeter(set *metrics.Set, stage string, deferred ...func() int64) *LagMeter {
	m := &LagMeter{interval: measureInterval, deferred: deferred, owned: map[Partition]*partitionLag{}}
	name := `hooklane_lag_records{stage="` + stage + `"}`
	set.UnregisterMetric(name) // in case the stage has been started again
	set.NewGauge(name, func() float64 { return float64(m.Records()) })
	name = `hooklane_held_records{stage="` + stage + `"}`
	set.UnregisterMetric(name)
	set.NewGauge(name, func() float64 { return float64(m.held.records.Load()) })
	return m
}

// Records returns the lag at the last measurement.
func (m *LagMeter) Records() (n int64) {
	n = m.held.records.Load()
	for _, count := range m.deferred {
		n += count()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, at := range m.owned {
		n += at.behind + at.unassigned
	}
	return n
}

// Owned returns the consumer's partitions, in no order.
func (m *LagMeter) Owned() []Partition {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.owned))
}

// join is s.Join for a member that is measured until it is closed. The group must have Assigned and Revoked.
func (m *LagMeter) join(ctx context.Context, s Stream, group Group) (Member, error) {
	watched := group
	watched.Assigned = func(partitions []Partition) {
		m.mu.Lock()
		for _, p := range partitions {
			m.owned[p] = cmp.Or(m.owned[p], new(partitionLag)) // its bookmark may have come first
		}
		m.mu.Unlock()
		group.Assigned(partitions)
	}
	watched.Revoked = func(member Member, partitions []Partition, lost bool) {
		group.Revoked(member, partitions, lost)
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, p := range partitions {
			delete(m.owned, p)
		}
	}
	watched.Resume = func(b Bookmark) bool {
		if group.Resume == nil || !group.Resume(b) {
			return false
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.owned[b.Partition] = &partitionLag{next: b.Next, nextKnown: true}
		return true
	}
	joined, err := s.Join(ctx, watched)
	if err != nil {
		return nil, err
	}
	member := &meteredMember{Member: joined, meter: m, stream: s, group: group}
	member.stopMeasuring = task.Every(ctx, m.interval, member.measure)
	return member, nil
}

// brokerMember is what a Broker's Member knows beyond its records.
type brokerMember interface {
	// Fetched passes offsets that give no record. A transaction's marker at a partition's end would
	// otherwise count as lag for ever.
	Fetched() Offsets
	// Unassigned returns the partitions that the group has yet to give to a member.
	Unassigned(ctx context.Context, topic string, count int32) ([]int32, error)
}

// meteredMember tells a LagMeter how far a Member has read, and does the meter's I/O.
type meteredMember struct {
	Member
	meter         *LagMeter
	stream        Stream
	group         Group
	stopMeasuring func()
}

func (m *meteredMember) Poll(ctx context.Context) ([]Record, error) {
	records, err := m.Member.Poll(ctx)
	m.meter.mu.Lock()
	defer m.meter.mu.Unlock()
	for i := range records {
		p := records[i].TopicPartition()
		if i+1 < len(records) && records[i+1].TopicPartition() == p {
			continue // only the last of a partition's records is worth a look-up
		}
		if at := m.meter.owned[p]; at != nil {
			at.next, at.nextKnown = records[i].Offset+1, true
		}
	}
	return records, err
}

func (m *meteredMember) Close() error {
	m.stopMeasuring()
	return m.Member.Close()
}

// measure leaves a failure to the next measurement, since the member itself reports the broker's faults.
func (m *meteredMember) measure(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	for _, topic := range m.group.Topics {
		if ends, err := m.stream.Ends(ctx, topic); err == nil {
			m.measureTopic(ctx, topic, ends)
		}
	}
}

func (m *meteredMember) measureTopic(ctx context.Context, topic string, ends Offsets) {
	var (
		first         = Partition{Topic: topic}
		fetched       Offsets
		unassigned    []int32
		unassignedErr error
	)
	if member, ok := m.Member.(brokerMember); ok {
		// This comes before locateUnread, so that a partition that is assigned between the two counts in either.
		if slices.Contains(m.meter.Owned(), first) {
			unassigned, unassignedErr = member.Unassigned(ctx, topic, int32(len(ends)))
		}
		fetched = member.Fetched()
	}
	if m.locateUnread(ctx, topic) != nil {
		return
	}

	m.meter.mu.Lock()
	defer m.meter.mu.Unlock()
	var waiting int64
	for p, end := range ends {
		if at := m.meter.owned[p]; at != nil && at.nextKnown {
			at.behind = max(0, end-max(at.next, fetched[p]))
		} else if slices.Contains(unassigned, p.Index) {
			waiting += end // the partition is new, and so begins at offset 0
		}
	}
	if at := m.meter.owned[first]; at != nil && unassignedErr == nil {
		at.unassigned = waiting
	}
}

// locateUnread finds where the member begins the partitions that it has read nothing of.
func (m *meteredMember) locateUnread(ctx context.Context, topic string) error {
	m.meter.mu.Lock()
	unread := maps.Clone(m.meter.owned)
	maps.DeleteFunc(unread, func(p Partition, at *partitionLag) bool { return p.Topic != topic || at.nextKnown })
	m.meter.mu.Unlock()
	if len(unread) == 0 {
		return nil
	}
	starts, err := resumeOffsets(ctx, m.stream, m.group, topic, maps.Keys(unread))
	if err != nil {
		return err
	}
	m.meter.mu.Lock()
	defer m.meter.mu.Unlock()
	for p, at := range unread {
		if !at.nextKnown {
			at.next, at.nextKnown = starts[p], true
		}
	}
	return nil
}
