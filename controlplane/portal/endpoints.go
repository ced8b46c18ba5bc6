package portal

import (
	"cmp"
	"context"
	"slices"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// endpoint returns the endpoint that the page's path names.
func (v *visit) endpoint() (service.Endpoint, error) {
	return v.service.Endpoints.Get(v.ctx, v.caller, v.id())
}

// endpointChoices returns the endpoints that a form offers to choose from.
func (v *visit) endpointChoices() ([]service.Endpoint, error) {
	query := service.EndpointQuery{PageQuery: service.PageQuery{Limit: maxRows}}
	found, err := v.service.Endpoints.List(v.ctx, v.caller, query)
	return found.Data, err
}

func (v *visit) stats(endpointID, interval string) (service.Stats, error) {
	return v.service.History.Stats(v.ctx, v.caller, service.StatsQuery{ID: endpointID, Interval: interval})
}

type endpointList struct {
	service.Page[service.Endpoint]
	Day    map[string]service.Stats // by endpoint; empty if the history does not answer
	States map[string]state
}

func listEndpoints(v *visit) error {
	found, err := v.service.Endpoints.List(v.ctx, v.caller, service.EndpointQuery{PageQuery: v.pageQuery(pageRows)})
	if err != nil {
		return err
	}
	list := endpointList{Page: found, Day: map[string]service.Stats{}, States: map[string]state{}}
	var noHistory error // once it has failed, it is not asked again
	for _, e := range found.Data {
		var recent []*service.Attempt
		if noHistory == nil {
			recent, noHistory = v.recentAttempts(e.ID)
		}
		if noHistory == nil {
			list.Day[e.ID], noHistory = v.stats(e.ID, "hour")
		}
		list.States[e.ID] = stateOf(e, recent)
	}
	return show(v, "endpoints", view[endpointList]{Title: "Endpoints", Section: "endpoints", Data: list})
}

// overview is the data of an endpoint's page.
type overview struct {
	Endpoint  service.Endpoint
	State     state
	Diagnosis *diagnosis
	Replays   []service.ReplayJob // that are running
	Test      *service.Attempt    // the test that was just sent

	Interval             string // of the charts
	Status, Since, Until string // the filter of the attempts
	Stats                service.Stats
	Attempts             []attemptRow
	NextCursor           *string
	NoHistory            *problem // why there are no attempts to show
}

func showEndpoint(v *visit) error { return v.showOverview(nil, nil) }

// showOverview also answers the page's buttons, with the result of a test or with why an action was refused.
func (v *visit) showOverview(test *service.Attempt, refused error) error {
	e, err := v.endpoint()
	if err != nil {
		return err
	}
	o := overview{Endpoint: e, Test: test, Interval: cmp.Or(v.field("interval"), "hour"), Status: v.field("status")}
	// The diagnosis goes by the newest attempts, whatever the filter shows.
	recent, err := v.recentAttempts(e.ID)
	if err == nil {
		err = v.readHistory(&o)
	}
	o.NoHistory = v.problemOf(err)
	if test != nil { // which the history may not have yet
		recent = slices.Insert(recent, 0, test)
	}
	o.State = stateOf(e, recent)
	if test == nil || !test.Failed() && lastUnsendable(recent) != nil {
		o.Diagnosis = diagnose(e, recent)
	}
	running, err := v.service.Replays.List(v.ctx, v.caller, service.ReplayQuery{Endpoint: e.ID, Status: string(service.JobRunning)})
	if err != nil {
		return err
	}
	o.Replays = running.Data
	return show(v, "endpoint", view[overview]{
		Title: addressOf(e), Section: "endpoints", Address: v.ifSent(v.page("endpoints", e.ID)),
		Problem: v.problemOf(refused), Data: o,
	})
}

func (v *visit) readHistory(o *overview) (err error) {
	query := service.HistoryQuery{ID: o.Endpoint.ID, PageQuery: v.pageQuery(pageRows), Status: o.Status}
	query.Since, o.Since = v.timeField("since")
	query.Until, o.Until = v.timeField("until")
	if o.Stats, err = v.stats(o.Endpoint.ID, o.Interval); err != nil {
		return err
	}
	found, err := v.service.History.EndpointAttempts(v.ctx, v.caller, query)
	o.Attempts, o.NextCursor = attemptRows(found.Data, func(string) service.Endpoint { return o.Endpoint }), found.NextCursor
	return err
}

// testEndpoint also enables a pending endpoint that accepts the test, since that is all that it was waiting for.
func testEndpoint(v *visit) error {
	test, err := v.service.Endpoints.Test(v.ctx, v.caller, v.id(), service.TestOptions{Type: v.field("type")})
	if err != nil || test.Failed() {
		return v.showOverview(test, err)
	}
	e, err := v.endpoint()
	if err == nil && e.Status == model.StatusPending {
		_, err = v.service.Endpoints.Enable(v.changeOnce("enable"), v.caller, e.ID, service.EnableOptions{})
	}
	return v.showOverview(test, err)
}

// endpointAction is a method of service.Endpoints that takes no options.
type endpointAction func(service.Endpoints, context.Context, auth.Caller, string) (service.Endpoint, error)

// changeEndpoint returns the page of an action. done is the key of its message in doneMessages.
func changeEndpoint(act endpointAction, done string) page {
	return func(v *visit) error {
		_, err := act(v.service.Endpoints, v.ctx, v.caller, v.id())
		return v.afterAction(done, err)
	}
}

func enableEndpoint(v *visit) error {
	_, err := v.service.Endpoints.Enable(v.ctx, v.caller, v.id(), service.EnableOptions{})
	return v.afterAction("enable", err)
}

func (v *visit) afterAction(done string, refused error) error {
	if refused != nil {
		return v.showOverview(nil, refused)
	}
	return v.redirect(v.page("endpoints", v.id()) + "?done=" + done)
}

func deleteEndpoint(v *visit) error {
	if err := v.service.Endpoints.Delete(v.ctx, v.caller, v.id()); err != nil {
		return err
	}
	return v.redirect(v.base() + "/?done=deleted")
}

// showScheduledSecret takes a POST, so that no link or prefetch shows the secret.
func showScheduledSecret(v *visit) error {
	e, err := v.service.Endpoints.ScheduledSecret(v.ctx, v.caller, v.id())
	if err != nil {
		return v.showOverview(nil, err)
	}
	return v.showSecret("The newest secret", e)
}

func rotateSecret(v *visit) error {
	options := service.RotateOptions{KeepOldFor: v.field("keep_old_for")}
	e, err := v.service.Endpoints.RotateSecret(v.ctx, v.caller, v.id(), options)
	if err != nil {
		return v.showOverview(nil, err)
	}
	return v.showSecret("The secret is rotated", e)
}

// showSecret answers a form itself, since after a redirect there would be no secret to show.
func (v *visit) showSecret(title string, e service.Endpoint) error {
	return show(v, "secret", view[service.Endpoint]{
		Title: title, Section: "endpoints", Address: v.page("endpoints", e.ID), Data: e,
	})
}
