package svix

import (
	"cmp"
	"net/http"
	"time"

	"hooklane/controlplane/service"
)

// The kinds of task. Each is a replay with other options.
const (
	taskRecover = "endpoint.recover"
	taskMissing = "endpoint.replay"
	taskBulk    = "endpoint.bulk-replay"
)

type replayIn struct {
	Since optional[service.Instant] `json:"since"`
	Until optional[service.Instant] `json:"until"`
	Rest  rest                      `json:",embed"`
}

type bulkReplayIn struct {
	replayIn
	EventTypes      optional[[]string] `json:"eventTypes"`
	Channel         string             `json:"channel"`
	Tag             string             `json:"tag"`
	Status          *int               `json:"status"`
	StatusCodeClass *int               `json:"statusCodeClass"`
}

type taskOut struct {
	ID        string    `json:"id"`
	Task      string    `json:"task"`
	Status    string    `json:"status"`
	UpdatedAt time.Time `json:"updatedAt"`
	Data      *taskData `json:"data,omitzero"`
}

type taskData struct {
	MessagesSent int64 `json:"messagesSent"`
}

func showTask(job service.ReplayJob, kind string) taskOut {
	out := taskOut{ID: taskIDs.show(job.ID), Task: kind, Status: "failed", UpdatedAt: *cmp.Or(job.FinishedAt, &job.CreatedAt)}
	switch job.Status {
	case service.JobRunning:
		out.Status = "running"
	case service.JobCompleted:
		out.Status = "finished"
	}
	return out
}

func (x *exchange) startTask(kind string, in replayIn, o service.ReplayOptions) error {
	if err := cmp.Or(in.Rest.check(), required("since", in.Since.HasValue())); err != nil {
		return err
	}
	o.From, o.To = in.Since, in.Until
	job, err := x.service.Replays.Start(x.once(), x.by, x.endpoint(), o)
	return answer(x, http.StatusAccepted, showTask(job, kind), err)
}

func recoverFailed(x *exchange) error {
	in, err := decode[replayIn](x)
	if err != nil {
		return err
	}
	return x.startTask(taskRecover, in, service.ReplayOptions{IncludeMissing: service.Set(false)})
}

func replayMissing(x *exchange) error {
	in, err := decode[replayIn](x)
	if err != nil {
		return err
	}
	return x.startTask(taskMissing, in, service.ReplayOptions{OnlyMissing: true})
}

func replayInBulk(x *exchange) error {
	in, err := decode[bulkReplayIn](x)
	switch err := cmp.Or(err, plainName.checkList("eventTypes", in.EventTypes)); {
	case err != nil:
		return err
	case in.StatusCodeClass != nil:
		return invalid("statusCodeClass", "is not supported: select by status, eventTypes, channel or tag")
	case in.Status != nil && *in.Status != statusFail:
		return invalid("status", "may only be 2, for the messages that are not delivered")
	}
	return x.startTask(taskBulk, in.replayIn, service.ReplayOptions{
		OnlyFailed: service.Set(in.Status != nil), IncludeMissing: service.Set(false),
		Types: in.EventTypes, Channel: in.Channel, Tag: in.Tag,
	})
}

func getTask(x *exchange) error {
	job, err := x.service.Replays.Get(x.ctx, x.by, taskIDs.parse(x.r.PathValue("task")))
	kind := taskRecover
	if job.OnlyMissing {
		kind = taskMissing
	} else if !job.OnlyFailed || job.Types != nil || job.Channel != "" || job.Tag != "" {
		kind = taskBulk
	}
	out := showTask(job, kind)
	out.Data = &taskData{job.Sent}
	return answer(x, http.StatusOK, out, err)
}
