package lanes

import (
	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// leastLargeBacklog is what a healthy lane may always have stored, in bytes.
const leastLargeBacklog = 1 << 20

// SetFullTenants names the tenants that have used up their shares of the retry log's disk, each with its share in
// bytes. It replaces the last call, and keeps the map.
func (s *Scheduler) SetFullTenants(shares map[string]int64) { s.fullTenants = shares }

// backlogFull reports whether a run must fail, because it would add to a backlog that has no more room.
//
// Only a tenant's larger backlogs are closed, so that its healthy endpoints keep their retries and their
// order. Together, the others can add about a sixteenth of the share. A lane that is being handed over parks all.
func (s *Scheduler) backlogFull(l *lane, run *backlog.Run) bool {
	if len(s.fullTenants) == 0 || run.Stored || l.held {
		return false
	}
	share, full := s.fullTenants[l.settings.TenantID]
	large := share / int64(16*l.tenant.lanes)
	if l.mode() == sending && l.State == model.Healthy { // an ordered lane stores all that it sends
		large = max(large, leastLargeBacklog)
	}
	return full && l.backlog.Bytes >= large
}
