package lanes

import "hooklane/internal/model"

// A node cannot disable an endpoint, since only the control plane writes the config topic. The lane reports an
// outcome that asks for it, and parks its runs until a new revision of the endpoint comes.

// requestDisable asks to have the endpoint disabled, if the revision that failed is still its latest.
// The answer is a new revision either way, since the owner may have fixed the endpoint a moment ago.
func (s *Scheduler) requestDisable(now model.Millis, l *lane, revision int64, why model.Reason) {
	if revision != l.settings.Revision || revision == l.health.DisableRequested {
		return
	}
	l.health.DisableRequested = revision
	s.saveHealth(l)
	s.reportDisable(now, l, why)
}

func (s *Scheduler) reportDisable(now model.Millis, l *lane, why model.Reason) {
	s.report(model.Outcome{
		Kind: model.OutcomeDisable, Time: now, Tenant: l.settings.TenantID, Endpoint: l.id,
		Reason: why, Revision: l.health.DisableRequested, FailingSince: l.health.FirstFailure,
	})
}

// reviewDisable repeats a request that has had no answer.
func (s *Scheduler) reviewDisable(now model.Millis, l *lane) model.Millis {
	h, revision := &l.health, l.settings.Revision
	switch {
	case revision == 0, revision < l.revision.needed, !l.settings.Status.Collects(), l.isAway():
		return model.Never
	case h.DisableRequested != revision:
		l.disableAgainAt = 0
		return model.Never
	case now < l.disableAgainAt:
		return l.disableAgainAt
	case l.disableAgainAt == 0: // the request has just been made, or restored
	case h.FirstFailure != 0 && h.LastFailure >= h.FirstFailure.Add(s.cfg.DisableAfter):
		s.reportDisable(now, l, model.ReasonFailing)
	default:
		s.reportDisable(now, l, model.ReasonGone)
	}
	l.disableAgainAt = now.Add(revisionTimeout)
	return l.disableAgainAt
}
