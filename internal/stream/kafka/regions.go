package kafka

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/stream"
)

// regionalBalancer gives each partition of a group's one topic to a member in its home region, as far as there is one.
// It runs in whichever member the brokers have made the leader; assignment.go has the rules.
type regionalBalancer struct {
	kgo.GroupBalancer // the cooperative sticky one, whose formats it keeps

	topic   string
	regions *stream.Regions

	mu       sync.Mutex
	joinedAt time.Time // zero while the member is not in the group

	// These are of the last assignment, if this member made it.
	leads      bool
	homes      []string
	unfinished bool
	assignedAt time.Time
	returnedAt time.Time
}

// memberInfo is what a member tells the leader, as the user data of its join.
type memberInfo struct {
	Region string        `json:"region,omitempty"`
	Age    time.Duration `json:"age_ns"` // since it last joined as a new member
}

const (
	regionsInterval = 250 * time.Millisecond
	// returnInterval is the pause between two steps of giving partitions back to their region.
	returnInterval = 2 * time.Second
)

func newRegionalBalancer(group *stream.Group) *regionalBalancer {
	return &regionalBalancer{GroupBalancer: kgo.CooperativeStickyBalancer(), topic: group.Topics[0], regions: group.Regions}
}

// ProtocolName differs from the sticky balancer's, so a group uses that one until all its members have this one.
func (*regionalBalancer) ProtocolName() string { return "hooklane-regions" }

func (b *regionalBalancer) JoinGroupMetadata(topics []string, owned map[string][]int32, generation int32) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.leads = false
	info := memberInfo{Region: b.regions.Own}
	if !b.joinedAt.IsZero() {
		info.Age = time.Since(b.joinedAt)
	}
	var meta kmsg.ConsumerMemberMetadata
	_ = meta.ReadFrom(b.GroupBalancer.JoinGroupMetadata(topics, owned, generation)) // it has just been encoded
	meta.UserData, _ = json.Marshal(info)                                           // of a string and a number
	return meta.AppendTo(nil)
}

func (b *regionalBalancer) MemberBalancer(
	members []kmsg.JoinGroupResponseMember,
) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	balancer, err := kgo.NewConsumerBalancer(b, members)
	if err != nil {
		return nil, nil, err
	}
	return balancer, balancer.MemberTopics(), nil
}

// Balance implements kgo.ConsumerBalancerBalance.
func (b *regionalBalancer) Balance(group *kgo.ConsumerBalancer, counts map[string]int32) kgo.IntoSyncAssignment {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := b.readClaims(group, counts[b.topic])
	now := time.Now()
	switch {
	case b.homes != nil && !slices.Equal(a.homes, b.homes): // the operator has asked for this, and waits
		a.returns = len(a.owners)
	case now.Sub(b.returnedAt) >= returnInterval:
		a.returns = max(4, len(a.owners)/8)
	}
	returned, waiting := a.assign()
	if returned > 0 {
		b.returnedAt = now
	}
	b.leads, b.homes, b.assignedAt = true, a.homes, now
	b.unfinished = waiting > 0 || len(a.owners) < len(a.homes)

	plan := group.NewPlan()
	for partition, owner := range a.owners {
		member, _ := group.MemberAt(owner)
		plan.AddPartition(member, b.topic, int32(partition))
	}
	plan.AdjustCooperative(group)
	return plan
}

// readClaims believes the member of the latest generation, if two claim one partition.
func (b *regionalBalancer) readClaims(group *kgo.ConsumerBalancer, partitions int32) *assignment {
	a := &assignment{
		homes: append([]string{}, b.regions.Homes()...), returnAfter: b.regions.ReturnAfter,
		owners: slices.Repeat([]int{noOwner}, int(partitions)),
	}
	generations := make([]int32, partitions)
	group.EachMember(func(_ *kmsg.JoinGroupResponseMember, meta *kmsg.ConsumerMemberMetadata) {
		var info memberInfo
		_ = json.Unmarshal(meta.UserData, &info) // a member that cannot be understood has no region
		for _, owned := range meta.OwnedPartitions {
			for _, p := range owned.Partitions {
				if owned.Topic == b.topic && p < partitions && (a.owners[p] == noOwner || meta.Generation > generations[p]) {
					a.owners[p], generations[p] = len(a.members), meta.Generation
				}
			}
		}
		a.members = append(a.members, info)
	})
	return a
}

// setJoined does nothing on a nil balancer.
func (b *regionalBalancer) setJoined(at time.Time) {
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.joinedAt = at
	}
}

// watch returns what a member must do at each regionsInterval. The brokers start no rebalance for a change of homes,
// or because time has passed.
func (b *regionalBalancer) watch(client *kgo.Client) func(context.Context) {
	known := len(b.regions.Homes())
	return func(context.Context) {
		homes := b.regions.Homes()
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(homes) > known {
			known = len(homes)
			client.ForceMetadataRefresh()
		}
		if b.leads && (!slices.Equal(homes, b.homes) || b.unfinished && time.Since(b.assignedAt) >= returnInterval) {
			b.leads = false
			client.ForceRebalance()
		}
	}
}
