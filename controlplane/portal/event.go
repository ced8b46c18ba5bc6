package portal

import (
	"cmp"
	"slices"

	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// eventDetails is the data of an event's page.
type eventDetails struct {
	service.StoredEvent
	Deliveries []service.Delivery
	Attempts   []attemptRow
	NextCursor *string            // of the attempts
	Endpoints  []service.Endpoint // to resend to
	Chosen     string             // the endpoint of the resend that led here
}

func (e eventDetails) endpoint(id string) service.Endpoint {
	if i := slices.IndexFunc(e.Endpoints, func(to service.Endpoint) bool { return to.ID == id }); i >= 0 {
		return e.Endpoints[i]
	}
	return service.Endpoint{}
}

// AddressOf returns "" for an endpoint that has been deleted.
func (e eventDetails) AddressOf(endpointID string) string { return addressOf(e.endpoint(endpointID)) }

// Held says why the deliveries to an endpoint wait, if they do.
func (e eventDetails) Held(endpointID string) string { return holds[e.endpoint(endpointID).HeldBy] }

// Waiting reports whether anything is still to come of the event.
func (e eventDetails) Waiting() bool {
	isPending := func(d service.Delivery) bool { return d.Status == model.DeliveryPending }
	return e.Routing == model.RoutingPending || slices.ContainsFunc(e.Deliveries, isPending)
}

// Recipient returns the endpoint that a resend most likely means: that of the last
// resend, or an endpoint where the event failed, or else an endpoint that the event was for.
func (e eventDetails) Recipient() (id string) {
	for _, d := range e.Deliveries {
		if e.AddressOf(d.EndpointID) != "" && (id == "" || d.Status == model.DeliveryFailed) {
			id = d.EndpointID
		}
	}
	return cmp.Or(e.endpoint(e.Chosen).ID, id)
}

func showEvent(v *visit) error { return v.showEventDetails(nil) }

func (v *visit) showEventDetails(refused error) (err error) {
	e := eventDetails{Chosen: v.field("endpoint")}
	if e.StoredEvent, err = v.service.Events.Get(v.ctx, v.caller, v.id()); err != nil {
		return err
	}
	query := service.HistoryQuery{ID: v.id(), PageQuery: service.PageQuery{Limit: maxRows}}
	deliveries, err := v.service.History.EventDeliveries(v.ctx, v.caller, query)
	if err != nil {
		return err
	}
	query.PageQuery = v.pageQuery(longPageRows)
	attempts, err := v.service.History.EventAttempts(v.ctx, v.caller, query)
	if err != nil {
		return err
	}
	if e.Endpoints, err = v.endpointChoices(); err != nil {
		return err
	}
	e.Deliveries, e.Attempts, e.NextCursor = deliveries.Data, attemptRows(attempts.Data, e.endpoint), attempts.NextCursor
	for i, a := range e.Attempts {
		hasEnded := func(d service.Delivery) bool { return d.ID == a.DeliveryID && d.Status != model.DeliveryPending }
		e.Attempts[i].Overtaken = a.Overtaken || e.Cancelled || slices.ContainsFunc(e.Deliveries, hasEnded)
	}
	return show(v, "event", view[eventDetails]{
		Title: e.ID, Section: "events", Address: v.ifSent(v.page("events", v.id())), Problem: v.problemOf(refused), Data: e,
	})
}

func resendEvent(v *visit) error {
	queued, err := v.service.Replays.ResendEvent(v.ctx, v.caller, v.id(), service.ResendOptions{Endpoint: v.field("endpoint")})
	if err != nil {
		return v.showEventDetails(err)
	}
	return v.redirect(v.page("events", v.id()) + "?done=" + resentMessage(queued.HeldBy) + "&endpoint=" + queued.EndpointID)
}

func eraseEvent(v *visit) error {
	if err := v.service.Events.ErasePayload(v.ctx, v.caller, v.id()); err != nil {
		return v.showEventDetails(err)
	}
	return v.redirect(v.page("events", v.id()) + "?done=erased")
}
