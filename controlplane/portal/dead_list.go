package portal

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// deadList is the data of the list of dead letters.
type deadList struct {
	service.DeadLetterPage
	Listed bool              // false if the list could not be read
	Filter map[string]string // as typed
	// Since and Until are for the form that deals with all that match. Until is at most the
	// time at which the page was made, so that no letter is dealt with that nobody could have seen.
	Since, Until string
	InBulk       bool // the visitor may deal with many at once

	Report *service.DeadReport // of the form that was just sent
	Did    string              // resend or dismiss
}

// Reasons is for the filter.
func (deadList) Reasons() []model.Reason { return service.DeadReasons() }

func listDead(v *visit) error { return v.showDeadList(deadList{}, nil) }

func (v *visit) showDeadList(list deadList, refused error) error {
	list.Filter = v.fields("tenant", "endpoint", "reason", "state")
	list.Filter["state"] = cmp.Or(list.Filter["state"], "open")
	query := service.DeadQuery{PageQuery: v.pageQuery(pageRows), Endpoint: v.field("endpoint"), Reason: v.field("reason")}
	if state := list.Filter["state"]; state != "any" {
		query.State = state
	}
	query.Since, list.Filter["since"] = v.timeField("since")
	query.Until, list.Filter["until"] = v.timeField("until")
	list.Since = query.Since
	list.Until = cmp.Or(v.field("seen_until"), query.Until, time.Now().UTC().Format(time.RFC3339Nano))

	by, err := v.callerFor(v.field("tenant"))
	if err == nil {
		list.DeadLetterPage, err = v.service.DeadLetters.List(v.ctx, by, query)
	}
	list.Listed, list.InBulk = err == nil, service.OpResendDeadLetters.Allows(by)
	address := url.Values{}
	for name, value := range list.Filter {
		if value != "" {
			address.Set(name, value)
		}
	}
	return show(v, "dead_letters", view[deadList]{
		Title: "Dead letters", Section: "dead", Address: v.ifSent(operatorPrefix + "/dead?" + address.Encode()),
		Problem: v.problemOf(cmp.Or(refused, err)), Data: list,
	})
}

// dealWithDead resends or dismisses the letters that are ticked, or all the open ones that match the filter.
func dealWithDead(v *visit) error {
	did, which, _ := strings.Cut(v.field("do"), " ")
	selection := service.DeadSelection{IDs: service.Set(v.r.PostForm["letter"])}
	if which == "all" {
		since, _ := v.timeField("since")
		selection = service.DeadSelection{
			Endpoint: ifTyped(v.field("endpoint")), Reason: ifTyped(v.field("reason")),
			Since: instant(since), Until: instant(v.field("seen_until")), All: true, Cursor: v.field("go_on_from"),
		}
	} else if len(selection.IDs.Value) == 0 {
		return v.showDeadList(deadList{}, badField("", "Tick the letters that you mean."))
	}
	do := map[string]func(context.Context, auth.Caller, service.DeadSelection) (service.DeadReport, error){
		"resend": v.service.DeadLetters.ResendAll, "dismiss": v.service.DeadLetters.DismissAll,
	}[did]
	by, err := v.callerFor(v.field("tenant"))
	if err != nil || do == nil {
		return cmp.Or[error](err, errBadForm)
	}
	report, err := do(v.ctx, by, selection)
	if err != nil {
		return v.showDeadList(deadList{}, err)
	}
	return v.showDeadList(deadList{Report: &report, Did: did}, nil)
}
