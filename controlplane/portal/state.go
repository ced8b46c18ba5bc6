package portal

import (
	"slices"

	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// recentAttempts is how many of an endpoint's newest attempts its badge and its diagnosis go by.
const recentAttempts = 20

// state is an endpoint's badge.
type state struct{ Tone, Label string }

// stateOf takes attempts newest first. An endpoint's health says only whether its server answers, and takes
// some failures to change. So an endpoint is called healthy only if its last attempt is known, and has succeeded.
func stateOf(e service.Endpoint, recent []*service.Attempt) state {
	unsent := lastUnsendable(recent)
	switch {
	case e.Status != model.StatusEnabled:
		return state{string(e.Status), label(string(e.Status))}
	case e.Health != model.Healthy:
		return state{string(e.Health), label(string(e.Health))}
	case e.HeldBy == service.HeldBySending, e.HeldBy == service.HeldByRegion:
		return state{"idle", "On hold"}
	case unsent != nil:
		return state{"bad", outcome(unsent)}
	case len(recent) == 0:
		return state{"idle", "Enabled"}
	case recent[0].Failed():
		return state{"warn", "Last try failed"}
	}
	return state{"good", "Healthy"}
}

// lastUnsendable returns the attempt at the newest event, if the endpoint's own settings
// have kept that from being sent. A test says nothing of those, since it passes no filter.
func lastUnsendable(recent []*service.Attempt) *service.Attempt {
	i := slices.IndexFunc(recent, func(a *service.Attempt) bool { return a.Trigger != model.TriggerPing })
	if i >= 0 && recent[i].Unsendable() {
		return recent[i]
	}
	return nil
}

func (v *visit) recentAttempts(endpointID string) ([]*service.Attempt, error) {
	query := service.HistoryQuery{ID: endpointID, PageQuery: service.PageQuery{Limit: recentAttempts}}
	found, err := v.service.History.EndpointAttempts(v.ctx, v.caller, query)
	return found.Data, err
}
