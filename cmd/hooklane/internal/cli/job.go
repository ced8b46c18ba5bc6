package cli

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
	"hooklane/internal/task"
)

const (
	noteEvery     = 10 * time.Second // where there is no terminal to draw on
	progressSteps = 100
)

// jobKind is a kind of work that the API goes on with after the call that starts it.
type jobKind struct {
	name, path string
	counts     func(job gjson.Result) string
}

// finish waits for a job unless it is to detach, and says how it stands.
func (k jobKind) finish(ctx context.Context, c *Console, api *client.Client, job gjson.Result, detach, asJSON bool) (err error) {
	if !detach {
		if job, err = k.follow(ctx, c, api, job); err != nil {
			return err
		}
	}
	if err := k.show(c, job, asJSON); err != nil {
		return err
	}
	if status := job.Get("status").Str; status != "completed" && status != "running" {
		return fmt.Errorf("the %s did not complete: %s", k.name, column{fields: "message status"}.of(job))
	}
	return nil
}

func (k jobKind) show(c *Console, job gjson.Result, asJSON bool) error {
	if why := job.Get("message").Str; why != "" && job.Get("status").Str == "completed" {
		c.note("%s", why)
	}
	return c.result(asJSON, job, "%s is %s: %s", job.Get("id"), job.Get("status"), k.counts(job))
}

func (k jobKind) cancel(ctx context.Context, c *Console, api *client.Client, jobID id, asJSON bool) error {
	job, err := api.Call(ctx, http.MethodDelete, jobID.under(k.path), nil)
	if err != nil {
		return err
	}
	if queued := job.Get("queued").Int(); queued > 0 {
		c.note("Up to %d of those were handed over before, and will still go.", queued)
	}
	return k.show(c, job, asJSON)
}

// follow shows a job's progress until it ends.
func (k jobKind) follow(ctx context.Context, c *Console, api *client.Client, job gjson.Result) (gjson.Result, error) {
	jobID, steps := id(job.Get("id").Str), int64(-1)
	if job.Get("progress").Exists() {
		steps = progressSteps
	}
	bar, outage := c.Progress(steps), outageTolerance{answered: true}
	defer bar.Close()
	for noted := (time.Time{}); job.Get("status").Str == "running"; {
		percent, state := int(job.Get("progress").Float()*progressSteps), k.counts(job)
		if why := job.Get("message").Str; why != "" {
			state += "; " + why
		}
		bar.Describe(client.Printable(state))
		_ = bar.Set(min(percent, progressSteps-1)) // it only draws
		if !isTerminal(c.Err) && time.Since(noted) > noteEvery {
			if steps > 0 {
				c.note("%s is at %d%%: %s", jobID, percent, state)
			} else {
				c.note("%s is running: %s", jobID, state)
			}
			noted = time.Now()
		}
		_ = task.Sleep(ctx, pollInterval) // the call then fails too
		next, err := api.Get(ctx, jobID.under(k.path))
		if err == nil {
			job = next
		}
		if ctx.Err() != nil {
			return job, fmt.Errorf("interrupted, but the %s goes on; `hooklane %[1]ss cancel %s` stops it", k.name, jobID)
		} else if err := outage.check(c, err); err != nil {
			return job, err
		}
	}
	return job, nil
}
