package lanes

import (
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// revisionTimeout ends the wait for a revision that will never come, because
// the database was restored from before it.
const revisionTimeout = 5 * time.Minute

// revisionWait is the state of a lane's two waits for the config topic: for the
// revision that a run was routed with, and for the answer to a decision to disable.
type revisionWait struct {
	needs      int64 // the highest revision that one of its runs was routed with
	needsSince model.Millis
	lostBefore model.Millis // the revisions of runs made before this are no longer waited for
	repeatAt   model.Millis // when to report the decision to disable again, or zero
}

// awaitRevision makes a lane wait for the revision of a run, which it does not have yet.
func (l *lane) awaitRevision(now model.Millis, run *backlog.Run) {
	if run.Revision > l.needs && run.Made >= l.lostBefore {
		l.needs, l.needsSince = run.Revision, now
	}
}

// reviewRevision bounds both waits, and returns when it must run again.
//
// The runs of an endpoint that is unknown, disabled or deleted wait on until their
// deadlines. Nothing could be sent for them, and this node may only be cut off from the topic.
func (s *Scheduler) reviewRevision(now model.Millis, l *lane) model.Millis {
	if l.settings.Revision == 0 || !l.settings.Status.Collects() {
		return model.Never
	}
	if l.settings.Revision < l.needs {
		if at := l.needsSince.Add(revisionTimeout); now < at {
			return at
		}
		l.needs, l.lostBefore = 0, l.needsSince
	}
	if l.DisableRequested != l.settings.Revision {
		l.repeatAt = 0
		return model.Never
	}
	if now >= l.repeatAt {
		if l.repeatAt != 0 {
			s.reportDisable(now, l, s.disableReason(l))
		}
		l.repeatAt = now.Add(revisionTimeout)
	}
	return l.repeatAt
}
