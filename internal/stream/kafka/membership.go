package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/task"
)

const confirmInterval = 100 * time.Millisecond

var errDropped = errors.New("the group dropped this member during a rebalance")

// dropDetector is a balancer that notices when its member has got a new id. A client that is dropped between a heartbeat
// and its next join takes a new id in silence, and keeps partitions that others may have had meanwhile. An error here
// makes it report them all as lost, and join again.
type dropDetector struct {
	kgo.GroupBalancer
	m *member
}

func (d dropDetector) ParseSyncAssignment(assignment []byte) (map[string][]int32, error) {
	<-d.m.ready
	id, _ := d.m.client.GroupMetadata()
	if before := d.m.ownerID.Load(); before != nil && *before != id {
		return nil, errDropped
	}
	d.m.ownerID.Store(&id)
	return d.GroupBalancer.ParseSyncAssignment(assignment)
}

// Confirm sends heartbeats of its own, since the client does not say when its heartbeats succeed.
func (m *member) Confirm(ctx context.Context) error {
	for !m.isKnown(ctx) {
		if err := task.Sleep(ctx, confirmInterval); err != nil {
			return err
		}
	}
	return nil
}

// isKnown reports whether the group knows the id under which the member has its partitions.
func (m *member) isKnown(ctx context.Context) bool {
	id := m.ownerID.Load()
	if id == nil {
		return false
	}
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.MemberID = m.group.Name, *id
	_, request.Generation = m.client.GroupMetadata()
	response, err := request.RequestWith(ctx, m.s.client)
	// In a rebalance, a member keeps its partitions until it gives them up.
	return err == nil && (response.ErrorCode == 0 || response.ErrorCode == kerr.RebalanceInProgress.Code)
}
