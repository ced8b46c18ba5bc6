package portal

import (
	"cmp"
	"encoding/json"
	"slices"

	"hooklane/controlplane/service"
	"hooklane/internal/jsonscan"
)

// broadcastList is the data of the page that lists broadcasts, and has the form for a new one.
type broadcastList struct {
	service.Page[service.Broadcast]
	Listed bool              // false if the list could not be read
	Form   map[string]string // as typed
}

// Running reports whether the list is still changing.
func (l broadcastList) Running() bool {
	return slices.ContainsFunc(l.Data, func(b service.Broadcast) bool { return b.Status == service.JobRunning })
}

func listBroadcasts(v *visit) error { return v.showBroadcasts(nil) }

func (v *visit) showBroadcasts(refused error) error {
	found, err := v.service.Broadcasts.List(v.ctx, v.caller, v.pageQuery(pageRows))
	return show(v, "broadcasts", view[broadcastList]{
		Title: "Broadcasts", Section: "broadcasts", Address: v.ifSent(operatorPrefix + "/broadcasts"),
		Problem: v.problemOf(cmp.Or(refused, err)),
		Data:    broadcastList{found, err == nil, v.fields("type", "data", "tenant_prefix")},
	})
}

func startBroadcast(v *visit) error {
	data := asTyped(v.field("data"))
	if !json.Valid([]byte(data)) { // which also keeps it from passing for other fields of the event
		return v.showBroadcasts(badField("data", `The data must be one JSON value, such as {"starts":"2026-11-02"}.`))
	}
	event := `{"type":` + jsonscan.Quote(v.field("type")) + `,"data":` + data
	if prefix := v.field("tenant_prefix"); prefix != "" {
		event += `,"tenant_prefix":` + jsonscan.Quote(prefix)
	}
	if _, err := v.service.Broadcasts.Start(v.ctx, v.caller, []byte(event+"}")); err != nil {
		return v.showBroadcasts(err)
	}
	return v.redirect(operatorPrefix + "/broadcasts")
}

func cancelBroadcast(v *visit) error {
	if _, err := v.service.Broadcasts.Cancel(v.ctx, v.caller, v.id()); err != nil {
		return v.showBroadcasts(err)
	}
	return v.redirect(operatorPrefix + "/broadcasts")
}
