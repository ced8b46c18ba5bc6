package portal

import (
	"slices"
	"time"

	"hooklane/controlplane/service"
	"hooklane/internal/event"
)

// searchTime is how long a page goes on looking, when a filter passes few events.
const searchTime = 3 * time.Second

type eventList struct {
	service.Page[service.StoredEvent]
	Searched     string // an event's id, a resource id or a tag
	IsID         bool   // an event has that id
	Type         string
	Undelivered  bool
	Since, Until string
	Continued    bool // this is not the first page
}

// Filtered reports whether the list leaves events out, apart from by what is searched for.
func (l eventList) Filtered() bool {
	return l.Type != "" || l.Undelivered || l.Since != "" || l.Until != ""
}

func listEvents(v *visit) (err error) {
	list := eventList{Searched: v.field("id"), Type: v.field("type"), Undelivered: v.field("delivered") == "false"}
	query := service.EventQuery{PageQuery: v.pageQuery(pageRows), Type: list.Type, Delivered: v.field("delivered")}
	query.CreatedAfter, list.Since = v.timeField("since")
	query.CreatedBefore, list.Until = v.timeField("until")
	list.Continued = query.Cursor != ""
	if list.Searched == "" {
		list.Page, err = v.fillPage(query)
	} else {
		// Listing the deliveries shows that the event exists, without loading its payload.
		_, err = v.service.History.EventDeliveries(v.ctx, v.caller, service.HistoryQuery{ID: list.Searched})
		list.IsID = err == nil
		if err = unlessNotFound(err); err == nil {
			list.Page, err = v.labelledEvents(list.Searched, query)
		}
		isOther := func(e service.StoredEvent) bool { return e.ID != list.Searched }
		if err == nil && list.IsID && !slices.ContainsFunc(list.Data, isOther) {
			return v.redirect(v.page("events", list.Searched))
		}
	}
	return show(v, "events", view[eventList]{Title: "Events", Section: "events", Problem: v.problemOf(err), Data: list})
}

// fillPage asks again while the page is empty, since the service looks at only so many events in one call.
func (v *visit) fillPage(query service.EventQuery) (service.Page[service.StoredEvent], error) {
	for end := time.Now().Add(searchTime); ; {
		page, err := v.service.Events.List(v.ctx, v.caller, query)
		if err != nil || len(page.Data) > 0 || page.NextCursor == nil || time.Now().After(end) {
			return page, err
		}
		query.Cursor = *page.NextCursor
	}
}

// labelledEvents lists the events of a resource or, if there are none, those with a tag.
func (v *visit) labelledEvents(text string, query service.EventQuery) (page service.Page[service.StoredEvent], err error) {
	if _, usable := event.ParseLabel(text); !usable {
		return page, nil
	}
	query.ResourceID = text
	page, err = v.fillPage(query)
	if err != nil || len(page.Data) > 0 || page.NextCursor != nil {
		return page, err
	}
	query.ResourceID, query.Tag = "", text
	return v.fillPage(query)
}
