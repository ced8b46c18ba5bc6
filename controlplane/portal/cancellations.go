package portal

import (
	"cmp"

	"hooklane/controlplane/service"
)

// cancellationList is the data of the page that lists cancellations, and has the form for a new one.
type cancellationList struct {
	service.Page[service.Cancellation]
	Listed bool              // false if the list could not be read
	Form   map[string]string // as typed
	Counts *service.CancelCounts
}

func listCancellations(v *visit) error { return v.showCancellations(nil, nil) }

func (v *visit) showCancellations(counts *service.CancelCounts, refused error) error {
	found, err := v.service.Cancellations.List(v.ctx, v.caller, v.pageQuery(pageRows))
	list := cancellationList{Page: found, Listed: err == nil, Counts: counts, Form: v.fields("tenant", "endpoint", "types", "event_ids")}
	_, list.Form["from"] = v.timeField("from")
	_, list.Form["to"] = v.timeField("to")
	return show(v, "cancellations", view[cancellationList]{
		Title: "Cancellations", Section: "cancellations", Address: v.ifSent(operatorPrefix + "/cancellations"),
		Problem: v.problemOf(cmp.Or(refused, err)), Data: list,
	})
}

// cancelEvents only counts, unless the form was sent with the button that cancels.
func cancelEvents(v *visit) error {
	from, _ := v.timeField("from")
	to, _ := v.timeField("to")
	types, badTypes := v.listField("types", ", \t\n")
	eventIDs, badIDs := v.listField("event_ids", ", \t\r\n")
	by, badTenant := v.callerFor(v.field("tenant"))
	if err := cmp.Or(badTypes, badIDs, badTenant); err != nil {
		return v.showCancellations(nil, err)
	}
	options := service.CancelOptions{
		From: instant(from), To: instant(to), Types: types, EventIDs: eventIDs,
		Endpoint: ifTyped(v.field("endpoint")), DryRun: v.field("do") != "cancel",
	}
	made, err := v.service.Cancellations.Create(v.ctx, by, options)
	if err != nil || options.DryRun {
		return v.showCancellations(made.Counts, err)
	}
	return v.redirect(operatorPrefix + "/cancellations?done=cancelled")
}

func undoCancellation(v *visit) error {
	var undone service.Cancellation
	by, err := v.callerFor(v.field("of_tenant"))
	if err == nil {
		undone, err = v.service.Cancellations.Undo(v.ctx, by, service.UndoOptions{ID: v.id()})
	}
	switch {
	case err != nil:
		return v.showCancellations(nil, err)
	case undone.ReplayID == "":
		return v.redirect(operatorPrefix + "/cancellations?done=undone")
	}
	return v.redirect(v.page("replays", undone.ReplayID))
}
