package replay

// The history may stop reading a topic of events for a long time, as while the schema registry is down. A job cannot
// end until then, since nothing says whose the unread events are. But most of what it is for, the deliveries that
// have failed, is known already. So it sends those ahead. Its usual pass follows, and leaves them out.

import (
	"context"
	"slices"

	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

// ahead is how far a job has got while it waits for the history. It is stored.
type ahead struct {
	Stalled bool        `json:"stalled,omitempty"` // the backlog has stood still
	After   model.Place `json:"after,omitzero"`    // the deliveries up to here are dealt with
	Done    bool        `json:"done,omitempty"`
}

// mayGoAhead is false for a job that goes by the events, such as one that also sends what is delivered.
func (s *Service) mayGoAhead(job *store.Replay, st *state) bool {
	lacksOutcomes := slices.ContainsFunc(st.Backlog, func(b backlog) bool { return b.Topic == s.cfg.Names.Outcomes })
	goesByDeliveries := job.OnlyFailed && !job.OnlyMissing && job.Channel == "" && job.Tag == ""
	return st.Ahead.Stalled && !st.Ahead.Done && !lacksOutcomes && job.Endpoint != "" && goesByDeliveries
}

// sendAhead takes one step through the deliveries alone. It ends at the first whose event is not recorded yet.
func (s *Service) sendAhead(ctx context.Context, job *store.Replay, st *state) error {
	deliveriesOnly := job.ReplayRequest
	deliveriesOnly.IncludeMissing = false
	sel, err := s.newSelection(ctx, job, deliveriesOnly, reach{Began: now() + 1})
	if sel == nil {
		return err
	}
	if sel.to.Policy.Ordered && job.IncludeMissing { // what it missed would arrive after later events
		st.Ahead.Done = true
		return nil
	}
	sel.lacksEvents = true
	st.Ahead.Done, err = s.sendNext(ctx, job, st, sel, &st.Ahead.After)
	return err
}

// untilUnrecorded cuts what a selection has found before the first delivery whose event the history lacks.
// If that is the first of all, it returns no place to go on from.
func untilUnrecorded(found []candidate, through *model.Place) ([]candidate, *model.Place) {
	switch i := slices.IndexFunc(found, func(c candidate) bool { return c.wanted && c.event.ID == "" }); i {
	case -1:
		return found, through
	case 0:
		return nil, nil
	default:
		return found[:i], &found[i-1].place
	}
}
