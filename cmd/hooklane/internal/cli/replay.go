package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
	"hooklane/internal/task"
)

const (
	replaysPath   = "/v1/replays"
	noteEvery     = 10 * time.Second // where there is no terminal to draw on
	progressSteps = 100
)

// Replay sends a window of events again.
type Replay struct {
	Endpoint     id        `arg:"" help:"An endpoint's id. With the admin key, all covers every endpoint, or those of --tenant."`
	Since        timeFlag  `required:"" placeholder:"TIME" help:"Where the window begins: a time, or how long ago, such as 2h."`
	Until        *timeFlag `placeholder:"TIME" help:"Where it ends. By default, now."`
	DeliveredToo bool      `help:"Also send what was delivered, not only what failed, is pending or was missed."`
	LastError    string    `placeholder:"KIND" help:"Only deliveries whose last attempt had this error, such as dns or timeout."`
	Detach       bool      `help:"Start the replay, and do not wait for it."`
	TenantFlags
}

// Run is kong's hook.
func (r *Replay) Run(ctx context.Context, c *Console, api *client.Client) error {
	job, err := r.start(ctx, api)
	if err != nil {
		return err
	}
	if !r.Detach {
		if job, err = follow(ctx, c, api, job); err != nil {
			return err
		}
	}
	if err := c.result(r.JSON, job, "%s is %s: %s", job.Get("id"), job.Get("status"), describeCounts(job)); err != nil {
		return err
	}
	if status := job.Get("status").Str; status != "completed" && status != "running" {
		return fmt.Errorf("the replay did not complete: %s", column{fields: "message status"}.of(job))
	}
	return nil
}

func (r *Replay) start(ctx context.Context, api *client.Client) (gjson.Result, error) {
	request := struct {
		From       string `json:"from"`
		To         string `json:"to,omitempty"`
		OnlyFailed bool   `json:"only_failed"`
		Error      string `json:"error,omitempty"`
	}{From: formatTime(r.Since.at), OnlyFailed: !r.DeliveredToo, Error: r.LastError}
	end := time.Now()
	if r.Until != nil {
		end, request.To = r.Until.at, formatTime(r.Until.at)
	}
	if !r.Since.at.Before(end) {
		return gjson.Result{}, fmt.Errorf("--since is %s, but must be in the past, and before --until", request.From)
	}
	path := r.Endpoint.under(endpointsPath) + "/replay"
	if strings.EqualFold(string(r.Endpoint), "all") {
		path = replaysPath
	}
	body, _ := json.Marshal(request) // of strings and a boolean
	return api.Call(ctx, http.MethodPost, path, body)
}

// follow shows a job's progress until it ends.
func follow(ctx context.Context, c *Console, api *client.Client, job gjson.Result) (gjson.Result, error) {
	path := id(job.Get("id").Str).under(replaysPath)
	bar, outage := c.Progress(progressSteps), outageTolerance{answered: true}
	defer bar.Close()
	for noted := (time.Time{}); job.Get("status").Str == "running"; {
		percent, state := int(job.Get("progress").Float()*progressSteps), describeCounts(job)
		if why := job.Get("message").Str; why != "" {
			state += "; " + why
		}
		bar.Describe(client.Printable(state))
		_ = bar.Set(min(percent, progressSteps-1)) // it only draws
		if !isTerminal(c.Err) && time.Since(noted) > noteEvery {
			c.note("%s is at %d%%: %s", job.Get("id"), percent, state)
			noted = time.Now()
		}
		_ = task.Sleep(ctx, pollInterval) // the call then fails too
		next, err := api.Get(ctx, path)
		if err == nil {
			job = next
		}
		if ctx.Err() != nil {
			return job, fmt.Errorf("interrupted, but the replay goes on; DELETE %s cancels it", path)
		} else if err := outage.check(c, err); err != nil {
			return job, err
		}
	}
	return job, nil
}

func describeCounts(job gjson.Result) string {
	return fmt.Sprintf("%d scanned, %d sent, %d expired", job.Get("scanned").Int(), job.Get("sent").Int(),
		job.Get("expired").Int())
}
