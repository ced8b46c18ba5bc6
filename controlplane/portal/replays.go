package portal

import (
	"net/url"
	"time"

	"hooklane/controlplane/service"
)

func replayPage(id string) string { return Prefix + "/replays/" + url.PathEscape(id) }

type replayForm struct {
	Endpoint   service.Endpoint
	From, To   string
	Everything bool
}

func showNewReplay(v *visit) error {
	return v.showReplayForm(replayForm{From: time.Now().UTC().Add(-24 * time.Hour).Format(minuteLayout)}, nil)
}

func (v *visit) showReplayForm(form replayForm, refused error) (err error) {
	if v.ReadOnly {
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
	form := replayForm{Everything: v.field("send") == "all"}
	from, form.From = v.timeField("from")
	to, form.To = v.timeField("to")
	options := service.ReplayOptions{From: instant(from), To: instant(to), OnlyFailed: service.Set(!form.Everything)}
	job, err := v.service.Replays.Start(v.ctx, v.caller, v.id(), options)
	if err != nil {
		return v.showReplayForm(form, err)
	}
	return v.redirect(replayPage(job.ID))
}

// instant leaves out a time that was left empty.
func instant(text string) service.Optional[service.Instant] {
	return service.Optional[service.Instant]{Given: text != "", Value: service.Instant(text)}
}

func showReplay(v *visit) error {
	job, err := v.service.Replays.Get(v.ctx, v.caller, v.id())
	if err != nil {
		return err
	}
	return show(v, "replay", view[service.ReplayJob]{Title: "Replay", Section: "endpoints", Data: job})
}

func cancelReplay(v *visit) error {
	if _, err := v.service.Replays.Cancel(v.ctx, v.caller, v.id()); err != nil {
		return err
	}
	return v.redirect(replayPage(v.id()))
}
