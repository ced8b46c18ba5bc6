package stream

import (
	"context"
	"slices"
	"testing"
)

// unreadTopic is a topic of three partitions, on which no group has committed.
type unreadTopic struct{ Stream }

func (unreadTopic) Committed(context.Context, string, string) (Offsets, error) { return nil, nil }

func (unreadTopic) Starts(_ context.Context, topic string) (Offsets, error) {
	return Offsets{{topic, 0}: 0, {topic, 1}: 0, {topic, 2}: 0}, nil
}

// On a topic with many partitions, the requests for all of them could outlast every measurement's timeout.
func TestAMeterAsksWhereOnlyItsOwnPartitionsBegin(t *testing.T) {
	own := Partition{Topic: "orders", Index: 1}
	var asked []Partition
	member := &meteredMember{
		stream: unreadTopic{}, meter: &LagMeter{owned: map[Partition]*partitionLag{own: {}}},
		group: Group{Start: func(_ context.Context, p Partition) (int64, bool, error) {
			asked = append(asked, p)
			return 4, true, nil
		}},
	}
	member.measureTopic(t.Context(), own.Topic, Offsets{own: 10})
	if lag := member.meter.Records(); lag != 6 || !slices.Equal(asked, []Partition{own}) {
		t.Errorf("asked about %v, and measured a lag of %d", asked, lag)
	}
}
