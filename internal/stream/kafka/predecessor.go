package kafka

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A process that crashes stays in its groups until its session times out, and no rebalance ends before that. So each
// member notes its id in Config.MembersDir, and the next process on that directory takes it out of the group.
// Nothing here may fail a start: without it, the group only waits longer.
//
// Static membership would do the same, but two processes that were given one name would then end each other.

const dismissTimeout = 2 * time.Second

func (s *Stream) memberFile(group string) string {
	return filepath.Join(s.membersDir, url.PathEscape(group))
}

// noteID is called when the member has joined.
func (m *member) noteID() {
	if m.s.membersDir == "" {
		return
	}
	id, _ := m.client.GroupMetadata()
	_ = os.MkdirAll(m.s.membersDir, 0o700)
	_ = os.WriteFile(m.s.memberFile(m.group.Name), []byte(id), 0o600)
}

// dismissPredecessor does nothing to a member that has left, since the brokers no longer know its id.
func (s *Stream) dismissPredecessor(ctx context.Context, group string) {
	if s.membersDir == "" {
		return
	}
	id, _ := os.ReadFile(s.memberFile(group))
	if len(id) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, dismissTimeout)
	defer cancel()
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group, request.MemberID = group, string(id)
	request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: string(id), Reason: new("its process has ended")}}
	_, _ = request.RequestWith(ctx, s.client)
}
