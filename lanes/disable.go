package lanes

import (
	"hooklane/internal/model"
)

// requestDisable asks the control plane to disable the endpoint, if the revision that
// was judged is still its latest. The lane waits for the answer, which is a new
// revision either way: the owner may have fixed the endpoint a moment ago.
func (s *Scheduler) requestDisable(now model.Millis, l *lane, revision int64, why model.Reason) {
	if revision != l.settings.Revision || revision == l.DisableRequested {
		return
	}
	l.DisableRequested = revision
	s.saveHealth(l)
	s.reportDisable(now, l, why)
}

func (s *Scheduler) reportDisable(now model.Millis, l *lane, why model.Reason) {
	s.report(model.Outcome{
		Kind: model.OutcomeDisable, Time: now, Tenant: l.settings.TenantID, Endpoint: l.id, Reason: why, Revision: l.DisableRequested,
	})
}

func (s *Scheduler) disableReason(l *lane) model.Reason {
	if l.FirstFailure != 0 && l.LastFailure >= l.FirstFailure.Add(s.cfg.DisableAfter) {
		return model.ReasonFailing
	}
	return model.ReasonGone
}
