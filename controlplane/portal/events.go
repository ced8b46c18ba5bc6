package portal

import (
	"net/url"
	"slices"

	"hooklane/controlplane/service"
	"hooklane/internal/event"
	"hooklane/internal/model"
)

func eventPage(id string) string { return Prefix + "/events/" + url.PathEscape(id) }

type eventList struct {
	service.Page[service.StoredEvent]
	Searched    string // an event's id, a resource id or a tag
	IsID        bool   // an event has that id
	Type        string
	Undelivered bool
}

func listEvents(v *visit) (err error) {
	list := eventList{Searched: v.field("id"), Type: v.field("type"), Undelivered: v.field("delivered") == "false"}
	if list.Searched == "" {
		query := service.EventQuery{PageQuery: v.pageQuery(pageRows), Type: list.Type, Delivered: v.field("delivered")}
		list.Page, err = v.service.Events.List(v.ctx, v.caller, query)
	} else {
		// Listing the deliveries shows that the event exists, without loading its payload.
		_, err = v.service.History.EventDeliveries(v.ctx, v.caller, service.HistoryQuery{ID: list.Searched})
		list.IsID = err == nil
		if err = unlessNotFound(err); err == nil {
			list.Page, err = v.labelledEvents(list.Searched)
		}
		isOther := func(e service.StoredEvent) bool { return e.ID != list.Searched }
		if err == nil && list.IsID && !slices.ContainsFunc(list.Data, isOther) {
			return v.redirect(eventPage(list.Searched))
		}
	}
	return show(v, "events", view[eventList]{Title: "Events", Section: "events", Problem: v.problemOf(err), Data: list})
}

// labelledEvents lists the events of a resource or, if there are none, those with a tag.
func (v *visit) labelledEvents(text string) (page service.Page[service.StoredEvent], err error) {
	if _, usable := event.ParseLabel(text); !usable {
		return page, nil
	}
	page, err = v.service.Events.List(v.ctx, v.caller, service.EventQuery{PageQuery: v.pageQuery(pageRows), ResourceID: text})
	if err != nil || len(page.Data) > 0 {
		return page, err
	}
	return v.service.Events.List(v.ctx, v.caller, service.EventQuery{PageQuery: v.pageQuery(pageRows), Tag: text})
}

// eventDetails is the data of an event's page.
type eventDetails struct {
	service.StoredEvent
	Deliveries service.Page[service.Delivery]
	Attempts   service.Page[*service.Attempt]
	Endpoints  []service.Endpoint
	URLs       map[string]string // by endpoint
}

// Recipient returns the endpoint that a resend most likely means: an endpoint
// where the event failed, or else an endpoint that the event was for.
func (e eventDetails) Recipient() (id string) {
	for _, d := range e.Deliveries.Data {
		if e.URLs[d.EndpointID] != "" && (id == "" || d.Status == model.DeliveryFailed) {
			id = d.EndpointID
		}
	}
	return id
}

func showEvent(v *visit) error { return v.showEventDetails(nil) }

func (v *visit) showEventDetails(refused error) (err error) {
	e := eventDetails{URLs: map[string]string{}}
	if e.StoredEvent, err = v.service.Events.Get(v.ctx, v.caller, v.id()); err != nil {
		return err
	}
	query := service.HistoryQuery{ID: v.id(), PageQuery: service.PageQuery{Limit: maxRows}}
	if e.Deliveries, err = v.service.History.EventDeliveries(v.ctx, v.caller, query); err != nil {
		return err
	}
	query.PageQuery = v.pageQuery(longPageRows)
	if e.Attempts, err = v.service.History.EventAttempts(v.ctx, v.caller, query); err != nil {
		return err
	}
	if e.Endpoints, err = v.endpointChoices(); err != nil {
		return err
	}
	for _, endpoint := range e.Endpoints {
		e.URLs[endpoint.ID] = addressOf(endpoint)
	}
	return show(v, "event", view[eventDetails]{
		Title: e.ID, Section: "events", Address: v.ifSent(eventPage(v.id())), Problem: v.problemOf(refused), Data: e,
	})
}

func resendEvent(v *visit) error {
	options := service.ResendOptions{Endpoint: v.field("endpoint")}
	if _, err := v.service.Replays.ResendEvent(v.ctx, v.caller, v.id(), options); err != nil {
		return v.showEventDetails(err)
	}
	return v.redirect(eventPage(v.id()) + "?done=resent")
}
