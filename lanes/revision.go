package lanes

import (
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// revisionTimeout ends the wait for a revision that will never come, because
// the database was restored from before it.
const revisionTimeout = 5 * time.Minute

// revisionWait is a lane's wait for the config topic. A run may have been routed by a node that had a later
// revision of the endpoint than this node has, and must not be sent with older settings.
type revisionWait struct {
	needed      int64 // the highest revision that one of the lane's runs was routed with
	neededSince model.Millis
	lostBefore  model.Millis // the revisions of runs made before this are no longer waited for
}

// await makes a lane wait for the revision of a run, which the node does not have yet.
func (w *revisionWait) await(now model.Millis, run *backlog.Run) {
	if run.Revision > w.needed && run.Made >= w.lostBefore {
		w.needed, w.neededSince = run.Revision, now
	}
}

// reviewRevision ends a wait that has timed out.
//
// The runs of an endpoint that is unknown, disabled or deleted wait on until their
// deadlines. Nothing could be sent for them, and this node may only be cut off from the topic.
func (l *lane) reviewRevision(now model.Millis) model.Millis {
	w := &l.revision
	if l.settings.Revision >= w.needed || l.settings.Revision == 0 || !l.settings.Status.Collects() {
		return model.Never
	}
	if at := w.neededSince.Add(revisionTimeout); now < at {
		return at
	}
	w.needed, w.lostBefore = 0, w.neededSince
	return model.Never
}
