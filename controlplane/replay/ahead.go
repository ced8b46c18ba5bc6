package replay

// The history may stop reading a topic of events for a long time, as while the schema registry is down. A job cannot
// end until then, since nothing says whose the unread events are. But most of what it is for, the deliveries that
// have failed, is known already. So it sends those ahead. Its usual pass follows, and finds them delivered.

import (
	"context"
	"slices"

	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

// ahead is how far a job has got while it waits for the history. It is stored.
type ahead struct {
	Stalled bool        `json:"stalled,omitempty"` // the backlog has stood still
	After   model.Place `json:"after,omitzero"`
	Done    bool        `json:"done,omitempty"`
}

// mayGoAhead is false for a job that also sends what is delivered, since its usual pass would send it all again.
func (s *Service) mayGoAhead(job *store.Replay, st *state) bool {
	lacksOutcomes := slices.ContainsFunc(st.Backlog, func(b backlog) bool { return b.Topic == s.cfg.Names.Outcomes })
	return st.Ahead.Stalled && !st.Ahead.Done && !lacksOutcomes && job.Endpoint != "" && job.OnlyFailed
}

// sendAhead takes one step through the deliveries alone. It passes over those whose events are not recorded yet.
func (s *Service) sendAhead(ctx context.Context, job *store.Replay, st *state) error {
	to, err := s.cfg.Registry.Endpoint(ctx, job.Scope, job.Endpoint)
	if err == nil && to.Policy.Ordered { // what is passed over would arrive after later events
		st.Ahead.Done = true
		return nil
	}
	part, partState := *job, state{After: st.Ahead.After, reach: reach{Began: now() + 1}, pace: st.pace}
	part.IncludeMissing = false
	if err := s.send(ctx, &part, &partState); err != nil { // which also deals with an endpoint that cannot be read
		return err
	}
	if part.Status == store.ReplayFailed {
		job.Status, job.Message = part.Status, part.Message
	}
	job.Sent, job.Due, st.pace = part.Sent, part.Due, partState.pace
	st.Ahead.After, st.Ahead.Done = partState.After, part.Status == store.ReplayCompleted
	return nil
}
