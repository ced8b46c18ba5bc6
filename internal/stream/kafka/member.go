package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	// Members learn of a rebalance from a heartbeat, so its interval is how long one takes.
	heartbeatInterval = 500 * time.Millisecond
	// leaveTimeout covers Revoked too. After it the group waits out the session.
	leaveTimeout = 10 * time.Second
	// failoverTime is about how long Kafka takes, by default, to replace a broker that has died.
	failoverTime = 10 * time.Second
)

type member struct {
	*reader
	group        stream.Group
	ready        chan struct{}     // closed once the callbacks can use client
	regional     *regionalBalancer // nil unless the group has Regions
	stopWatching func()
	joined       bool // used only by callbacks

	ownerID atomic.Pointer[string] // the id under which it has its partitions; nil after a loss, until it has joined again

	fetchedBookmarks map[stream.Partition]bookmark // used only by the client's fetch of commits

	mu             sync.Mutex
	owned          map[stream.Partition]bool
	assignedCounts map[string]int32 // by topic, how many partitions the group is known to have given out
}

// Join implements stream.Stream. It returns before the group has assigned any partitions.
func (s *Stream) Join(ctx context.Context, group stream.Group) (stream.Member, error) {
	m := &member{
		reader: s.newReader(), group: group, ready: make(chan struct{}),
		owned: map[stream.Partition]bool{}, assignedCounts: map[string]int32{},
	}
	m.positions.finished = m.hasCommitted
	// The client would wait in silence for a topic that does not exist.
	for _, topic := range group.Topics {
		ends, err := s.Ends(ctx, topic)
		if err != nil {
			return nil, fmt.Errorf("join group %s: %w", group.Name, err)
		}
		m.assignedCounts[topic] = int32(len(ends))
	}
	defer close(m.ready)
	balancers := []kgo.GroupBalancer{dropDetector{kgo.CooperativeStickyBalancer(), m}}
	if group.Regions != nil {
		m.regional = newRegionalBalancer(&group)
		balancers = []kgo.GroupBalancer{dropDetector{m.regional, m}, balancers[0]}
	}
	options := []kgo.Opt{
		kgo.ConsumerGroup(group.Name),
		kgo.ConsumeTopics(group.Topics...),
		kgo.Balancers(balancers...),
		kgo.SessionTimeout(s.sessionTimeout),
		kgo.HeartbeatInterval(min(heartbeatInterval, s.sessionTimeout/4)),
		// By default a member gives its partitions up after one session without a
		// heartbeat, which is about when a failover ends. But the new coordinator
		// starts every session afresh, so a member that holds on repeats nothing.
		kgo.RetryTimeout(s.sessionTimeout + failoverTime),
		kgo.RequestRetries(math.MaxInt32),
		kgo.Dialer(m.s.dialer.dialRetryably),
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnOffsetsFetched(m.takeCommits),
		kgo.AdjustFetchOffsetsFn(m.begin),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, ps map[string][]int32) { m.assign(ps) }),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, ps map[string][]int32) { m.revoke(ps, false) }),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, ps map[string][]int32) { m.revoke(ps, true) }),
	}
	if group.Unhurried {
		options = append(options, kgo.FetchMinBytes(gatherBytes), kgo.FetchMaxWait(gatherWait))
	}
	s.dismissPredecessor(ctx, group.Name)
	if err := m.start(options...); err != nil {
		return nil, fmt.Errorf("join group %s: %w", group.Name, err)
	}
	m.stopWatching = func() {}
	if m.regional != nil {
		m.stopWatching = task.Every(s.life, regionsInterval, m.regional.watch(m.client))
	}
	return m, nil
}

// takeCommits keeps the commits' bookmarks until begin uses them. If a partition's commit could not be read, it makes
// the member join again. The client would go on without that partition, which no other member is given either.
func (m *member) takeCommits(_ context.Context, _ *kgo.Client, response *kmsg.OffsetFetchResponse) error {
	m.fetchedBookmarks = map[stream.Partition]bookmark{}
	for _, t := range response.Groups[0].Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return fmt.Errorf("read the commit of partition %d of %s: %w", p.Partition, t.Topic, err)
			}
			if b, ok := decodeBookmark(p.Offset, *cmp.Or(p.Metadata, new(""))); ok {
				m.fetchedBookmarks[stream.Partition{Topic: t.Topic, Index: p.Partition}] = b
			}
		}
	}
	return nil
}

// begin decides where new partitions are read from, given the group's commits.
func (m *member) begin(ctx context.Context, from map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	for topic, offsets := range from {
		for index, committed := range offsets {
			p, at := stream.Partition{Topic: topic, Index: index}, committed.EpochOffset()
			if at.Offset < 0 {
				first, err := m.group.FirstOffset(ctx, p)
				if err != nil {
					return nil, fmt.Errorf("find where to begin partition %d of %s: %w", index, topic, err)
				}
				at = kgo.EpochOffset{Epoch: noEpoch, Offset: first}
				if first > 0 {
					offsets[index] = kgo.NewOffset().At(first)
				}
			}
			next := at
			if b, ok := m.fetchedBookmarks[p]; ok && m.group.Resume != nil && m.group.Resume(b.of(p)) {
				next = b.next
				offsets[index] = kgo.NewOffset().At(next.Offset).WithEpoch(next.Epoch)
			}
			m.positions.begin(p, at, next)
		}
	}
	return from, nil
}

// assign and revoke are called at every rebalance, even one that moves nothing.
func (m *member) assign(indexesByTopic map[string][]int32) {
	<-m.ready
	partitions := m.whereOwned(indexesByTopic, false)
	m.setOwned(partitions, true)
	if m.group.Assigned != nil && (len(partitions) > 0 || !m.joined) {
		m.group.Assigned(partitions)
	}
	if !m.joined {
		m.regional.setJoined(time.Now())
		m.noteID()
	}
	m.joined = true
}

func (m *member) revoke(indexesByTopic map[string][]int32, lost bool) {
	<-m.ready
	partitions := m.whereOwned(indexesByTopic, true)
	m.positions.forget(partitions)
	if lost {
		m.joined = false
		m.regional.setJoined(time.Time{})
		m.setOwned(partitions, false)
	}
	if m.group.Revoked != nil && len(partitions) > 0 {
		m.group.Revoked(m, partitions, lost)
	}
	m.setOwned(partitions, false)
	if lost {
		m.ownerID.Store(nil)
	}
}

func (m *member) whereOwned(indexesByTopic map[string][]int32, owned bool) []stream.Partition {
	m.mu.Lock()
	defer m.mu.Unlock()
	var partitions []stream.Partition
	for topic, indexes := range indexesByTopic {
		for _, index := range indexes {
			if p := (stream.Partition{Topic: topic, Index: index}); m.owned[p] == owned {
				partitions = append(partitions, p)
			}
		}
	}
	slices.SortFunc(partitions, func(a, b stream.Partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
	return partitions
}

func (m *member) setOwned(partitions []stream.Partition, owned bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range partitions {
		m.owned[p] = owned
	}
}

func (m *member) SetPaused(topics ...string) {
	m.client.PauseFetchTopics(topics...)
	isPaused := func(topic string) bool { return slices.Contains(topics, topic) }
	m.client.ResumeFetchTopics(slices.DeleteFunc(slices.Clone(m.group.Topics), isPaused)...)
}

func (m *member) Commit(ctx context.Context, offsets stream.Offsets, bookmarks ...stream.Bookmark) error {
	// The epochs are looked up only once: by the time of a retry, the offsets may belong to other records.
	stamped, metadata := map[stream.Partition]kgo.EpochOffset{}, map[stream.Partition]string{}
	for p, offset := range offsets {
		stamped[p] = m.positions.withEpoch(p, offset)
	}
	for _, b := range bookmarks {
		metadata[b.Partition] = bookmark{m.positions.withEpoch(b.Partition, b.Next), b.Note}.encode(offsets[b.Partition])
	}
	_, err := retry(ctx, m.s, func() (none struct{}, _ error) {
		if m.closed.Load() {
			return none, stream.ErrClosed
		}
		err := m.commit(withMetadata(ctx, metadata), stamped)
		if errors.Is(err, kerr.OffsetMetadataTooLarge) { // the broker's limit is below the default
			err = m.commit(ctx, stamped)
		}
		return none, err
	})
	if err != nil {
		return fmt.Errorf("commit for group %s: %w", m.group.Name, err)
	}
	return nil
}

// commit leaves out partitions that have moved. The broker would take their
// offsets, and set the new owner back.
func (m *member) commit(ctx context.Context, offsets map[stream.Partition]kgo.EpochOffset) error {
	owned := maps.Clone(offsets)
	m.mu.Lock()
	maps.DeleteFunc(owned, func(p stream.Partition, _ kgo.EpochOffset) bool { return !m.owned[p] })
	m.mu.Unlock()

	var result error
	onDone := func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		if err != nil {
			result = err
			return
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				result = cmp.Or(result, kerr.ErrorForCode(p.ErrorCode))
			}
		}
	}
	m.client.CommitOffsetsSync(ctx, byTopic(owned), onDone)
	return result
}

// Close returns no error for a broker that cannot be told: the session then runs out.
func (m *member) Close() error {
	if m.closed.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	m.stopWatching()
	m.client.AllowRebalance()
	if err := m.client.LeaveGroupContext(ctx); err != nil && !errors.Is(err, kerr.UnknownMemberID) {
		m.s.log.Warn("could not leave the group", "group", m.group.Name, "error", err)
	}
	return m.reader.Close()
}

// Fetched returns how far each partition has been fetched, past transactions'
// markers too. It may run beside Poll.
func (m *member) Fetched() stream.Offsets {
	m.positions.mu.Lock()
	defer m.positions.mu.Unlock()
	offsets := make(stream.Offsets, len(m.positions.of))
	for p, at := range m.positions.of {
		offsets[p] = at.next
	}
	return offsets
}

// Unassigned returns the partitions that were added to a topic, which now has
// count of them, and that the group has yet to give to a member. It asks the
// broker only while there may be some. It may run beside Poll.
func (m *member) Unassigned(ctx context.Context, topic string, count int32) ([]int32, error) {
	m.mu.Lock()
	first := m.assignedCounts[topic]
	m.mu.Unlock()
	if count <= first {
		return nil, nil
	}
	groups, err := kadm.NewClient(m.s.client).DescribeGroups(ctx, m.group.Name)
	if err = cmp.Or(err, groups.Error()); err != nil {
		return nil, fmt.Errorf("describe group %s: %w", m.group.Name, err)
	}
	var unassigned []int32
	assigned := groups.AssignedPartitions()
	for index := first; index < count; index++ {
		if !assigned.Lookup(topic, index) {
			unassigned = append(unassigned, index)
		}
	}
	if len(unassigned) == 0 {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.assignedCounts[topic] = count
	}
	return unassigned, nil
}
