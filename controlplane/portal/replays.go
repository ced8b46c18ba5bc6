package portal

import (
	"cmp"
	"slices"
	"time"

	"hooklane/controlplane/service"
)

// maxOutageAge is how long ago an outage may have begun, for a replay to start there by default.
const maxOutageAge = 30 * 24 * time.Hour

type replayForm struct {
	Endpoint        service.Endpoint
	From, To, Types string
	Everything      bool
	Outage          *time.Time // where From starts, unless that was typed
}

func showNewReplay(v *visit) error {
	e, err := v.endpoint()
	if err != nil {
		return err
	}
	form := replayForm{From: time.Now().UTC().Add(-24 * time.Hour).Format(minuteLayout)}
	if since := e.MissedSince; since != nil && time.Since(*since) < maxOutageAge {
		// The first event to fail was recorded a little before that.
		form.Outage, form.From = since, since.UTC().Add(-time.Minute).Format(minuteLayout)
	}
	return v.showReplayForm(form, nil)
}

func (v *visit) showReplayForm(form replayForm, refused error) (err error) {
	if !service.OpReplayEndpoint.Allows(v.caller) {
		return errReadOnly
	}
	if form.Endpoint, err = v.endpoint(); err != nil {
		return err
	}
	return show(v, "new_replay", view[replayForm]{
		Title: "Replay", Section: "endpoints", Problem: v.problemOf(refused), Data: form,
	})
}

func startReplay(v *visit) error {
	var from, to string
	form := replayForm{Types: v.field("types"), Everything: v.field("send") == "all"}
	from, form.From = v.timeField("from")
	to, form.To = v.timeField("to")
	types, err := v.listField("types", ", \t")
	if err != nil {
		return v.showReplayForm(form, err)
	}
	options := service.ReplayOptions{From: instant(from), To: instant(to), Types: types, OnlyFailed: service.Set(!form.Everything)}
	job, err := v.service.Replays.Start(v.ctx, v.caller, v.id(), options)
	if err != nil {
		return v.showReplayForm(form, err)
	}
	return v.redirect(v.page("replays", job.ID))
}

type replayList struct {
	service.Page[service.ReplayJob]
	Addresses map[string]string // by endpoint
}

// Running reports whether the list is still changing.
func (l replayList) Running() bool {
	return slices.ContainsFunc(l.Data, func(job service.ReplayJob) bool { return job.Status == service.JobRunning })
}

func listReplays(v *visit) error {
	found, err := v.service.Replays.List(v.ctx, v.caller, service.ReplayQuery{PageQuery: v.pageQuery(pageRows)})
	if err != nil {
		return err
	}
	list := replayList{found, map[string]string{}}
	for _, job := range found.Data {
		if id := valueOf(job.EndpointID); id != "" && list.Addresses[id] == "" {
			e, err := v.service.Endpoints.Get(v.ctx, v.caller, id)
			if err := unlessNotFound(err); err != nil {
				return err
			}
			list.Addresses[id] = cmp.Or(addressOf(e), id)
		}
	}
	return show(v, "replays", view[replayList]{Title: "Replays", Section: "replays", Data: list})
}

// replayDetails is the data of a replay's page.
type replayDetails struct {
	service.ReplayJob
	Address, Held string // of its endpoint
}

// StillToGo returns how many of those that were handed over have not been tried yet, at most.
func (r replayDetails) StillToGo() int64 { return valueOf(r.Queued) }

func showReplay(v *visit) error {
	job, err := v.service.Replays.Get(v.ctx, v.caller, v.id())
	if err != nil {
		return err
	}
	details := replayDetails{ReplayJob: job}
	if job.EndpointID != nil {
		e, err := v.service.Endpoints.Get(v.ctx, v.caller, *job.EndpointID)
		if err := unlessNotFound(err); err != nil {
			return err
		}
		details.Address, details.Held = addressOf(e), holds[e.HeldBy]
	}
	return show(v, "replay", view[replayDetails]{Title: "Replay", Section: "replays", Data: details})
}

func cancelReplay(v *visit) error {
	if _, err := v.service.Replays.Cancel(v.ctx, v.caller, v.id()); err != nil {
		return err
	}
	return v.redirect(v.page("replays", v.id()))
}
